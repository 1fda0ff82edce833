"""The `preprocessing_fn` of the Transform component: from raw columns to packed features.

Every step works on all columns of a type at once, so the graph hardly grows with their number.
records/encoding.py describes what comes out.
"""

import functools
import math
from collections.abc import Mapping, Sequence

import tensorflow as tf

from tidegate.columns import COLUMN_TYPES
from tidegate.columns.category.graph import cleaned_categories
from tidegate.columns.graph import exactly, is_marker, trimmed
from tidegate.config import Config, Feature
from tidegate.config.features import columns
from tidegate.modules.features import terms
from tidegate.modules.features.analysis import KNOTS, Analysis, analyse
from tidegate.modules.features.derived import OwnFeatures, computed
from tidegate.modules.task import Features
from tidegate.records.base import Value
from tidegate.records.dataset import ENTITY, IMAGE_LABEL, Column
from tidegate.records.encoding import CODE_BITS, IDS, MISSING, NUMBERS, RANKS, SCALED_LIMIT, Slot

# So that the difference of two numbers is finite in float32.
_LARGEST = 1e37
_RANGES_IN_A_CROSS = 8
# These aggregates are never the value of a cell.
_COUNTING = ("count", "active_days", "share")


class Settings(Value):
    """All that Transform reads of a config, so that no other setting makes it run again."""

    label: str
    features: dict[str, Feature] = {}
    crosses: tuple[tuple[str, ...], ...] = ()
    cross_buckets: int = 0
    value_ids: bool = True
    """Whether a number's frequent values get ids. In snapshots they would leak: an aggregate
    repeats, and so is frequent, just when its entity has no further events."""
    by_entity: tuple[str, ...] = ()
    """The features that copy one cell of the data into many rows of an entity."""

    @classmethod
    def of(cls, config: Config) -> "Settings":
        if config.data.has_images:
            return cls(label=IMAGE_LABEL)
        assert config.data.label is not None
        return cls(
            label=config.data.label,
            features=config.features,
            crosses=config.model.crosses,
            cross_buckets=config.model.cross_buckets if config.model.crosses else 0,
            value_ids=not config.has_history,
            by_entity=_by_entity(config),
        )

    def of_type(self, type_name: str) -> dict[str, Feature]:
        """Those that a model reads as this type. Its own come before those that are `also` it."""
        read = ((name, each) for name, each in self.features.items() if type_name in each.read_as)
        return dict(sorted(read, key=lambda item: item[1].type != type_name))


def _by_entity(config: Config) -> tuple[str, ...]:
    data, entity = config.data, set(config.data.entity)
    copied = set(entity if data.predict else ())
    for name, table in config.related.items():
        # A few series must still learn from a table that they share, such as a calendar.
        if entity and (not data.forecast or table.keys(data).keys() <= entity):
            counting = (a.name(name, w) for a, w in table.windows() if a.function in _COUNTING)
            copied |= table.made(name).keys() - set(counting)
    return tuple(name for name, each in config.features.items() if copied & {*each.reads(name)})


def preprocessing_fn(
    inputs: Features, table: Settings, read: Sequence[Column] = (), own: OwnFeatures | None = None
) -> Features:
    """`read` is how the reader read the columns, where that is more than the config says."""
    if not table.features:
        # Images are prepared in the Trainer, but tf.Transform demands an output.
        return {table.label: inputs[table.label]}

    slots = _slots(table)
    by_name = {column.name: column for column in read or columns(table.features)}
    made = _feature_values(inputs, table, by_name, own or OwnFeatures())
    floats, texts = _slot_values(made, table)
    numbers = _finite(floats)
    features = [table.features[slot.feature] for slot in slots if slot.feature]
    cuts = [_cuts(slot.feature or "", table, by_name) for slot in slots[: numbers.shape[1]]]
    categories, are_markers = _categories(texts, [bool(f.verbatim) for f in features[len(cuts) :]])
    codes = tf.concat([_number_codes(numbers, cuts), categories], axis=1)
    are_markers = tf.pad(are_markers, [[0, 0], [numbers.shape[1], 0]])

    entities = inputs[ENTITY] if table.by_entity else numbers[:, :0]
    analysis = analyse(slots, numbers, _tokens(codes), are_markers, entities)

    is_blank = are_markers & ~_search(analysis.kept_markers, _tokens(codes))[0]
    codes = tf.where(is_blank, _fingerprint(""), codes)
    has_monotone = any(slot.monotone for slot in slots)
    outputs = _scaled(numbers, analysis, has_monotone) if numbers.shape[1] else {}
    if table.crosses:
        codes = tf.concat([codes, _cross_codes(codes, outputs, slots, table)], axis=1)
    if text_slots := [place - len(cuts) for place, slot in enumerate(slots) if slot.has_words]:
        outputs |= terms.of(tf.gather(texts, text_slots, axis=1))
    return {**outputs, IDS: _ids(codes, slots, analysis)}


def _feature_values(
    inputs: Features, table: Settings, by_name: Mapping[str, Column], own: OwnFeatures
) -> Features:
    """`[batch, 1]` values of each feature: a column, or what is computed from some."""

    def tidy(name: str) -> tf.Tensor:
        return COLUMN_TYPES[by_name[name].type].graph.tidy(inputs[name][:, 0], by_name[name])

    def values(name: str, feature: Feature) -> tf.Tensor:
        if feature.function:
            return own.traced(name, feature, {each: tidy(each) for each in feature.reads(name)})
        if feature.expression:
            return computed(feature.expression, inputs, by_name)
        centre = by_name[name].centre
        return inputs[name] if centre is None else tf.cast(inputs[name] - centre, tf.float32)

    return {name: values(name, feature) for name, feature in table.features.items()}


def _cuts(name: str, table: Settings, by_name: Mapping[str, Column]) -> list[float]:
    feature = table.features[name]
    centre = None if feature.function or feature.expression else by_name[name].centre
    return [cut - (centre or 0) for cut in feature.buckets or ()]


def _slots(table: Settings) -> list[Slot]:
    """Numbers come first, and crosses last."""
    owned = [
        slot.model_copy(
            update={
                "feature": name,
                "monotone": feature.direction,
                "by_entity": name in table.by_entity,
                "is_code": type_name == feature.also == "number",
                # A code's values have ids as a category.
                "value_ids": not slot.is_number or (table.value_ids and not feature.also),
            }
        )
        for type_name, column_type in COLUMN_TYPES.items()
        for name, feature in table.of_type(type_name).items()
        for slot in column_type.graph.slots(
            name if type_name == feature.read_as[0] else f"{name} ({type_name})", feature
        )
    ]
    owned.sort(key=lambda slot: not slot.is_number)
    crosses = [
        Slot(name=" x ".join(cross), kind="cross", fixed_size=table.cross_buckets)
        for cross in table.crosses
    ]
    return [*owned, *crosses]


def _slot_values(inputs: Features, table: Settings) -> list[tf.Tensor]:
    """All floats and all strings, in the order of their slots. Either may have no columns."""
    parts = []
    for type_name, column_type in COLUMN_TYPES.items():
        features, graph = table.of_type(type_name), column_type.graph
        of_type = [inputs[name] for name, each in features.items() if each.type == type_name]
        if others := [inputs[name] for name, each in features.items() if each.type != type_name]:
            of_type.append(graph.converted(tf.concat(others, axis=1)))
        if of_type:
            parts += graph.values(tf.concat(of_type, axis=1))
    rows = tf.shape(parts[0])[0]
    return [
        tf.concat([p for p in parts if p.dtype == dtype] or [tf.zeros([rows, 0], dtype)], axis=1)
        for dtype in (tf.float32, tf.string)
    ]


def _finite(numbers: tf.Tensor) -> tf.Tensor:
    """Whatever is not finite becomes NaN, and -0.0 gets the bits of 0.0."""
    tidy = tf.where(tf.equal(numbers, 0), 0.0, tf.clip_by_value(numbers, -_LARGEST, _LARGEST))
    return tf.where(tf.math.is_finite(numbers), tidy, math.nan)


def _number_codes(numbers: tf.Tensor, cuts: Sequence[Sequence[float]]) -> tf.Tensor:
    """A number's bucket where the config cuts it, else its bits."""
    bits = tf.cast(tf.bitcast(numbers, tf.int32), tf.int64) % (1 << 32)
    if not any(cuts):
        return bits
    longest = max(map(len, cuts))
    padded = [list(row) + [math.inf] * (longest - len(row)) for row in cuts]
    ranges = tf.searchsorted(padded, tf.transpose(numbers), side="right", out_type=tf.int64)
    buckets = tf.where(tf.math.is_nan(numbers), tf.constant(0, tf.int64), 1 + tf.transpose(ranges))
    return tf.where([bool(row) for row in cuts], buckets, bits)


def _fingerprint(text: tf.Tensor | str) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(text, 1 << CODE_BITS)


def _categories(texts: tf.Tensor, verbatim: Sequence[bool]) -> tuple[tf.Tensor, tf.Tensor]:
    """The fingerprint of each cleaned value, and whether it is spelt like a missing one."""
    # Work on strings is slow, and a batch has few distinct ones.
    distinct, places = tf.unique(tf.reshape(texts, [-1]))
    places = tf.reshape(places, [tf.shape(texts)[0], texts.shape[1]])
    values = cleaned_categories(distinct)
    codes = tf.gather(_fingerprint(values), places)
    if any(verbatim):
        as_given = tf.gather(_fingerprint(trimmed(distinct)), places)
        codes = tf.where(verbatim, as_given, codes)
    return codes, tf.gather(is_marker(values), places)


def _scaled(numbers: tf.Tensor, analysis: Analysis, has_monotone: bool) -> Features:
    # In float32, tanh falls by a last digit here and there.
    squash = functools.partial(exactly, tf.tanh) if has_monotone else tf.tanh
    missing = tf.math.is_nan(numbers)
    # Values outside the training range are clipped to it.
    known = tf.where(missing, analysis.centre, numbers)
    known = tf.clip_by_value(known, analysis.knots[:, 0], analysis.knots[:, -1])
    scores = tf.math.divide_no_nan(known - analysis.centre, analysis.spread)
    return {
        NUMBERS: SCALED_LIMIT * squash(scores / SCALED_LIMIT),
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
    # Rounding could lift the end of one stretch above the start of the next.
    return tf.minimum(
        low + (high - low) * tf.math.divide_no_nan(numbers - left, right - left), high
    )


def _cross_codes(
    codes: tf.Tensor, scaled: Features, slots: list[Slot], table: Settings
) -> tf.Tensor:
    """Hashes each cross. A number takes part by its range, and a date by its month."""

    def member(name: str) -> tf.Tensor:
        feature = table.features[name]
        first = COLUMN_TYPES[feature.type].graph.slots(name, feature)[0]
        place = [(slot.feature, slot.name) for slot in slots].index((name, first.name))
        if first != Slot(name=name, kind="number"):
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
