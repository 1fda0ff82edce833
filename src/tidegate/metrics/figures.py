"""How a metric is spelt, in the terminal, the gate's sentences and the report, at any scale."""

import math

_MOST_EXTRA_DIGITS = 9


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
    """A quantity, as far as the third digit of its error."""
    if not error or not 1e-4 <= abs(error) < 1e12:
        digits = math.log10(abs(value / error)) if value and error else 0
        return f"{value:.{3 + min(_MOST_EXTRA_DIGITS, max(0, math.ceil(digits)))}g}"
    return _fixed(value, max(0, 2 - math.floor(math.log10(abs(error)))))


def _fixed(value: float, decimals: int) -> str:
    shown = f"{value:,.{decimals}f}"
    return shown if shown.strip("-0.") else shown.lstrip("-")


def signed(change: float, like: float | None = None) -> str:
    """With its sign, unless it is too small to show."""
    shown = figure(abs(change), like)
    return ("-" if change < 0 else "+") + shown if shown.strip("0.") else shown


def extra_digits(first: float, second: float, like: float) -> int:
    """How many more it takes for a narrow miss not to read as a tie."""
    if not (exceeds(first, second) or exceeds(second, first)):
        return 0
    enough = range(_MOST_EXTRA_DIGITS)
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
