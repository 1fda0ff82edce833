"""The `preprocessing_fn` of the Transform component: from raw columns to packed features.

Every step works on all columns of a type at once, so the graph hardly grows with their number.
encoding.py describes what comes out.
"""

import math
from collections.abc import Sequence

import tensorflow as tf
import tensorflow_transform as tft

from tidegate.config import Config, Feature, expression
from tidegate.modules.tables import dates
from tidegate.modules.tables.analysis import KNOTS, Analysis, analyse
from tidegate.modules.tables.encoding import CODE_BITS, IDS, MISSING, NUMBERS, RANKS, Slot
from tidegate.modules.task import CLASS_VOCABULARY, Features
from tidegate.records.base import Value
from tidegate.records.dataset import IMAGE_LABEL, MISSING_MARKERS

_MOST_CLASSES = 200_000
_PADDING = r"^[\s\v\p{Z}]+|[\s\v\p{Z}]+$"
# So that the difference of two numbers is finite in float32.
_LARGEST = 1e37
_SCALED_LIMIT = 4.0
_RANGES_IN_A_CROSS = 8


class Settings(Value):
    """All that Transform reads of a config, so that no other setting makes it run again."""

    label: str
    features: dict[str, Feature] = {}
    crosses: tuple[tuple[str, ...], ...] = ()
    cross_buckets: int = 0

    @classmethod
    def of(cls, config: Config) -> "Settings":
        if config.data.kind == "images":
            return cls(label=IMAGE_LABEL)
        assert config.data.label is not None
        return cls(
            label=config.data.label,
            features=config.features,
            crosses=config.model.crosses,
            cross_buckets=config.model.cross_buckets if config.model.crosses else 0,
        )

    def of_type(self, column_type: str) -> dict[str, Feature]:
        return {name: each for name, each in self.features.items() if each.type == column_type}


def preprocessing_fn(inputs: Features, table: Settings) -> Features:
    # Exact below `top_k`, and cheaper than `tft.vocabulary`. A text file would lose newlines.
    tft.experimental.approximate_vocabulary(
        inputs[table.label],
        top_k=_MOST_CLASSES,
        vocab_filename=CLASS_VOCABULARY,
        file_format="tfrecord_gzip",
    )
    if not table.features:
        # Images are prepared in the Trainer, but tf.Transform demands an output.
        return {table.label: inputs[table.label]}

    slots = _slots(table)
    numbers = _numbers(inputs, table)
    categories, is_marker = _categories(inputs, table)
    codes = tf.concat([_number_codes(numbers, table), categories], axis=1)
    is_marker = tf.pad(is_marker, [[0, 0], [numbers.shape[1], 0]])

    analysis = analyse(slots, numbers, _tokens(codes), is_marker)

    is_blank = is_marker & ~_search(analysis.kept_markers, _tokens(codes))[0]
    codes = tf.where(is_blank, _fingerprint(""), codes)
    outputs = _scaled(numbers, analysis) if numbers.shape[1] else {}
    if table.crosses:
        codes = tf.concat([codes, _cross_codes(codes, outputs, slots, table)], axis=1)
    return {**outputs, IDS: _ids(codes, slots, analysis)}


def _slots(table: Settings) -> list[Slot]:
    return [
        *(
            # One range more than there are cuts, and one bucket for missing values.
            Slot(name=name, kind="buckets", fixed_size=len(feature.buckets) + 2)
            if feature.buckets
            else Slot(name=name, kind="number")
            for name, feature in table.of_type("number").items()
        ),
        *(
            Slot(name=f"{name} ({part})", kind="number")
            for name in table.of_type("date")
            for part in dates.CALENDAR
        ),
        *(
            Slot(name=name, kind="hash", fixed_size=feature.hash)
            if feature.hash
            else Slot(name=name, kind="category")
            for name, feature in table.of_type("category").items()
        ),
        *(
            Slot(name=" x ".join(cross), kind="cross", fixed_size=table.cross_buckets)
            for cross in table.crosses
        ),
    ]


def _no_columns(inputs: Features, table: Settings, dtype: tf.DType) -> tf.Tensor:
    """A `[batch, 0]` matrix. The label cannot lend its shape, since a client sends none."""
    name, feature = next(iter(table.features.items()))
    column = expression.columns(feature.expression)[0] if feature.expression else name
    return tf.zeros([tf.shape(inputs[column])[0], 0], dtype)


def _numbers(inputs: Features, table: Settings) -> tf.Tensor:
    """Number features, then the calendar of each date. Whatever is not finite becomes NaN."""
    columns = [_no_columns(inputs, table, tf.float32)]
    for name, feature in table.of_type("number").items():
        if feature.expression:
            columns.append(expression.evaluate(feature.expression, inputs.__getitem__, tf.constant))
        else:
            columns.append(inputs[name])
    if names := table.of_type("date"):
        calendars = dates.calendar(tf.concat([inputs[name] for name in names], axis=1))
        columns.append(tf.reshape(calendars, [-1, len(names) * len(dates.CALENDAR)]))
    numbers = tf.concat(columns, axis=1)
    # -0.0 must have the bits of 0.0.
    tidy = tf.where(tf.equal(numbers, 0), 0.0, tf.clip_by_value(numbers, -_LARGEST, _LARGEST))
    return tf.where(tf.math.is_finite(numbers), tidy, math.nan)


def _number_codes(numbers: tf.Tensor, table: Settings) -> tf.Tensor:
    """A number's bucket where the config cuts it, else its bits."""
    bits = tf.cast(tf.bitcast(numbers, tf.int32), tf.int64) % (1 << 32)
    cuts = [list(feature.buckets or ()) for feature in table.of_type("number").values()]
    if not any(cuts):
        return bits
    cuts += [[]] * (numbers.shape[1] - len(cuts))
    longest = max(map(len, cuts))
    padded = [row + [math.inf] * (longest - len(row)) for row in cuts]
    ranges = tf.searchsorted(padded, tf.transpose(numbers), side="right", out_type=tf.int64)
    buckets = tf.where(tf.math.is_nan(numbers), tf.constant(0, tf.int64), 1 + tf.transpose(ranges))
    return tf.where([bool(row) for row in cuts], buckets, bits)


def _fingerprint(text: tf.Tensor | str) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(text, 1 << CODE_BITS)


def _categories(inputs: Features, table: Settings) -> tuple[tf.Tensor, tf.Tensor]:
    """The fingerprint of each trimmed value, and whether it is spelt like a missing one."""
    names = table.of_type("category")
    if not names:
        return _no_columns(inputs, table, tf.int64), _no_columns(inputs, table, tf.bool)
    text = tf.concat([inputs[name] for name in names], axis=1)
    # Work on strings is slow, and a batch has few distinct ones.
    distinct, places = tf.unique(tf.reshape(text, [-1]))
    places = tf.reshape(places, [-1, len(names)])
    trimmed = tf.strings.regex_replace(distinct, _PADDING, "")
    lower = tf.strings.lower(trimmed)
    # As the reader does: pandas writes 3 as 3.0, and Excel true as TRUE.
    values = tf.strings.regex_replace(trimmed, r"^(-?\d+)\.0$", r"\1")
    values = tf.where(_is_in(lower, ("true", "false")), lower, values)
    is_marker = _is_in(lower, MISSING_MARKERS)
    return tf.gather(_fingerprint(values), places), tf.gather(is_marker, places)


def _is_in(text: tf.Tensor, choices: Sequence[str]) -> tf.Tensor:
    return tf.reduce_any(tf.equal(text[:, tf.newaxis], choices), axis=1)


def _scaled(numbers: tf.Tensor, analysis: Analysis) -> Features:
    missing = tf.math.is_nan(numbers)
    # Training says nothing of values beyond its range, so they count as its ends.
    known = tf.where(missing, analysis.centre, numbers)
    known = tf.clip_by_value(known, analysis.knots[:, 0], analysis.knots[:, -1])
    scores = tf.math.divide_no_nan(known - analysis.centre, analysis.spread)
    return {
        NUMBERS: _SCALED_LIMIT * tf.tanh(scores / _SCALED_LIMIT),
        RANKS: tf.where(missing, 0.5, _ranks(known, analysis)),
        # An indicator that never fired in training has weights that mean nothing.
        MISSING: tf.cast(missing, tf.float32) * analysis.ever_missing,
    }


def _ranks(numbers: tf.Tensor, analysis: Analysis) -> tf.Tensor:
    """Interpolates each column between its knots."""
    upper = tf.searchsorted(analysis.knots, tf.transpose(numbers))
    upper = tf.clip_by_value(tf.transpose(upper), 1, KNOTS - 1) + KNOTS * tf.range(numbers.shape[1])
    knots, ranks = tf.reshape(analysis.knots, [-1]), tf.reshape(analysis.knot_ranks, [-1])
    left, right = tf.gather(knots, upper - 1), tf.gather(knots, upper)
    low, high = tf.gather(ranks, upper - 1), tf.gather(ranks, upper)
    return low + (high - low) * tf.math.divide_no_nan(numbers - left, right - left)


def _cross_codes(
    codes: tf.Tensor, scaled: Features, slots: Sequence[Slot], table: Settings
) -> tf.Tensor:
    """Hashes each cross. A number takes part by its range, and a date by its month."""
    places = {slot.name: place for place, slot in enumerate(slots) if slot.kind != "cross"}

    def member(name: str) -> tf.Tensor:
        if name in table.of_type("date"):
            return codes[:, places[f"{name} (month)"]]
        place = places[name]
        if slots[place].kind != "number":
            return codes[:, place]
        ranges = tf.minimum(scaled[RANKS][:, place] * _RANGES_IN_A_CROSS, _RANGES_IN_A_CROSS - 1)
        return tf.cast(tf.where(scaled[MISSING][:, place] > 0, -1.0, ranges), tf.int64)

    members = {name: member(name) for cross in table.crosses for name in cross}
    hashes = [
        tf.fingerprint(tf.stack([members[name] for name in cross], axis=1))
        for cross in table.crosses
    ]
    return tf.bitcast(tf.stack(hashes, axis=1), tf.int64) % (1 << CODE_BITS)


def _tokens(codes: tf.Tensor) -> tf.Tensor:
    return codes + [place << CODE_BITS for place in range(codes.shape[1])]


def _search(ascending: tf.Tensor, tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Whether each token is there, and where."""
    places = tf.searchsorted(ascending[tf.newaxis], tf.reshape(tokens, [1, -1]))
    places = tf.reshape(places, tf.shape(tokens))
    return tf.equal(tf.gather(ascending, places), tokens), places


def _ids(codes: tf.Tensor, slots: Sequence[Slot], analysis: Analysis) -> tf.Tensor:
    is_known, places = _search(analysis.vocabulary, _tokens(codes))
    # A slot with a vocabulary has one bucket, for the values that are not in it.
    buckets = analysis.first_ids + codes % [slot.fixed_size or 1 for slot in slots]
    ids = tf.where(is_known, tf.gather(analysis.vocabulary_ids, places), buckets)
    return tf.ensure_shape(ids, [None, len(slots)])
