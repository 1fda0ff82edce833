"""What the data check found: sentences for the terminal, figures for the report."""

import json
from typing import ClassVar, Literal

from tidegate.errors import InputError
from tidegate.records.base import Record, Value
from tidegate.records.dataset import ColumnType

ACCEPT_FLAG = "--accept-data-changes"
_SHOWN = 12

Comparison = Literal["service", "eval"]
"""The data behind the version in service against today's, or today's train against its eval."""

Aspect = Literal["values", "zeros", "missing"]


class Shift(Value):
    """How far one aspect of a column lies from the same aspect in other data."""

    comparison: Comparison
    aspect: Aspect
    old: str
    """In words, such as "median 37 (28 to 48)": the version in service, or else train."""
    new: str
    distance: float
    """From 0, the same, to 1, nothing in common."""
    threshold: float
    """The least distance that raises an alarm."""
    p_value: float
    """Corrected for the number of tests in the run."""
    alarm: bool = False

    def gravity(self) -> tuple[bool, float]:
        return self.alarm, self.distance


class ColumnFindings(Value):
    """A column of the training split."""

    name: str
    type: ColumnType
    role: Literal["feature", "label", "weight"] = "feature"
    rows: int
    missing: int
    distinct: int | None = None
    """For text. An estimate, where there are thousands."""
    top: tuple[tuple[str, int], ...] = ()
    """For text: the commonest values, with their counts."""
    mean: float | None = None
    std: float | None = None
    minimum: float | None = None
    median: float | None = None
    maximum: float | None = None
    histogram: tuple[float, ...] = ()
    """For numbers: the rows in ranges of equal width from `minimum` to `maximum`."""
    exempt: str | None = None
    """Why its values are not tested for drift: "date", "identifier" or "switched off"."""
    shifts: tuple[Shift, ...] = ()

    def largest_shift(self, comparison: Comparison) -> Shift | None:
        """The one to show, where there is room for one: alarms first."""
        shifts = (shift for shift in self.shifts if shift.comparison == comparison)
        return max(shifts, key=Shift.gravity, default=None)


class Findings(Record):
    FILE: ClassVar[str] = "findings.json"

    problems: tuple[str, ...] = ()
    """What stopped the run."""
    warnings: tuple[str, ...] = ()
    accepted: bool = False
    """Whether `--accept-data-changes` turned problems into warnings."""
    compared_with_service: bool = False
    schema_path: str | None = None
    schema_change: Literal["created", "updated"] | None = None
    columns: tuple[ColumnFindings, ...] = ()


class DataRejected(InputError):
    """Carries the findings, because TFX deletes the output folder of a step that fails."""

    def __init__(self, findings: Findings) -> None:
        super().__init__(findings)
        self.findings = findings

    def __str__(self) -> str:
        problems = self.findings.problems
        lines = list(problems[:_SHOWN])
        if len(problems) > _SHOWN:
            lines.append(f"And {len(problems) - _SHOWN} more, which the report lists.")
        if any("the schema" in line for line in lines):
            lines.append(f"The schema is {self.findings.schema_path}.")
        lines.append(f"Correct the data or, if the change is real, run again with {ACCEPT_FLAG}.")
        return "\n".join(lines)


def quote(text: str) -> str:
    """A name or value for a sentence: on one line, and of a readable length."""
    return json.dumps(text if len(text) <= 80 else f"{text[:79]}…", ensure_ascii=False)


def percent(share: float) -> str:
    """With decimals near 0% and 100%, so that "a few" never reads as "none"."""
    edge = min(share, 1 - share)
    return f"{share:.{0 if edge <= 0 or edge >= 0.095 else 1 if edge >= 0.001 else 4}%}"
