"""How a job's periods usually differ: the one-step-ahead results of its last few.

A root keeps the record of all its runs, pushed or not, and a version the record as of its release.
"""

import contextlib
import datetime
import math
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

from tidegate.records.base import DamagedError, Record, Value

PERIODS_KEPT = 12
LEAST_ROWS = 30


class Reading(Value):
    value: float
    noise: float
    """Its standard error, if rows were independent."""


class Level(Value):
    """A class's share of the rows, or the mean label of a regression."""

    actual: Reading
    expected: float
    """What the model's answers add up to."""
    noise: float
    """The standard error of `actual` less `expected`."""
    is_rate: bool

    def scaled(self, value: float) -> float:
        """Rates move in proportion, so their limits are drawn in log odds."""
        return math.log(value / (1 - value)) if self.is_rate else value

    def unscaled(self, value: float) -> float:
        return (1 + math.tanh(value / 2)) / 2 if self.is_rate else value

    @property
    def height(self) -> Reading:
        return Reading(value=self.scaled(self.actual.value), noise=self.actual.noise * self._slope)

    @property
    def surprise(self) -> Reading:
        """How far the label lies above what the model expected: its error of calibration."""
        value = self.scaled(self.actual.value) - self.scaled(self.expected)
        return Reading(value=value, noise=self.noise * self._slope)

    @property
    def _slope(self) -> float:
        """Midway, since a class that has all but vanished would make any gap look like noise."""
        middle = (self.actual.value + self.expected) / 2
        return 1 / (middle * (1 - middle)) if self.is_rate else 1


class Period(Value):
    """Some rows, and how a model did on them that had learnt only from earlier ones."""

    first: datetime.datetime | None = None
    last: datetime.datetime | None = None
    """The dates of its first and last row, if the data is dated."""
    rows: int
    loss: Reading
    """Log loss, or RMSE."""
    ranking: Reading | None
    """AUC. In a regression, of the rows above the mean against the rest."""
    levels: dict[str, Level]
    """By class. A regression has one, under `NO_CLASS`."""
    changes: dict[str, Reading] = {}
    """By metric: what retraining changed on these rows, with a change for the worse above 0."""
    source: Literal["backtest", "run"] = "run"
    """Whether the model was the backtest's cheap one, or the job's own."""
    data_digest: str = ""
    """Of the run that added it."""
    kept_back: bool = False
    """Whether it was so unusual that no model was released, and no later run has cleared it."""

    @property
    def start(self) -> float:
        """In seconds, as is `end`. NaN if the data is not dated."""
        return _seconds(self.first)

    @property
    def end(self) -> float:
        return _seconds(self.last)

    def is_followed_by(self, rows: int) -> bool:
        """Whether so many newer rows make a period. With fewer, a run is a second try at this."""
        return rows >= max(LEAST_ROWS, self.rows / 4)

    @property
    def dates(self) -> str:
        """Such as "2024-03-04 to 2024-03-10"."""
        ends = (f"{end:%Y-%m-%d}" for end in (self.first, self.last) if end)
        return " to ".join(dict.fromkeys(ends))


class Backtest(Record):
    FILE: ClassVar[str] = "assets.extra/backtest.json"

    label: str = ""
    periods: tuple[Period, ...] = ()
    """Oldest first."""
    data_digest: str = ""
    """Of the run that made this record."""
    began_with: tuple[Period, ...] = ()
    """The periods as that run found them. It may have cleared or dropped some since."""

    @classmethod
    def carried(cls, folder: str) -> "Backtest":
        """A root's record. One that is damaged is made afresh by the next backtest."""
        with contextlib.suppress(DamagedError):
            return cls.find(folder) or cls()
        return cls()

    def before(self, label: str, data_digest: str) -> "Backtest":
        """As a run on this data starts from, however often it is repeated."""
        if label != self.label:
            return Backtest(label=label)
        others = (period for period in self.periods if period.data_digest != data_digest)
        periods = self.began_with if data_digest == self.data_digest else tuple(others)
        return Backtest(label=label, periods=periods)

    def carry_on(self, folder: str, released: bool) -> None:
        """Saves a run's record as the root's."""
        stored, record = self.carried(folder), self
        if not released:  # Its backtest was scaled to a model that does not go into service.
            record = self.only(
                lambda period: (
                    period.kept_back or period.source == "run" or period in stored.periods
                )
            )
        if stored.label == self.label:
            if any(period.data_digest == self.data_digest for period in stored._after(record)):
                return  # A second run on the same data found no new rows. The first one's stay.
            # A run on older data has not seen these, so it cannot clear them.
            record = record.including([each for each in stored._after(self) if each.kept_back])
        record.save(folder)

    def _after(self, other: "Backtest") -> list[Period]:
        return [p for p in self.periods if all(_precedes(own, p) for own in other.periods)]

    @property
    def usual(self) -> list[Period]:
        """The periods that limits are drawn from."""
        return [period for period in self.periods if not period.kept_back]

    @property
    def kept_back(self) -> list[Period]:
        return [period for period in self.periods if period.kept_back]

    def only(self, wanted: Callable[[Period], bool]) -> "Backtest":
        return self.model_copy(update={"periods": tuple(filter(wanted, self.periods))})

    def including(self, added: Sequence[Period]) -> "Backtest":
        """Rows that are judged again count once, as they read last."""
        periods = list(self.periods)
        for new in added:
            periods = [*(old for old in periods if _precedes(old, new)), new]
        return self.model_copy(update={"periods": tuple(periods[-PERIODS_KEPT:])})


def _seconds(time: datetime.datetime | None) -> float:
    return (time - datetime.datetime(1970, 1, 1)).total_seconds() if time else math.nan


def _precedes(old: Period, new: Period) -> bool:
    if old.last and new.first:
        return old.last < new.first
    return not (old.last or new.first) and old.data_digest != new.data_digest
