"""How dates, categories, words and numbers may be spelt.

The reader and the exported graph both follow this, except for numbers: clients send floats.
Each public pattern means the same to Python, to Arrow and to TensorFlow; the last two use RE2.
"""

import re
from typing import Final, Literal, NamedTuple

PADDING: Final = r"^[\s\v\x1c-\x1f\x85\p{Z}]+|[\s\v\x1c-\x1f\x85\p{Z}]+$"
"""What Arrow's `utf8_trim_whitespace` takes off a value. For RE2 alone."""

CATEGORY_REWRITES: Final = (
    # These undo what tools do in passing: pandas writes 3 as 3.0, and Excel true as TRUE.
    (r"^(-?\d+)\.0$", r"\1"),
    (r"(?i)^true$", "true"),
    (r"(?i)^false$", "false"),
)

TEXT_LIMIT: Final = 10_000
"""How many characters of a free text a model reads."""
BLANKS: Final = r"[\p{Z}\p{Cc}\x{200b}\x{fe0f}\x{feff}]+"
"""What separates words. For RE2 alone."""
LONE: Final = r"[^\p{L}\p{M}\p{N} ]|[\p{Han}\p{Hiragana}\p{Katakana}]"
"""A character that is a word by itself: punctuation, an emoji, or one of an unspaced script."""

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS: Final = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:4], name[:3])
}
FIRST_SHORT_YEAR: Final = 1969
"""A year of two digits lies in the century from here on, as in POSIX."""

TIME: Final = (
    r"(?:t|,? +)(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<zone>[-+]\d\d)(?::?(?P<zone_minutes>\d\d))?)?$"
)
"""What may follow a day. Like the days' patterns, it is for lower-case text."""


class DaySpelling(NamedTuple):
    pattern: str
    """Has the groups `year` and `month`, and `day` unless that is the first."""
    needs_equal_parts: bool = False
    """It is a date only if day and month are one number, as in 3/3/2024."""


_YEAR, _DAY = r"(?P<year>\d{4}|\d\d)", r"(?P<day>\d\d?)"
_MONTH, _NAMED_MONTH = r"(?P<month>\d\d?)", f"(?P<month>{'|'.join(MONTHS)})"
_WEEKDAY, _BETWEEN = r"(?:[a-z]+,? )?", r"[-/.] ?"

DAY_FIRST: Final = _BETWEEN.join((_DAY, _MONTH, _YEAR))
_IN_ANY_ORDER = (
    rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?|{'|'.join(MONTHS)})[-/.]{_DAY}",
    rf"{_WEEKDAY}{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?{_NAMED_MONTH}\.?,?[-/ ]?{_YEAR}",
    rf"{_WEEKDAY}{_NAMED_MONTH}\.?[-/ ]{_DAY}(?:st|nd|rd|th)?,?[-/ ]{_YEAR}",
    r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
)
_IN_ORDER = {
    "dmy": DAY_FIRST,
    "mdy": _BETWEEN.join((_MONTH, _DAY, _YEAR)),
    "ymd": _BETWEEN.join((r"(?P<year>\d\d?)", _MONTH, r"(?P<day>\d\d)")),
}


def day_spellings(order: str | None) -> list[DaySpelling]:
    """The patterns for a day. The first that matches the whole text applies."""
    patterns = [*_IN_ANY_ORDER, _IN_ORDER[order]] if order else _IN_ANY_ORDER
    unordered = [] if order in ("dmy", "mdy") else [DaySpelling(DAY_FIRST, needs_equal_parts=True)]
    return [*map(DaySpelling, patterns), *unordered]


Mark = Literal[".", ","]
MARKS: tuple[Mark, ...] = (".", ",")
"""The decimal marks."""

_UNIT = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺%]|USD|EUR|GBP|CHF|JPY)"
_FORMATTED = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[-+]?) ?(?:{_UNIT} ?(?P<inner>-?))?"
    r"(?P<digits>[.,]?\d[\d.,' ]{0,400}?)(?P<exponent>[eE][-+]?\d+)?"
    rf" ?{_UNIT}?(?P<trailing>-?)(?(bracket)\))"
)
_DIGITS = {
    # Thousands, or the Indian groups of two above the first thousand.
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})(?:[{mark}](\d*))?"
    )
    for mark, group in ((".", ","), (",", "."))
}
_LOOK_ALIKES = str.maketrans("\u2212\u2013\uff0d\uff0e\uff0c\u2019\xa0\u202f\u2009", "---.,'   ")


def read_number(text: str, mark: Mark) -> float | None:
    """A currency or percent sign is dropped: 12% is 12."""
    formatted = _FORMATTED.fullmatch(text.translate(_LOOK_ALIKES))
    if not formatted or not (digits := _DIGITS[mark].fullmatch(formatted["digits"])):
        return None
    signs = [
        formatted[name] for name in ("bracket", "sign", "inner", "trailing") if formatted[name]
    ]
    if len(signs) > 1:
        return None
    whole = re.sub(r"\D", "", digits[1])
    magnitude = float(f"{whole}.{digits[4] or 0}{formatted['exponent'] or ''}")
    return magnitude if signs in ([], ["+"]) else -magnitude


def is_number(text: str) -> bool:
    return any(read_number(text, mark) is not None for mark in MARKS)
