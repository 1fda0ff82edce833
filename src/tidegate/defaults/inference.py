"""A config as it is being completed, and the choices that tables and images share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tidegate.config import Config, loading
from tidegate.records.dataset import Survey
from tidegate.targets.classification import labels
from tidegate.wording import quote

_MIN_EXAMPLES, _LEAST_MIN_EXAMPLES = 100, 10


@dataclass
class Inference:
    config: Config
    """With the choices so far."""
    open: set[str]
    """The dotted keys that may be chosen. Those that the user set are not among them."""
    feature_edits: Sequence[str] = ()
    """Each as `--set` takes it, to be made to the features that are inferred."""
    served_types: dict[str, str] = field(default_factory=dict)
    """The type of each column that the version in service reads, and so its clients send."""
    before_run: bool = False
    """Whether ExampleGen is about to read every value, and so will report what is wrong."""

    settings: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    """By dotted key. A feature's is `features.NAME`."""
    set_aside: dict[str, str] = field(default_factory=dict)
    """For each column that is not a feature, the reason."""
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


def has_rare_class(survey: Survey) -> bool:
    return bool(survey.labels) and labels.is_lopsided(survey.labels)


def choose_for_rare_class(found: Inference, survey: Survey) -> None:
    """With imbalanced classes, always predicting the majority would look accurate."""
    if found.config.costs or not has_rare_class(survey):
        return
    if len(survey.labels) > 2:
        found.choose("train.class_weights", "balanced", "one class has over 90% of the rows")
    elif not found.config.train.class_weights:  # A threshold would take their place.
        found.choose("train.threshold", "auto", "one class is rare, so the one with the best F1")


def choose_positive(found: Inference, survey: Survey) -> None:
    if has_rare_class(survey) and (positive := labels.positive(None, survey.labels)):
        found.choose("data.positive", positive, "the rare class, which the model is to find")


def choose_checks(found: Inference, survey: Survey) -> None:
    reason = "seasons and trends are reported; broken data still stops"
    found.choose("drift.shift", found.config.drift.shift, reason)
    held_out = _eval_rows(found, survey)
    if survey.spread:
        reason = "in the label's units; with mae, a few large errors count for less"
        found.choose("gate.metric", "rmse", reason)
    elif found.config.costs:
        found.choose("gate.metric", "cost", "the mean loss of a row's decision, by `costs`")
    else:
        found.choose("gate.metric", "log_loss", "judges ranking and calibration together")
    reason = "a drop from the served model counts only if it is beyond chance"
    found.choose("gate.confidence", found.config.gate.confidence, reason)
    # Half of today's, so that an ordinary week is not refused.
    if (least := min(_MIN_EXAMPLES, held_out // 2)) >= _LEAST_MIN_EXAMPLES:
        found.choose("gate.min_examples", least, "no model passes on fewer eval examples")


def _eval_rows(found: Inference, survey: Survey) -> int:
    data = found.config.data
    return survey.rows["eval"] if data.eval else round(survey.rows["train"] * data.eval_share)


def label_summary(survey: Survey) -> str:
    if spread := survey.spread:
        low, high, mean = (f"{n:,.7g}" for n in (spread.minimum, spread.maximum, spread.mean))
        return f"the label runs from {low} to {high}, and its mean is {mean}"
    counts = survey.labels
    if len(counts) > 3:
        return f"{len(counts):,} classes"
    total = sum(counts.values())
    return ", ".join(f"{n / total:.1%} {quote(name)}" for name, n in counts.items())
