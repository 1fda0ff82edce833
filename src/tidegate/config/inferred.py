"""The settings that are inferred where a config leaves them out. defaults/ does it."""

from typing import Any, Final

NONE: Final[dict[str, Any]] = {
    "data.key": None,
    "data.split_by": None,
    "data.positive": None,
    "data.missing": [],
    "data.label_not_missing": [],
    "data.label_suffixes": {},
    "data.shrink": None,
    "model.weights": None,
    "model.image_size": None,
    "model.freeze": None,
    "train.refit": False,
    "train.threshold": None,
    "train.class_weights": None,
    "gate.confidence": None,
    "gate.min_examples": None,
}
"""Those that a job can do without, each with the value that `--set KEY=null` gives it."""

KEYS: Final = (
    *("data.kind", "data.task", "data.image_path", "data.validation_share"),
    *("features", "model.name", "drift.shift", "gate.metric"),
    *NONE,
)
