"""Dates in the graph: from a client's spelling to ISO 8601, and from that to calendar features."""

import math

import tensorflow as tf

from tidegate.dataset import DateOrder

CALENDAR = ("month", "day", "weekday", "hour", "days since 1970")

_ISO = r"(?s)^\s*(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]\s*(\d\d?):.*|\s*)$"
_YEAR_LAST = r"^\s*(\d\d?)[-/.](\d\d?)[-/.](\d{4})"


def to_iso(text: tf.Tensor, order: DateOrder | None) -> tf.Tensor:
    """Rewrites dates that are spelt in `order`. Any other text passes through."""
    if order not in ("dmy", "mdy"):
        return text
    return tf.strings.regex_replace(
        text, _YEAR_LAST, r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2"
    )


def calendar(text: tf.Tensor) -> tf.Tensor:
    """The `CALENDAR` of each date, along a new last axis. NaN where the text is not a date."""
    is_date = tf.strings.regex_full_match(text, _ISO)
    fields = tf.strings.regex_replace(tf.where(is_date, text, "0-0-0"), _ISO, r"\1,\2,\3,\4")
    fields = tf.where(is_date, fields, "0,0,0,")
    year, month, day, hour = tf.io.decode_csv(fields, [[0], [0], [0], [0]])

    days = _days_since_1970(year, month, day)
    is_date &= (month >= 1) & (month <= 12) & (day >= 1)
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
