"""The model settings that only tables use."""

from pydantic import PositiveInt, field_validator

from tidegate.config.features import BucketCount
from tidegate.config.section import Section


class TableModel(Section):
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
