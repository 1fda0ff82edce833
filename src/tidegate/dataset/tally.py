"""Counts a part of a source: the pass over the rows that `check`, `run` and `monitor` share.

Rows that cannot be read are set aside up to `data.max_bad_rows`, and refused beyond it.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pyarrow as pa
from typing_extensions import Self

from tidegate.columns import values
from tidegate.columns.values import Hashes
from tidegate.config import Data
from tidegate.dataset import row_ids, splits
from tidegate.dataset.ingestion import TableIngestion
from tidegate.dataset.splits import Positions, Quantiles
from tidegate.dataset.wild_labels import Extremes
from tidegate.errors import InputError
from tidegate.records.dataset import Spread, WildLabel
from tidegate.sources.formats.layout import BadRow
from tidegate.sources.reader import FileRole, Rows, Table
from tidegate.sources.stream import TablePart
from tidegate.targets.base import Target
from tidegate.targets.classification import labels
from tidegate.wording import count, first_lines

AnyRows = TypeVar("AnyRows", bound=Rows)

_BAD_IMAGES_SHOWN = 10


@dataclass
class Tally:
    path: str = ""
    rows: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    """The row count of each spelling of the label. Unlabelled rows are not counted."""
    spreads: list[Spread | None] = field(default_factory=list)
    extremes: Extremes = field(default_factory=Extremes)
    bad: list[BadRow] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    unlabelled: int = 0
    """How many rows were left out by `data.unlabelled: skip`."""
    ends: list[float] = field(default_factory=list)
    """Of the monitor's input: dates in seconds, among which are its first and its last."""
    id_columns: set[str] = field(default_factory=set)
    """The columns that the row ids cover."""

    @property
    def spread(self) -> Spread | None:
        return Spread.joined(self.spreads)

    def good_rows(self, read: Iterable[AnyRows], most_bad: float = math.inf) -> Iterator[AnyRows]:
        """Records the rows that were left out, and stops once more than `most_bad` are bad."""
        for rows in read:
            self.bad += rows.bad
            self.notes |= dict.fromkeys(rows.notes)
            self.unlabelled += rows.unlabelled
            if len(self.bad) > most_bad:
                del self.bad[int(most_bad) + 1 :]
                return
            if len(rows.lines):
                yield rows

    def count_labels(self, label: pa.Array, target: Target) -> None:
        self.rows += len(label)
        if len(given := label.drop_null()):
            found = target.spellings(given).value_counts().to_pylist()
            self.labels.update({entry["values"]: entry["counts"] for entry in found})
            self.spreads.append(target.spread(given))

    def count_extremes(self, part: TablePart, rows: Rows, label: str) -> None:
        if pa.types.is_floating((column := rows.typed[label]).type):
            self.extremes += Extremes.of(
                column.to_numpy(zero_copy_only=False),
                lambda row: part.layout.place(int(rows.lines[row]), label),
            )

    def add(self, other: Self) -> None:
        self.rows += other.rows
        self.labels.update(other.labels)
        self.spreads += other.spreads
        self.extremes += other.extremes
        self.ends += other.ends
        self.bad += other.bad
        self.notes |= other.notes
        self.unlabelled += other.unlabelled
        self.id_columns |= other.id_columns


def check_bad_row_limit(data: Data, bad: Sequence[BadRow]) -> None:
    if len(bad) <= data.max_bad_rows:
        return
    if not data.has_images:
        raise too_many_bad_rows(bad, data.max_bad_rows)
    lines = first_lines([row.message for row in bad], _BAD_IMAGES_SHOWN)
    them = "it" if len(bad) == 1 else "them"
    cure = f"Replace or remove {them}, or set data.max_bad_rows to {len(bad)} to put {them} aside."
    raise InputError("\n".join([*lines, cure]))


def too_many_bad_rows(bad: Sequence[BadRow], limit: int) -> InputError:
    row = bad[limit]
    if not limit:
        cure = f"{row.cure}, or set data.max_bad_rows to put such rows aside."
        return InputError(f"{row.message}\n{cure}")
    return InputError(
        f"{row.message}\nThat makes {limit + 1:,} bad rows, and data.max_bad_rows is "
        f"{limit:,}. {row.cure}, or raise the limit."
    )


def bad_rows(tallies: Iterable[Tally]) -> list[BadRow]:
    return [row for part in tallies for row in part.bad]


def wild_labels(tallies: Iterable[Tally]) -> tuple[WildLabel, ...]:
    return sum((part.extremes for part in tallies), Extremes()).wild()


def set_aside_note(bad: Sequence[BadRow], fate: str, noun: str = "bad row") -> str:
    return f"{count(len(bad), noun)} {fate}. The first: {bad[0].message}"


@dataclass
class TableTally(Tally):
    """Adds what is needed to split a table's rows."""

    role: FileRole = "train"
    header: tuple[str, ...] = ()
    lowest: dict[str, float] = field(default_factory=dict)
    """The lowest position of each spelling of the label."""
    quantiles: list[Quantiles] = field(default_factory=list)
    outside_window: int = 0

    def count_positions(self, spellings: pa.Array, positions: Positions) -> None:
        coded = spellings.dictionary_encode()
        lowest = np.full(len(coded.dictionary), np.inf)
        np.minimum.at(lowest, coded.indices.to_numpy(), positions)
        for spelling, position in zip(coded.dictionary.to_pylist(), lowest, strict=True):
            self.lowest[spelling] = min(position, self.lowest.get(spelling, position))
        self.quantiles.append(Quantiles.of(positions))


@dataclass(frozen=True)
class HashedRows:
    """Good rows, each with its fingerprint, its position for the cut, and its id."""

    table: Table
    rows: Rows
    hashes: Hashes
    positions: Positions
    ids: Hashes


def count_part(
    ingestion: TableIngestion, part: TablePart, visit: Callable[[HashedRows], None] | None
) -> TableTally:
    not_in_header = {*part.layout.unnamed, *part.layout.absent}
    tally = TableTally(
        part.path,
        role=part.role,
        header=tuple(name for name in part.layout.names if name not in not_in_header),
        id_columns=set(row_ids.columns(part.layout, part.data, ingestion.added).values()),
    )
    for read in tally.good_rows(part.rows(), part.data.max_bad_rows):
        rows = _in_window(ingestion, read) if part.role == "train" else read
        tally.outside_window += len(read.lines) - len(rows.lines)
        if not len(rows.lines):
            continue
        hashed, label = _hashed(ingestion, part, rows), rows.typed[ingestion.label]
        tally.count_labels(label, ingestion.target)
        tally.count_extremes(part, rows, ingestion.label)
        labels.refuse_too_many(f'{part.path}, column "{ingestion.label}"', tally.labels)
        tally.count_positions(ingestion.target.spellings(label), hashed.positions)
        if visit:
            visit(hashed)
    return tally


def training_positions(tallies: Sequence[TableTally]) -> Quantiles:
    return Quantiles.joined([each for p in tallies if p.role == "train" for each in p.quantiles])


def id_columns(tallies: Sequence[TableTally]) -> tuple[str, ...]:
    found = {name for part in tallies if part.role == "train" for name in part.id_columns}
    return tuple(sorted(found))


def _in_window(ingestion: TableIngestion, rows: Rows) -> Rows:
    if (window := ingestion.window) is None:
        return rows
    inside = window.holds(rows.typed[window.column.name])
    return dataclasses.replace(
        rows,
        typed={name: column.filter(inside) for name, column in rows.typed.items()},
        text={name: column.filter(inside) for name, column in rows.text.items()},
        lines=rows.lines[inside.to_numpy(zero_copy_only=False)],
    )


def _hashed(ingestion: TableIngestion, part: TablePart, rows: Rows) -> HashedRows:
    key = ingestion.data.key
    of_keys = None if key is None else row_ids.of_text(values.without_markers(rows.typed[key]))
    if ingestion.only_counts:
        content = values.hash_numbers(pa.array(rows.lines, pa.float64()))
    else:
        content = row_ids.of_rows(part.table, rows, ingestion.added, of_keys)
    hashes = content if of_keys is None else np.where(of_keys == 0, content, of_keys)
    positions = splits.of_hashes(hashes)
    if ingestion.split_by is not None and part.role == "train":
        column = rows.typed[ingestion.split_by.name]
        if ingestion.cuts_by_date:
            positions = splits.of_dates(column)
        else:
            of_groups = splits.of_groups(column)
            positions = np.where(np.isnan(of_groups), positions, of_groups)
    # Not the key alone, which may come again next week with other values.
    ids = row_ids.with_label(content, rows.typed[ingestion.label])
    return HashedRows(part.table, rows, hashes, positions, ids)
