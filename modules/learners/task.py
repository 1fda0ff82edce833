"""The Trainer's task for tables: streams the transformed rows, or loads them into memory."""

import dataclasses
import functools
import itertools
import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd
import tensorflow as tf

from tidegate import files
from tidegate.columns import COLUMN_TYPES
from tidegate.config import Train
from tidegate.errors import InputError
from tidegate.modules import sessions
from tidegate.modules.features import requests, terms
from tidegate.modules.learners import feature_columns, stacking, text, wide_deep
from tidegate.modules.learners.feature_columns import FeatureColumns, for_own_model
from tidegate.modules.learners.folds import Grouping, TrainingRows
from tidegate.modules.learners.wide_deep import CANNED
from tidegate.modules.own_code import OwnModel
from tidegate.modules.rows import RowCache, Rows
from tidegate.modules.task import WEIGHT, Features, ReadOptions, Task
from tidegate.records.dataset import ENTITY, GROUP, Split
from tidegate.records.encoding import FLOATS, IDS, RANKS, Encoding, input_name

ID_COUNT = "id_count"
# A warm start remaps the rows of any variable of the user's that has this in its name.
OWN_ID_TABLE = "embedding"

_CELLS_IN_A_BATCH, _TEXTS_IN_A_BATCH = 250_000, 500
_DEEP_SETTINGS = ("hidden_units", "dropout", "batch_norm")
_BLEND_SETTINGS = ("effort", "trees")
_IGNORED_BY_CANNED = ("schedule", "warmup_epochs", "l2", "clip_norm")
_OPTIMIZER_SETTINGS = ("optimizer", "learning_rate", "momentum")
_PLAIN_NETWORKS, _LIGHT_WIDTH = ("wide_deep", "linear", "dnn"), 128

MOST_BYTES = 400 << 20
_SPLITS: tuple[Split, ...] = ("train", "validation")
# For each row, and for each score of a row: what LightGBM and the members keep beside it.
_BYTES_A_ROW, _BYTES_A_SCORE = 40, 48
_MOST_COPIES = 0.05


class TableTask(Task):
    @property
    def encoding(self) -> Encoding:
        """Describes the model's features, which include the text model's scores."""
        return self._text.columns.encoding if self._text else self.transform_encoding

    @functools.cached_property
    def transform_encoding(self) -> Encoding:
        asset = self.transform.vocabulary_file_by_name(Encoding.FILE)
        assert asset is not None
        return Encoding.model_validate_json(files.read(asset))

    def is_light(self, batch_size: int) -> bool:
        width = max(self.model.hidden_units or [_LIGHT_WIDTH])
        return self.model.name in _PLAIN_NETWORKS and batch_size * width <= 1024 * _LIGHT_WIDTH

    def defaults(self) -> Train:
        return wide_deep.default_settings(self.sizing_dataset, self.model, self.train)

    def read(self, options: ReadOptions) -> tf.data.Dataset:
        cache = self._cache(options.split, options.worker, options.workers)
        if options.training:
            batches = cache.shuffled(options.batch_size, options.seed)
        else:
            batches = cache.once(options.batch_size)
        return _without_autotune(batches.map(self._from_rows).prefetch(4))

    def rows(self, split: Split) -> Iterator[Rows]:
        """A split in batches, in the same order every time. An empty one gives an empty batch."""
        label_type = self.head.encode(np.empty(0)).dtype
        for matrix in self._cache(split, 0, 1).matrices():
            *floats, ids, rest = np.split(matrix, np.cumsum(self._widths[:-3]), axis=1)
            features = {n: part.view(np.float32) for n, part in zip(FLOATS, floats, strict=True)}
            weights, _, groups = rest.view(np.float32).T
            yield Rows({**features, IDS: ids}, weights, rest[:, 1].view(label_type), groups)

    def inputs(self) -> Mapping[str, tf.DType]:
        return {
            column.name: tf.as_dtype(COLUMN_TYPES[column.type].dtype_of(column))
            for column in self.dataset.columns
        }

    def serve(self, raw: Features) -> Features:
        axis = tf.constant(1)
        served = requests.as_stored(raw, self.dataset.columns)
        matrices = {name: tf.expand_dims(values, axis) for name, values in served.items()}
        features = self._transformed(matrices)
        return self._for_the_model(self._text.columns.tensors(features) if self._text else features)

    def prepare(self, features: Features) -> Features:
        """The four matrices of records/encoding.py, and more for the user's own model."""
        return {
            **{name: features[name] for name in (*FLOATS, IDS)},
            ID_COUNT: self.encoding.id_count,
            **(for_own_model(features, self.encoding) if self.model.own_code else {}),
        }

    def inference(self, inputs: Features, classes: int, training: bool) -> tf.Tensor:
        return wide_deep.NETWORKS[self.model_name](inputs, self._shape, classes, training)

    def row_names(self) -> Mapping[str, Sequence[str]]:
        if self.model_name == CANNED:
            return feature_columns.canned_row_names(self.encoding)
        if self.model.own_code:
            by_column = FeatureColumns(self.encoding).row_names()
            return {OWN_ID_TABLE: self.encoding.id_names(), **by_column}
        return wide_deep.row_names(self._shape)

    def canned(self) -> tf.estimator.Estimator | None:
        if self.model_name != CANNED:
            return self._own_estimator
        kind = self.head.canned()
        return feature_columns.canned_estimator(
            kind, self._shape, self._weight, self.train, self.scratch
        )

    def warnings(self) -> list[str]:
        ignored = []
        if self.model_name == "linear" or self.model.own_code:
            given = (key for key in _DEEP_SETTINGS if getattr(self.model, key) is not None)
            ignored += [f"model.{key}" for key in given]
        if self.model_name == "tabm" and self.model.batch_norm is not None:
            ignored.append("model.batch_norm")
        if not self.model.is_blend:
            ignored += [f"model.{k}" for k in _BLEND_SETTINGS if k in self.model.model_fields_set]
        if self.model_name == "dnn":
            cut = (slot for slot in self.encoding.slots if slot.kind == "buckets")
            crossed = {name for cross in self.model.crosses for name in cross}
            ignored += [f"features.{slot.name}.buckets" for slot in cut if slot.name not in crossed]
        if self.model_name == CANNED or self._own_estimator:
            beyond = (*_IGNORED_BY_CANNED, *(_OPTIMIZER_SETTINGS if self._own_estimator else ()))
            ignored += [f"train.{key}" for key in beyond if getattr(self.train, key)]
        warnings = [f"The model {self.model_name} ignores {', '.join(ignored)}."] if ignored else []
        if "cross_buckets" in self.model.model_fields_set and not self.model.crosses:
            warnings.append("model.cross_buckets is ignored, since there are no model.crosses.")
        if self.model_name == CANNED and self.model.batch_norm:
            warnings.append(
                "The canned batch norm needs several thousand steps to learn its statistics. "
                "A shorter run scores better without model.batch_norm."
            )
        return warnings

    @property
    def _shape(self) -> wide_deep.NetworkShape:
        return wide_deep.default_shape(self.sizing_dataset, self.model, self.encoding)

    @property
    def _weight(self) -> str | None:
        return WEIGHT if self.dataset.weight else None

    @functools.cached_property
    def _own_estimator(self) -> tf.estimator.Estimator | None:
        if not self.model.own_code:
            return None
        given = {"model_dir": self.scratch, "weight_column": self._weight}
        given |= getattr(self.head.canned(), "keywords", {})
        return OwnModel(*self.model.own_code).estimator(FeatureColumns(self.encoding), given)

    @functools.cached_property
    def _text(self) -> stacking.StreamingText | None:
        """None for a blend, which fits its own. Saved so that copies of a task share it."""
        if self.model.is_blend or not self.transform_encoding.texts:
            return None
        if not files.is_file(file := os.path.join(self.scratch, "text")):
            data, _ = load_rows(self, splits=("train",))
            files.write(file, pickle.dumps(stacking.for_streaming(data, self.output_names)))
        fitted: stacking.StreamingText = pickle.loads(files.read(file))
        return fitted

    @property
    def output_names(self) -> Sequence[str]:
        """A name for each of the objective's scores."""
        return self.classes[-self.head.objective().outputs :] if self.head.width > 1 else ["value"]

    def _transformed(self, raw: Features) -> Features:
        raw = {
            input_name(column): tf.bitcast(values, tf.int64)
            if values.dtype == tf.float64
            else values
            for column, values in raw.items()
        }
        # Finding the unused features takes longer than all the rest, and there are none.
        features = dict(self.transform.transform_raw_features(raw, drop_unused_features=False))
        ids = tf.cast(features[IDS], tf.int32)
        # tf.Transform has no schema for a matrix without columns.
        absent = tf.zeros([tf.shape(ids)[0], 0])
        packed = {IDS: ids, **{name: features.get(name, absent) for name in FLOATS}}
        if texts := self.transform_encoding.texts:
            packed[terms.TERMS] = terms.counted(features, texts)
        return packed

    def _for_the_model(self, features: Features) -> Features:
        if self.model_name == CANNED:
            return {**features, **feature_columns.canned_features(features, self.encoding)}
        if self._own_estimator:
            return {**features, **FeatureColumns(self.encoding).unpack(features)}
        return features

    @functools.cached_property
    def _caches(self) -> dict[str, RowCache]:
        return {}

    def _cache(self, split: Split, worker: int, workers: int) -> RowCache:
        folder = os.path.join(self.scratch, f"rows-{split}-{worker}-of-{workers}")
        if folder not in self._caches:
            batches, rows = self._rows(split, worker, workers), self.dataset.size(split) // workers
            self._caches[folder] = RowCache.write(folder, batches, rows, sum(self._widths))
        return self._caches[folder]

    @property
    def _widths(self) -> list[int]:
        """The widths of the parts of a cached row: float matrices, ids, weight, label and group."""
        return [*(self.encoding.numbers for _ in FLOATS), len(self.encoding.slots), 1, 1, 1]

    def _rows(self, split: Split, worker: int, workers: int) -> Iterator[npt.NDArray[np.int32]]:
        if not self._text:
            return map(Rows.packed, self.transformed(split, worker, workers))
        # The text model knows a row by its place in the whole split.
        scored = self._text.scored(self.transformed(split), split == "train")
        return (rows.take(slice(worker, None, workers)).packed() for rows in scored)

    def transformed(self, split: Split, worker: int = 0, workers: int = 1) -> Iterator[Rows]:
        """Runs the Transform graph in a session of its own, so that no other graph holds it."""
        size = max(64, _CELLS_IN_A_BATCH // len(self.transform_encoding.slots))
        if texts := self.transform_encoding.texts:
            size = min(size, _TEXTS_IN_A_BATCH // texts + 1)
        with sessions.on_cpu() as session:
            batches = self.records(split).shard(workers, worker).batch(size).prefetch(1)
            iterator = tf.compat.v1.data.make_initializable_iterator(_without_autotune(batches))
            raw = tf.io.parse_example(iterator.get_next(), self._feature_spec())
            stored = {
                c.name: tf.strings.to_number(raw[c.exact_name], tf.float64)
                if c.exact_name
                else raw[c.name]
                for c in self.dataset.columns
            }
            features = self._transformed(stored)
            if ENTITY in raw:
                features[ENTITY] = raw[ENTITY][:, 0]
            labels = self.head.learnt(raw[self.dataset.label], raw)
            weights = raw[self.dataset.weight] if self.dataset.weight else tf.ones(tf.shape(labels))
            groups = raw[GROUP] if self.dataset.grouped else tf.zeros_like(weights)

            session.run(iterator.initializer)
            for batch, *columns in sessions.batches(session, [features, weights, labels, groups]):
                own_weights, own_labels, own_groups = (column[:, 0] for column in columns)
                encoded = self.head.encode(own_labels)
                if texts:
                    batch[terms.TERMS] = terms.as_matrix(batch[terms.TERMS])
                yield Rows(batch, own_weights, encoded, own_groups).take(
                    self.head.is_known(encoded)
                )

    def _feature_spec(self) -> dict[str, Any]:
        dtypes = {**self.inputs(), self.dataset.label: self.head.label_type}
        missing = {tf.float32: tf.constant([np.nan]), tf.string: tf.constant([""])}
        spec = {
            c.exact_name: tf.io.FixedLenFeature([1], tf.string, ["nan"])
            for c in self.dataset.columns
            if c.exact_name
        }
        spec |= {
            n: tf.io.FixedLenFeature([1], t, missing[t]) for n, t in dtypes.items() if t in missing
        }
        if self.dataset.weight:
            spec[self.dataset.weight] = tf.io.FixedLenFeature([1], tf.float32, [1.0])
        if self.dataset.grouped:
            spec[GROUP] = tf.io.FixedLenFeature([1], tf.float32, [0.0])
        if any(slot.has_words and slot.by_entity for slot in self.transform_encoding.slots):
            spec[ENTITY] = tf.io.FixedLenFeature([1], tf.float32, [0.0])
        return spec

    def _from_rows(self, rows: tf.Tensor) -> tuple[Features, tf.Tensor]:
        *floats, ids, weights, labels, groups = tf.split(rows, self._widths, axis=1)
        features = {
            name: tf.bitcast(part, tf.float32) for name, part in zip(FLOATS, floats, strict=True)
        }
        if self.dataset.weight:
            features[WEIGHT] = tf.bitcast(weights[:, 0], tf.float32)
        if self.dataset.grouped:
            features[GROUP] = tf.bitcast(groups[:, 0], tf.float32)
        return self._for_the_model({**features, IDS: ids}), self.head.from_bits(labels[:, 0])


def _without_autotune(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """There is nothing to tune here, and closing an iterator waits for its tuning thread."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def load_rows(
    task: TableTask,
    most_bytes: int = MOST_BYTES,
    splits: Sequence[Split] = _SPLITS,
    holds_out: bool = True,
) -> tuple[TrainingRows, list[str]]:
    """Loads the rows into memory. Warns if only a sample fits."""
    encoding, objective = task.transform_encoding, task.head.objective()
    cells = 3 * encoding.numbers + len(encoding.slots)
    most = most_bytes // (4 * cells + _BYTES_A_ROW + _BYTES_A_SCORE * objective.outputs)
    available = sum(map(task.dataset.size, splits))
    if encoding.texts:
        batches = itertools.chain.from_iterable(map(task.transformed, splits))
        rows, share = text.read_with_terms(batches, most / available)
        most = round(share * available)
        if ENTITY in rows.features:
            text.drop_terms_of_few_entities(rows, encoding)
    else:
        rows = _read(task, splits, available, min(available, most))
    if len(rows) < 2:
        raise InputError("There is only one row to learn from, so none can be held out. Add rows.")
    rows.weights[:] /= rows.weights.mean(dtype=np.float64) or 1

    grouping: Grouping = "rows"
    repeats = task.dataset.repeats
    if task.dataset.grouped:
        grouping = "time" if task.dataset.by_time and not task.dataset.folds_by_entity else "groups"
    elif repeats and repeats.copies > _MOST_COPIES * repeats.rows:
        # Duplicates on both sides of a fold would reward memorising.
        grouping, rows = "groups", dataclasses.replace(rows, groups=_hashes(rows))
    sampled = (
        f"The model {task.model.name} learnt from a sample of {len(rows):,} of the {available:,} "
        f"rows, which is what {most_bytes >> 20:,} MB holds. "
        "Read fewer columns, or set model.name to tabm, which streams them all."
    )
    sign = task.head.monotone_sign() if any(slot.monotone for slot in encoding.slots) else 0
    data = TrainingRows(
        rows,
        encoding,
        objective,
        grouping,
        task.train.seed,
        holds_out=holds_out,
        monotone_sign=sign,
    )
    if holds_out and grouping == "time" and task.dataset.horizon:
        data = data.with_gaps(task.dataset.horizon)
    return data, [sampled] if most < available else []


def _read(task: TableTask, splits: Sequence[Split], available: int, wanted: int) -> Rows:
    """Fills one set of matrices, since joining the batches would need the memory twice."""
    batches = itertools.chain.from_iterable(map(task.rows, splits))
    first = next(batch for batch in batches if len(batch))
    rows, seen, filled = first.take(np.zeros(wanted, np.intp)), 0, 0
    for batch in itertools.chain([first], batches):
        seen += len(batch)
        # A batch is in random order, so its first rows are a fair sample of it.
        kept = batch.take(slice(seen * wanted // available - filled))
        for target, source in zip(_arrays(rows), _arrays(kept), strict=True):
            target[filled : filled + len(kept)] = source
        filled += len(kept)
    return rows.take(slice(filled))


def _arrays(rows: Rows) -> list[npt.NDArray[Any]]:
    return [*rows.features.values(), rows.weights, rows.labels, rows.groups]


def _hashes(rows: Rows) -> npt.NDArray[Any]:
    frames = (pd.DataFrame(rows.features[name]) for name in (RANKS, IDS))
    return pd.util.hash_pandas_object(pd.concat(frames, axis=1), index=False).to_numpy()
