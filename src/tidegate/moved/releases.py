"""The smoke test as it was while every model was a classifier."""

import dataclasses

from tidegate.components.publishing import smoke_test


@dataclasses.dataclass(frozen=True)
class Answer:
    label: str
    probabilities: list[float]


def check(export: str, row: smoke_test.Row | None = None) -> Answer:
    return Answer(**smoke_test.check(export, row))
