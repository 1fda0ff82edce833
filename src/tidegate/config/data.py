"""The `data` section: where the data is, how it is spelt, and what each column is for."""

import contextlib
import datetime
import os
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)
from typing_extensions import Self

from tidegate.config.aggregates import Outcome, is_outcome_name
from tidegate.config.database_urls import is_database, without_password
from tidegate.config.section import ONE_OR_MORE, Section
from tidegate.config.series import STEP
from tidegate.records.dataset import DateOrder, Kind, Task
from tidegate.urls import require_path
from tidegate.wording import quote, some

CELL = "{}"
_SECONDS = {"h": 3600, "d": 86_400, "w": 604_800}
_ONLY_FOR: dict[str, Task] = {
    "positive": "classification",
    "label_not_missing": "classification",
    "label_suffixes": "regression",
    "forecast": "regression",
}
_NEEDS = {
    "predict": ("entity", "time", "horizon"),
    "horizon": ("time",),
    "forecast": ("time",),
    "every": ("predict",),
    "active": ("predict",),
}
Cut = Annotated[float, Field(gt=0, le=0.5)]


def _as_written(value: Any) -> Any:
    """A program may give -999 as a number, and 9999-12-31 as a date."""
    return str(value) if type(value) in (int, float, datetime.date) else value


Spellings = tuple[Annotated[str, BeforeValidator(_as_written)], ...]


class FileFormat(Section):
    query: str | None = None
    """The SQL that gives the rows, where the source is the URL of a database."""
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


class Dialect(FileFormat):
    eval_query: str | None = None
    """The SQL that gives the rows for the gate. Its database is `eval`, or else `train`."""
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


def seconds_in(duration: str) -> int:
    return int(duration[:-1]) * _SECONDS[duration[-1]]


def _duration(value: Any) -> Any:
    if not re.fullmatch(r"[1-9][0-9]{0,4}[hdw]", str(value)):
        raise ValueError(
            f"{quote(str(value))} is not a length of time. "
            "Give a whole number of hours, days or weeks, such as 36h, 28d or 4w"
        )
    return value


Duration = Annotated[str, BeforeValidator(_duration)]


class TableData(Dialect):
    label: str | None = None
    """The column to predict. Tables need it."""
    key: str | None = None
    """A column that is returned with each prediction and is never a feature."""
    weight: str | None = None
    """A column of example weights for training. Reported metrics stay unweighted."""
    split_by: str | None = None
    """Hold out the newest dates of this column, or whole groups of its values. `null` is a random
    split."""
    window: Duration | None = None
    """Use only the rows of `train` within this time of the newest, such as `28d`. The dates are
    those of `split_by`, or else of the only date among the features."""
    unlabelled: Literal["stop", "skip"] = "stop"
    """Whether a row with no label is a bad row, or is skipped because its outcome is not in yet."""
    ignore: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    """Columns that are never features, and that do not count in telling one row from another."""

    @model_validator(mode="after")
    def _roles_are_apart(self) -> Self:
        roles = {"label": self.label, "key": self.key, "weight": self.weight}
        for role, column in roles.items():
            others = [other for other in roles if other != role and roles[other] == column]
            if column is not None and others:
                raise ValueError(f'"{column}" cannot be both {role} and {others[0]}. Change one')
        if self.split_by is not None and self.split_by in (self.label, self.weight):
            raise ValueError("split_by cannot be the label or the weight. Name a date or a group")
        for role, column in {**roles, "split_by": self.split_by}.items():
            if column in self.ignore:
                raise ValueError(f'"{column}" cannot be both {role} and in ignore. Change one')
        return self


class HistoryData(Section):
    entity: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    """The column or columns that say whom a row is about. See [history](history.md)."""
    time: str | None = None
    """The column that says when a row's prediction is made, or with `predict` when an event
    happened. `split_by` defaults to it."""
    horizon: Duration | None = None
    """How long after `time` the label is known, such as `28d`. It is the gap between splits."""
    predict: str | None = None
    """Makes the rows and the label from the events in `train`: `count()`, or `sum`, `mean`, `min`
    or `max` of a column, over the next `horizon`. Compared with a number, as in `count() == 0`, it
    is `true` or `false`."""
    every: Duration | None = None
    """With `predict`: the time between snapshots."""
    active: Duration | None = None
    """With `predict`: how recent an event an entity needs to get a row."""
    forecast: Annotated[int, Field(ge=1, le=1000)] | None = None
    """[Forecast](forecasts.md) the label so many periods ahead. Each `entity` is then a series."""

    @property
    def outcome(self) -> Outcome | None:
        return Outcome.parse(self.predict) if self.predict else None

    @field_validator("predict")
    @classmethod
    def _is_an_outcome(cls, text: str | None) -> str | None:
        if text is not None:
            Outcome.parse(text)
        return text

    @model_validator(mode="after")
    def _has_what_it_needs(self) -> Self:
        for setting, needs in _NEEDS.items():
            lacking = [other for other in needs if not getattr(self, other)]
            if getattr(self, setting) and lacking:
                raise ValueError(
                    f"{setting} needs data.{lacking[0]} (init --{lacking[0]}). Give it"
                )
        if self.time in self.entity:
            raise ValueError(f'"{self.time}" cannot be both time and entity. Change one')
        return self


class ImageData(Section):
    image: str | None = None
    """Where `train` and `eval` are tables of labels: the column that names each row's image file,
    relative to the table."""
    image_path: str = CELL
    """Where that column holds only a name or an id: the path around it, as in `images/{}.jpg`."""
    shrink: PositiveInt | None = None
    """Store training images with their shorter side cut down to this many pixels."""

    @field_validator("image_path")
    @classmethod
    def _has_a_place_for_the_cell(cls, pattern: str) -> str:
        if CELL not in pattern:
            raise ValueError(f'write {CELL} where the cell goes, as in "images/{CELL}.jpg"')
        return pattern


class Data(TableData, HistoryData, ImageData):
    kind: Kind = "table"
    """What the data is. Left out, a folder of images may hold `train/` and `val/`."""
    task: Task = "classification"
    """Whether the label is one of some classes, or a number such as a price."""
    train: str | tuple[str, ...]
    """The training data: a file, folder or glob, local, `gs://` or `s3://`. For tables, also a
    list, or a database's URL."""
    eval: str | None = None
    """Data that only the gate sees. By default it is cut from `train`."""
    positive: str | None = None
    """The class that precision, recall and F1 are about. By default the rarer of two."""
    validation_share: Cut = 0.1
    """The share of `train` that drives early stopping and picks the checkpoint."""
    eval_share: Cut = 0.2
    """The share of `train` held out for the gate when there is no `eval`."""
    max_bad_rows: NonNegativeInt = 0
    """How many unreadable rows or images may be set aside before the run stops."""
    max_age: Duration | None = None
    """Stop if `train` is older than this, such as `8d`: by its newest date if `split_by` is a
    date, and otherwise by when its newest file was written."""
    schema_file: str | None = Field(default=None, alias="schema")
    """The TFDV schema that later data is checked against. By default it is in the run root."""

    @property
    def has_images(self) -> bool:
        return self.kind == "images"

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.train,) if isinstance(self.train, str) else self.train

    @property
    def place(self) -> str:
        """The training data, as a message names it."""
        return some(self.sources, 3, str)

    @field_validator("train", mode="before")
    @classmethod
    def _names_data(cls, value: Any) -> Any:
        paths = value if isinstance(value, list | tuple) else [value]
        if not paths or not all(isinstance(path, str) and path for path in paths):
            raise ValueError("give a file, folder or glob, or a list such as [a.csv, b.csv]")
        return value

    @model_validator(mode="after")
    def _list_is_of_tables(self) -> Self:
        if not isinstance(self.train, str) and self.has_images:
            raise ValueError(f"train cannot be a list for {self.kind}. Give one folder or glob")
        return self

    @model_validator(mode="before")
    @classmethod
    def _image_column_means_images(cls, given: Any) -> Any:
        has_column = isinstance(given, dict) and given.get("image")
        return {"kind": "images", **given} if has_column else given

    @model_validator(mode="before")
    @classmethod
    def _outcome_names_the_label(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and given.get("predict")):
            return given
        if given.get("label") and not is_outcome_name(str(given["label"])):
            raise ValueError("predict makes the label. Remove label, or predict")
        with contextlib.suppress(ValueError):  # Each setting's own validator says what is wrong.
            name = Outcome.parse(str(given["predict"])).name(_duration(given.get("horizon")))
            return given | {"label": name}
        return given

    @model_validator(mode="after")
    def _history_suits_the_rows(self) -> Self:
        if self.has_images and (self.entity or self.time):
            raise ValueError("entity and time are for tables. For images, give split_by")
        for setting in ("eval", "key", "weight") if self.predict else ():
            if getattr(self, setting):
                raise ValueError(f"predict makes its own rows, which have no {setting}. Remove it")
        for setting in ("eval", "key", "weight", "horizon", "predict") if self.forecast else ():
            if getattr(self, setting):
                raise ValueError(f"forecast makes its own rows and splits. Remove {setting}")
        if self.forecast and self.split_by not in (None, self.time):
            raise ValueError("a forecast is tested on its newest periods. Remove split_by")
        if self.label is not None and self.label in (*self.entity, self.time):
            raise ValueError("the label cannot be the entity or the time. Change one")
        return self

    def made_in(self, folder: str, made: Iterable[str] = ()) -> "Data":
        """The settings that read the table which the History step wrote into `folder`.

        The `made` columns do not tell one row from another, so that a row stays the same one when
        an event arrives late or a joined table changes.
        """
        of_files = {"query", "eval_query", "sheet", "columns", "separator", "encoding"}
        kept = self.model_dump(exclude_unset=True, exclude=of_files)
        kept |= {role: os.path.join(folder, role) for role in ("train", "eval") if kept.get(role)}
        made = [name for name in made if name != STEP]
        return Data.model_validate(kept | {"ignore": (*self.ignore, *made)})

    def require_suited_to(self, task: Task) -> None:
        """Raises ValueError, for a config's validator, at a setting of another task."""
        if self.outcome and bool(self.outcome.comparison) != (task == "classification"):
            raise ValueError(
                f"data.predict does not suit {task}: compared with a number it gives classes, "
                "and otherwise a number. Remove data.task"
            )
        for setting, suits in _ONLY_FOR.items():
            if getattr(self, setting) and suits != task:
                raise ValueError(
                    f"data.{setting} is for {suits}. Remove it, or set `task: {suits}`"
                )

    @model_validator(mode="after")
    def _leaves_rows_to_train_on(self) -> Self:
        if self.eval is None and self.validation_share + self.eval_share >= 1:
            raise ValueError("validation_share and eval_share leave nothing to train on. Lower one")
        return self
