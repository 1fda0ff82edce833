"""The `features` section."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Final, Literal

from pydantic import Field, field_validator, model_validator
from typing_extensions import Self

from tidegate.config import expression
from tidegate.config.data import Spellings
from tidegate.config.own_code import split
from tidegate.config.section import Section
from tidegate.records.dataset import OWN_CLOCKS, TYPE_NAMES, Column, DateOrder, Precision, TypeName
from tidegate.spellings import time_zone

# Every bucket has weights of its own, which every training step updates.
BucketCount = Annotated[int, Field(ge=2, le=1_000_000)]

TYPE_SETTINGS: Final[dict[TypeName, set[str]]] = {
    "number": {
        *("also", "buckets", "monotone", "expression"),
        *("missing", "decimal", "suffixes", "precision"),
    },
    "date": {"missing", "date_order", "zone", "first_year"},
    "text": set(),
    "category": {"also", "hash", "not_missing", "verbatim"},
}
"""The keys of `features.NAME` that suit each type and not every type."""
SPELLING_SETTINGS: Final = {"decimal", "date_order", "optional"}
"""Those that say how an input is written, which today's config decides for an older version too."""


class Feature(Section):
    type: TypeName
    """How the column is read. `age: number` is short for `age: {type: number}`. With an
    `expression` or a `function` it is `number` by default."""
    also: Literal["number", "category", "text"] | None = None
    """[A second way](tables.md#codes-and-names) for the model to read it: a category as a `number`
    or a `text`, or a number as a `category`. Clients send it as its `type`."""
    buckets: tuple[float, ...] | None = None
    """For a number: ascending cuts, each the start of a range that gets weights of its own. By
    default its frequent values get them."""
    monotone: Literal["increasing", "decreasing"] | None = None
    """For a number: the only way that the prediction, or the positive class's probability, may
    move as it rises. [For `auto` and `trees`](decisions.md#monotone-features)."""
    hash: BucketCount | None = None
    """For a category: hash it into this many buckets instead of learning a vocabulary."""
    expression: str | None = None
    """For a number: arithmetic on columns, such as `log(gain + 1)` or `tenure > 12`. A result that
    is not finite counts as missing."""
    function: str | None = None
    """Your own TensorFlow code that makes the feature, as `file.py:function`. `type` is then that
    of its result."""
    columns: tuple[str, ...] | dict[str, TypeName] | None = None
    """What `function` is called with: `[a, b]`, or with their types, `{a: number, b: text}`. By
    default the column of the feature's name and type."""
    optional: bool = False
    """Whether a file may lack the column, as older ones do. It is then missing in their rows."""
    missing: Spellings | None = None
    """For a number or a date: more spellings of a missing value, such as `[-999]`."""
    decimal: Literal[".", ","] | None = None
    """For a number: its decimal mark, in place of `data.decimal`."""
    suffixes: dict[Annotated[str, Field(min_length=1)], float] | None = None
    """For a number: what may follow it, and what each multiplies it by, such as `{K: 1000}` or
    `{kg: 1}`."""
    precision: Precision | None = None
    """For a number: its type in the signature. By default `float64` only if `float32` would blur
    it."""
    zone: str | None = None
    """For a date: the zone whose clock the model reads, such as `Europe/Paris` or `"+05:30"`.
    `local` keeps each time's own clock. By default the training data's."""
    first_year: Annotated[int, Field(ge=1000, le=9000)] | None = None
    """For a date: the first of the hundred years that two digits stand for. By default 1969, or a
    century ago for dates such as births."""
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
        # So that `--set features.NAME.type=number` is enough to overrule a guess.
        if isinstance(value, dict) and "also" in value and value["also"] == value.get("type"):
            value = {key: each for key, each in value.items() if key != "also"}
        if isinstance(value, dict) and value.keys() & {"expression", "function"}:
            return {"type": "number", **value}
        return {"type": value} if isinstance(value, str) else value

    @field_validator("buckets")
    @classmethod
    def _cuts_ascend(cls, cuts: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if cuts is not None and (not cuts or list(cuts) != sorted(set(cuts))):
            raise ValueError("give the cuts in ascending order, each once, such as [18, 30, 65]")
        return cuts

    @field_validator("zone")
    @classmethod
    def _names_a_zone(cls, name: str | None) -> str | None:
        try:
            if name not in (None, OWN_CLOCKS):
                time_zone(str(name))
        except (ValueError, KeyError, OSError):
            raise ValueError(f'"{name}" is not a time zone. Name one like Europe/Paris') from None
        return name

    @field_validator("expression")
    @classmethod
    def _expression_parses(cls, text: str | None) -> str | None:
        if text is not None and not expression.columns(text):
            raise ValueError(f'"{text}" reads no column, so it is a constant. Name one in it')
        return text

    @field_validator("function")
    @classmethod
    def _names_a_function(cls, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(r".+\.py:\w+", text):
            raise ValueError(f'"{text}" names no function in a file. Write it as file.py:function')
        return text

    @field_validator("columns", mode="before")
    @classmethod
    def _lists_columns(cls, given: Any) -> Any:
        """One message, where pydantic would give one for each form."""
        types = given.values() if isinstance(given, dict) else ()
        are_names = isinstance(given, list | tuple | dict) and {*map(type, given)} == {str}
        if given is not None and not (are_names and all(t in TYPE_NAMES for t in types)):
            raise ValueError(
                "list the columns, as [a, b], or give each its type, as {a: number, b: category}. "
                f"The types are {', '.join(TYPE_NAMES)}"
            )
        if given and len(set(given)) < len(given):
            raise ValueError("name each column once")
        return given

    @model_validator(mode="after")
    def _is_made_in_one_way(self) -> Self:
        if self.function and self.expression:
            raise ValueError("it has both a `function` and an `expression`. Remove one")
        if self.columns and not self.function:
            raise ValueError("`columns` are what a `function` is called with. Name one")
        return self

    @model_validator(mode="after")
    def _settings_suit_the_type(self) -> Self:
        for suits, settings in TYPE_SETTINGS.items():
            for setting in settings - TYPE_SETTINGS[self.type]:
                if getattr(self, setting) is not None:
                    raise ValueError(
                        f"`{setting}` is for a {suits}, and this is a {self.type}. "
                        f"Remove it, or set `type: {suits}`"
                    )
        return self

    @model_validator(mode="after")
    def _second_type_suits(self) -> Self:
        if self.also == "text" and self.type != "category":
            raise ValueError(f"a {self.type} has no words. Remove `also`, or set `type: category`")
        if self.also == "text" and self.hash:
            raise ValueError("a text learns a vocabulary. Remove `hash` or `also`")
        if self.also and self.monotone:
            raise ValueError("`monotone` cannot hold for a category. Remove it or `also`")
        return self

    @property
    def read_as(self) -> tuple[TypeName, ...]:
        """The types whose slots a model gets. A text's include a category's."""
        if self.also == "text":
            return (self.also,)
        return (self.type, self.also) if self.also else (self.type,)

    @property
    def direction(self) -> int:
        """1 or -1 for a monotone feature, and otherwise 0."""
        return {"increasing": 1, "decreasing": -1, None: 0}[self.monotone]

    @property
    def own_code(self) -> tuple[str, str] | None:
        """The file and the function, if the user's own code makes the feature."""
        return split(self.function)

    def reads(self, name: str) -> Mapping[str, TypeName | None]:
        """The columns that the feature of this name is made of, and their types if it says."""
        if self.expression:
            return expression.column_types(self.expression)
        if isinstance(self.columns, tuple):
            return dict.fromkeys(self.columns)
        return self.columns or {name: self.type}

    def applied_to(self, column: Column) -> Column:
        """With those of these settings that say how such a column is read."""
        suited = {"optional", *TYPE_SETTINGS[column.type]} & set(Column.model_fields)
        given = self.model_dump(include=suited, exclude_defaults=True)
        if given.keys() & {"decimal", "date_order", "not_missing"}:
            given["is_fixed"] = True
        return column.model_copy(update=given)


def columns(features: Mapping[str, Feature]) -> tuple[Column, ...]:
    """The columns of the file that these features read, each with its settings.

    A column that is no feature itself has the settings of the features that are made of it.
    """
    found = {name: Column(name=name, type=type_) for name, type_ in raw_columns(features).items()}
    plain = {name for name, each in features.items() if not (each.expression or each.columns)}
    for name, feature in features.items():
        read = {name} if name in plain else feature.reads(name).keys() - plain
        found.update({each: feature.applied_to(found[each]) for each in read})
        for each in feature.reads(name) if name not in plain else ():
            found[each] = found[each].model_copy(update={"is_operand": True})
    return tuple(found.values())


def raw_columns(features: Mapping[str, Feature]) -> dict[str, TypeName]:
    """The columns of the file that these features read, each with its type.

    One that is still `untyped` counts as a category, which any value can be.
    """
    return {column: type_ or "category" for column, type_ in _stated_types(features).items()}


def require_monotone_holds(features: Mapping[str, Feature], crossed: Collection[str]) -> None:
    """Raises ValueError if a monotone feature could also reach the model without its constraint."""
    for name in (name for name, feature in features.items() if feature.monotone):
        if name in crossed:
            raise ValueError(
                f'features.{name}.monotone cannot hold while "{name}" is in model.crosses. '
                "Remove one of them."
            )
        for other, feature in features.items():
            if name in feature.reads(other) and not feature.monotone:
                raise ValueError(
                    f'features.{name}.monotone cannot hold while "{other}" is made of "{name}" '
                    f'and may act either way. Give "{other}" its own `monotone`, or remove it.'
                )


def untyped(features: Mapping[str, Feature]) -> list[str]:
    """The columns that only functions read, and whose type is left to the data."""
    return [column for column, type_ in _stated_types(features).items() if type_ is None]


def with_types(
    features: Mapping[str, Feature], inferred: Mapping[str, TypeName]
) -> dict[str, Feature]:
    """With the types of the `untyped` columns written in."""
    types = {**raw_columns(features), **inferred}
    typed = {
        name: feature.model_copy(update={"columns": {c: types[c] for c in feature.columns}})
        for name, feature in features.items()
        if isinstance(feature.columns, tuple)
    }
    return {**features, **typed}


def _stated_types(features: Mapping[str, Feature]) -> dict[str, TypeName | None]:
    types: dict[str, TypeName | None] = {}
    stated_by: dict[str, str] = {}
    for name, feature in features.items():
        for column, wanted in feature.reads(name).items():
            if types.get(column) is None:
                types[column], stated_by[column] = wanted, name
            elif wanted not in (None, types[column]):
                raise ValueError(
                    f'features: "{stated_by[column]}" reads "{column}" as a {types[column]}, and '
                    f'"{name}" as a {wanted}. A column has one type, so change one of them.'
                )
    return types
