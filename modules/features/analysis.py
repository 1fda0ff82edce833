"""The one tf.Transform analyzer that learns every column's scale, quantiles and vocabulary.

A stock analyzer per column costs a Beam stage and a trace each, and the stock vocabulary holds
every distinct value in memory. This one keeps a sample of bounded size, chosen by the rows'
fingerprints, so that the result depends on neither their order nor the runner's batches.
"""

import os
import pickle
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import numpy.typing as npt
import pandas as pd
import tensorflow as tf
from tensorflow_transform.beam.experimental import PTransformAnalyzer

from tidegate import files
from tidegate.modules.features import internals
from tidegate.records.encoding import CODE_BITS, LEAST_ROWS, Encoding, Slot

Array = npt.NDArray[Any]

SAMPLE_ROWS, SAMPLE_CELLS = 500_000, 8_000_000
KNOTS = 64
MOST_CATEGORIES, MOST_NUMBERS = 50_000, 255
# In a small table, weights for a number's exact values would learn mostly noise. A value must
# occur this many times divided by the rows: 80 times in 1,000 rows, and 8 times in 10,000.
NUMBER_EVIDENCE = 80_000
# In standard deviations: how far a column's range may extend past its fifth row from either end.
_MAX_END_DEVIATIONS = 32

_SENTINEL_TOKEN = np.iinfo(np.int64).max


class Analysis(NamedTuple):
    """The fields are arrays in the analyzer, and tensors in the graph."""

    centre: Any
    spread: Any
    ever_missing: Any
    knots: Any
    """`[numbers, KNOTS]` ascending quantile points. None of them is a rare value of its column."""
    knot_ranks: Any
    vocabulary: Any
    """Ascending tokens. Like `kept_markers` it ends with one that no value has."""
    vocabulary_ids: Any
    kept_markers: Any
    """Tokens spelt like a missing value but read as data, such as the country `NA`."""
    first_ids: Any


class RowSample(NamedTuple):
    """Distinct rows, and how often each occurs."""

    fingerprints: Array
    numbers: Array
    tokens: Array
    is_marker: Array
    entities: Array
    """One column, or none if no slot is counted by entity."""
    counts: Array


def analyse(
    slots: Sequence[Slot],
    numbers: tf.Tensor,
    tokens: tf.Tensor,
    is_marker: tf.Tensor,
    entities: tf.Tensor,
) -> Analysis:
    """Analyses the training split, and adds its `Encoding` to the graph's assets."""
    width = numbers.shape[1]
    floats = tf.concat([numbers, entities], axis=1)
    cells = tf.concat([tokens, tf.cast(tf.bitcast(floats, tf.int32), tf.int64)], axis=1)
    fingerprints = tf.bitcast(tf.fingerprint(cells), tf.int64)
    outputs = Analysis(
        centre=tf.TensorSpec([width], tf.float32),
        spread=tf.TensorSpec([width], tf.float32),
        ever_missing=tf.TensorSpec([width], tf.float32),
        knots=tf.TensorSpec([width, KNOTS], tf.float32),
        knot_ranks=tf.TensorSpec([width, KNOTS], tf.float32),
        vocabulary=tf.TensorSpec([None], tf.int64),
        vocabulary_ids=tf.TensorSpec([None], tf.int64),
        kept_markers=tf.TensorSpec([None], tf.int64),
        first_ids=tf.TensorSpec([len(slots)], tf.int64),
    )
    with tf.name_scope("analysis"):
        inputs = [fingerprints, numbers, tokens, is_marker, entities]
        return Analysis(*internals.analyzer_with_asset(inputs, _Analyse(slots), outputs))


class _Analyse(PTransformAnalyzer):
    def __init__(self, slots: Sequence[Slot]) -> None:
        super().__init__()
        self._slots = Encoding(slots=tuple(slots))

    def expand(self, batches: beam.PCollection) -> Any:
        sampler = SampleRows(min(SAMPLE_ROWS, SAMPLE_CELLS // len(self._slots.slots)))
        outputs = (
            batches
            | "RowSample" >> beam.ParDo(_SampleToFile(sampler, self.base_temp_dir))
            | beam.CombineGlobally(beam.combiners.ToListCombineFn()).without_defaults()
            | "Fit"
            >> beam.FlatMap(_results, sampler, self._slots, self.base_temp_dir).with_outputs(
                *Analysis._fields, Encoding.FILE
            )
        )
        return tuple(outputs[tag] for tag in (*Analysis._fields, Encoding.FILE))


class SampleRows:
    """Keeps the `limit` distinct rows with the least fingerprints, and counts their copies."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def add_input(self, parts: list[RowSample], batch: Sequence[Array]) -> list[RowSample]:
        fingerprints, numbers, tokens, is_marker, entities = batch
        counts = np.ones(len(fingerprints), np.int64)
        rows = RowSample(fingerprints, numbers, tokens, is_marker, entities, counts)
        return self._bounded([*parts, rows])

    def merge_accumulators(self, accumulators: Iterable[list[RowSample]]) -> list[RowSample]:
        merged: list[RowSample] = []
        for parts in accumulators:
            merged = self._bounded(merged + parts)
        return merged

    def extract_output(self, parts: list[RowSample]) -> RowSample:
        held = parts[0].fingerprints
        if len(parts) == 1 and len(held) <= self._limit and np.all(held[:-1] < held[1:]):
            return parts[0]  # It has been through here already.
        rows = RowSample(*map(np.concatenate, zip(*parts, strict=True)))
        _, first, copy_of = np.unique(rows.fingerprints, return_index=True, return_inverse=True)
        counts = np.bincount(copy_of, rows.counts).astype(np.int64)
        kept = RowSample(*(field[first[: self._limit]] for field in rows))
        return kept._replace(counts=counts[: self._limit])

    def _bounded(self, parts: list[RowSample]) -> list[RowSample]:
        rows = sum(len(part.counts) for part in parts)
        return [self.extract_output(parts)] if rows > 1.5 * self._limit else parts


class _SampleToFile(beam.DoFn):
    """Gives the path of each bundle's sample. Beam would hold the sample itself six times over."""

    def __init__(self, sampler: SampleRows, temp: str) -> None:
        super().__init__()
        self._sampler, self._temp = sampler, temp

    def start_bundle(self) -> None:
        self._parts: list[RowSample] = []

    def process(self, batch: Sequence[Array]) -> None:
        self._parts = self._sampler.add_input(self._parts, batch)

    def finish_bundle(self) -> Iterator[Any]:
        if self._parts:
            sample, self._parts = self._sampler.extract_output(self._parts), []
            with files.open_write(path := os.path.join(self._temp, uuid.uuid4().hex)) as stream:
                pickle.dump(sample, stream, protocol=5)
            yield beam.window.GlobalWindows.windowed_value(path)


def _results(
    paths: list[str], sampler: SampleRows, unfitted: Encoding, temp: str
) -> Iterator[beam.TaggedOutput]:
    samples = sampler.merge_accumulators([pickle.loads(files.read(path))] for path in paths)
    analysis, encoding = fit(sampler.extract_output(samples), unfitted.slots)
    for tag, array in analysis._asdict().items():
        yield beam.TaggedOutput(tag, array)
    folder = os.path.join(temp, uuid.uuid4().hex)
    encoding.save(folder)
    yield beam.TaggedOutput(Encoding.FILE, os.path.join(folder, Encoding.FILE))


def fit(sample: RowSample, slots: Sequence[Slot]) -> tuple[Analysis, Encoding]:
    encoding = Encoding(
        slots=tuple(
            slot
            if slot.fixed_size
            else _with_vocabulary(slot, *_counted(sample, slot, sample.tokens[:, i]))
            for i, slot in enumerate(slots)
        )
    )
    tokens: list[int] = []
    ids: list[int] = []
    for index, (slot, first) in enumerate(zip(encoding.slots, encoding.first_ids, strict=True)):
        tokens += [index << CODE_BITS | code for code in slot.vocabulary]
        ids += range(first + 1, first + 1 + len(slot.vocabulary))

    columns = [
        _distribution(*_counted(sample, slot, column))
        for slot, column in zip(slots, sample.numbers.T, strict=False)
    ]
    moments = np.array([_moments(*column) for column in columns], np.float32).reshape(-1, 2)
    knots = np.array([_knots(*column) for column in columns], np.float32).reshape(-1, 2, KNOTS)
    analysis = Analysis(
        centre=moments[:, 0],
        spread=moments[:, 1],
        ever_missing=np.isnan(sample.numbers).any(axis=0).astype(np.float32),
        knots=knots[:, 0],
        knot_ranks=knots[:, 1],
        vocabulary=np.array([*tokens, _SENTINEL_TOKEN]),
        vocabulary_ids=np.array([*ids, 0]),
        kept_markers=np.append(np.unique(sample.tokens[sample.is_marker]), _SENTINEL_TOKEN),
        first_ids=np.array(encoding.first_ids),
    )
    scaled = (
        slot.model_copy(update={"centre": centre, "spread": spread})
        for slot, (centre, spread) in zip(encoding.slots, moments.tolist(), strict=False)
    )
    return analysis, Encoding(slots=(*scaled, *encoding.slots[len(moments) :]))


def _counted(sample: RowSample, slot: Slot, column: Array) -> tuple[Array, Array]:
    """A column and what each of its cells counts for. An entity's copies of a value count once."""
    if not slot.by_entity:
        return column, sample.counts
    pairs = pd.DataFrame({"value": column, "entity": sample.entities[:, 0]}).drop_duplicates()
    return pairs["value"].to_numpy(), np.ones(len(pairs), np.int64)


def _value_counts(column: Array, counts: Array) -> tuple[Array, Array]:
    """Distinct values in order, and their rows. Unlike `np.unique`, this sorts only those."""
    value_of_row, values = pd.factorize(column, sort=True)
    return values, np.bincount(value_of_row, counts)


def _with_vocabulary(slot: Slot, tokens: Array, counts: Array) -> Slot:
    # Rarer values share the out-of-vocabulary id, so that id is trained too.
    least, most = LEAST_ROWS, MOST_CATEGORIES
    if slot.is_number:
        least, most = max(LEAST_ROWS, NUMBER_EVIDENCE // counts.sum()), MOST_NUMBERS
    codes, counts = _value_counts(tokens & ((1 << CODE_BITS) - 1), counts)
    codes, counts = codes[counts >= least], counts[counts >= least]
    frequent = codes[np.argsort(-counts, kind="stable")[: most if slot.value_ids else 0]]
    return slot.model_copy(update={"vocabulary": tuple(sorted(frequent.tolist()))})


def _distribution(column: Array, counts: Array) -> tuple[Array, Array]:
    """A column's distinct values and their counts.

    A column that is present, or varies, in only a few rows is treated as a constant, since its mean
    would reveal their values.
    """
    present = ~np.isnan(column)
    if counts[present].sum() < LEAST_ROWS:
        return np.zeros(1), np.ones(1)
    values, counts = _value_counts(column[present].astype(np.float64), counts[present])
    if counts.max() >= LEAST_ROWS > counts.sum() - counts.max():
        return values[[counts.argmax()]], np.ones(1)
    return values, counts


def _moments(values: Array, counts: Array) -> tuple[float, float]:
    """The mean and standard deviation, winsorized at 1% so that no outlier dominates them."""
    # At least one row at each end, or a small table would have no protection.
    tail = max(1, counts.sum() // 100)
    ends = np.searchsorted(np.cumsum(counts), [tail + 1, counts.sum() - tail])
    low, high = values[np.minimum(ends, len(values) - 1)]
    if low < high:
        values = np.clip(values, low, high)
    mean = float(np.average(values, weights=counts))
    return mean, float(np.sqrt(np.average((values - mean) ** 2, weights=counts)))


def _knots(values: Array, counts: Array) -> tuple[Array, Array]:
    """Points of the empirical distribution function, spaced evenly in rank."""
    if len(values) == 1:
        return np.full(KNOTS, values[0]), np.full(KNOTS, 0.5)
    # With plain counts, a column that is nine tenths zeros would leave a tenth for the rest.
    weights = np.sqrt(counts)
    ranks = np.cumsum(weights) - weights / 2
    ranks = (ranks - ranks[0]) / (ranks[-1] - ranks[0])
    points = _without_rare_values(values, counts)
    ranks = np.r_[0, np.interp(points[1:-1], values, ranks), 1]
    if len(points) <= KNOTS:
        chosen = np.minimum(np.arange(KNOTS), len(points) - 1)
    else:
        chosen = np.searchsorted(ranks, np.linspace(0, 1, KNOTS))
    return points[chosen], ranks[chosen]


def _without_rare_values(values: Array, counts: Array) -> Array:
    """Ascending: the common values, means of groups of rare ones, and a rough bound at each end."""
    is_rare, rows = counts < LEAST_ROWS, np.cumsum(counts)
    low, high = values[np.searchsorted(rows, [LEAST_ROWS, rows[-1] - LEAST_ROWS + 1])]
    # An outlier could be recovered from its group's mean.
    grouped = np.flatnonzero(is_rare & (low <= values) & (values <= high))
    groups = (np.cumsum(counts[grouped]).astype(np.intp) - 1) // LEAST_ROWS
    sizes, sums = (np.bincount(groups, each[grouped]) for each in (counts, counts * values))
    means = sums[sizes >= LEAST_ROWS] / sizes[sizes >= LEAST_ROWS]

    centre, spread = _moments(values, counts)
    reach = _MAX_END_DEVIATIONS * spread
    scores = (np.clip(values[[0, -1]], low - reach, high + reach) - centre) / spread
    # Rounded outwards, to a power of the square root of two.
    ends = centre + spread * np.sign(scores) * 2 ** (np.ceil(2 * np.log2(abs(scores))) / 2)
    return np.unique(np.concatenate([values[~is_rare], means, ends[is_rare[[0, -1]]]]))
