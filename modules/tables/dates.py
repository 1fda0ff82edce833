"""Dates in the graph: from a client's spelling to ISO 8601, and from that to calendar features."""

import math

import tensorflow as tf

from tidegate.records.dataset import DateOrder

CALENDAR = ("month", "day", "weekday", "hour", "days since 1970")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ISO = r"(?s)^(\d{4})-(\d\d)-(\d\d)(?:T(\d\d).*)?$"
_TIME = r"(?:t|,? +)(\d\d?):\d\d[\d:.,]* ?([ap]m)?[ a-z\d:+-]*$"
_YEAR = r"(\d{4}|\d\d)"
_NTH = r"(\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:[a-z]+,? )?"
_MONTH_NAME = r"([a-z]{3})[a-z]*"

# The spellings that the table reader takes, each with its year, month and day.
_SPELLINGS = (
    (r"(\d{4})[-/.](\d\d?|[a-z]{3})[a-z]*[-/.](\d\d?)", r"\1|\2|\3"),
    (rf"{_WEEKDAY}{_NTH}[-/ ]?{_MONTH_NAME}\.?,?[-/ ]?{_YEAR}", r"\3|\2|\1"),
    (rf"{_WEEKDAY}{_MONTH_NAME}\.?[-/ ]{_NTH},?[-/ ]{_YEAR}", r"\3|\1|\2"),
    (r"(\d{4})(\d\d)(\d\d)", r"\1|\2|\3"),
    (r"(\d{4})-(\d\d)", r"\1|\2|1"),
)
_YEAR_LAST = rf"(\d\d?)[-/.] ?(\d\d?)[-/.] ?{_YEAR}"
_SPELLING_IN_ORDER = {
    "dmy": (_YEAR_LAST, r"\3|\2|\1"),
    "mdy": (_YEAR_LAST, r"\3|\1|\2"),
    "ymd": (r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d\d?)", r"\1|\2|\3"),
}


def to_iso(text: tf.Tensor, order: DateOrder | None) -> tf.Tensor:
    """As 2024-03-09T17, or "" if it is no date. Without an order, 3/9/2024 is none."""
    text = tf.strings.lower(tf.strings.strip(text))
    day_text = tf.strings.regex_replace(text, _TIME, "")
    for pattern, fields in (*_SPELLINGS, *([_SPELLING_IN_ORDER[order]] if order else [])):
        day_text = tf.strings.regex_replace(day_text, f"^{pattern}$", fields)
    is_date = tf.strings.regex_full_match(day_text, r"\d{1,4}\|(\d\d?|[a-z]{3})\|\d\d?")
    year, month, day = tf.io.decode_csv(tf.where(is_date, day_text, "0|0|0"), [[0], [""], [0]], "|")
    # Two digits are 1969 to 2068, as in POSIX.
    year = tf.where(year < 100, 1969 + (year - 69) % 100, year)
    iso = tf.strings.join(
        [_digits(year, 4), "-", _month(month), "-", _digits(day, 2), "T", _digits(_hour(text), 2)]
    )
    return tf.where(is_date, iso, "")


def _digits(number: tf.Tensor, width: int) -> tf.Tensor:
    return tf.strings.as_string(number, width=width, fill="0")


def _month(text: tf.Tensor) -> tf.Tensor:
    """Two digits, from a number or a name. An unknown name stays, and so is not ISO."""
    matches = tf.equal(text[:, tf.newaxis], _MONTHS)
    named = _digits(1 + tf.argmax(matches, axis=1), 2)
    return tf.where(
        tf.reduce_any(matches, 1), named, tf.strings.regex_replace(text, r"^\d$", r"0\0")
    )


def _hour(text: tf.Tensor) -> tf.Tensor:
    """By the date's own clock, whatever its zone. 0 if it has no time."""
    timed = f"^.*?{_TIME}"
    fields = tf.strings.regex_replace(text, timed, r"\1|\2")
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
    is_date &= (month >= 1) & (month <= 12) & (day >= 1) & (hour <= 23)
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
