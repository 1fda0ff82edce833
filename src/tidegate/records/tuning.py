"""What the Tuner tried, and what it chose."""

from typing import Any, ClassVar

from tidegate.records.base import Record, Value
from tidegate.records.metrics import METRICS


class Trial(Value):
    settings: dict[str, Any]
    """By dotted key."""
    score: float | None = None
    seconds: float = 0
    problem: str | None = None
    """Why it has no score."""


class Tuning(Record):
    FILE: ClassVar[str] = "tuning.json"

    metric: str
    trials: tuple[Trial, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return METRICS[self.metric].title if self.metric in METRICS else "Loss"

    @property
    def less_is_better(self) -> bool:
        return self.metric not in METRICS or METRICS[self.metric].less_is_better

    @property
    def best(self) -> Trial:
        """Of equals, the first."""
        scored = [trial for trial in self.trials if trial.score is not None]
        return (min if self.less_is_better else max)(scored, key=lambda trial: trial.score or 0)
