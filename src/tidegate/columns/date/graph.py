"""Dates in the graph: from a client's spelling to ISO 8601, and from that to calendar features."""

import math
import re

import numpy as np
import tensorflow as tf

from tidegate import spellings
from tidegate.columns.date import dates, zones
from tidegate.columns.graph import Graph, is_marker, refusing, trimmed
from tidegate.config import Feature
from tidegate.records.dataset import NO_ZONE, Column
from tidegate.records.encoding import Slot
from tidegate.spellings import DAY

CALENDAR = ("month", "day", "weekday", "hour", "days since 1970")

_DAY_LENGTH = len("2024-03-09")
_ZERO, _NAN = np.float64(0), np.float64(math.nan)
_ISO = r"(?s)^(\d{4})-(\d\d)-(\d\d)(?:T(\d\d).*)?$"


class DateGraph(Graph):
    def serve(self, raw: tf.Tensor, column: Column) -> tf.Tensor:
        text = trimmed(raw)
        distinct, places = tf.unique(text)
        iso, is_listed = (tf.gather(each, places) for each in to_iso(distinct, column))
        is_missing = is_listed | is_marker(text, also=column.missing)
        advice = "Write it like 2024-03-09T17:05:00, or leave it empty."
        if column.zone == NO_ZONE:
            advice += " It may have no offset from UTC, since the training data had none."
        wrong = tf.equal(iso, "") & ~is_missing
        with refusing([column.name], text[tf.newaxis], wrong[tf.newaxis], f"a date. {advice}"):
            return tf.where(is_missing, "", iso)

    def tidy(self, values: tf.Tensor, column: Column) -> tf.Tensor:
        """As 2024-03-09T17, whether an example holds it or `serve` has made it."""
        to_the_hour = tf.strings.substr(values + "T00", 0, _DAY_LENGTH + len("T00"))
        return tf.where(tf.math.is_nan(calendar(values)[:, 0]), "", to_the_hour)

    def slots(self, name: str, feature: Feature) -> list[Slot]:
        return [Slot(name=f"{name} ({part})", kind="number") for part in CALENDAR]

    def values(self, inputs: tf.Tensor) -> list[tf.Tensor]:
        return [tf.reshape(calendar(inputs), [-1, inputs.shape[1] * len(CALENDAR)])]


def to_iso(text: tf.Tensor, column: Column) -> tuple[tf.Tensor, tf.Tensor]:
    """As 2024-03-09T17, or "" if it is no date. And whether its day is listed as missing."""
    text = tf.strings.lower(text)
    unusual = tf.where(~tf.strings.regex_full_match(text, spellings.PLAIN_DATE))
    spelt = tf.gather_nd(text, unusual)
    for pattern, rewrite in spellings.DATE_REWRITES:
        spelt = tf.strings.regex_replace(spelt, pattern, rewrite)
    spelt = tf.tensor_scatter_nd_update(text, unusual, spelt)
    time, offset = _time(spelt)
    clock = DAY * _days(tf.strings.regex_replace(spelt, spellings.TIME, ""), column) + time
    if column.epoch:
        is_count = tf.strings.regex_full_match(text, spellings.EPOCH)
        counted = _of_epoch(_floats(tf.where(is_count, text, "0")) / column.epoch)
        clock, offset = tf.where(is_count, counted, clock), tf.where(is_count, _ZERO, offset)
    # A sentinel day, such as 9999-12-31, is missing in any spelling and at any time.
    listed = tf.constant(dates.listed_days(column, column.missing), tf.float64)
    is_listed = tf.reduce_any(tf.equal((clock // DAY)[:, tf.newaxis], listed), axis=1)

    has_offset = ~tf.math.is_nan(offset)
    if zone := zones.of(column):
        starts, offsets = (tf.constant(each, tf.float64) for each in zones.transitions(zone))
        moved = clock - offset
        moved += tf.gather(offsets, tf.maximum(tf.searchsorted(starts, moved, "right") - 1, 0))
        is_moved = has_offset & ~tf.math.is_nan(clock)
        clock = tf.where(is_moved, tf.clip_by_value(moved, *spellings.ALL_TIME), clock)
    elif column.zone == NO_ZONE:
        clock = tf.where(has_offset & tf.not_equal(offset, 0), _NAN, clock)
    is_date = ~tf.math.is_nan(clock)
    hours = tf.cast(tf.where(is_date, clock, _ZERO) // 3600, tf.int32)
    year, month, day = _civil(hours // 24)
    parts = [_digits(year, 4), "-", _digits(month), "-", _digits(day), "T", _digits(hours % 24)]
    return tf.where(is_date, tf.strings.join(parts), ""), is_listed


def _days(text: tf.Tensor, column: Column) -> tf.Tensor:
    """Since 1970, or NaN. Without an order, 3/9/2024 is no day."""
    for spelling in spellings.day_spellings(column.date_order):
        # The text is in lower case, so "DATE" can only come from a match.
        rewrite = "DATE|{year}|{month}|{day}|" + str(int(spelling.needs_equal_parts))
        text = _rewritten(text, f"^{spelling.pattern}$", rewrite)
    fields = tf.where(tf.strings.regex_full_match(text, "DATE.*"), text, "|0|0|0|0")
    _, year, month, day, needs_equal_parts = tf.io.decode_csv(
        fields, [[""], [""], [""], [1], [0]], "|"
    )
    year, month = _year(year, column.first_year), _month(month)
    is_date = _is_day(year, month, day) & (tf.equal(needs_equal_parts, 0) | tf.equal(day, month))
    return tf.where(is_date, tf.cast(_days_since_1970(year, month, day), tf.float64), _NAN)


def _time(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Seconds since midnight, NaN past the day's end. And the offset, NaN if there is none."""
    timed = f"^.*?{spellings.TIME}"
    fields = _rewritten(text, timed, "{hour}|{minute}|{zone}|{zone_minutes}|{half}|{offset}")
    fields = tf.where(tf.strings.regex_full_match(text, timed), fields, "|||||")
    hour, minute, zone, zone_minutes, half, offset = tf.io.decode_csv(
        fields, [*[tf.zeros([1], tf.float64)] * 4, [""], [""]], "|"
    )
    afternoon = tf.cast(tf.equal(half, "pm"), tf.float64)
    hour = tf.where(tf.equal(half, ""), hour, hour % 12 + 12 * afternoon)
    ahead = 3600 * zone + 60 * zone_minutes
    ahead = tf.where(tf.strings.regex_full_match(offset, "-.*"), -ahead, ahead)
    time = tf.where(hour < 24, 3600 * hour + 60 * minute, _NAN)
    return time, tf.where(tf.equal(offset, ""), _NAN, ahead)


def _of_epoch(seconds: tf.Tensor) -> tf.Tensor:
    (first, last), whole = spellings.ALL_TIME, tf.floor(seconds)
    has_its_unit = (abs(seconds) > spellings.NEAR_1970) | tf.equal(seconds % DAY, 0)
    return tf.where(has_its_unit & (whole >= first) & (whole <= last), whole, _NAN)


def _floats(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_number(text, tf.float64)


def _rewritten(text: tf.Tensor, pattern: str, rewrite: str) -> tf.Tensor:
    """RE2 rewrites with the numbers of groups, and not with their names."""
    groups = {name: f"\\{number}" for name, number in re.compile(pattern).groupindex.items()}
    return tf.strings.regex_replace(text, pattern, rewrite.format_map({"day": "", **groups}))


def _digits(number: tf.Tensor, width: int = 2) -> tf.Tensor:
    return tf.strings.as_string(number, width=width, fill="0")


def _year(text: tf.Tensor, first: int) -> tf.Tensor:
    year = tf.strings.to_number(text, tf.int32)
    return tf.where(tf.strings.length(text) > 2, year, first + (year - first) % 100)


def _month(text: tf.Tensor) -> tf.Tensor:
    named = tf.cast(tf.equal(text[:, tf.newaxis], list(spellings.MONTHS)), tf.int32)
    numbered = tf.strings.to_number(tf.strings.regex_replace(text, "^[a-z]+$", "0"), tf.int32)
    return numbered + tf.reduce_sum(named * list(spellings.MONTHS.values()), axis=1)


def calendar(iso: tf.Tensor) -> tf.Tensor:
    """The `CALENDAR` of each date, along a new last axis. NaN where the text is not a date."""
    is_date = tf.strings.regex_full_match(iso, _ISO)
    fields = tf.where(is_date, tf.strings.regex_replace(iso, _ISO, r"\1,\2,\3,\4"), ",,,")
    year, month, day, hour = tf.io.decode_csv(fields, [[0], [0], [0], [0]])

    days = _days_since_1970(year, month, day)
    is_date &= _is_day(year, month, day) & (hour <= 23)
    weekday = (days + 3) % 7
    features = tf.cast(tf.stack([month, day, weekday, hour, days], axis=-1), tf.float32)
    return tf.where(is_date[..., tf.newaxis], features, math.nan)


def _is_day(year: tf.Tensor, month: tf.Tensor, day: tf.Tensor) -> tf.Tensor:
    in_month = _days_since_1970(year, month, day) < _days_since_1970(year, month + 1, 1)
    return (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & in_month


def _civil(days: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The year, the month and the day. 4,800 months have 146,097 days."""
    months = 12 * 1970 + tf.cast(tf.cast(days + 5, tf.int64) * 4800 // 146_097, tf.int32)
    # That is the day's month, or the next.
    months -= tf.cast(_days_since_1970(months // 12, months % 12 + 1, 1) > days, tf.int32)
    year, month = months // 12, months % 12 + 1
    return year, month, days - _days_since_1970(year, month, 0)


def _days_since_1970(year: tf.Tensor, month: tf.Tensor, day: tf.Tensor | int) -> tf.Tensor:
    # In years that begin in March the leap day comes last, and five months make 153 days.
    months = 12 * year + month - 3
    year, month = months // 12, months % 12
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * month + 2) // 5 + day - 719_469
