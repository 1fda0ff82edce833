"""Rows that cannot be read: set aside up to `data.max_bad_rows`, and refused beyond it."""

from collections.abc import Sequence

from tidegate.components.tables.formats.blocks import BadRow
from tidegate.components.tables.splitting.counting import PartCounts
from tidegate.components.tables.splitting.ingestion import Ingestion
from tidegate.errors import InputError
from tidegate.wording import count


def within_limit(ingestion: Ingestion, counted: Sequence[PartCounts]) -> tuple[BadRow, ...]:
    """The rows to set aside. Raises if there are too many."""
    bad = tuple(row for part in counted for row in part.bad)
    if len(bad) > ingestion.data.max_bad_rows:
        raise too_many(bad, ingestion.data.max_bad_rows)
    return bad


def too_many(bad: Sequence[BadRow], limit: int) -> InputError:
    row = bad[limit]
    if not limit:
        cure = f"{row.cure}, or set data.max_bad_rows to put such rows aside."
        return InputError(f"{row.message}\n{cure}")
    return InputError(
        f"{row.message}\nThat makes {limit + 1:,} bad rows, and data.max_bad_rows is "
        f"{limit:,}. {row.cure}, or raise the limit."
    )


def set_aside_note(bad: Sequence[BadRow], fate: str) -> str:
    return f"{count(len(bad), 'bad row')} {fate}. The first: {bad[0].message}"
