"""Released names of the gate, on today's code."""

import dataclasses
from typing import Any

import numpy as np

from tidegate import metrics
from tidegate.components.gate import judging, scoring
from tidegate.targets import classification


class Classes(classification.Classes):
    @classmethod
    def of(cls, counts: Any, positive: Any, candidate: Any, incumbent: Any = ()) -> Any:
        return super().of(counts, positive, candidate, incumbent)


@dataclasses.dataclass(frozen=True)
class Answers(classification.Answers):
    surprise: Any = None
    squared_error: Any = None

    def __post_init__(self) -> None:
        """The released fields do not tell these."""
        for name in ("surprise", "squared_error"):
            if getattr(self, name) is None:
                object.__setattr__(self, name, np.full(len(self), np.nan))


def estimate(metric: str, answers: Any, classes: Any) -> Any:
    return metrics.METRICS[metric].estimate(answers, classes)


def require_defined(gate: Any, classes: Any, counts: Any) -> None:
    present = {name: count for name, count in counts.items() if count}
    judging.require_decidable(gate, dataclasses.replace(classes, counts=present))


@dataclasses.dataclass(frozen=True)
class Plan:
    split: Any
    classes: Any
    candidate: Any
    incumbent: Any
    slice_columns: Any


class Scored(scoring.ScoredRows):
    incumbent = property(lambda self: self.served)

    def __init__(
        self, candidate: Any, incumbent: Any, obstacle: Any, slice_columns: Any, mistakes: Any
    ) -> None:
        super().__init__(candidate, incumbent, obstacle, slice_columns, mistakes)


def score(plan: Plan, scratch: str, pipeline: Any) -> Scored:
    scored = scoring.score_split(scoring.ScoringRequest(*vars(plan).values()), scratch, pipeline)
    return Scored(*vars(scored).values())


def column_rows(findings: Any) -> list[Any]:
    return sorted(findings.columns, key=lambda c: not any(shift.alarm for shift in c.shifts))
