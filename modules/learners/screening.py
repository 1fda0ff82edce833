"""What a quick booster says of a table's columns: which are noise, and which are strongest."""

import dataclasses
from typing import Any

import numpy as np

from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.learners.recipes import Recipe
from tidegate.modules.learners.trees import TreeColumns, boost
from tidegate.records.encoding import FLOATS, IDS, Encoding
from tidegate.targets.answers import Floats
from tidegate.wording import some

_QUICK = Recipe("screening", leaves=12, learning_rate=0.2, rounds=100, l2=10, column_share=0.5)
# Noise columns are looked for from _WIDE columns up, and at most down to _FEWEST.
_WIDE, _FEWEST, _MOST_CLASSES, _MOST_ROWS = 40, 8, 16, 50_000
_COSTLY_CELLS = 1_000_000
_ROWS_FOR_STRENGTHS, _ROUNDS_FOR_STRENGTHS = 10_000, 40


def strengths(data: TrainingRows) -> Floats:
    """For each slot, what splits on it take off the loss."""
    recipe = dataclasses.replace(_QUICK, rounds=_ROUNDS_FOR_STRENGTHS)
    columns = TreeColumns(data.trial(_ROWS_FOR_STRENGTHS))
    return boost(columns, recipe, (), lambda share, loss: None).gains


@dataclasses.dataclass(frozen=True)
class ColumnSelection:
    """Some of the slots of an encoding, in their order."""

    of: Encoding
    slots: tuple[int, ...]

    @property
    def encoding(self) -> Encoding:
        return Encoding(slots=tuple(self.of.slots[slot] for slot in self.slots))

    def features(self, features: Any, take: Any = np.take) -> dict[str, Any]:
        """For tensors, `take` is `tf.gather`."""
        slots = np.array(self.slots, np.int32)
        moves = np.array(self.encoding.first_ids) - np.array(self.of.first_ids)[slots]
        numbers = slots[slots < self.of.numbers]
        floats = {name: take(features[name], numbers, axis=1) for name in FLOATS}
        return {**floats, IDS: take(features[IDS], slots, axis=1) + moves.astype(np.int32)}

    def describe(self) -> str:
        names = [slot.name for place, slot in enumerate(self.of.slots) if place not in self.slots]
        return (
            f"The model leaves out {len(names):,} of {len(self.of.slots):,} features, since "
            f"held-out rows score as well without them: {some(names)}."
        )

    def training_rows(self, data: TrainingRows) -> TrainingRows:
        rows = dataclasses.replace(data.rows, features=self.features(data.rows.features))
        return data.narrowed(rows, self.encoding)


def screen(data: TrainingRows) -> ColumnSelection | None:
    """Selects the useful columns of a wide table. None if all columns should stay.

    Noise columns cost every member time and accuracy. A quick booster is fitted repeatedly, each
    time without the half of the columns with the least gain.
    """
    slots = np.arange(len(data.encoding.slots))
    if len(slots) < _WIDE or data.objective.outputs > _MOST_CLASSES:
        return None
    rows = data.rows.take(data.sample(np.arange(len(data.rows)), _MOST_ROWS))
    # A single fold, so that the rows that score a selection have no part in choosing it.
    sample = dataclasses.replace(data, rows=rows, single_fold=True)
    tried: list[tuple[ColumnSelection, Floats]] = []
    while len(slots) >= _FEWEST:
        selection = ColumnSelection(data.encoding, tuple(slots.tolist()))
        narrow = selection.training_rows(sample)
        boosted = boost(TreeColumns(narrow), _QUICK, (), lambda share, loss: None)
        tried.append((selection, narrow.losses(boosted.held_out)))
        slots = np.sort(slots[np.argsort(-boosted.gains, kind="stable")[: len(slots) // 2]])
    is_costly = len(data.rows) * len(data.encoding.slots) > _COSTLY_CELLS
    return _best_selection(tried, is_costly)


def _best_selection(
    tried: list[tuple[ColumnSelection, Floats]], is_costly: bool
) -> ColumnSelection | None:
    """The smallest selection that scores as well as the best.

    A small table needs it to be clearly better than all columns: its held-out rows are too few to
    reveal the loss of a weak column, which another member might have used.
    """
    whole, best = tried[0][1], min((losses for _, losses in tried), key=np.mean)
    for selection, losses in reversed(tried[1:]):
        if z_score(best, losses) <= 1 and z_score(losses, whole) >= (0 if is_costly else 2):
            return selection
    return None


def z_score(losses: Floats, others: Floats) -> float:
    """How much lower the losses are than the others, in standard errors."""
    saved = others - losses
    return float(saved.mean() / (saved.std() or 1) * np.sqrt(len(saved)))
