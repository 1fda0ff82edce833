"""Where each released module and name is now."""

from tidegate.moved import (
    table_checks,
    table_gate,
    table_lead,
    table_reader,
    table_releases,
    table_runner,
    table_splits,
    table_trainer,
)

_PARTS = (
    table_reader,
    table_lead,
    table_splits,
    table_checks,
    table_gate,
    table_trainer,
    table_releases,
    table_runner,
)
MOVED: dict[str, str] = {old: new for part in _PARTS for old, new in part.MOVED.items()}
ARGUMENTS: dict[str, str] = {old: new for part in _PARTS for old, new in part.ARGUMENTS.items()}
