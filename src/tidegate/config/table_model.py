"""The model settings that only tables use."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator

from tidegate.config.features import BucketCount
from tidegate.config.section import Section

Effort = Literal["quick", "normal", "best"]
Portion = Annotated[float, Field(gt=0, le=1)]


class Trees(Section):
    leaves: Annotated[int, Field(ge=2, le=1024)] | None = None
    """The most leaves of a tree. By default 31."""
    learning_rate: Portion | None = None
    """What each tree's values are multiplied by. By default 0.1."""
    rounds: PositiveInt | None = None
    """The most rounds. Boosting stops sooner once held-out rows gain nothing. By default 400."""
    min_rows: PositiveInt | None = None
    """The fewest rows in a leaf. By default 20."""
    l2: NonNegativeFloat | None = None
    """The penalty on the values of leaves. By default 1."""
    column_share: Portion | None = None
    """The share of the columns that each split may choose from. By default 1."""
    row_share: Portion | None = None
    """The share of the rows that each tree learns from. By default 1."""


class TableModel(Section):
    effort: Effort = "normal"
    """How many members `trees` and `auto` try: `quick` takes less time, `best` more."""
    trees: Trees = Trees()
    """A booster of your own settings: the only one for `trees`, and one more member for `auto`."""
    crosses: tuple[tuple[str, ...], ...] = ()
    """Features to combine, such as `[[education, workclass]]`."""
    cross_buckets: BucketCount = 10_000
    """How many buckets each cross is hashed into."""
    hidden_units: tuple[PositiveInt, ...] | None = None
    """The width of each deep layer. By default it follows the table's size."""

    @field_validator("crosses")
    @classmethod
    def _crosses_combine(cls, crosses: tuple[tuple[str, ...], ...]) -> tuple[tuple[str, ...], ...]:
        for index, cross in enumerate(crosses):
            shown = f"[{', '.join(cross)}]"
            if len(set(cross)) < max(2, len(cross)):
                raise ValueError(f"{shown} must name two or more features, each once")
            if set(cross) in map(set, crosses[:index]):
                raise ValueError(f"{shown} is given twice. Remove one")
        return crosses

    @field_validator("hidden_units")
    @classmethod
    def _has_a_layer(cls, units: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if units == ():
            raise ValueError("give at least one width, or set model.name to linear")
        return units
