"""Which columns make a row the row that it is, from one week's files to the next."""

from collections.abc import Iterable, Sequence

from tidegate.components.tables import names, reader
from tidegate.components.tables.formats.layout import FileLayout
from tidegate.components.tables.reader import ColumnRequest, Table
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.records.seen_rows import SeenRows
from tidegate.releases.serving import holder


def layouts(data: Data, sources: str | Sequence[str]) -> list[FileLayout]:
    request = ColumnRequest((), label=data.label)
    return [Table.open(path, data, request).layout for path in reader.paths(sources)]


def columns(layout: FileLayout, data: Data, added: Iterable[str] = ()) -> dict[str, str]:
    """The folded name of each column of a file that a row's fingerprint covers.

    It does not ask `features`, so that editing them moves no row.
    """
    label = names.match([data.label or ""], layout.names).values()
    # Moving files among `key=value` folders must not move their rows, unless the cut is by these.
    not_stored = set(layout.names) - {*layout.stored().names, data.split_by}
    skipped = {*label, *layout.unnamed, *not_stored}
    left_out = {*map(names.fold, data.ignore), *added}
    folded = {name: names.fold(name) for name in layout.names if name not in skipped}
    return {name: fold for name, fold in folded.items() if fold not in left_out}


def added_columns(data: Data, served: str | None) -> tuple[str, ...]:
    """Today's columns that the served model's rows were not known by.

    Fingerprints leave them out, so each row keeps its split and its id. Once a column has gone
    nothing can keep them, and all of today's are used.
    """
    seen = SeenRows.find(holder(served, SeenRows.FILE)) if served else None
    if seen is None or not seen.columns or data.label is None:
        return ()
    try:
        found = layouts(data, data.sources)
    except InputError:
        return ()  # ExampleGen will say what is wrong, as a step of the run.
    today = {name for layout in found for name in columns(layout, data).values()}
    return tuple(sorted(today - set(seen.columns))) if today >= set(seen.columns) else ()
