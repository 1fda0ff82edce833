"""The `features` section, and the model settings that only tables use."""

from collections.abc import Mapping
from typing import Any

from pydantic import PositiveInt, model_validator

from tidegate import expression
from tidegate.config.section import Section
from tidegate.dataset import ColumnType


class Feature(Section):
    type: ColumnType
    """How the column is read. `age: number` is short for `age: {type: number}`."""
    buckets: tuple[float, ...] | None = None
    """For a number: where to cut it into ranges. By default, at its quantiles."""
    hash: PositiveInt | None = None
    """For a category: hash it into this many buckets instead of learning a vocabulary."""
    expression: str | None = None
    """For a number: arithmetic on columns, such as `gain - loss`."""

    @model_validator(mode="before")
    @classmethod
    def _from_bare_type(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value


class TableModel(Section):
    crosses: tuple[tuple[str, ...], ...] = ()
    """Features to combine, such as `[[education, workclass]]`."""
    hidden_units: tuple[PositiveInt, ...] | None = None
    """The width of each deep layer. By default it follows the table's size."""


def raw_columns(features: Mapping[str, Feature]) -> dict[str, ColumnType]:
    """The columns of the file that these features read, each with its type."""
    columns: dict[str, ColumnType] = {}
    for name, feature in features.items():
        if feature.expression is None:
            columns[name] = feature.type
        else:
            for operand in expression.columns(feature.expression):
                columns.setdefault(operand, "number")
    return columns
