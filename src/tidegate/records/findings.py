"""What the data check found: sentences for the terminal, figures for the report."""

import shlex
from typing import ClassVar, Final, Literal

from pydantic import ConfigDict, Field

from tidegate.errors import InputError
from tidegate.records.base import Record, Value
from tidegate.records.dataset import TypeName
from tidegate.wording import first_lines

ACCEPT_FLAG, ACCEPT_COLUMN_FLAG = "--accept-data-changes", "--accept"
_SHOWN = 12

Comparison = Literal["service", "eval"]
"""The data behind the served model against today's, or today's train against its eval."""
SERVED: Final = "service"

Aspect = Literal["values", "zeros", "missing", "length", "words"]


class Shift(Value):
    """How far one aspect of a column lies from the same aspect in other data."""

    comparison: Comparison
    aspect: Aspect
    old: str
    """In words, such as "median 37 (28 to 48)": the served model's data, or else train."""
    new: str
    distance: float
    """From 0, the same, to 1, nothing in common."""
    threshold: float
    """The least distance that raises an alarm."""
    p_value: float
    """Corrected for the number of tests in the run."""
    alarm: bool = False

    def severity(self) -> tuple[bool, float]:
        return self.alarm, self.distance


class ColumnFindings(Value):
    """A column of the training split."""

    name: str
    type: TypeName
    role: Literal["feature", "label", "weight"] = "feature"
    rows: int
    missing: int
    distinct: int | None = None
    """For text. An estimate, where there are thousands."""
    top: tuple[tuple[str, int], ...] = ()
    """For text: the commonest values, with their counts. For free text: words, and their rows."""
    length: float | None = None
    """For free text: the median, in characters."""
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
    stopped: bool = False
    """Whether a problem in this column stopped the run."""

    def severity(self) -> tuple[bool, float]:
        """For ranking columns: how far the furthest of its alarms has moved."""
        return self.stopped, max((s.distance for s in self.shifts if s.alarm), default=0)

    def largest_shift(self, comparison: Comparison) -> Shift | None:
        """The one to show, where there is room for one: alarms first."""
        shifts = (shift for shift in self.shifts if shift.comparison == comparison)
        return max(shifts, key=Shift.severity, default=None)


class ServedScore(Value):
    """The served model's AUC on a sample of today's data, before any training."""

    train: float | None = None
    eval: float | None = None
    at_release: float | None = None


class Findings(Record):
    FILE: ClassVar[str] = "findings.json"
    model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True)

    problems: tuple[str, ...] = ()
    """What stopped the run."""
    warnings: tuple[str, ...] = ()
    accepted: bool = False
    """Whether a flag turned problems into warnings."""
    accept_with: tuple[tuple[str, ...], ...] = ((ACCEPT_FLAG,),)
    """The arguments that would accept all the problems: the narrowest way first."""
    shifts_warn: bool = False
    """Whether `drift.shift` is `warn`."""
    served: ServedScore | None = None
    compared_with_served: bool = Field(default=False, alias="compared_with_service")
    schema_path: str | None = None
    schema_change: Literal["created", "updated"] | None = None
    columns: tuple[ColumnFindings, ...] = ()

    @property
    def ranked_columns(self) -> list[ColumnFindings]:
        return sorted(self.columns, key=ColumnFindings.severity, reverse=True)

    @property
    def compared_with_service(self) -> bool:
        """As it is stored, and as released programs read it."""
        return self.compared_with_served


class DataRejected(InputError):
    """Carries the findings, because TFX deletes the output folder of a step that fails."""

    def __init__(self, findings: Findings) -> None:
        super().__init__(findings)
        self.findings = findings

    def __str__(self) -> str:
        lines = first_lines(self.findings.problems, _SHOWN, after=", which the report lists")
        if any("the schema" in line for line in lines):
            lines.append(f"The schema is {self.findings.schema_path}.")
        ways = " or ".join(map(shlex.join, self.findings.accept_with))
        lines.append(f"Correct the data or, if the change is real, run again with {ways}.")
        return "\n".join(lines)
