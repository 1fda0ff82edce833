"""Scores rows with an export the way a server does: through its signatures, on raw values.

TensorFlow is imported only when an export is first used. That takes seconds, and `predict` should
refuse a bad input before them.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import re
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from google.protobuf.message import DecodeError
from tensorflow_metadata.proto.v0 import statistics_pb2

from tidegate import files, names, threads
from tidegate.columns import COLUMN_TYPES
from tidegate.columns.date import zones
from tidegate.columns.number import numbers
from tidegate.columns.values import Floats, Values
from tidegate.records.dataset import KIND_NOUNS, OWN_CLOCKS, Column, TypeName
from tidegate.records.manifest import (
    DEFAULT_SIGNATURE,
    EXAMPLES_SIGNATURE,
    KEY,
    STATISTICS_FILE,
    Manifest,
)
from tidegate.scoring import internals
from tidegate.targets import target_of
from tidegate.targets.answers import Scores
from tidegate.wording import some

if TYPE_CHECKING:
    from tidegate.dataset.stored import StoredSplit

Columns = Mapping[str, Values]
"""Each is floats with NaN for missing, or objects: text, which is empty for missing."""
Rows = npt.NDArray[np.intp]

_ROWS_A_THREAD = 512
# As the size of a session's thread pool.
_CALLERS_THREAD = -1
# Each character of a text takes some 200 bytes on its way through the graph.
_CHARACTERS_AT_ONCE = 1_000_000
# From here up, float32 no longer holds every whole number.
_EXACT_IN_FLOAT32 = 1 << 24
_CLOCK_LENGTH = len("2024-03-09T17:05:00")
# Not a scorer's own, since a lock cannot be pickled.
_LOADING = threading.Lock()


class CannotScoreError(Exception):
    """Its message completes "The version in service cannot score today's eval data: "."""


class Scorer:
    """An export. It loads at its first use, and until then can be pickled and sent to a worker.

    Threads may share it.
    """

    def __init__(self, folder: str) -> None:
        self.folder, self.manifest = folder, Manifest.load(folder)
        self._session: Any = None
        self._signatures: Any = None
        self._calls: dict[str, _Call] = {}

    @classmethod
    def of_served(cls, folder: str) -> Scorer:
        with contextlib.suppress(ValueError):
            if files.is_file(os.path.join(folder, Manifest.FILE)):
                return cls(folder)
        raise CannotScoreError(f"its {Manifest.FILE} is missing or damaged")

    @property
    def signatures(self) -> Any:
        self.load()
        return self._signatures

    def load(self) -> None:
        if self._session is None:
            with _LOADING:
                if self._session is None:
                    self._signatures, self._session = self._loaded()

    def close(self) -> None:
        if self._session is not None:
            self._session.close()

    def score(self, columns: Columns) -> Scores:
        """One batch, by column name. Columns that the model does not read are ignored."""
        inputs = {tensor: columns[name] for name, tensor in self.manifest.tensors.items()}
        if self.manifest.key:
            inputs[KEY] = np.full(length(inputs), b"", dtype=object)
        return self._scores(DEFAULT_SIGNATURE, inputs)

    def score_examples(self, serialized: list[bytes]) -> Scores:
        (name,) = self.signatures[EXAMPLES_SIGNATURE].inputs
        return self._scores(EXAMPLES_SIGNATURE, {name: np.array(serialized, dtype=object)})

    def score_in_batches(self, columns: Columns) -> Iterator[tuple[Columns, Scores]]:
        """Many rows, with the outputs of only a few in memory at a time."""
        batches = _batches(columns, _ROWS_A_THREAD)
        return threads.in_order(lambda batch: (batch, self.score(batch)), batches, _bytes)

    def explained_outputs(self, columns: Columns) -> tuple[list[str], Floats]:
        """The outputs that explanations are about: their names, and a column for each."""
        explained = target_of(self.manifest).explained
        parts = [explained(scores, self.manifest) for _, scores in self.score_in_batches(columns)]
        stacked = [np.column_stack(list(part.values())) for part in parts]
        return list(parts[0]), np.concatenate(stacked, dtype=np.float64)

    def run(self, signature_name: str, inputs: Columns) -> Columns:
        """All of a signature's outputs, for inputs by its own names."""
        if not (call := self._calls.get(signature_name)):
            signature = self.signatures[signature_name]
            call = self._calls[signature_name] = _Call(self._session, signature)
        if self.manifest.has_images or length(inputs) <= 1:
            return call(inputs)
        has_words = any(COLUMN_TYPES[c.also or c.type].has_words for c in self.manifest.columns)
        runs = _split_by_characters(inputs) if has_words else [inputs]
        parts = [part for run in runs for part in _on_all_cores(call, run)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _scores(self, signature_name: str, inputs: Columns) -> Scores:
        outputs = self.run(signature_name, inputs)
        return target_of(self.manifest).read_scores(outputs, self.manifest)

    def _loaded(self) -> tuple[Any, Any]:
        import tensorflow as tf

        config = _for_images() if self.manifest.has_images else _for_a_table(self.folder)
        config.allow_soft_placement = config.experimental.disable_thread_spinning = True
        # A session loads an Estimator's export several times faster than tf.saved_model.load.
        session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        # At exit too. A prepared call that outlives TensorFlow's modules prints an error otherwise.
        weakref.finalize(self, session.close)
        graph = tf.compat.v1.saved_model.load(session, [tf.saved_model.SERVING], self.folder)
        return graph.signature_def, session


def _for_images() -> Any:
    import tensorflow as tf

    return tf.compat.v1.ConfigProto(gpu_options={"allow_growth": True})


def _for_a_table(folder: str) -> Any:
    """Its ops are so small that handing one to a thread or a GPU costs more than running it."""
    import tensorflow as tf
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    config = tf.compat.v1.ConfigProto(
        device_count={"GPU": 0},
        inter_op_parallelism_threads=_CALLERS_THREAD,
        intra_op_parallelism_threads=1,
    )
    # Rewriting the graph takes longer than scoring with it, and gains nothing.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    config.experimental.disable_functional_ops_lowering = True
    # The quicker executor refuses TensorFlow 1's variables and loops, which own code may have.
    graphs = SavedModel.FromString(files.read(os.path.join(folder, "saved_model.pb"))).meta_graphs
    ops = (op for graph in graphs for op in graph.meta_info_def.stripped_op_list.op)
    if not any(op.name == "Switch" or any(each.is_ref for each in op.output_arg) for op in ops):
        config.experimental.executor_type = "SINGLE_THREADED_EXECUTOR"
    return config


class _Call:
    """A signature, prepared once."""

    def __init__(self, session: Any, signature: Any) -> None:
        import tensorflow as tf

        inputs, outputs = dict(signature.inputs), dict(signature.outputs)
        self._dtypes = {
            name: tf.as_dtype(each.dtype).as_numpy_dtype for name, each in inputs.items()
        }
        self._outputs = list(outputs)
        feeds, fetches = ([each.name for each in side.values()] for side in (inputs, outputs))
        self._run = internals.prepared(session, feeds, fetches)

    def __call__(self, inputs: Columns) -> Columns:
        arrays = [np.asarray(inputs[name], dtype) for name, dtype in self._dtypes.items()]
        return dict(zip(self._outputs, self._run(*arrays), strict=True))


def length(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def take(columns: Columns, rows: Rows | slice) -> dict[str, Values]:
    return {name: values[rows] for name, values in columns.items()}


def as_numbers(text: Values | Sequence[str], dtype: type = np.float32) -> Values:
    """Raises ValueError, with a clause that names a value that is not a number."""
    parsed = numbers.from_text(pa.array(text, pa.binary()))
    return np.array(parsed.to_numpy(zero_copy_only=False), dtype)


def _bytes(batch: Columns) -> int:
    return sum(values.nbytes for values in batch.values())


def _batches(columns: Columns, size: int) -> Iterator[Columns]:
    return (take(columns, slice(start, start + size)) for start in range(0, length(columns), size))


def _on_all_cores(call: _Call, inputs: Columns) -> Iterable[Columns]:
    """A table's session has no threads of its own, so the rows are shared out."""
    size = max(_ROWS_A_THREAD, math.ceil(length(inputs) / threads.CORES))
    if length(inputs) <= size:
        return [call(inputs)]
    return threads.in_order(call, _batches(inputs, size), _bytes)


def _split_by_characters(feeds: Columns) -> list[Columns]:
    """Runs of rows, each with about `_CHARACTERS_AT_ONCE` in its strings."""
    strings = [values for values in feeds.values() if values.dtype.kind in "OSU"]
    if not strings or len({len(values) for values in feeds.values()}) > 1:
        return [feeds]
    lengths = np.sum([list(map(len, values)) for values in strings], axis=0)
    starts = 1 + np.flatnonzero(np.diff(np.cumsum(lengths) // _CHARACTERS_AT_ONCE))
    columns = (np.split(values, starts) for values in feeds.values())
    return [dict(zip(feeds, part, strict=True)) for part in zip(*columns, strict=True)]


@contextlib.contextmanager
def blaming_the_export(clause: str = "it fails on them") -> Iterator[None]:
    """Turns the faults of a served export into a `CannotScoreError`.

    A fault of the machine, such as a lack of memory, must fail the run: a refusal would be cached,
    and would invite the user to skip the comparison.
    """
    import tensorflow as tf

    try:
        yield
    except (
        tf.errors.DataLossError,
        tf.errors.FailedPreconditionError,
        tf.errors.InvalidArgumentError,
        tf.errors.NotFoundError,
        tf.errors.OutOfRangeError,
        tf.errors.UnimplementedError,
        DecodeError,
        OSError,
        KeyError,
        RuntimeError,
        ValueError,
    ) as error:
        raise CannotScoreError(f"{clause} ({_cause(error)})") from error


def _cause(error: Exception) -> str:
    """TensorFlow's messages run to pages; the cause is on the first line that is not a heading."""
    lines = [line.strip() for line in str(getattr(error, "message", error)).splitlines()]
    skipped = ("Graph execution error", "Detected at node", "Node:")
    cause = next((line for line in lines if line and not line.startswith(skipped)), repr(error))
    return cause[:200].rstrip(".")


@dataclasses.dataclass(frozen=True)
class Feed:
    """How one of today's columns reaches a model that may have been trained on others.

    A conversion that handicapped the served model would let a worse candidate through, so a column
    is converted only where the model gets what its own clients send.
    """

    name: str
    """As the model knows the column."""
    source: str
    """As today's examples name it."""
    conversion: Literal["to_number", "to_code", "to_instant", "to_clock"] | None = None

    def convert(self, values: Values) -> Values:
        if self.conversion == "to_number":
            return self._numbers(values)
        if self.conversion == "to_instant":
            return np.array([_instant(value) for value in values], object)
        if self.conversion == "to_clock":
            return np.array([value[:_CLOCK_LENGTH] for value in values], object)
        return self._codes(values) if self.conversion == "to_code" else values

    def _numbers(self, values: Values) -> Values:
        try:
            return as_numbers(values, np.float64)
        except ValueError as error:
            raise CannotScoreError(f'it reads "{self.name}" as a number, and {error}') from None

    def _codes(self, values: Values) -> Values:
        present = ~np.isnan(values)
        given = values[present]
        if len(odd := given[(given != np.round(given)) | (abs(given) >= _EXACT_IN_FLOAT32)]):
            raise CannotScoreError(
                f'it reads "{self.name}" as a category, which is now read as a number, and how '
                f"the file spelt {odd[0]:g} is lost"
            )
        codes = np.full(len(values), b"", object)
        codes[present] = given.astype(np.int64).astype(bytes).tolist()
        return codes


def _instant(iso: bytes) -> bytes:
    """A stored time shows no offset where that is zero, nor its midnight."""
    if not iso or len(iso) > _CLOCK_LENGTH:
        return iso
    return iso + (b"Z" if b"T" in iso else b"T00:00:00Z")


def converted(feeds: Sequence[Feed], columns: Columns) -> dict[str, Values]:
    """Today's columns, as the model names and types them."""
    return {feed.name: feed.convert(columns[feed.source]) for feed in feeds}


def feeds_of(served: Scorer, split: StoredSplit) -> tuple[Feed, ...]:
    dataset, manifest = split.dataset, served.manifest
    if manifest.kind != dataset.kind:
        was, now = KIND_NOUNS[manifest.kind], KIND_NOUNS[dataset.kind]
        raise CannotScoreError(f"it reads {was}, not {now}")
    if manifest.task != dataset.task:
        raise CannotScoreError(
            f"it predicts {target_of(manifest).noun}, not {target_of(dataset).noun}"
        )
    if why := target_of(dataset).why_incomparable(dataset, manifest):
        raise CannotScoreError(why)
    if dataset.has_images:
        return tuple(Feed(name, name) for name in manifest.tensors)

    sources = names.match(manifest.tensors, split.columns(manifest.tensors))
    if lost := [name for name in manifest.tensors if name not in sources]:
        raise CannotScoreError(f"it reads {some(lost)}, for which the eval data has no values")
    if dataset.label in sources.values():
        raise CannotScoreError(f'it reads "{dataset.label}", which is now the label')
    types, zone_of = split.types, {column.name: zones.of(column) for column in dataset.columns}

    def feed(column: Column, source: str) -> Feed:
        if column.zone not in (None, OWN_CLOCKS) and zone_of.get(source) not in (None, column.zone):
            return Feed(column.name, source, "to_instant" if zones.of(column) else "to_clock")
        return _feed(served.folder, column, source, types.get(source))

    return tuple(feed(column, sources[column.name]) for column in manifest.columns)


def _feed(folder: str, column: Column, source: str, today: TypeName | None) -> Feed:
    was, now = COLUMN_TYPES[column.type], COLUMN_TYPES[today] if today else None
    if now is was:
        return Feed(column.name, source)
    if now is None or now.lossless is None:
        return Feed(column.name, source, "to_number" if was.is_numeric else None)
    if was.lossless is None and _categories_match(now.lossless, folder, column.name):
        return Feed(column.name, source, "to_code" if now.is_numeric else None)
    raise CannotScoreError(
        f'it reads "{column.name}" as a {column.type}, which cannot be recovered from the '
        f"{today} that today's config makes of it"
    )


def _categories_match(pattern: str, folder: str, name: str) -> bool:
    """Whether the categories that a version was trained on are known, and all look like this."""
    if not files.is_file(path := os.path.join(folder, STATISTICS_FILE)):
        return False
    statistics = statistics_pb2.DatasetFeatureStatisticsList.FromString(files.read(path))
    values = [
        bucket.label
        for dataset in statistics.datasets
        for feature in dataset.features
        if name in (feature.name, *feature.path.step)
        for bucket in feature.string_stats.rank_histogram.buckets
    ]
    return bool(values) and all(re.fullmatch(pattern, value) for value in values)
