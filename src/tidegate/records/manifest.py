"""`assets.extra/tidegate.json`: what a client, or a later run, needs to know of an export."""

import os
from collections.abc import Callable
from typing import Any, ClassVar

from typing_extensions import Self

from tidegate import files
from tidegate.records.base import Record, Value
from tidegate.records.dataset import Column, Kind, Task
from tidegate.records.forecast import Forecasting
from tidegate.records.history import TimeFormat

DEFAULT_SIGNATURE, EXAMPLES_SIGNATURE, TEXT_SIGNATURE = "serving_default", "examples", "text"
KEY, LABEL, PROBABILITIES = "key", "label", "probabilities"
COSTS, COSTS_KNOWN = "costs", "costs_known"
PREDICTION, LOW, HIGH = "prediction", "low", "high"
COVERAGE = 0.9
"""The share of actual values that should lie between `LOW` and `HIGH`."""

EXTRAS_FOLDER = "assets.extra"
"""What the Evaluator saves in a folder of this name, the Pusher puts in the version's own."""
# The training split's statistics travel with a version, for later runs to measure drift from.
STATISTICS_FILE = "assets.extra/statistics.pb"
# So does the user's schema as it was at the push, for a rollback to restore.
SCHEMA_FILE = "assets.extra/schema.pbtxt"
_PRIVATE_FOLDER = "private"


class Origin(Value):
    """What a model was made from, besides its data and its config."""

    model_files: str
    """A digest of the user's own code, and of pretrained weights."""
    code: str
    """A digest of tidegate and its libraries."""
    started_from: str | None = None
    """The served model, in a warm start."""
    inferred: tuple[str, ...] | None = None
    """The keys of its config that the user left out. Release 0.1 did not record them."""


class Unabridged(Record):
    """What a manifest had before its rare words were taken out. It is in the private part."""

    FILE: ClassVar[str] = "assets.extra/unabridged.json"

    columns: tuple[Column, ...]
    config: dict[str, Any] | None


class Manifest(Record):
    FILE: ClassVar[str] = "assets.extra/tidegate.json"

    format: int = 1

    # Written by the Trainer.
    kind: Kind
    task: Task = "classification"
    forecast: Forecasting | None = None
    time: TimeFormat | None = None
    classes: tuple[str, ...] = ()
    """In the order of `probabilities`. A regression has none."""
    columns: tuple[Column, ...] = ()
    """The raw columns that a table's model reads."""
    tensors: dict[str, str]
    """Column name to input tensor of `serving_default`. The key is not among them."""
    key: str | None = None
    """The column that goes in, and comes out, as `key`."""
    positive: str | None = None
    weights_digest: str | None = None
    """Of the pretrained weights that training began with."""
    weights: tuple[str, ...] = ()
    """Those of them that came from a repository, each as `owner/name@commit`."""

    # Added by the Decider. With none of them, `label` is the likeliest class.
    threshold: float | None = None
    """If set, `label` is the positive class from this probability up."""
    costs: dict[str, float | str] | None = None
    """As the config gave them. `label` is then the decision with the least expected cost."""
    class_weights: tuple[float, ...] | None = None
    """What the probabilities are multiplied by before the likeliest class is taken."""

    # Added by the Pusher.
    model_digest: str | None = None
    run: int | None = None
    data_digest: str | None = None
    config: dict[str, Any] | None = None
    origin: Origin | None = None
    metrics: dict[str, float] = {}
    """What the gate measured at the push."""
    refit: bool = False
    """Whether this is the measured model's recipe trained again, on the held-out rows too."""
    restores: int | None = None
    """The earlier version that a rollback copied to make this one."""
    withdrawn: tuple[str, ...] = ()
    """The digests of models that were rolled back, which no run puts in service again."""
    contents: dict[str, str] = {}
    """The SHA-256 of each other file, as it was published."""
    private: dict[str, str] = {}
    """The same of the files that are kept in the root's `private/N`."""

    @classmethod
    def load(cls, folder: str) -> Self:
        """With the rare words, for whoever can read the version's private part."""
        found, name = super().load(folder), Unabridged.FILE
        whole = Unabridged.find(folder_with(folder, name)) if name in found.private else None
        return found.model_copy(update=dict(whole)) if whole else found

    def abridged(self) -> Self:
        """Without the words for a missing value that under five rows had."""
        rare = {word for column in self.columns for word in column.rare_missing}
        config = self.config and _without(self.config, rare.__contains__)
        if config and config.get("related"):
            # The words of related tables are not counted, and no server reads those.
            config["related"] = _without(config["related"], lambda w: any(map(str.isalpha, w)))
        columns = tuple(column.model_copy(update={"rare_missing": ()}) for column in self.columns)
        return self.model_copy(update={"columns": columns, "config": config})

    @property
    def has_images(self) -> bool:
        return self.kind == "images"

    def was_pushed_by(self, run: int, data_digest: str | None) -> bool:
        return (self.run, self.data_digest, self.restores) == (run, data_digest, None)


def _without(tree: dict[str, Any], is_rare: Callable[[str], bool]) -> dict[str, Any]:
    found = {k: _without(v, is_rare) if isinstance(v, dict) else v for k, v in tree.items()}
    if isinstance(listed := found.get("missing"), list):
        found["missing"] = [word for word in listed if not is_rare(str(word))]
    return found


def folder_with(export: str, name: str) -> str:
    """The folder that has a version's file: its private part, unless the export has it."""
    return export if files.is_file(os.path.join(export, name)) else private_part(export)


def lacks_private_part(export: str) -> bool:
    """As in a copy of `serving/` alone, or to an account that does not own the root."""
    names = Manifest.load(export).private
    return not all(files.is_file(os.path.join(folder_with(export, name), name)) for name in names)


def private_part(export: str) -> str:
    serving, version = os.path.split(export)
    return os.path.join(os.path.dirname(serving), _PRIVATE_FOLDER, version)
