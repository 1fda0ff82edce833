"""Times of day and durations in text, as seconds."""

import contextlib
import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.columns.roles import all_match, matching
from tidegate.records.dataset import Clock
from tidegate.spellings import DAY

_CLOCK = (
    r"(?i)^(?:(?P<days>-?\d+) days?,? \+?)?(?P<sign>-?)(?P<h>\d{1,4}):(?P<m>[0-5]\d(?:\.\d+)?)"
    r"(?::(?P<s>[0-5]\d(?:\.\d+)?))?(?: ?(?P<half>[ap])\.?m\.?)?$"
)
_UNIT = r"(?:d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?|ms)"
_IN_UNITS = rf"(?i)^(?:(?:\d+(?:\.\d+)? ?{_UNIT},? ?)+|P(?:\d+D)?T(?:\d+[HMS])+|P\d+D)$"
_IN_SECONDS = r"^(-?\d+ days?,? \+?)?\d\d?:\d\d:\d\d(\.\d+)?$"


def clock_of(text: pa.Array) -> Clock | None:
    """What 12:30 is in this column. None unless it holds times of day or durations."""
    distinct = text.unique().drop_null()[:2000]
    clocks, in_units = matching(distinct, _CLOCK), matching(distinct, _IN_UNITS)
    # Seats and sizes, such as 14D.
    in_units = in_units.filter(pc.invert(pc.match_substring_regex(in_units, r"^\d+[A-Z]$")))
    # With one unit throughout it is an amount, which may be in metres.
    units = {
        unit for each in in_units.to_pylist() for unit in re.findall("(?i)([a-z])[a-z]*", each)
    }
    if len(clocks) + len(in_units) * (len(units) > 1) <= len(distinct) / 2:
        return None
    return "m:s" if len(matching(clocks, r"^((2[5-9]|[3-9]\d|\d{3}):\d+|\d+:\d+\.\d+)$")) else "h:m"


def are_in_seconds(text: pa.Array) -> bool:
    """Whether all are spelt as pandas and Python write a duration, which needs no `Clock`."""
    return all_match(text.drop_null()[:32], _IN_SECONDS) and all_match(text, _IN_SECONDS)


def seconds(text: pa.Array, clock: Clock) -> pa.Array:
    """Null where the text is neither a time of day nor a duration."""
    days, sign, *parts, half = pc.extract_regex(text, _CLOCK).flatten()
    days, h, m, s = (
        pc.if_else(pc.equal(part, ""), "0", part).cast(pa.float64()) for part in (days, *parts)
    )
    past_twelve = pc.if_else(pc.equal(h, 12), 0.0, h)
    afternoon = pc.if_else(pc.equal(pc.ascii_lower(half), "p"), 12.0, 0.0)
    h = pc.if_else(pc.equal(half, ""), h, pc.add(past_twelve, afternoon))
    total = pc.add(pc.multiply(h, 60), m)
    has_hours = pc.or_(pc.not_equal(parts[-1], ""), clock == "h:m")
    total = pc.if_else(has_hours, pc.add(pc.multiply(total, 60), s), total)
    total = pc.if_else(pc.equal(sign, "-"), pc.negate(total), total)
    in_units = values.only(text, pc.match_substring_regex(text, _IN_UNITS))
    by_units = values.each(in_units, _duration, pa.float64())
    return pc.coalesce(pc.add(pc.multiply(days, DAY), total), by_units)


def _duration(text: str) -> float | None:
    with contextlib.suppress(ValueError, OverflowError):
        plain = re.sub("(?<=hr)s|(?<=min)s|(?<=sec)s", "", text.lower())
        return float(pd.Timedelta(text.upper() if plain[0] == "p" else plain).total_seconds())
    return None
