"""The `data` section."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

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
    """The field separator, if detection gets it wrong."""
    encoding: str | None = None
    """The text encoding, if detection gets it wrong."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for files whose numbers could be read either way."""
    date_order: DateOrder | None = None
    """The order of day, month and year, for columns that do not settle it."""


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
