"""A task small enough to go through the real training loop in a second."""

import contextlib
import dataclasses
import os
import types
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf

from tidegate.config import Model, Train
from tidegate.modules import trainer
from tidegate.modules.devices import Devices
from tidegate.modules.estimator import summaries
from tidegate.modules.fitting import Fitting
from tidegate.modules.task import WEIGHT, Task
from tidegate.records.dataset import Column, Dataset
from tidegate.records.training import Training
from tidegate.scoring import Scorer

# Optimising machine code is most of what XLA spends on a CPU, and tests run it for a few steps.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
)

COLOURS = ("red", "green", "blue", "grey")
NUMBERS = ("a", "b")


def rows(count, seed=0, classes=("no", "yes"), noise=0.3, lean=0.0):
    """A class follows from two numbers and a colour. `lean` makes the first class commoner."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(count, 2)).astype(np.float32)
    colours = random.integers(len(COLOURS), size=count)
    truth = np.random.default_rng(7).normal(size=(2 + len(COLOURS), len(classes)))
    scores = numbers @ truth[:2] + truth[2 + colours]
    scores += noise * random.normal(size=scores.shape)
    scores[:, 0] += lean
    return {
        "a": numbers[:, 0],
        "b": numbers[:, 1],
        "colour": np.array(COLOURS, object)[colours],
        "label": np.array(classes, object)[scores.argmax(axis=1)],
    }


@dataclasses.dataclass
class Toy(Task):
    data: dict = None
    vocabulary: tuple = COLOURS

    def is_light(self, batch_size):
        return True

    def defaults(self):
        return Train(epochs=5, batch_size=32, learning_rate=0.02)

    def read(self, reading):
        data = self.data[reading.split]
        features = {
            "numbers": np.column_stack([data[name] for name in NUMBERS]),
            "ids": np.array([self.vocabulary.index(colour) for colour in data["colour"]]),
        }
        if WEIGHT in data:
            features[WEIGHT] = np.float32(data[WEIGHT])
        labels = np.array([self.classes.index(label) for label in data["label"]], np.int64)
        examples = tf.data.Dataset.from_tensor_slices((features, labels))
        if reading.training:
            examples = examples.shuffle(len(labels), seed=reading.seed).repeat()
        return examples.batch(reading.batch_size)

    def inputs(self):
        return {"a": tf.float32, "b": tf.float32, "colour": tf.string}

    def serve(self, raw):
        numbers = tf.stack([raw[name] for name in NUMBERS], axis=1)
        return {
            "numbers": tf.where(tf.math.is_nan(numbers), 0.0, numbers),
            "ids": tf.argmax(tf.equal(raw["colour"][:, None], self.vocabulary), axis=1),
        }

    def inference(self, inputs, classes, training):
        layers = tf.keras.layers
        colour = layers.Embedding(len(self.vocabulary), 3, name="colours")(inputs["ids"])
        x = layers.Concatenate()([inputs["numbers"], colour])
        for units in self.model.hidden_units or (8,):
            x = layers.Dense(units)(x)
            if self.model.batch_norm:
                x = layers.BatchNormalization(momentum=0.9)(x, training=training)
            x = layers.Dropout(self.model.dropout or 0)(tf.nn.relu(x), training=training)
        return layers.Dense(classes, name="logits")(x)

    def row_names(self):
        return {"colours": self.vocabulary}


def toy(data=None, model=None, classes=None, positive=None, key=None, kind=Toy, **settings):
    data = data or {"train": rows(256), "validation": rows(200, seed=1)}
    counts = {
        split: dict(zip(*np.unique(part["label"], return_counts=True), strict=True))
        for split, part in data.items()
    }
    dataset = Dataset(
        kind="table",
        label="label",
        key=key,
        columns=[Column(name=name, type="number") for name in NUMBERS]
        + [Column(name="colour", type="category")],
        counts=counts,
        classes=classes or sorted(counts["train"]),
        positive=positive,
    )
    return kind(
        "",
        dataset,
        None,
        Model(**{"name": "wide_deep", **(model or {})}),
        Train(**settings),
        "",
        data,
    )


@dataclasses.dataclass
class Trained:
    task: Toy
    record: Training
    folder: Path

    @property
    def export(self):
        return str(self.folder / "export")

    def curve(self, name):
        return dict(self.record.curves[name])

    def weights(self, export=None):
        reader = tf.train.load_checkpoint(f"{export or self.export}/variables/variables")
        names = set(reader.get_variable_to_shape_map()) - {"global_step"}
        return {name: reader.get_tensor(name) for name in sorted(names)}

    def score(self, split="validation"):
        """The split's class indices, and what the export answers."""
        data, model = self.task.data[split], Scorer(self.export)
        scores = model.score(data)
        model.close()
        return np.array([self.task.classes.index(label) for label in data["label"]]), scores

    def events(self, split="train"):
        (path,) = (self.folder / "run" / split).iterdir()
        return list(tf.compat.v1.train.summary_iterator(str(path)))

    def logged(self, tag, split="train"):
        values = ((event.step, v) for event in self.events(split) for v in event.summary.value)
        return {step: value.simple_value for step, value in values if value.tag == tag}


def train(task, folder, devices=None, in_service=None, resume=None):
    task.scratch = str(folder / "scratch")
    kept = str(resume or folder / "resume")
    fitting = Fitting(task, devices or Devices(), kept, str(folder / "run"), in_service)
    record = trainer.train(fitting, str(folder / "export"))
    return Trained(task, record, folder)


@contextlib.contextmanager
def tracing():
    """The nodes that training was written with, and the ops that its first step really ran."""
    traced = types.SimpleNamespace(written=[], ran=set())

    class Tracer(summaries.LoggingHook):
        def before_run(self, context):
            options = tf.compat.v1.RunOptions(trace_level="FULL_TRACE") if self.step == 0 else None
            return super().before_run(context)._replace(options=options)

        def after_run(self, context, values):
            if self.step == 0:
                traced.written += context.session.graph_def.node
                for device in values.run_metadata.step_stats.dev_stats:
                    labels = (node.timeline_label for node in device.node_stats)
                    traced.ran.update(
                        label.partition(" = ")[2].partition("(")[0] for label in labels
                    )
            super().after_run(context, values)

    with mock.patch.object(summaries, "LoggingHook", Tracer):
        yield traced
