"""All that the steps of `monitor` read of a config, so that no other setting repeats them."""

from tidegate.config import Drift, Gate
from tidegate.config.section import Section
from tidegate.records.monitoring import Reference


class Standards(Section):
    gate: Gate
    drift: Drift
    history: str | None = None
    """The folder in which the data of earlier runs is remembered. It is only read."""
    earlier_rows: tuple[int, ...] = ()
    """How many rows the latest other inputs had."""
    older_release: Reference | None = None
    """What the history knows of a version that is too old to carry its own."""
