"""Formats values, lists, shares and metrics for messages and the report, at any scale."""

import math
from collections.abc import Callable, Iterable

_MAX_QUOTE_LENGTH = 80
_MAX_EXTRA_DIGITS = 9


def quote(value: str) -> str:
    """A name or a value of the user's: on one line, and of a readable length."""
    shown = value if len(value) <= _MAX_QUOTE_LENGTH else f"{value[: _MAX_QUOTE_LENGTH - 1]}…"
    return '"{}"'.format("".join(c if c.isprintable() else repr(c)[1:-1] for c in shown))


def some(items: Iterable[str], shown: int = 5, spell: Callable[[str], str] = quote) -> str:
    """The first few, and then how many more there are."""
    listed = list(items)
    more = f" and {len(listed) - shown:,} more" if len(listed) > shown else ""
    return ", ".join(map(spell, listed[:shown])) + more


def first_lines(lines: Iterable[str], shown: int, after: str = "") -> list[str]:
    """The first few sentences, and one that counts the rest and ends with `after`."""
    listed = list(lines)
    more = [f"And {len(listed) - shown:,} more{after}."] if len(listed) > shown else []
    return [*listed[:shown], *more]


def count(number: int, noun: str, plural: str = "") -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"


def percent(share: float) -> str:
    """With decimals near 0% and 100%, so that "a few" never reads as "none"."""
    edge = min(share, 1 - share)
    return f"{share:.{0 if edge <= 0 or edge >= 0.095 else 1 if edge >= 0.001 else 4}%}"


def figure(value: float, like: float | None = None, more: int = 0) -> str:
    """Such as 0.8737, 12.346, 1,234,567 or 3.2e-05.

    `like` lends its precision, as a score does to its interval. `more` adds digits.
    """
    size = abs(like or value)
    if size and not 1e-4 <= size < 1e12:
        return f"{value:.{4 + more}g}"
    magnitude = math.floor(math.log10(size or 1))
    decimals = max(0, 4 - magnitude) if magnitude > 0 else 4 if magnitude >= -2 else 3 - magnitude
    return _fixed(value, decimals + more)


def rough(value: float, error: float) -> str:
    """A value, as far as the third digit of its error."""
    if not error or not 1e-4 <= abs(error) < 1e12:
        digits = math.log10(abs(value / error)) if value and error else 0
        return f"{value:.{3 + min(_MAX_EXTRA_DIGITS, max(0, math.ceil(digits)))}g}"
    return _fixed(value, max(0, 2 - math.floor(math.log10(abs(error)))))


def _fixed(value: float, decimals: int) -> str:
    shown = f"{value:,.{decimals}f}"
    return shown if shown.strip("-0.") else shown.lstrip("-")


def signed(change: float, like: float | None = None) -> str:
    """With its sign, unless it is too small to show."""
    shown = figure(abs(change), like)
    return ("-" if change < 0 else "+") + shown if shown.strip("0.") else shown


def extra_digits(first: float, second: float, like: float) -> int:
    """How many more it takes for two close values not to read as a tie."""
    if not (exceeds(first, second) or exceeds(second, first)):
        return 0
    enough = range(_MAX_EXTRA_DIGITS)
    return next(
        (n for n in enough if figure(first, like, n) != figure(second, like, n)), len(enough)
    )


def apart(first: float, second: float) -> tuple[str, str]:
    """Two scores, spelt alike, and so that they look different if they are."""
    like = max(abs(first), abs(second))
    more = extra_digits(first, second, like)
    return figure(first, like, more), figure(second, like, more)


def plain(setting: float) -> str:
    """As the user wrote it."""
    return f"{setting:,.12g}"


def exceeds(first: float, second: float) -> bool:
    """By more than rounding, which puts 0.855 - 0.85 above 0.005."""
    return first > second and not math.isclose(first, second, rel_tol=1e-10)
