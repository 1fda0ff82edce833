"""Dates in the graph: from a client's spelling to ISO 8601, and from that to calendar features."""

import math
import re

import tensorflow as tf

from tidegate import spellings
from tidegate.columns.graph import Graph, trimmed
from tidegate.config import Feature
from tidegate.records.dataset import Column, DateOrder
from tidegate.records.encoding import Slot

CALENDAR = ("month", "day", "weekday", "hour", "days since 1970")

_DAY_LENGTH = len("2024-03-09")
_ISO = r"(?s)^(\d{4})-(\d\d)-(\d\d)(?:T(\d\d).*)?$"


class DateGraph(Graph):
    def serve(self, raw: tf.Tensor, column: Column) -> tf.Tensor:
        iso = to_iso(raw, column.date_order)
        if not column.missing:
            return iso
        # A sentinel day, such as 9999-12-31, is missing in any format.
        listed = to_iso(tf.constant(column.missing), column.date_order)
        days = tf.strings.substr(listed, 0, _DAY_LENGTH)
        is_missing = tf.equal(tf.strings.substr(iso, 0, _DAY_LENGTH)[:, tf.newaxis], days)
        return tf.where(tf.reduce_any(is_missing, axis=1), "", iso)

    def tidy(self, values: tf.Tensor, column: Column) -> tf.Tensor:
        """As 2024-03-09T17, whether an example holds it or `serve` has made it."""
        to_the_hour = tf.strings.substr(values + "T00", 0, _DAY_LENGTH + len("T00"))
        return tf.where(tf.math.is_nan(calendar(values)[:, 0]), "", to_the_hour)

    def slots(self, name: str, feature: Feature) -> list[Slot]:
        return [Slot(name=f"{name} ({part})", kind="number") for part in CALENDAR]

    def values(self, inputs: tf.Tensor) -> list[tf.Tensor]:
        return [tf.reshape(calendar(inputs), [-1, inputs.shape[1] * len(CALENDAR)])]


def to_iso(text: tf.Tensor, order: DateOrder | None) -> tf.Tensor:
    """As 2024-03-09T17, or "" if it is no date. Without an order, 3/9/2024 is none."""
    text = tf.strings.lower(trimmed(text))
    fields = tf.strings.regex_replace(text, spellings.TIME, "")
    for spelling in spellings.day_spellings(order):
        # The text is in lower case, so "DATE" can only come from a match.
        rewrite = "DATE|{year}|{month}|{day}|" + str(int(spelling.needs_equal_parts))
        fields = _rewritten(fields, f"^{spelling.pattern}$", rewrite)
    is_date = tf.strings.regex_full_match(fields, "DATE.*")
    _, year, month, day, needs_equal_parts = tf.io.decode_csv(
        tf.where(is_date, fields, "|0|0|0|0"), [[""], [""], [""], [1], [0]], "|"
    )
    month = _month(month)
    is_date &= tf.equal(needs_equal_parts, 0) | tf.equal(day, month)
    parts = [_digits(_year(year), 4), "-", _digits(month), "-", _digits(day), "T"]
    return tf.where(is_date, tf.strings.join([*parts, _digits(_hour(text))]), "")


def _rewritten(text: tf.Tensor, pattern: str, rewrite: str) -> tf.Tensor:
    """RE2 rewrites with the numbers of groups, and not with their names."""
    groups = {name: f"\\{number}" for name, number in re.compile(pattern).groupindex.items()}
    return tf.strings.regex_replace(text, pattern, rewrite.format_map({"day": "", **groups}))


def _digits(number: tf.Tensor, width: int = 2) -> tf.Tensor:
    return tf.strings.as_string(number, width=width, fill="0")


def _year(text: tf.Tensor) -> tf.Tensor:
    year, first = tf.strings.to_number(text, tf.int32), spellings.FIRST_SHORT_YEAR
    return tf.where(tf.strings.length(text) > 2, year, first + (year - first) % 100)


def _month(text: tf.Tensor) -> tf.Tensor:
    named = tf.cast(tf.equal(text[:, tf.newaxis], list(spellings.MONTHS)), tf.int32)
    numbered = tf.strings.to_number(tf.strings.regex_replace(text, "^[a-z]+$", "0"), tf.int32)
    return numbered + tf.reduce_sum(named * list(spellings.MONTHS.values()), axis=1)


def _hour(text: tf.Tensor) -> tf.Tensor:
    """The local hour, whatever the time zone. 0 if there is no time."""
    timed = f"^.*?{spellings.TIME}"
    fields = _rewritten(text, timed, "{hour}|{half}")
    fields = tf.where(tf.strings.regex_full_match(text, timed), fields, "0|")
    hour, half = tf.io.decode_csv(fields, [[0], [""]], "|")
    afternoon = tf.cast(tf.equal(half, "pm"), tf.int32)
    return tf.where(tf.equal(half, ""), hour, hour % 12 + 12 * afternoon)


def calendar(iso: tf.Tensor) -> tf.Tensor:
    """The `CALENDAR` of each date, along a new last axis. NaN where the text is not a date."""
    is_date = tf.strings.regex_full_match(iso, _ISO)
    fields = tf.where(is_date, tf.strings.regex_replace(iso, _ISO, r"\1,\2,\3,\4"), ",,,")
    year, month, day, hour = tf.io.decode_csv(fields, [[0], [0], [0], [0]])

    days = _days_since_1970(year, month, day)
    is_date &= (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (hour <= 23)
    is_date &= days < _days_since_1970(year, month + 1, 1)
    weekday = (days + 3) % 7
    features = tf.cast(tf.stack([month, day, weekday, hour, days], axis=-1), tf.float32)
    return tf.where(is_date[..., tf.newaxis], features, math.nan)


def _days_since_1970(year: tf.Tensor, month: tf.Tensor, day: tf.Tensor | int) -> tf.Tensor:
    # In years that begin in March the leap day comes last, and five months make 153 days.
    months = 12 * year + month - 3
    year, month = months // 12, months % 12
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * month + 2) // 5 + day - 719_469
