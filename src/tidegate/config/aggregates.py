"""Functions of an entity's events, as `related.NAME.aggregates` and `data.predict` spell them."""

import re
from dataclasses import dataclass
from typing import Final

from tidegate.errors import did_you_mean
from tidegate.wording import count, quote

ALL: Final = "all"
"""The window that has no start."""

# What each function is called in a column's name.
_WORDS: Final = {
    "count": "count",
    "active_days": "active days",
    "days_since_last": "days since the last",
    "days_since_first": "days since the first",
    "mean_gap": "mean days between",
    "max_gap": "most days between",
    "sum": "total {column}",
    "mean": "mean {column}",
    "min": "lowest {column}",
    "max": "highest {column}",
    "last": "latest {column}",
    "share": "share with {column} {value}",
}
_OF_OUTCOMES = ("count", "sum", "mean", "min", "max")
_CALL = re.compile(r"\s*(\w+)\((.*)\)\s*", re.S)
_EQUALS = re.compile(r"""(.+?)\s*==\s*(["'])(.*)\2""", re.S)
_COMPARED = re.compile(r"(.*\))\s*(==|!=|<=|>=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*")
_UNITS = {"h": "hour", "d": "day", "w": "week"}


@dataclass(frozen=True)
class Aggregate:
    function: str
    column: str | None = None
    value: str | None = None
    """The category whose share it is."""

    @classmethod
    def parse(cls, text: str) -> "Aggregate":
        """Raises ValueError, for a validator."""
        call = _CALL.fullmatch(text)
        if not call or call[1] not in _WORDS:
            hint = did_you_mean(call[1] if call else text, _WORDS)
            usages = ", ".join(str(cls._example(function)) for function in _WORDS)
            raise ValueError(f"{quote(text)} is not an aggregate.{hint} They are {usages}")
        equals = _EQUALS.fullmatch(argument := call[2].strip())
        column = (equals[1] if equals else argument).strip("`")
        found, usage = cls(call[1], column or None, equals and equals[3]), cls._example(call[1])
        if (bool(column), bool(equals)) != (bool(usage.column), bool(usage.value)):
            raise ValueError(f"write {quote(text)} as {usage}")
        return found

    @classmethod
    def _example(cls, function: str) -> "Aggregate":
        parts = (
            part if f"{{{part}}}" in _WORDS[function] else None for part in ("column", "value")
        )
        return cls(function, *parts)

    def __str__(self) -> str:
        value = "" if self.value is None else f' == "{self.value}"'
        return f"{self.function}({self.column or ''}{value})"

    def name(self, table: str, window: str) -> str:
        """The name of its column, such as "orders: count, last 28 days"."""
        words = _WORDS[self.function].format(column=self.column, value=self.value)
        if window == ALL:
            return f"{table}: {words}"
        span = count(int(window), "event") if window.isdigit() else in_words(window)
        return f"{table}: {words}, last {span.removeprefix('1 ')}"


@dataclass(frozen=True)
class Outcome:
    """What `data.predict` asks of the events in the horizon."""

    aggregate: Aggregate
    comparison: str | None = None
    threshold: float = 0.0

    @classmethod
    def parse(cls, text: str) -> "Outcome":
        """Raises ValueError, for a validator."""
        compared = _COMPARED.fullmatch(text)
        call = _CALL.fullmatch(compared[1] if compared else text)
        if not call or call[1] not in _OF_OUTCOMES:
            raise ValueError(
                f"{quote(text)} is not an outcome. Write count(), or sum, mean, min or max of a "
                "column, such as sum(amount). Compare it with a number to get classes: count() == 0"
            )
        aggregate = Aggregate.parse(call[0])
        return cls(aggregate, compared[2], float(compared[3])) if compared else cls(aggregate)

    def name(self, horizon: str) -> str:
        """The name of the label. It changes with the question, as a job's label should."""
        compared = f" {self.comparison} {self.threshold:.15g}" if self.comparison else ""
        return f"{self.aggregate}{compared}, next {in_words(horizon)}"


def is_outcome_name(label: str) -> bool:
    return bool(re.fullmatch(r"\w+\(.*\).*, next [\d,]+ \w+", label, re.S))


def in_words(duration: str) -> str:
    return count(int(duration[:-1]), _UNITS[duration[-1]])
