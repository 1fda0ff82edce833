"""Which eval rows are new to both models. On any other, the served model has an advantage.

Row ids settle that only for rows that are as they were. A refit has learnt its eval split too, so
it also knows a row whose id has changed, a new row of an old group, and a part of the outcome of a
new row that lies within a horizon of its own.
"""

import dataclasses

import numpy as np
from pandas.util import hash_array

from tidegate.dataset.stored import StoredSplit
from tidegate.records import seen_rows
from tidegate.records.backtest import Backtest
from tidegate.records.eval_scores import EvalScores
from tidegate.records.seen_rows import EvalKeys, Ids, Unseen
from tidegate.scoring import Columns, Scorer, length
from tidegate.targets.answers import Floats, Mask

_MOSTLY = 0.9
_NO_KEY = np.uint64(0)


def _splitting_key(split: StoredSplit) -> str | None:
    return split.dataset.key if split.kind == "random" and not split.dataset.has_images else None


def key_hashes(split: StoredSplit, columns: Columns) -> Ids:
    """Of a batch, where the key decides a row's split."""
    if (key := _splitting_key(split)) is None:
        return np.full(length(columns), _NO_KEY)
    return np.where(columns[key] == b"", _NO_KEY, hash_array(columns[key], categorize=False))


def save_keys(split: StoredSplit, keys: Ids, folder: str) -> None:
    if key := _splitting_key(split):
        EvalKeys.of((key,), len(keys), [keys[keys != _NO_KEY]]).save(folder)


def _has_own_eval(served: Scorer) -> bool:
    return bool((served.manifest.config or {}).get("data", {}).get("eval"))


def _learnt_eval(served: Scorer) -> bool:
    return served.manifest.refit and not _has_own_eval(served)


def _last_time(served: str) -> float | None:
    """Of the newest period that the version's gate recorded."""
    record = Backtest.find(served)
    return record.periods[-1].end if record and record.periods and record.periods[-1].last else None


@dataclasses.dataclass(frozen=True)
class EvalRows:
    """Each array has a value for every eval example, in the order of the shards."""

    examples: str
    split: StoredSplit
    times: Floats
    keys: Ids
    unlearnt: Mask | bool
    """Where the served version's answers are the stored ones of a model that had not learnt it."""

    def new_to(self, served: Scorer) -> Unseen:
        learnt_eval = _learnt_eval(served)
        # With dates, what counts is how a model does on newer rows.
        held_out = self.unlearnt if np.isnan(self.times).all() else False
        found = seen_rows.unseen(self.examples, served.folder, held_out)
        if found.changed and (learnt_eval or self._is_redrawn(served)):
            doubt = f"{found.changed}, so only the rows that are certainly new are compared."
            return Unseen(self._certainly_new(served.folder), doubt)
        if (mask := found.mask) is None:
            return found
        mask = self._without_corrected(mask, served)
        if learnt_eval and self.split.kind == "group":
            mask = mask & self.unlearnt
        if learnt_eval and (new_keys := self._with_new_key(served.folder)) is not None:
            mask = mask & (new_keys | self.unlearnt)
        return Unseen(mask)

    def to_compare(self, served: Scorer, new: Mask) -> list[Mask]:
        """Sets of rows on which neither model has an advantage, the better first.

        Next week's 28 days are mostly this week's, so trees that can tell one entity from another
        know much of its next label. The scores that the version stored before its refit are fair.
        """
        horizon, stored = self.split.dataset.horizon, np.broadcast_to(self.unlearnt, new.shape)
        if not (horizon and self.split.kind == "date" and _learnt_eval(served)):
            return [new]
        end = np.nanmax([*self.times[stored], _last_time(served.folder) or -np.inf])
        return [new & (self.times >= end + horizon), stored]

    def unchanged(self, served: Scorer, known: EvalScores | None) -> Mask | None:
        """The rows that are fair for certain, if the rest may be old ones with other values.

        That is where many of the version's eval rows have gone, and there is no key or date.
        """
        may_know = _learnt_eval(served) or self._is_redrawn(served)
        if self.split.kind != "random" or self.split.dataset.has_images or not may_know:
            return None
        if not known or known.overlaps or self._known_keys(served.folder):
            return None
        stored = self.unlearnt
        if isinstance(stored, bool) or np.count_nonzero(stored) >= len(known.ids) * _MOSTLY:
            return None
        return stored

    def _is_redrawn(self, served: Scorer) -> bool:
        """Without a key, a random split follows a row's columns and their values."""
        return self.split.kind == "random" and not (self.split.dataset.key or _has_own_eval(served))

    def _certainly_new(self, served: str) -> Mask:
        known = (self._newer(served), self._with_new_key(served), np.zeros(len(self.times), bool))
        return next(mask for mask in known if mask is not None)

    def _with_new_key(self, served: str) -> Mask | None:
        """A customer's row comes again with a longer tenure, and most likely the same label."""
        known = self._known_keys(served)
        return known.lacks(self.keys) if known else None

    def _known_keys(self, served: str) -> EvalKeys | None:
        known = EvalKeys.find(served)
        return known if known and known.columns == (_splitting_key(self.split),) else None

    def _newer(self, served: str) -> Mask | None:
        end = _last_time(served)
        return None if end is None or np.isnan(self.times).all() else self.times > end

    def _without_corrected(self, unseen: Mask, served: Scorer) -> Mask:
        """An old row whose label has been corrected looks new, and such rows are no fair sample.

        If nearly all look new they are, unless a refit has learnt them with other values.
        """
        if (newer := self._newer(served.folder)) is None:
            return unseen
        newer = newer & unseen
        is_corrected = np.count_nonzero(unseen & ~newer) < np.count_nonzero(~newer) * _MOSTLY
        return newer if is_corrected or _learnt_eval(served) else unseen
