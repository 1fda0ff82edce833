"""The `drift` section."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from tidegate.config.section import Section

Distance = Annotated[float, Field(gt=0, le=1)]


class Drift(Section):
    enabled: bool = True
    """Whether to test for drift at all. The schema is checked either way."""
    shift: Literal["stop", "warn"] = "warn"
    """What a plain shift in a column does, such as a season or a trend. What looks broken stops a
    run either way: other units, a column gone empty or constant, recoded categories."""
    min_rows_share: Annotated[float, Field(ge=0, le=1)] = 0.6
    """Data with a smaller share than this of the rows of earlier runs counts as cut short."""
    significance: Annotated[float, Field(gt=0, lt=1)] = 0.01
    """The chance of a false alarm in one run, over all columns together."""
    min_distance: Distance = 0.1
    """The least shift that counts, however significant: 0.1 is a tenth of the rows."""
    columns: dict[str, Distance | Literal["off"]] = {}
    """A `min_distance` for single columns, or `off`, such as `{price: 0.3, campaign: off}`."""

    @field_validator("columns", mode="before")
    @classmethod
    def _distance_or_off(cls, columns: Any) -> Any:
        # One sentence, where pydantic would give one for each side of the union.
        if not isinstance(columns, dict):
            return columns
        return {name: _distance_or_off(name, value) for name, value in columns.items()}

    def threshold(self, column: str) -> float | None:
        """The least distance that raises an alarm, or None if the column is not tested."""
        chosen = self.columns.get(column, self.min_distance)
        return None if chosen == "off" or not self.enabled else chosen


def _distance_or_off(column: str, value: Any) -> float | str:
    if str(value).lower() in ("off", "false"):
        return "off"
    try:
        if 0 < float(value) <= 1:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError(f'"{column}" is set to {value}. Give a distance above 0 and up to 1, or off.')
