"""The kinds of data. Each has these files, with its own name for `{}`:

components/{}/ingest.py   ExampleGen's work
components/{}/survey.py   `tidegate check`
modules/{}/task.py        what the Trainer reads, and the networks that it may train
pipeline/predict/{}.py    the input of `tidegate predict`
"""

import dataclasses
from typing import TYPE_CHECKING, Final, Literal

from tidegate.seams import Entry


@dataclasses.dataclass(frozen=True)
class DataKind(Entry):
    noun: str
    """As in "the model reads a table"."""
    models: tuple[str, ...]
    """The values of `model.name`."""
    has_features: bool
    """Whether a model reads the columns in `features`, and so a client sends them."""
    payload: str | None = None
    """The feature that holds an encoded file. It is too large for statistics, so examples are
    stored both with it and without, and are scored a few at a time."""


DATA_KINDS: Final = {
    "table": DataKind(
        "tables",
        noun="a table",
        models=("wide_deep", "linear", "dnn", "canned_wide_deep", "tabm", "trees", "auto"),
        has_features=True,
    ),
    "images": DataKind(
        "images",
        noun="images",
        models=("cnn", "alexnet", "darknet53", "resnet18", "resnet50", "vit", "auto"),
        has_features=False,
        payload="image",
    ),
}

if TYPE_CHECKING:
    Kind = str
else:
    Kind = Literal[tuple(DATA_KINDS)]
