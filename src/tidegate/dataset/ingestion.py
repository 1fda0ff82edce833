"""The files of a table, and how they are to be read."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tidegate.columns import COLUMN_TYPES
from tidegate.config import Data
from tidegate.dataset.splits import spell_date
from tidegate.dataset.window import Map, Window, find_window, split_column
from tidegate.records.dataset import Column, TypeName
from tidegate.sources import table_files
from tidegate.sources.formats.layout import FileLayout, Span
from tidegate.sources.reader import ColumnRequest, Table
from tidegate.targets import TARGETS
from tidegate.targets.base import Target

FileRole = Literal["train", "eval"]
"""The setting that names a file: `data.train` or `data.eval`."""


@dataclass(frozen=True)
class FilePart:
    """As much of a file as one worker reads."""

    source: FileRole
    layout: FileLayout
    span: Span


@dataclass(frozen=True)
class Ingestion:
    """How a table is to be read: what all workers must agree on."""

    data: Data
    columns: tuple[Column, ...]
    """Those that features read."""
    split_by: Column | None = None
    header: tuple[str, ...] = ()
    """Of the first training file. Columns that no feature reads are stored under these names."""
    window: Window | None = None
    added: tuple[str, ...] = ()
    """Columns that are newer than the served model's record of its rows."""
    label_column: Column | None = None
    """With the decimal mark of the training data, if the label is a number."""

    @classmethod
    def of(cls, data: Data, columns: Mapping[str, TypeName]) -> "Ingestion":
        """For columns of which only the type is known."""
        return cls.settle(data, [Column(name=name, type=type_) for name, type_ in columns.items()])

    @classmethod
    def settle(
        cls, data: Data, columns: Sequence[Column], added: Sequence[str] = (), each_file: Map = map
    ) -> "Ingestion":
        """From the top of the training data, and from its dates if there is a window."""
        window = find_window(data, columns, each_file)
        untyped = None if data.split_by is None else Column(name=data.split_by, type="category")
        asked = cls(data, tuple(columns), untyped, window=window, added=tuple(added))
        paths = asked.training_paths()
        # Files that the window has left behind need not have today's columns.
        recent = data.model_copy(update={"train": paths})
        table = Table.open(paths[0], recent, asked.request("train"))
        label = asked.target.column(asked.label, data)
        return dataclasses.replace(
            asked,
            label_column=table.settled(label) if COLUMN_TYPES[label.type].is_numeric else None,
            columns=tuple(map(table.settled, columns)),
            split_by=untyped and table.settled(split_column(table, untyped.name, columns)),
            header=table.layout.names,
        )

    @property
    def place(self) -> str:
        if self.window is None:
            return self.data.place
        return f"{self.data.place} (by data.window, the rows after {spell_date(self.window.after)})"

    @property
    def label(self) -> str:
        assert self.data.label is not None
        return self.data.label

    @property
    def target(self) -> Target:
        return TARGETS[self.data.task]

    @property
    def cuts_by_date(self) -> bool:
        return self.split_by is not None and COLUMN_TYPES[self.split_by.type].is_time

    @property
    def cuts_by_group(self) -> bool:
        return self.split_by is not None and not self.cuts_by_date

    def request(self, source: FileRole) -> ColumnRequest:
        request = ColumnRequest(
            self.columns, self.data.key, self.label, label_column=self.label_column
        )
        # Metrics are unweighted and eval data is never cut, so it needs neither column.
        if source == "eval":
            return request
        read = {column.name: column for column in self.columns}
        for column in filter(None, (self.split_by, self.window.column if self.window else None)):
            read.setdefault(column.name, column)
        return dataclasses.replace(request, columns=tuple(read.values()), weight=self.data.weight)

    def training_paths(self) -> tuple[str, ...]:
        return self.window.paths if self.window else tuple(table_files.paths(self.data.sources))

    def files(self) -> list[tuple[FileRole, str]]:
        held_out = table_files.paths(self.data.eval) if self.data.eval else []
        paths: dict[FileRole, Sequence[str]] = {"train": self.training_paths(), "eval": held_out}
        return [(source, path) for source in paths for path in paths[source]]

    def parts(self, file: tuple[FileRole, str]) -> Iterator[FilePart]:
        source, path = file
        layout = Table.open(path, self.data, self.request(source)).layout
        return (FilePart(source, layout, span) for span in table_files.spans(layout))
