"""The pass over the files that `check` and `run` share: a part read, hashed and counted."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.columns.date import dates
from tidegate.columns.values import Hashes
from tidegate.dataset import row_ids
from tidegate.dataset.ingestion import FilePart, FileRole, Ingestion
from tidegate.dataset.splits import Positions, Sketch, spread
from tidegate.errors import InputError
from tidegate.records.base import Value
from tidegate.records.dataset import Spread
from tidegate.sources.formats.layout import BadRow
from tidegate.sources.reader import Rows, Table
from tidegate.targets.classification import labels
from tidegate.wording import count

# Before any date, so that rows without one are trained on.
UNDATED = -1e12


@dataclass(frozen=True)
class HashedRows:
    """Good rows, each with its fingerprint, its position for the cut, and its id."""

    table: Table
    rows: Rows
    hashes: Hashes
    positions: Positions
    ids: Hashes


class PartCounts(Value):
    """What a part of a file held."""

    source: FileRole
    path: str
    labels: dict[str, int] = {}
    """Rows for each spelling."""
    lowest: dict[str, float] = {}
    """The lowest position of each spelling."""
    spread: Spread | None = None
    sketch: Sketch = Sketch()
    bad: tuple[BadRow, ...] = ()
    notes: tuple[str, ...] = ()
    header: tuple[str, ...] = ()
    id_columns: tuple[str, ...] = ()
    unlabelled: int = 0
    outside_window: int = 0


def count_part(
    ingestion: Ingestion, part: FilePart, visit: Callable[[HashedRows], None] | None
) -> PartCounts:
    """Stops as soon as it is clear that the run will."""
    counts: Counter[str] = Counter()
    lowest: dict[str, float] = {}
    sketches: list[Sketch] = []
    spreads: list[Spread | None] = []
    bad: list[BadRow] = []
    notes: dict[str, None] = {}
    path, unlabelled, outside_window = part.layout.path, 0, 0
    table = Table(part.layout, ingestion.data, ingestion.request(part.source))
    for read in table.read(part.span):
        rows = _in_window(ingestion, read) if part.source == "train" else read
        unlabelled += rows.unlabelled
        outside_window += len(read.lines) - len(rows.lines)
        bad += rows.bad
        notes.update(dict.fromkeys(rows.notes))
        if len(bad) > ingestion.data.max_bad_rows:
            break
        if not len(rows.lines):
            continue
        hashed = _hashed(ingestion, part.source, table, rows)
        label = rows.typed[ingestion.label]
        spreads.append(ingestion.target.spread(label))
        for spelling, rows_spelt, position in _by_label(ingestion.target.spellings(label), hashed):
            counts[spelling] += rows_spelt
            lowest[spelling] = min(position, lowest.get(spelling, position))
        labels.refuse_too_many(f'{path}, column "{ingestion.label}"', counts)
        sketches.append(Sketch.of(hashed.positions))
        if visit:
            visit(hashed)
    not_its_own = {*part.layout.unnamed, *part.layout.absent}
    return PartCounts(
        source=part.source,
        path=path,
        labels=counts,
        lowest=lowest,
        spread=Spread.joined(spreads),
        sketch=Sketch.joined(sketches),
        bad=tuple(bad[: ingestion.data.max_bad_rows + 1]),
        notes=tuple(notes),
        header=tuple(name for name in part.layout.names if name not in not_its_own),
        id_columns=tuple(row_ids.columns(part.layout, table.data, ingestion.added).values()),
        unlabelled=unlabelled,
        outside_window=outside_window,
    )


def _in_window(ingestion: Ingestion, rows: Rows) -> Rows:
    if (window := ingestion.window) is None:
        return rows
    inside = window.holds(rows.typed[window.column.name])
    return dataclasses.replace(
        rows,
        typed={name: column.filter(inside) for name, column in rows.typed.items()},
        text={name: column.filter(inside) for name, column in rows.text.items()},
        lines=rows.lines[inside.to_numpy(zero_copy_only=False)],
    )


def training_positions(counted: Sequence[PartCounts]) -> Sketch:
    return Sketch.joined([part.sketch for part in counted if part.source == "train"])


def id_columns(counted: Sequence[PartCounts]) -> tuple[str, ...]:
    found = {name for part in counted if part.source == "train" for name in part.id_columns}
    return tuple(sorted(found))


def _by_label(spellings: pa.Array, hashed: HashedRows) -> Iterator[tuple[str, int, float]]:
    coded = spellings.dictionary_encode()
    index = coded.indices.to_numpy()
    lowest = np.full(len(coded.dictionary), np.inf)
    np.minimum.at(lowest, index, hashed.positions)
    return zip(coded.dictionary.to_pylist(), np.bincount(index).tolist(), lowest, strict=True)


def _hashed(ingestion: Ingestion, source: FileRole, table: Table, rows: Rows) -> HashedRows:
    key = ingestion.data.key
    of_keys = None if key is None else row_ids.of_text(values.without_markers(rows.typed[key]))
    content = row_ids.of_rows(table, rows, ingestion.added, of_keys)
    hashes = content if of_keys is None else np.where(of_keys == 0, content, of_keys)
    positions = spread(hashes)
    if ingestion.split_by is not None and source == "train":
        column = rows.typed[ingestion.split_by.name]
        if ingestion.cuts_by_date:
            positions = pc.cast(dates.seconds(column), pa.float64()).fill_null(UNDATED).to_numpy()
        else:
            of_groups = row_ids.of_text(column.cast(pa.string()))
            positions = np.where(of_groups == 0, positions, spread(of_groups))
    # Not the key alone, which may come again next week with other values.
    ids = row_ids.with_label(content, rows.typed[ingestion.label])
    return HashedRows(table, rows, hashes, positions, ids)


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
