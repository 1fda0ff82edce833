"""How values, shares and lists are spelt in a message."""

from collections.abc import Callable, Iterable

_LONGEST_QUOTE = 80


def quote(value: str) -> str:
    """A name or a value of the user's: on one line, and of a readable length."""
    shown = value if len(value) <= _LONGEST_QUOTE else f"{value[: _LONGEST_QUOTE - 1]}…"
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
