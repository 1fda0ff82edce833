"""Parses dates to ISO 8601. The order of day and month is never guessed.

Arrow cuts each value into a day and a time, and dateutil reads each distinct day. By itself it
would take minutes over a log, fill in what a value lacks, and swap a day and a month to suit.
"""

import contextlib
import datetime
import functools
import re
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from tidegate import spellings
from tidegate.columns import values
from tidegate.columns.date import zones
from tidegate.records.dataset import NO_ZONE, Column, DateOrder
from tidegate.spellings import DAY

_AS_WRITTEN = Column(name="", type="date")
_PLAIN_ISO = r"^[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:?00)?)?$"
_PARTS = f"^(?P<day>.*?)(?:{spellings.TIME})?$"
_ORDERED = f"^(?:[A-Za-z]+,? |[0-9]+:[0-9:]+ )?{spellings.DAY_FIRST}"
_MONTH = re.compile(rf"(?<![a-z])(?:{'|'.join(spellings.MONTHS)})(?![a-z])")
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?|(19|20)\d\d(\d{4}|-\d\d)")
_NEW_YEAR, _LONGEST = datetime.datetime(2000, 1, 1), 80


def parse(text: pa.Array, order: DateOrder | None, column: Column = _AS_WRITTEN) -> pa.Array:
    """2024-03-09, then any time of day and offset. Null where the trimmed text cannot be read."""
    zone = zones.of(column)
    # A log has millions of distinct times, nearly always in ISO.
    if zone in (None, "UTC") and pc.all(pc.match_substring_regex(text, _PLAIN_ISO)).as_py():
        whole_seconds = pc.replace_substring(pc.utf8_slice_codeunits(text, 0, 19), " ", "T")
        with contextlib.suppress(pa.ArrowInvalid):
            whole_seconds.cast(pa.timestamp("s"))
            return pc.replace_substring(whole_seconds, "T00:00:00", "")
    coded = text.dictionary_encode()
    clock, offset = clocks(coded.dictionary, order, column)
    if zone:
        local = np.where(np.isnan(offset), np.nan, zones.offsets(zone, clock - offset))
        clock, offset = np.clip(clock + np.nan_to_num(local - offset), *spellings.ALL_TIME), local
    elif column.zone == NO_ZONE:
        clock[np.nan_to_num(offset) != 0] = np.nan
    written = _whole(clock).cast(pa.timestamp("s")).cast(pa.string())
    suffixes = values.each(_whole(np.nan_to_num(offset)), zones.suffix, pa.string())
    iso = pc.binary_join_element_wise(pc.replace_substring(written, " ", "T"), suffixes, "")
    return pc.replace_substring_regex(iso, "T00:00:00$", "").take(coded.indices)


def parse_either_way(text: pa.Array) -> pa.Array:
    """For telling dates from other text, where it does not matter which day they are."""
    day_first = parse(text, "dmy")
    if day_first.null_count == text.null_count:
        return day_first
    return pc.coalesce(day_first, parse(values.only(text, day_first.is_null()), "mdy"))


def read(text: str, order: DateOrder | None, column: Column = _AS_WRITTEN) -> str | None:
    iso: str | None = parse(pa.array([text]), order, column)[0].as_py()
    return iso


def clocks(
    text: pa.Array, order: DateOrder | None, column: Column = _AS_WRITTEN
) -> tuple[values.Floats, values.Floats]:
    """Seconds since 1970 by each value's own clock, and its offset. NaN where there is none."""
    text = pc.ascii_lower(values.only(text, pc.less_equal(pc.utf8_length(text), _LONGEST)))
    if not pc.all(pc.match_substring_regex(spelt := text, spellings.PLAIN_DATE)).as_py():
        for pattern, rewrite in spellings.DATE_REWRITES:
            spelt = pc.replace_substring_regex(spelt, pattern, rewrite)
    found = pc.extract_regex(spelt, _PARTS)
    part = dict(zip((field.name for field in found.type), found.flatten(), strict=True))

    def number(name: str) -> values.Floats:
        return _floats(pc.if_else(pc.equal(part[name], ""), "0", part[name]))

    def has(name: str, pattern: str) -> npt.NDArray[np.bool_]:
        return _floats(pc.match_substring_regex(part[name], pattern)) == 1

    days = values.each(part["day"], lambda day: _day(day, order, column.first_year), pa.date32())
    hour = np.where(has("half", "m"), number("hour") % 12 + 12 * has("half", "p"), number("hour"))
    clock = DAY * _floats(days.cast(pa.int32())) + np.where(hour < 24, 3600 * hour, np.nan)
    clock += 60 * number("minute") + number("second")
    offset = 3600 * number("zone") + 60 * number("zone_minutes")
    offset = np.where(has("offset", "."), np.where(has("offset", "-"), -offset, offset), np.nan)
    if column.epoch:
        counts = _floats(values.only(text, pc.match_substring_regex(text, spellings.EPOCH)))
        clock = np.where(np.isnan(counts), clock, _of_epoch(counts / column.epoch))
        offset = np.where(np.isnan(counts), offset, 0)
    return clock, offset


def listed_days(column: Column, missing: Sequence[str]) -> list[float]:
    """The days since 1970 of those spellings of a missing value that are dates."""
    clock, _ = clocks(pa.array(missing, pa.string()), column.date_order, column)
    return list(clock[~np.isnan(clock)] // DAY)


def _of_epoch(seconds: values.Floats) -> values.Floats:
    (first, last), whole = spellings.ALL_TIME, np.floor(seconds)
    has_its_unit = (abs(seconds) > spellings.NEAR_1970) | (seconds % DAY == 0)
    return np.where(has_its_unit & (first <= whole) & (whole <= last), whole, np.nan)


@functools.lru_cache(maxsize=1 << 16)
def _day(text: str, order: DateOrder | None, first_year: int) -> datetime.date | None:
    numbers = re.findall("[0-9]+", text)
    years = [int(number) for number in numbers if len(number) == 4]

    def full(year: int) -> int:
        return years[0] if years else first_year + (year - first_year) % 100

    with contextlib.suppress(ValueError, OverflowError):
        if re.fullmatch(spellings.DAY_FIRST, text, re.ASCII):
            known = order if order != "ymd" or not years else None
            parts = dict(zip(known or "dmy", map(int, numbers), strict=True))
            day = datetime.date(full(parts["y"]), parts["m"], parts["d"])
            return day if known or day.day == day.month else None
        if _YEAR_FIRST.fullmatch(text):
            return parser.isoparse("-".join(number.zfill(2) for number in numbers)).date()
        text = re.sub(r"(?<=\d)(st|nd|rd|th)", " ", text)
        short = [int(number) for number in numbers if len(number) <= 2]
        is_whole = short and len(short + years) == len(numbers) == 2
        if is_whole and (years or len(numbers[1]) == 2) and _MONTH.search(text):
            # A weekday may be in any language. And dateutil knows no "febr", nor the year 0001.
            text = re.sub(rf"^[a-z]+,? (?=.*{_MONTH.pattern})|\.", " ", text)
            text = re.sub(r"\d{4}", "2000", _MONTH.sub(lambda name: name[0][:3], text))
            moment = parser.parse(text, default=_NEW_YEAR)
            if moment.time() == _NEW_YEAR.time() and moment.day == short[0]:
                return moment.date().replace(year=full(moment.year))
    return None


def _floats(column: pa.Array) -> values.Floats:
    floats: values.Floats = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return floats


def _whole(floats: values.Floats) -> pa.Array:
    return pa.array(floats, from_pandas=True).cast(pa.int64())


def needs_order(text: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, _ORDERED)).as_py())


def has_short_years(text: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, r"^\d\d[-/.]\d\d?[-/.]\d\d?\b")).as_py())


def detect_order(text: pa.Array) -> DateOrder | None:
    """The order of day and month that these values prove, if any: 13 or more is not a month."""
    parts = pc.extract_regex(text.unique(), _ORDERED).drop_null()
    first, second = (parts.field(name).cast(pa.int64()).to_numpy() for name in ("day", "month"))
    votes: dict[DateOrder, int] = {
        "dmy": ((first > 12) & (first <= 31) & (second <= 12)).sum(),
        "mdy": ((second > 12) & (second <= 31) & (first <= 12)).sum(),
        "ymd": ((first > 31) & (second <= 12)).sum(),
    }
    likeliest = max(votes, key=lambda order: votes[order])
    return likeliest if votes[likeliest] else None


def seconds(iso: pa.Array) -> pa.Array:
    """Seconds since 1970 in local time: any UTC offset is ignored."""
    return pc.utf8_slice_codeunits(iso, 0, 19).cast(pa.timestamp("s")).cast(pa.int64())


def hash_dates(text: pa.Array, order: DateOrder | None = None) -> values.Hashes:
    """Of the plain spellings, as they are written, and 0 for others: ids outlive the parser.

    Invariant to swapping day and month, whose order may be unknown in an unused column.
    """
    plain = values.only(text, pc.match_substring_regex(text, spellings.PLAIN_DATE))
    iso = parse(plain, order) if order == "ymd" else parse_either_way(plain)
    year, month, day, time = (
        pc.utf8_slice_codeunits(iso, *part) for part in ((0, 4), (5, 7), (8, 10), (10, 30))
    )
    low, high = (pick(month, day) for pick in (pc.min_element_wise, pc.max_element_wise))
    return values.hash_strings(pc.binary_join_element_wise(year, low, high, time, ""))
