"""Tasks and training rows made from arrays in memory, with no pipeline around them."""

import collections
import dataclasses
import math
import types
from unittest import mock

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
from scipy import stats
from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

from tidegate.checks.schemas import transform_schema
from tidegate.components.transform import analyse
from tidegate.config import Config, Model, Train
from tidegate.config.features import raw_columns
from tidegate.dataset import shards
from tidegate.modules import devices, trainer
from tidegate.modules.fitting import Fitting
from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.learners.members import Material
from tidegate.modules.learners.task import TableTask
from tidegate.modules.learners.trees import TreeColumns
from tidegate.modules.rows import Rows
from tidegate.modules.task import Task
from tidegate.modules.transform import Settings
from tidegate.records.dataset import NO_CLASS, Column, Dataset, Spread, split_folder
from tidegate.records.encoding import Encoding, Slot
from tidegate.scoring import Scorer
from tidegate.targets.objectives import CrossEntropy


def table_task(
    folder,
    train,
    features,
    *,
    validation=None,
    eval=None,
    label="y",
    weight=None,
    by_entity=(),
    **model,
):
    """`train` and `validation` map a column's name to its values, None where missing."""
    data = {"train": "unread.csv", "label": label, "weight": weight}
    config = Config(name="test", data=data, features=features, model={"name": "wide_deep", **model})
    splits = {"train": train, "validation": validation or train, **({"eval": eval} if eval else {})}
    has_classes = isinstance(train[label][0], str)
    dataset = Dataset(
        kind="table",
        label=label,
        weight=weight,
        columns=[Column(name=n, type=t) for n, t in raw_columns(config.features).items()],
        task="classification" if has_classes else "regression",
        counts={
            split: collections.Counter(y if has_classes else NO_CLASS for y in table[label])
            for split, table in splits.items()
        },
        spread=None if has_classes else Spread.of(np.asarray(train[label])),
    )
    examples, graph = str(folder / "examples"), str(folder / "transform")
    for split, table in splits.items():
        shards.write(f"{split_folder(examples, split)}/rows", _examples(table))

    dataset.save(examples)
    pipeline = beam.Pipeline(argv=["--runner=FnApiRunner", "--sdk_container_image=unused"])
    settings = Settings.of(config).model_copy(update={"by_entity": by_entity})
    analyse(pipeline, examples, transform_schema(dataset), settings, graph)
    output = tft.TFTransformOutput(graph)
    return TableTask(examples, dataset, output, config.model, config.train, str(folder / "scratch"))


def with_model(task, **model):
    fields = {field.name: getattr(task, field.name) for field in dataclasses.fields(Task)}
    fields["model"] = task.model.model_copy(update=model)
    return trainer.task_type(task.dataset, fields["model"])(**fields)


def trained(task, folder, in_service=None, cpus=1, **train):
    """Through the real Trainer. `metrics` are those that the learner measured."""
    task, export = dataclasses.replace(task, train=Train(**train)), str(folder / "export")
    found, fits = dataclasses.replace(devices.find(task.train), cpus=cpus), []

    def noted(fitting, fit=trainer._fit):
        fits.append(fit(fitting))
        return fits[-1]

    with mock.patch.object(trainer, "_fit", noted):
        fitting = Fitting(task, found, str(folder / "kept"), str(folder / "run"), in_service)
        record = trainer.train(fitting, export)
    return types.SimpleNamespace(
        task=task, record=record, metrics=fits[0].metrics, export=export, scorer=Scorer(export)
    )


def serve(task, **columns):
    """The features of what a client sends. Columns that are left out are missing."""
    rows = len(next(iter(columns.values())))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        raw = {
            name: tf.constant(
                columns.get(name, [math.nan if dtype.is_floating else ""] * rows), dtype
            )
            for name, dtype in task.inputs().items()
        }
        features = task.serve(raw)
        session.run(tf.compat.v1.tables_initializer())
        return session.run(features)


def _examples(table):
    arrays = []
    for values in table.values():
        is_text = any(isinstance(value, str) for value in values)
        kind = pa.large_binary() if is_text else pa.float32()
        cells = [None if v is None else [v if is_text else np.float32(v)] for v in values]
        arrays.append(pa.array(cells, pa.large_list(kind)))
    return RecordBatchToExamplesEncoder().encode(pa.RecordBatch.from_arrays(arrays, list(table)))


def training_rows(labels, numbers=(), categories=(), *, groups=None, weights=None, **fields):
    """`numbers` and `categories` are lists of columns. Category 0 stands for unknown values."""
    rows = len(labels)
    numbers = np.reshape(numbers, (-1, rows)).T
    codes = np.hstack([np.zeros_like(numbers), np.reshape(categories, (-1, rows)).T]).astype(int)
    kinds = ["number"] * numbers.shape[1] + ["category"] * len(categories)
    encoding = Encoding(
        slots=tuple(
            Slot(name=f"column {n}", kind=kind, vocabulary=tuple(range(codes[:, n].max())))
            for n, kind in enumerate(kinds)
        )
    )
    missing, known = np.isnan(numbers), np.nan_to_num(numbers)
    features = {
        "numbers": np.float32(known),
        "ranks": np.float32(np.where(missing, 0.5, stats.norm.cdf(known))),
        "missing": np.float32(missing),
        "ids": np.int32(codes + encoding.first_ids),
    }
    weights = np.ones(rows) if weights is None else weights
    groups = np.zeros(rows) if groups is None else groups
    table = Rows(features, np.float32(weights), np.int32(labels), np.float32(groups))
    return TrainingRows(table, encoding, CrossEntropy(int(max(labels)) + 1), **fields)


def material(data, interactions=None, effort="normal"):
    """For the members that need no task."""
    task = types.SimpleNamespace(model=Model(effort=effort))
    return Material(types.SimpleNamespace(task=task), TreeColumns(data, interactions))


def served(graph, features):
    """What `graph(tensors)` gives for these features, fed in a batch of unknown size."""
    v1 = tf.compat.v1
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        fed = {name: v1.placeholder(m.dtype, (None, m.shape[1])) for name, m in features.items()}
        return session.run(graph(fed), {fed[name]: matrix for name, matrix in features.items()})


def unheard(share, loss):
    """A listener to progress."""
