"""The `tune` section: which settings to search, and among which values."""

import copy
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, Field, field_validator, model_validator
from typing_extensions import Self

from tidegate.config.decision import DECISION_KEYS
from tidegate.config.section import Section
from tidegate.records.metrics import METRICS, MetricName

_READ_EARLIER = "an earlier step than the Tuner reads it"
_NO_PART = "it has no part in a trial"
_FIXED = {
    **dict.fromkeys(("model.crosses", "model.cross_buckets", "model.classes"), _READ_EARLIER),
    "model.weights": _READ_EARLIER,
    **dict.fromkeys(("train.device", "train.warm_start", "train.refit"), _NO_PART),
}


class Range(Section):
    low: float
    """The least value. The values are whole numbers if the setting's are."""
    high: float
    """The greatest."""
    log: bool = False
    """Search by ratios, not by differences, as suits a learning rate."""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if self.log and self.low <= 0:
            raise ValueError("with log, low must be above 0")
        return self


def _list_or_range(values: Any) -> Any:
    """Decided here, since a union would report the mistakes of both forms."""
    if isinstance(values, dict | Range):
        return Range.model_validate(values)
    if not values or not isinstance(values, list | tuple):
        raise ValueError("give a list of values, such as [1, 2], or a range, as {low: 1, high: 2}")
    return values


class Tune(Section):
    trials: Annotated[int, Field(ge=1, le=1000)]
    """How many models to fit, each with other settings. The Trainer then takes the best."""
    space: dict[str, Annotated[Range | tuple[Any, ...], BeforeValidator(_list_or_range)]]
    """For each setting to search, such as `train.learning_rate`, a list of values or a range."""
    metric: Literal["loss"] | MetricName = "loss"
    """What ranks the trials, on held-out training rows and never on eval."""

    @field_validator("space", mode="before")
    @classmethod
    def _dotted(cls, space: Any) -> Any:
        """`--set tune.space.train.l2=…` arrives as sections within sections."""
        if not isinstance(space, dict):
            return space
        flat: dict[str, Any] = {}
        for key, values in space.items():
            parts = list(values.values()) if isinstance(values, dict) else []
            if parts and all(isinstance(part, dict | list) for part in parts):
                flat |= {f"{key}.{inner}": each for inner, each in cls._dotted(values).items()}
            else:
                flat[key] = values
        return flat

    @field_validator("space")
    @classmethod
    def _can_be_searched(cls, space: dict[str, Any]) -> dict[str, Any]:
        if not space:
            raise ValueError("name a setting to search, as in {model.dropout: [0, 0.2]}")
        for key, values in space.items():
            if not key.startswith(("model.", "train.")):
                raise ValueError(f"{key} cannot be tuned. Name a key of `model` or `train` in full")
            if key in _FIXED:
                raise ValueError(f"{key} cannot be tuned, since {_FIXED[key]}. Remove it")
            if key == "model.name" and ".py:" in str(values):
                raise ValueError("model.name can be tuned only among the built-in models")
        return space

    @property
    def decides(self) -> bool:
        """Whether it searches a setting that the Decider applies."""
        return any(key.split(".")[1] in DECISION_KEYS for key in self.space)

    @model_validator(mode="after")
    def _trials_can_be_compared(self) -> Self:
        if self.decides and not (self.metric in METRICS and METRICS[self.metric].of_decisions):
            raise ValueError(
                f"a threshold and class weights leave the {self.metric} as it is. "
                "Choose another tune.metric, such as f1"
            )
        return self


def applied(tree: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """A config's sections with these dotted keys set, or left to their defaults by None."""
    changed = copy.deepcopy(dict(tree))
    for key, value in settings.items():
        *path, name = key.split(".")
        section = changed
        for step in path:
            if not isinstance(section.get(step), dict):
                section[step] = {}
            section = section[step]
        if value is None:
            section.pop(name, None)
        else:
            section[name] = copy.deepcopy(value)
    return changed


def to_paste(settings: Mapping[str, Any]) -> str:
    """These dotted keys as YAML, to take the place of a config's `tune` section."""
    tree = applied({}, settings)
    return yaml.safe_dump(tree, sort_keys=False, default_flow_style=None, allow_unicode=True)
