"""The `gate` and `drift` sections: the limits that a model and its data must keep."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveInt,
    field_validator,
    model_validator,
)
from typing_extensions import Self

from tidegate.config.section import ONE_OR_MORE, Portion, Section, Share
from tidegate.records.dataset import Task
from tidegate.records.metrics import FIGURES, METRICS, FigureName, MetricName

_LOSSES: dict[Task, str] = {"classification": "log_loss", "regression": "rmse"}


def _are_floors(limits: dict[str, float]) -> dict[str, float]:
    if wrong := [name for name in limits if METRICS[name].less_is_better]:
        raise ValueError(f"less {wrong[0]} is better, so its limit belongs under `ceilings`")
    return limits


def _are_ceilings(limits: dict[str, float]) -> dict[str, float]:
    if wrong := [name for name in limits if not METRICS[name].less_is_better]:
        raise ValueError(f"more {wrong[0]} is better, so its limit belongs under `floors`")
    return limits


Floors = Annotated[dict[MetricName, Share], AfterValidator(_are_floors)]
Ceilings = Annotated[dict[MetricName, NonNegativeFloat], AfterValidator(_are_ceilings)]


def limits(section: "Gate | Slicing") -> Iterator[tuple[str, str, float]]:
    """(setting, metric, worst value that passes) for each floor and ceiling in a section."""
    if section.min_accuracy is not None:
        yield "min_accuracy", "accuracy", section.min_accuracy
    for key, found in (("floors", section.floors), ("ceilings", section.ceilings)):
        for metric, limit in found.items():
            yield f"{key}.{metric}", metric, limit


class Slicing(Section):
    by: Annotated[tuple[str, ...], ONE_OR_MORE]
    """A column, or a pair of columns; `class` for the classes. `- race` is short for
    `- by: race`."""
    min_accuracy: Share | None = None
    """The least accuracy on each slice. With no floor, the slices are only reported."""
    floors: Floors = {}
    """Floors on other metrics of each slice, such as `{recall: 0.5}`."""
    ceilings: Ceilings = {}
    """The most of each slice's metrics where less is better, such as `{log_loss: 0.5}`."""
    max_gap: NonNegativeFloat | dict[FigureName, NonNegativeFloat] | None = None
    """How far the highest slice may lie above the lowest, in each figure's own units:
    `{recall: 0.1, selected: 0.2}`. Any metric will do, or `selected`, the share predicted
    positive, or a regression's `bias`. A bare number is about `gate.metric`."""
    min_size: PositiveInt = 30
    """A slice with fewer eval examples than this is too noisy to refuse a model."""
    buckets: dict[str, tuple[float, ...]] = {}
    """Where to cut a column of numbers, such as `{age: [30, 50]}`. By default, at its quartiles."""

    @model_validator(mode="before")
    @classmethod
    def _from_bare_columns(cls, value: Any) -> Any:
        return {"by": value} if isinstance(value, str | list | tuple) else value

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not 1 <= len(self.by) <= 2 or len(set(self.by)) < len(self.by):
            raise ValueError("a slice is by one column or by two different ones")
        for column, edges in self.buckets.items():
            if column not in self.by:
                raise ValueError(f'buckets names "{column}", which is not in `by`')
            if not edges or list(edges) != sorted(set(edges)):
                raise ValueError(f'the buckets of "{column}" should be rising numbers')
        return self


class Gate(Section):
    metric: MetricName = "log_loss"
    """What the comparison with the version in service, and the default floor, are about. By
    default `log_loss`, or a regression's `rmse`."""
    baseline: str | None = None
    """A column that holds the answer of the rule that you use today, which a model must beat."""
    min_accuracy: Share | None = None
    """The least accuracy. With no floor at all, a model must beat a blind guess."""
    max_regression: Share | None = None
    """How far `metric` may fall below that of the version in service: by default 0.005. Where less
    is better, how far it may rise as a share of that version's: by default 0.02."""
    confidence: Annotated[float, Field(ge=0.5, lt=1)] | None = 0.99
    """Refuse a larger drop, or a gap between slices, only if it is beyond chance at this level.
    Chance covers how much this job's periods differ, and the luck of training."""
    min_examples: PositiveInt | None = None
    """Refuse to release on fewer eval examples than this."""
    floors: Floors = {}
    """Floors on other metrics, such as `{f1: 0.6}`."""
    ceilings: Ceilings = {}
    """The most of metrics where less is better, such as `{log_loss: 0.4}` or `{mae: 2500}`."""
    slices: tuple[Slicing, ...] = ()
    """Parts of the eval data to score apart, each with floors of its own if you wish."""

    @field_validator("metric")
    @classmethod
    def _ranks_models(cls, metric: str) -> str:
        if not METRICS[metric].ranks_models:
            raise ValueError(
                f"more {metric} does not make a better model. Give it a floor under `floors`"
            )
        return metric

    def for_task(self, task: Task) -> "Gate":
        """Where no metric is set, as in what release 0.1 stored, with the task's loss."""
        metric = self.metric if "metric" in self.model_fields_set else _LOSSES[task]
        gate = Gate.model_construct(self.model_fields_set, **{**dict(self), "metric": metric})
        # Only now is it known what a bare number is about.
        for name, gap in (each for part in gate.slices for each in gate.gaps(part).items()):
            if gap > 1 and FIGURES[name].is_share:
                raise ValueError(
                    f"{name} lies between 0 and 1, so a max_gap of {gap:g} could never refuse a "
                    "model. Give a share, such as 0.1"
                )
        return gate

    def gaps(self, slicing: Slicing) -> dict[str, float]:
        """The largest gap that passes, for each figure that has one."""
        gap = slicing.max_gap
        return {} if gap is None else gap if isinstance(gap, dict) else {self.metric: gap}

    def metrics_named(self) -> Iterator[tuple[str, str]]:
        """Each setting that is about a metric, with its name in `FIGURES`."""
        yield "gate.metric", self.metric
        for setting, metric, _ in limits(self):
            yield f"gate.{setting}", metric
        for slicing in self.slices:
            for _, metric, _ in limits(slicing):
                yield "gate.slices", metric
            for figure in self.gaps(slicing):
                yield "gate.slices", figure


class Drift(Section):
    enabled: bool = True
    """Whether to test for drift at all. The schema is checked either way."""
    shift: Literal["stop", "warn"] = "warn"
    """What a plain shift in a column does, such as a season or a trend. What looks broken stops a
    run either way: other units, a column gone empty or constant, recoded categories."""
    min_rows_share: Share = 0.6
    """Data with a smaller share than this of the rows of earlier runs counts as cut short."""
    significance: Annotated[float, Field(gt=0, lt=1)] = 0.01
    """The chance of a false alarm in one run, over all columns together."""
    min_distance: Portion = 0.1
    """The least shift that counts, however significant: 0.1 is a tenth of the rows."""
    columns: dict[str, Portion | Literal["off"]] = {}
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
