"""Explanations of a model's predictions. The Evaluator saves these beside the `Evaluation`."""

from typing import ClassVar, Literal

from tidegate.records.base import Record, Value
from tidegate.records.evaluation import Interval

Axis = Literal["numbers", "dates", "values", "words"]


class Loss(Value):
    """How much worse a metric is after a shuffle. Below 0 if it is better."""

    value: float
    interval: Interval


class Importance(Record):
    """What the gate's metric loses when a column is shuffled. It travels with a table's version."""

    FILE: ClassVar[str] = "assets.extra/importance.json"

    metric: str
    rows: int
    """How many eval examples it was measured on."""
    columns: dict[str, Loss]
    """Of those that were shuffled one by one, the largest first."""
    rest: Loss | None = None
    """Of a wide table's other columns, which move the answer least and were shuffled together."""
    shares: dict[str, float] = {}
    """Each one's part of that, by how far it moves the answer."""

    @property
    def by_column(self) -> dict[str, float]:
        """Of every column that the model reads."""
        rest = self.rest.value if self.rest else 0.0
        alone = {name: loss.value for name, loss in self.columns.items()}
        return alone | {name: share * rest for name, share in self.shares.items()}


class Background(Record):
    """The rows that reasons are measured against. It travels with a table's version."""

    FILE: ClassVar[str] = "assets.extra/background.json"

    columns: dict[str, tuple[float | str | None, ...]]
    """Typical values of each column that the model reads. None is a missing one."""


class Effect(Value):
    """How the answer moves with one column."""

    column: str
    axis: Axis
    part: str = ""
    """What of the column was changed, such as a date's hour. Empty if all of it was."""
    points: tuple[str, ...]
    """What the column was set to, or the word that was taken out. A missing value is empty."""
    answers: dict[str, tuple[float, ...]]
    """For a class, or a regression: the mean answer at each point, or what the word adds to it."""


class Attention(Value):
    """Where a network looked in one of its mistakes."""

    actual: str
    predicted: str
    picture: str
    """A JPEG in base64, coloured where covering it changes the answer."""
    change: float
    """The most that covering one patch changes the answer."""


class Explanation(Record):
    """What only the report shows."""

    FILE: ClassVar[str] = "explanation.json"

    served: Importance | None = None
    """The served model's."""
    served_at_release: bool = False
    """Whether that was measured at its release, and not on today's eval examples."""
    effects: tuple[Effect, ...] = ()
    attention: tuple[Attention, ...] = ()
    problem: str | None = None
    """Why nothing could be measured."""
