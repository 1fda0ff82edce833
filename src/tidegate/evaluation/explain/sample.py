"""The eval examples that a table's model is explained on."""

import dataclasses
import functools
from collections.abc import Collection, Iterator

import numpy as np

from tidegate.dataset.stored import StoredSplit
from tidegate.scoring import Columns, Rows, Values, length, take
from tidegate.targets import target_of

# Of a larger split, only some shards are read.
_ENOUGH_TO_READ, _FEWEST_SHARDS = 100_000, 8
_MOST_BOOST = 32


@dataclasses.dataclass(frozen=True)
class Sample:
    """In random order, and with more than their share of any rare class."""

    columns: Columns
    weights: Rows
    """How many times each example counts, which gives the classes their shares back."""

    @functools.cached_property
    def population(self) -> Rows:
        """Each example's index, as many times as it counts."""
        return np.repeat(np.arange(len(self)), self.weights)

    def __len__(self) -> int:
        return len(self.weights)


def draw(split: StoredSplit, wanted: Collection[str], size: int) -> Sample:
    """About `size` examples, the same ones each time."""
    step = min(split.dataset.size("eval") // _ENOUGH_TO_READ, len(split.shards) // _FEWEST_SHARDS)
    paths, label = split.shards[:: max(1, step)], split.dataset.label

    def batches(names: Collection[str]) -> Iterator[Columns]:
        return (batch for path in paths for batch in split.read(path, names, 1))

    labels = np.concatenate([batch[label] for batch in batches([label])])
    rows, weights = choose(target_of(split.dataset).strata(labels), size)

    parts, start = [], 0
    for batch in batches({*split.label_columns, *wanted}):
        end = start + length(batch)
        parts.append(take(batch, np.sort(rows[(start <= rows) & (rows < end)]) - start))
        start = end
    places = np.argsort(np.argsort(rows))
    columns = {name: np.concatenate([part[name] for part in parts])[places] for name in parts[0]}
    return Sample(columns | {label: split.actual(columns)}, weights)


def choose(classes: Values, size: int) -> tuple[Rows, Rows]:
    """Rows, and their weights. A class's rate is doubled until it has enough to measure by."""
    _, numbers, counts = np.unique(classes, return_inverse=True, return_counts=True)
    rate, enough = min(1, size / len(classes)), size / (2 * len(counts))
    wished = np.minimum(enough / (counts * rate), 1 / rate).clip(1, _MOST_BOOST)
    boosts = 2 ** np.log2(wished).astype(np.intp)

    random = np.random.default_rng(0)
    order = random.permutation(len(classes))
    by_class = np.split(order[np.argsort(numbers[order], kind="stable")], counts.cumsum()[:-1])
    quotas = np.ceil(counts * rate * boosts).astype(np.intp)
    taken = [rows[:quota] for rows, quota in zip(by_class, quotas, strict=True)]
    rows = random.permutation(np.concatenate(taken))
    return rows, boosts.max() // boosts[numbers[rows]]
