"""The settings that a table's model takes where the config is silent. They follow its size."""

import math

from tidegate.config import Model, Train
from tidegate.modules.tables.encoding import Encoding
from tidegate.modules.tables.wide_deep import Shape
from tidegate.records.dataset import Dataset

CANNED = "canned_wide_deep"

# L2 is a fixed prior on the weights, so that its share of the mean loss falls as rows are added.
_PRIOR = 6.0
# Below this, which checkpoint scores best on validation is mostly chance.
_TELLING_VALIDATION_ROWS = 1000


def shape(dataset: Dataset, model: Model, encoding: Encoding) -> Shape:
    dropout = 0.25 if dataset.size("train") < 5000 else 0.1
    return Shape(
        encoding=encoding,
        hidden_units=model.hidden_units or ((256, 128) if is_rich(dataset) else (128, 64)),
        dropout=dropout if model.dropout is None else model.dropout,
        batch_norm=bool(model.batch_norm),
    )


def training(dataset: Dataset, model: Model, chosen: Train) -> Train:
    rows = max(1, dataset.size("train"))
    size = batch_size(rows)
    steps = 400 if rows < 1000 else 1500 if is_rich(dataset) else 800
    epochs = max(3, math.ceil(steps * size / rows))
    if model.name == CANNED:
        return Train(epochs=epochs, batch_size=size)
    if model.own_code:
        return Train(epochs=epochs, batch_size=size, learning_rate=0.003, schedule="cosine")

    # The penalty keeps the default run from overfitting. A run of the user's design may well.
    designed = chosen.model_fields_set & {"epochs", "max_steps", "l2", "monitor", "patience"}
    trust_validation = designed or dataset.size("validation") >= _TELLING_VALIDATION_ROWS
    return Train(
        epochs=epochs,
        batch_size=size,
        optimizer="adam",
        learning_rate=0.01 if is_rich(dataset) else 0.02,
        schedule="cosine",
        l2=_PRIOR / rows,
        export="best" if trust_validation else "final",
    )


def batch_size(rows: int) -> int:
    return min(max(1 << round(math.log2(1.5 * math.sqrt(rows))), 128), 2048)


def is_rich(dataset: Dataset) -> bool:
    """Whether there is enough to learn, in rows or in classes, to repay a larger network."""
    rows, classes = dataset.size("train"), len(dataset.counts["train"])
    return rows >= 50_000 or (rows >= 3000 and classes >= 5)
