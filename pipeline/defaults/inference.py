"""A config as it is being completed, with each choice and its reason."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tidegate.config import Config, loading
from tidegate.records.survey import Survey


@dataclass
class Inference:
    config: Config
    """With the choices so far."""
    open: set[str]
    """The dotted keys that may be chosen. A setting of the user's always outranks a choice."""
    feature_edits: Sequence[str] = ()
    """Each as `--set` takes it, to be made to the features that are inferred."""

    settings: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    """By dotted key. A feature's is `features.NAME`."""
    set_aside: dict[str, str] = field(default_factory=dict)
    """Why each column that is no feature is none."""
    warnings: list[str] = field(default_factory=list)
    """Choices that the user should look at."""
    survey: Survey | None = None
    """The rows that the choices rest on, with the warnings that reading them gave."""
    summary: str = ""
    """The data in one line."""

    @classmethod
    def of(cls, config: Config) -> "Inference":
        return cls(config, config.left_out())

    def choose(self, key: str, value: Any, reason: str = "") -> None:
        if key in self.open:
            self.config = loading.with_settings(self.config, {key: value})
            self.settings[key], self.reasons[key] = value, reason
