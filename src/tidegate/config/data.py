"""The `data` section."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, field_validator, model_validator
from typing_extensions import Self

from tidegate.config.images import ImageData
from tidegate.config.section import Section
from tidegate.dataset import DateOrder, Kind

Cut = Annotated[float, Field(gt=0, le=0.5)]


class TableData(Section):
    label: str | None = None
    """The column to predict. Tables need it."""
    key: str | None = None
    """A column that is returned with each prediction and is never a feature."""
    weight: str | None = None
    """A column of example weights for training. Reported metrics stay unweighted."""
    split_by: str | None = None
    """Hold out the newest dates of this column, or whole groups of its values."""
    columns: tuple[str, ...] | None = None
    """Column names, for files that have no header."""
    separator: str | None = None
    """The field separator, if detection gets it wrong: one character, `tab` or `space`."""
    encoding: str | None = None
    """The text encoding, such as `cp1251`, if it is not UTF-8, UTF-16 or Windows-1252."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for files whose numbers could be read either way."""
    date_order: DateOrder | None = None
    """The order of day, month and year, for columns that do not settle it."""
    missing: tuple[str, ...] = ()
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

    @model_validator(mode="after")
    def _roles_are_apart(self) -> Self:
        roles = {"label": self.label, "key": self.key, "weight": self.weight}
        for role, column in roles.items():
            others = [other for other in roles if other != role and roles[other] == column]
            if column is not None and others:
                raise ValueError(f'"{column}" cannot be both {role} and {others[0]}. Change one')
        if self.split_by is not None and self.split_by in (self.label, self.weight):
            raise ValueError("split_by cannot be the label or the weight. Name a date or a group")
        return self


class Data(TableData, ImageData):
    kind: Kind = "table"
    """What the data is."""
    train: str
    """The training data: a file, folder or glob, local or `gs://`."""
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
    schema_file: str | None = Field(default=None, alias="schema")
    """The TFDV schema that later data is checked against. By default it is in the run root."""

    @model_validator(mode="after")
    def _leaves_rows_to_train_on(self) -> Self:
        if self.eval is None and self.validation_share + self.eval_share >= 1:
            raise ValueError("validation_share and eval_share leave nothing to train on. Lower one")
        return self
