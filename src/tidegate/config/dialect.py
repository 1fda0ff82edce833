"""The settings in `data` that say where in its source a table is, and how it is spelt."""

import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from tidegate.config.database_urls import is_database, without_password
from tidegate.config.section import Section
from tidegate.records.dataset import DateOrder
from tidegate.urls import require_path


def _as_written(value: Any) -> Any:
    """A program may give -999 as a number, and 9999-12-31 as a date."""
    return str(value) if type(value) in (int, float, datetime.date) else value


Spellings = tuple[Annotated[str, BeforeValidator(_as_written)], ...]


class Dialect(Section):
    query: str | None = None
    """The SQL that gives the rows, where `train` is the URL of a database."""
    eval_query: str | None = None
    """The SQL that gives the rows for the gate. Its database is `eval`, or else `train`."""
    sheet: Annotated[str, BeforeValidator(_as_written)] | None = None
    """The sheet of a workbook. By default the first that is not hidden."""
    columns: tuple[str, ...] | None = None
    """Column names, for files that have no header."""
    separator: str | None = None
    """The field separator, if detection gets it wrong: one character, `tab` or `space`."""
    encoding: str | None = None
    """The text encoding, such as `cp1251`, if it is not UTF-8, UTF-16 or Windows-1252."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of every number in text. By default each column shows its own."""
    date_order: DateOrder | None = None
    """The order of day, month and year in every date. By default each column shows its own."""
    missing: Spellings = ()
    """More spellings of a missing number or date, such as `["-", "-999"]`."""
    label_not_missing: Spellings | None = None
    """Classes that are spelt like a missing value, such as `[NA]`."""
    label_suffixes: dict[Annotated[str, Field(min_length=1)], float] = {}
    """For regression: what may follow the label, and the factor of each, such as `{K: 1000}`."""

    @model_validator(mode="before")
    @classmethod
    def _databases(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        train = given.get("train")
        if isinstance(train, list | tuple) and any(is_database(str(each)) for each in train):
            raise ValueError("train cannot list a database. Give one URL, and join in the query")
        for source in train if isinstance(train, list | tuple) else ():
            require_path(str(source))
        urls = {key: url for key in ("train", "eval") if isinstance(url := given.get(key), str)}
        if given.get("eval_query") and "eval" not in urls and is_database(str(train)):
            urls["eval"] = urls["train"]
        return given | {key: without_password(url) for key, url in urls.items()}

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
            raise ValueError("give one ASCII character other than a quote, or tab, or space")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f'"{encoding}" is not an encoding. Give one such as cp1251') from None
        return encoding
