"""How dates, categories, words and numbers may be spelt.

The reader and the exported graph both follow this, except for numbers: clients send floats.
Each public pattern means the same to Python, to Arrow and to TensorFlow; the last two use RE2.
"""

import datetime
import re
import zoneinfo
from typing import Final, Literal, NamedTuple

PADDING: Final = r"^[\s\v\x1c-\x1f\x85\p{Z}]+|[\s\v\x1c-\x1f\x85\p{Z}]+$"
"""What Arrow's `utf8_trim_whitespace` takes off a value. For RE2 alone."""

CATEGORY_REWRITES: Final = (
    # These undo what tools do in passing: pandas writes 3 as 3.0, and Excel true as TRUE.
    (r"^(-?\d+)\.0$", r"\1"),
    (r"(?i)^true$", "true"),
    (r"(?i)^false$", "false"),
)

TRUTHS: Final = {"true": ("true", "t", "1"), "false": ("false", "f", "0")}
"""How programs and databases write a boolean, in lower case."""
LOOK_MISSING: Final = ("Na", "Nan")
"""Sodium and a name. No program spells a missing value so, and in a category they are values."""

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
DAY: Final = 86_400
"""In seconds."""
ALL_TIME: Final = (-62_135_596_800, 253_402_300_799)
"""The years 1 to 9999, in seconds since 1970."""
EPOCH: Final = r"^-?\d{1,19}(?:\.\d+)?$"
NEAR_1970: Final = 40 * DAY
"""A count that falls this near 1970, and not on a midnight, is in a coarser unit than it should."""

TIME: Final = (
    r"(?:t|,? +)(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?P<offset>z|utc|gmt|[-+](?P<zone>\d\d)(?::?(?P<zone_minutes>\d\d))?)?$"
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


PLAIN_DATE: Final = re.sub(
    r"\?P<\w+>", "?:", f"(?i)^(?:{'|'.join([*_IN_ANY_ORDER, DAY_FIRST])})(?:{TIME})?$"
)
"""Row ids hash these spellings as dates, and others as text. Add one to `DATE_REWRITES` instead."""

# Where an abbreviation has several meanings, as CST and IST do, this is the commonest.
_ZONES = (
    "hst=-10 akst=-09 pst|akdt=-08 mst|pdt=-07 cst|mdt=-06 est|cdt=-05 edt=-04 wet=+00 "
    "cet|bst|west=+01 eet|cest|sast=+02 eest|msk=+03 ist=+05:30 hkt|sgt|awst=+08 jst|kst=+09 "
    "aest=+10 aedt=+11 nzst=+12 nzdt=+13"
)
_NAME, _CENTURY = "|".join(MONTHS), r"(?:19|20)\d\d"
DATE_REWRITES: Final = (
    # Each brings lower-case text nearer to a plain spelling. For RE2 alone.
    (r"(?:[\s\p{Z}]+(?:at|of))?[\s\p{Z}]+", " "),
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(\d) ?(?:\([^()]*\)|\[[a-z_/]*\])$", r"\1"),
    (r"([ap])\. ?m\.?", r"\1m"),
    (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월]$", r"\1-\2-1"),
    (r"^(\d{4}) ?[年년:.] ?(\d\d?) ?[月월:.] ?(\d\d?)(?: ?[日일] ?|\.? |\.?$)", r"\1-\2-\3 "),
    (r"(\d\d?)[時时시] ?(\d\d)[分분](?: ?(\d\d)[秒초])?$", r"\1:\2:\3"),
    (rf"^({_CENTURY}[01]\d[0-3]\d)[-t _]?(\d\d)(\d\d)(\d\d)?(\D.*)?$", r"\1 \2:\3:\4\5"),
    (r"(\d:\d\d):(\D|$)| $", r"\1\2"),
    (r"([/a-z]\d{4}):(\d\d:)", r"\1 \2"),  # Web servers' logs, and SAS
    (r"([-/a-z]\d+)[- ](\d\d?)\.(\d\d)\.(\d\d)", r"\1 \2:\3:\4"),  # Oracle and Db2
    (r"(\d,? +\d\d?) ?([ap]m)", r"\1:00\2"),
    (r"^(.+) (\d\d?:\d\d.*) (\d{4})$", r"\1 \3 \2"),  # C's ctime, and Unix's date
    (r"^(\d\d?:[\d:]+(?: ?[ap]m)?),? (\d+[-/. ].+)$", r"\2 \1"),
    (r"(?:utc|gmt)([-+]\d)|([-+]\d{4}) [a-z]{3,4}$", r"\1\2"),
    (r"(:\d\d ?(?:[ap]m ?)?[-+])(\d(?::\d\d)?)$", r"\10\2"),
    *((f" (?:{names})$", offset) for names, offset in re.findall(r"(\S+)=(\S+)", _ZONES)),
    (rf"^(\d{{4}}) ({_NAME}) (\d\d?)", r"\3 \2 \1"),
    (rf"^({_NAME})(?:\.?,?[-/ ]?({_CENTURY})|(?:-| ?')(\d\d))$", r"1 \1 \2\3"),
    (rf"^({_CENTURY})(?:[/m](\d\d?)|[- ]({_NAME}))$", r"\1-\2\3-1"),
    (rf"^(\d\d?)[-/]({_CENTURY})$", r"\2-\1-1"),
    *(
        (rf"^(?:({_CENTURY})[- ]?q{n}|q{n}[-/ ]({_CENTURY}))$", rf"\1\2-{3 * n - 2}-1")
        for n in (1, 2, 3, 4)
    ),
)


def time_zone(name: str) -> datetime.tzinfo:
    """From a name such as Europe/Paris, or an offset such as +05:30."""
    if not name.startswith(("+", "-")):
        return zoneinfo.ZoneInfo(name)
    return datetime.datetime.strptime(name, "%z").tzinfo or datetime.timezone.utc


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
