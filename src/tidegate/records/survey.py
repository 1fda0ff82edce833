"""What `tidegate check` found in the data, as its JSON spells it."""

from tidegate.records.base import Value
from tidegate.records.dataset import Spread, Task


class ColumnSurvey(Value):
    name: str
    type: str
    missing: int
    distinct: int
    mean: float | None = None


class Survey(Value):
    rows: dict[str, int]
    """Under "train" and "eval": the files as given, before any cut."""
    task: Task = "classification"
    labels: dict[str, int]
    """The rows of each class. A regression has none."""
    spread: Spread | None = None
    """Of the label of a regression."""
    columns: tuple[ColumnSurvey, ...]
    warnings: tuple[str, ...] = ()
