"""The files of a table, and how they are to be read."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from tidegate.columns import COLUMN_TYPES
from tidegate.config import Data
from tidegate.dataset.splits import spell_date
from tidegate.dataset.window import Map, Window, find_window, split_column
from tidegate.records.dataset import Column
from tidegate.sources import stream, table_files
from tidegate.sources.reader import ColumnRequest, FileRole, Table
from tidegate.sources.stream import TableFile
from tidegate.targets import TARGETS
from tidegate.targets.base import Target


@dataclass(frozen=True)
class TableIngestion:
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
    def settle(
        cls, data: Data, columns: Sequence[Column], added: Sequence[str] = (), each_file: Map = map
    ) -> "TableIngestion":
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

    def request(self, role: FileRole) -> ColumnRequest:
        request = ColumnRequest(
            self.columns, self.data.key, self.label, label_column=self.label_column
        )
        # Metrics are unweighted and eval data is never cut, so it needs neither column.
        if role == "eval":
            return request
        read = {column.name: column for column in self.columns}
        for column in filter(None, (self.split_by, self.window.column if self.window else None)):
            read.setdefault(column.name, column)
        return dataclasses.replace(request, columns=tuple(read.values()), weight=self.data.weight)

    def training_paths(self) -> tuple[str, ...]:
        return self.window.paths if self.window else tuple(table_files.paths(self.data.sources))

    def files(self) -> list[TableFile]:
        request = self.request("train")
        train = [TableFile("train", path, self.data, request) for path in self.training_paths()]
        if not self.data.eval:
            return train
        return train + stream.tables(self.data.eval, self.data, self.request("eval"))
