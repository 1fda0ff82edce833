"""The `data` section."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, model_validator
from typing_extensions import Self

from tidegate.config.dialect import Dialect
from tidegate.config.images import ImageData
from tidegate.seams.data_kinds import Kind

Cut = Annotated[float, Field(gt=0, le=0.5)]


class TableData(Dialect):
    label: str | None = None
    """The column to predict. Tables need it."""
    key: str | None = None
    """A column that is returned with each prediction and is never a feature."""
    weight: str | None = None
    """A column of example weights for training. Reported metrics stay unweighted."""
    split_by: str | None = None
    """Hold out the newest dates of this column, or whole groups of its values."""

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
