"""What `tidegate check` found in the data, as its JSON spells it."""

from tidegate.records.base import Value


class ColumnSurvey(Value):
    name: str
    type: str
    missing: int
    distinct: int
    mean: float | None = None


class Survey(Value):
    rows: dict[str, int]
    """Under "train" and "eval": the files as given, before any cut."""
    labels: dict[str, int]
    columns: tuple[ColumnSurvey, ...]
    warnings: tuple[str, ...] = ()
