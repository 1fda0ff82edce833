"""The `features` section."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator
from typing_extensions import Self

from tidegate.config import expression
from tidegate.config.dialect import Spellings
from tidegate.config.section import Section
from tidegate.records.dataset import Column, DateOrder
from tidegate.seams.feature_types import FEATURE_TYPES, ColumnType

# Every bucket has weights of its own, which every training step updates.
BucketCount = Annotated[int, Field(ge=2, le=1_000_000)]


class Feature(Section):
    type: ColumnType
    """How the column is read. `age: number` is short for `age: {type: number}`."""
    buckets: tuple[float, ...] | None = None
    """For a number: ascending cuts, each the start of a range that gets weights of its own. By
    default its frequent values get them."""
    hash: BucketCount | None = None
    """For a category: hash it into this many buckets instead of learning a vocabulary."""
    expression: str | None = None
    """For a number: arithmetic on columns, such as `gain - loss`. A result that is not finite
    counts as missing."""
    optional: bool = False
    """Whether a file may lack the column, as older ones do. It is then missing in their rows."""
    missing: Spellings | None = None
    """For a number or a date: more spellings of a missing value, such as `[-999]`."""
    decimal: Literal[".", ","] | None = None
    """For a number: its decimal mark, in place of `data.decimal`."""
    suffixes: dict[Annotated[str, Field(min_length=1)], float] | None = None
    """For a number: what may follow it, and what each multiplies it by, such as `{K: 1000}` or
    `{kg: 1}`."""
    date_order: DateOrder | None = None
    """For a date: its order of day, month and year, in place of `data.date_order`."""
    not_missing: Spellings | None = None
    """For a category: values that are spelt like a missing one, such as `[NA]`. By default that is
    `NA` among two-letter codes, and `[]` says that there are none."""
    verbatim: bool | None = None
    """For a category: keep `3.0` apart from `3`, and `TRUE` from `true`."""

    @model_validator(mode="before")
    @classmethod
    def _from_bare_type(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value

    @field_validator("buckets")
    @classmethod
    def _cuts_ascend(cls, cuts: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if cuts is not None and (not cuts or list(cuts) != sorted(set(cuts))):
            raise ValueError("give the cuts in ascending order, each once, such as [18, 30, 65]")
        return cuts

    @field_validator("expression")
    @classmethod
    def _expression_parses(cls, text: str | None) -> str | None:
        if text is not None and not expression.columns(text):
            raise ValueError(f'"{text}" reads no column, so it is a constant. Name one in it')
        return text

    @model_validator(mode="after")
    def _settings_suit_the_type(self) -> Self:
        for suits, entry in FEATURE_TYPES.items():
            for setting in set(entry.settings) - set(FEATURE_TYPES[self.type].settings):
                if getattr(self, setting) is not None:
                    raise ValueError(
                        f"`{setting}` is for a {suits}, and this is a {self.type}. "
                        f"Remove it, or set `type: {suits}`"
                    )
        return self

    def applied_to(self, column: Column) -> Column:
        """With those of these settings that say how a column is read."""
        given = self.model_dump(include=set(Column.model_fields), exclude_defaults=True)
        if given.keys() & {"decimal", "date_order", "not_missing"}:
            given["is_fixed"] = True
        return column.model_copy(update=given)


def columns(features: Mapping[str, Feature]) -> tuple[Column, ...]:
    """The columns of the file that these features read, each with its settings.

    A column that is no feature itself has the settings of the expressions that read it.
    """
    found = {name: Column(name=name, type=type_) for name, type_ in raw_columns(features).items()}
    plain = {name for name, feature in features.items() if not feature.expression}
    for name, feature in features.items():
        read = set(expression.columns(feature.expression)) - plain if feature.expression else {name}
        found.update({each: feature.applied_to(found[each]) for each in read})
    return tuple(found.values())


def raw_columns(features: Mapping[str, Feature]) -> dict[str, ColumnType]:
    """The columns of the file that these features read, each with its type."""
    types: dict[str, ColumnType] = {}
    for name, feature in features.items():
        for column in expression.columns(feature.expression) if feature.expression else (name,):
            if types.setdefault(column, feature.type) != feature.type:
                raise ValueError(
                    f'features: an expression reads "{column}", which is not a number. '
                    "Make it one, or take it out of the expression."
                )
    return types
