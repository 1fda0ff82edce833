"""The `related` section: tables of events to aggregate, and tables to join."""

import itertools
import os
import re
from collections.abc import Collection, Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator
from typing_extensions import Self

from tidegate.config.aggregates import ALL, Aggregate
from tidegate.config.data import Data, Duration, FileFormat
from tidegate.config.database_urls import is_database, without_password
from tidegate.config.features import Feature
from tidegate.config.section import ONE_OR_MORE
from tidegate.records.dataset import TypeName
from tidegate.wording import quote

TableName = Annotated[str, Field(pattern=r"^\w[\w -]*$")]


def _window(value: Any) -> str:
    if not re.fullmatch(rf"[1-9][0-9]{{0,4}}[hdw]?|{ALL}", str(value)):
        raise ValueError(
            f"{quote(str(value))} is not a window. Give a length of time such as 28d, a number "
            f"of events such as 10, or {ALL}"
        )
    return str(value)


_Spelt = Annotated[str, AfterValidator(lambda text: str(Aggregate.parse(text)))]
_Windows = Annotated[tuple[Annotated[str, BeforeValidator(_window)], ...], ONE_OR_MORE]


class Related(FileFormat):
    source: str | None = None
    """A file, folder, glob or database URL. With `data.predict`, the one table without it stands
    for the events of `data.train`."""
    time: str | None = None
    """The column of each event's time. A table without one has a row for each key, and is
    joined."""
    by: Annotated[tuple[str, ...], ONE_OR_MORE] | dict[str, str] | None = None
    """The columns that match it to a row, by default `data.entity`. Where their names differ:
    `{the row's column: this table's}`."""
    delay: Duration | None = None
    """How late an event may arrive. Only those older than this count."""
    max_silence: Duration | None = None
    """Stop if its newest event is more than this before the newest row. By default its own past
    says how long it may be silent, and how few events its last week may have."""
    aggregates: dict[_Spelt, _Windows] | None = None
    """Of events: each [function](history.md#aggregates) with its windows, such as
    `count(): [7d, 28d, all]`. By default they are chosen from the data."""
    features: dict[str, Feature] | None = None
    """The columns to join, each as under `features`; by default all that are usable. Of events, the
    columns that aggregates are to read as other than plain numbers."""

    @field_validator("source")
    @classmethod
    def _holds_no_password(cls, source: str | None) -> str | None:
        return source and without_password(source)

    @model_validator(mode="after")
    def _settings_suit_the_table(self) -> Self:
        if self.source is None and (given := self.model_fields_set - _OF_OWN_EVENTS):
            raise ValueError(f"`{min(given)}` is for a table with a `source`. Give one")
        if not self.has_events and (self.aggregates or self.delay or self.max_silence):
            raise ValueError("its settings are those of events. Name their `time`")
        if any(each.expression or each.function for each in (self.features or {}).values()):
            raise ValueError("its features are plain columns. Derive others under `features`")
        read = self.read
        for each, _ in self.windows():
            wanted = "category" if each.value is not None else "number"
            if each.column and each.function != "last" and read[each.column].type != wanted:
                raise ValueError(f"{each} needs a {wanted}, and its column is read otherwise")
        return self

    @property
    def has_events(self) -> bool:
        return self.time is not None or self.source is None

    @property
    def is_settled(self) -> bool:
        """Whether nothing of it is left to be inferred."""
        return (self.aggregates if self.has_events else self.features) is not None

    @property
    def read(self) -> dict[str, Feature]:
        """The columns that features are made of."""
        used = [each for each, _ in self.windows()]
        shared = {each.column for each in used if each.value is not None}
        implied = {
            name: Feature(type="category" if name in shared else "number")
            for each in used
            if (name := each.column)
        }
        return implied | (self.features or {})

    def windows(self) -> Iterator[tuple[Aggregate, str]]:
        for text, windows in (self.aggregates or {}).items():
            yield from ((Aggregate.parse(text), window) for window in windows)

    def made(self, table: str) -> dict[str, TypeName]:
        """The columns that it adds to each row, under this name for the table."""
        read = self.read
        if not self.has_events:
            return dict(joined_column(table, name, each) for name, each in read.items())
        return {
            each.name(table, window): read[each.column or ""].type
            if each.function == "last"
            else "number"
            for each, window in self.windows()
        }

    def keys(self, data: Data) -> dict[str, str]:
        """For each column of a row that it is matched by, its own."""
        if isinstance(self.by, dict):
            return self.by
        return {name: name for name in self.by or data.entity}

    def as_data(self, data: Data) -> Data:
        """The settings by which the reader takes it."""
        if self.source is None:
            return data
        shared = data.model_dump(include={"decimal", "date_order", "missing", "max_bad_rows"})
        own = self.model_dump(include=set(FileFormat.model_fields), exclude_unset=True)
        return Data(train=self.source, **shared | own)


_OF_OWN_EVENTS = {"source", "aggregates", "features", "delay", "max_silence"}


def joined_column(table: str, name: str, feature: Feature) -> tuple[str, TypeName]:
    """A date is joined as its age at the row's time, which means the same in every period."""
    if feature.type == "date":
        return f"{table}: days since {name}", "number"
    return f"{table}: {name}", feature.type


def named_source(flag: str) -> tuple[str | None, str]:
    """Splits `--related NAME=SOURCE`, in which the name is optional."""
    found = None if os.path.exists(flag) else re.fullmatch(r"(\w[\w -]*)=(.+)", flag, re.S)
    return (found[1], without_password(found[2])) if found else (None, without_password(flag))


def table_name(source: str, taken: Collection[str], otherwise: str) -> str:
    """A name for a table that the user has not named: that of its file or folder."""
    stem = re.sub(r"[^\w -]+", "_", os.path.basename(source.rstrip("/")).partition(".")[0])
    is_telling = re.fullmatch(r"[^\W\d_][\w -]*", stem) and not stem.startswith("DataFrame-")
    name = stem if is_telling and not is_database(source) else otherwise
    numbered = (f"{name} {number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)


def own_table_name(data: Data, taken: Collection[str]) -> str:
    return table_name("" if data.query else data.sources[0], taken, "events")


def require_suited(related: dict[str, Related], data: Data) -> None:
    """Raises ValueError, for a config's validator."""
    own = [name for name, table in related.items() if table.source is None]
    if own and not data.predict:
        raise ValueError(f"related.{own[0]}.source is missing. Give its file or database")
    if own[1:]:
        raise ValueError(f"related: only one table can go without a source. Give {own[1]} one")
    for name, table in related.items():
        if not table.keys(data):
            raise ValueError(f"related.{name} has no key. Name it in data.entity, or in its `by`")
        is_dated = any(each.type == "date" for each in table.read.values())
        if (table.has_events or is_dated) and not data.time:
            raise ValueError(
                f"related.{name} is measured up to each row's time. Name that column in data.time"
            )
