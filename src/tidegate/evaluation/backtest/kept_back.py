"""What has become of the periods that were kept back: whether their labels have changed since."""

import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from tidegate.columns.values import Values
from tidegate.dataset import shards, stored
from tidegate.dataset.stored import StoredSplit
from tidegate.records.backtest import Level, Period
from tidegate.records.dataset import GAP, NO_CLASS, SPLITS, TIME, Dataset, Stored, split_folder
from tidegate.targets.answers import Floats, Mask

# Of the gap between the labels and what was expected. A few corrections close less of it.
_CLOSED = 0.2


@dataclasses.dataclass(frozen=True)
class KeptBack:
    revised: tuple[Period, ...] = ()
    unchecked: tuple[Period, ...] = ()
    """They read as they did when they failed, so neither the refit nor the gate uses them."""

    @classmethod
    def read(cls, examples: str, periods: Sequence[Period]) -> "KeptBack":
        dataset = Dataset.load(examples)
        if not (periods and dataset.by_time) or dataset.has_images:
            return cls()
        # With a horizon, last week's newest rows may lie between the splits by now.
        names: tuple[Stored, ...] = (*SPLITS, GAP) if dataset.gap else SPLITS
        splits = (StoredSplit.of(examples, name) for name in names)
        batches = (
            (stored.times(batch), batch[dataset.label])
            for split in splits
            for shard in split.shards
            for batch in split.read(shard, [dataset.label, *TIME], 1)
        )
        return cls.of(periods, batches)

    @classmethod
    def of(cls, periods: Sequence[Period], batches: Iterable[tuple[Floats, Values]]) -> "KeptBack":
        """Each batch has the times and the labels of some of today's rows."""
        first = min(period.start for period in periods)
        recent = [(times[times >= first], label[times >= first]) for times, label in batches]
        times, label = map(np.concatenate, zip(*recent, strict=True))
        revised, unchecked = [], []
        for period in periods:
            own = label[within([period], times)]
            if any(_has_moved(name, level, own) for name, level in period.levels.items()):
                revised.append(period)
            elif period.is_followed_by(np.count_nonzero(times > period.end)):
                unchecked.append(period)
        return cls(tuple(revised), tuple(unchecked))


def within(periods: Iterable[Period], times: Floats) -> Mask:
    found = np.zeros(len(times), bool)
    for period in periods:
        found |= (period.start <= times) & (times <= period.end)
    return found


def copy_without(periods: Sequence[Period], examples: str, split: Stored, to: str) -> Counter[str]:
    """Copies a split, less the rows of these periods. Returns its `Dataset.counts`."""
    source, counts = StoredSplit.of(examples, split), Counter[str]()
    label = source.dataset.label
    for path in source.shards:
        with shards.writer(os.path.join(split_folder(to, split), os.path.basename(path))) as copy:
            records = itertools.chain.from_iterable(shards.read(path))
            for batch in source.read(path, [label, *TIME], 1):
                kept = ~within(periods, stored.times(batch))
                for record in itertools.compress(itertools.islice(records, len(kept)), kept):
                    copy.write(record)
                own = batch[label][kept]
                counts.update(
                    [NO_CLASS] * len(own) if source.dataset.spread else map(bytes.decode, own)
                )
    return counts


def _has_moved(name: str, level: Level, label: Values) -> bool:
    if not len(label):
        return False
    now = np.mean(label == name.encode() if level.is_rate else label, dtype=float)
    # The record may be of a sample of these rows.
    least = max(_CLOSED * abs(level.expected - level.actual.value), level.actual.noise)
    return bool(abs(now - level.actual.value) > least)
