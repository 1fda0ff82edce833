"""What the History step is told, and the same work done in this process for a command."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from tidegate import files
from tidegate.columns.date import dates
from tidegate.config import Config, Data
from tidegate.config.related import Related
from tidegate.config.section import Section
from tidegate.dataset.history import making
from tidegate.dataset.history.making import Each
from tidegate.dataset.history.partitions import ORDER
from tidegate.dataset.history.rows import CHUNK_ROWS, Purpose, RowMaker
from tidegate.errors import InputError
from tidegate.records.dataset import Column
from tidegate.records.history import MadeTable, TimeFormat
from tidegate.wording import quote

# They change the split or the checks, and not the table.
_NOT_READ = {
    *("schema_file", "max_age", "validation_share", "eval_share", "window", "positive"),
    *("split_by", "ignore"),
}


class HistorySettings(Section):
    """All that the step reads of a config, so that no other setting makes it run again."""

    config: Config
    purpose: Purpose = "train"
    at: int | None = None
    time: TimeFormat | None = None
    """Of the model that an input is made for."""

    @classmethod
    def for_training(cls, config: Config, served: Config | None = None) -> "HistorySettings":
        """The gate scores the served model too, so its columns are made as well."""
        earlier = served.related if served else {}
        related = {name: _with(each, earlier.get(name)) for name, each in config.related.items()}
        if served and served.data.forecast and config.data.forecast:
            both = config.series.with_those_of(served.series)
            config = config.model_copy(update={"series": both})
        return cls(config=_trimmed(config, config.data, related))

    @classmethod
    def for_input(
        cls,
        trained: Config,
        source: str,
        purpose: Purpose,
        at: str | None = None,
        time: TimeFormat | None = None,
    ) -> "HistorySettings":
        data = trained.data.model_copy(update={"train": source, "eval": None, "eval_query": None})
        config = _trimmed(trained, data, trained.related)
        return cls(config=config, purpose=purpose, at=_seconds(at, time), time=time)

    @property
    def maker(self) -> RowMaker:
        return making.maker_of(self.config, self.purpose, self.at)

    def make(self, folder: str, each: Each = making.in_process) -> MadeTable:
        scratch = os.path.join(folder, "scratch")
        try:
            tables = making.read(self.maker, scratch, each, self.time)
            made = making.make(self.maker, tables, folder, each)
        finally:
            files.remove(scratch)
        if made.problems and self.purpose == "monitor":  # A verdict would blame the model.
            raise InputError("\n".join(made.problems.values()))
        made.save(folder)
        return made

    @contextlib.contextmanager
    def made_for_now(self) -> Iterator[tuple[str, MadeTable]]:
        """The folder of the table. For `predict` it is one file, in the input's order."""
        with tempfile.TemporaryDirectory(prefix="tidegate-") as folder:
            made = self.make(folder)
            if self.purpose == "predict":
                _put_in_order(os.path.join(folder, "train"))
            try:
                yield folder, made
            except InputError as error:
                raise InputError(without_folder(str(error), folder, self.config.data)) from None


def without_folder(message: str, folder: str, data: Data) -> str:
    """Names the user's data where a message has a temporary table's path."""
    for path in [*files.walk(folder), *(os.path.join(folder, role) for role in ("train", "eval"))]:
        message = message.replace(path, f"the rows made of {data.place}")
    return message


def _trimmed(config: Config, data: Data, related: dict[str, Related]) -> Config:
    unread = _NOT_READ - ({"validation_share", "eval_share"} if data.forecast else set())
    given = data.model_dump(exclude_unset=True, exclude=unread)
    read = {"related": related, "series": config.series, "features": config.features}
    return Config.model_validate({"name": "history", "data": given, **read})


def _with(table: Related, earlier: Related | None) -> Related:
    if earlier is None or earlier.has_events != table.has_events:
        return table
    # The user may have dropped a column because it has left the table.
    dropped = earlier.read.keys() - table.read.keys()
    optional = {name: earlier.read[name].model_copy(update={"optional": True}) for name in dropped}
    update: dict[str, Any] = {"features": optional | (table.features or {})} if dropped else {}
    if table.has_events:
        windows, types = dict(table.aggregates or {}), optional | table.read
        for each, window in earlier.windows():
            is_read_alike = (
                not each.column or types[each.column].type == earlier.read[each.column].type
            )
            if is_read_alike and window not in windows.get(str(each), ()):
                windows[str(each)] = (*windows.get(str(each), ()), window)
        update["aggregates"] = windows
    return table.model_copy(update=update)


def _seconds(at: str | None, time: TimeFormat | None) -> int | None:
    if at is None:
        return None
    column = Column(name="--at", type="date", zone=time.zone if time else None)
    seconds: int | None = dates.seconds(dates.parse(pa.array([at.strip()]), None, column))[
        0
    ].as_py()
    if seconds is None:
        raise InputError(f"--at: {quote(at)} is not a time. Write it like 2024-03-09.")
    return seconds


def _put_in_order(folder: str) -> None:
    """Replaces the parts by one file. They are mapped meanwhile, and so need not fit in memory."""
    parts = []
    for path in files.walk(folder):
        table = parquet.read_table(path)
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)
        parts.append(pa.ipc.open_file(pa.memory_map(path)).read_all())
        os.remove(path)
    whole = pa.concat_tables(parts)
    order, whole = np.argsort(whole[ORDER].to_numpy(), kind="stable"), whole.drop([ORDER])
    with parquet.ParquetWriter(os.path.join(folder, "rows.parquet"), whole.schema) as out:
        for start in range(0, len(order), CHUNK_ROWS):
            out.write_table(whole.take(order[start : start + CHUNK_ROWS]))
