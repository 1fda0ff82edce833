"""`tidegate monitor`: the served model, evaluated on new data."""

from tidegate.config import Drift, Gate
from tidegate.config.section import Section
from tidegate.records.monitoring import Reference


class Standards(Section):
    """All that the Monitor reads of a config, so that no other setting makes it run again."""

    gate: Gate
    drift: Drift
    history: str | None = None
    """The folder of the `DataHistory`, which is only read."""
    earlier_rows: tuple[int, ...] = ()
    """How many rows the latest other inputs had."""
    older_release: Reference | None = None
    """What the history knows of a version that is too old to carry its own."""
