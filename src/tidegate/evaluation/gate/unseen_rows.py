"""Which eval rows are new to both models. On any other, the served model has an advantage.

Row ids settle that only for rows that are as they were. A refit has learnt its eval split too, so
it also knows a row whose id has changed, and a new row of an old group.
"""

import dataclasses

import numpy as np
from pandas.util import hash_array

from tidegate.dataset.stored import StoredSplit
from tidegate.records import seen_rows
from tidegate.records.backtest import Backtest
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
        config = served.manifest.config
        has_own_eval = bool((config or {}).get("data", {}).get("eval"))
        learnt_eval = served.manifest.refit and not has_own_eval
        found = seen_rows.unseen(self.examples, served.folder, self.unlearnt)
        # Without a key, a random split follows the columns too.
        is_redrawn = self.split.kind == "random" and not self.split.dataset.key
        if found.changed and (learnt_eval or (is_redrawn and not has_own_eval)):
            doubt = f"{found.changed}, so only the rows that are certainly new are compared."
            return Unseen(self._certainly_new(served.folder), doubt)
        if (mask := found.mask) is None:
            return found
        mask = self._without_corrected(mask, served.folder)
        if learnt_eval and self.split.kind == "group":
            mask = mask & self.unlearnt
        if learnt_eval and (new_keys := self._with_new_key(served.folder)) is not None:
            mask = mask & (new_keys | self.unlearnt)
        return Unseen(mask)

    def _certainly_new(self, served: str) -> Mask:
        known = (self._newer(served), self._with_new_key(served), np.zeros(len(self.times), bool))
        return next(mask for mask in known if mask is not None)

    def _with_new_key(self, served: str) -> Mask | None:
        """A customer's row comes again with a longer tenure, and most likely the same label."""
        known = EvalKeys.find(served)
        is_same_key = known and known.columns == (_splitting_key(self.split),)
        return known.lacks(self.keys) if known and is_same_key else None

    def _newer(self, served: str) -> Mask | None:
        record = Backtest.find(served)
        if not (record and record.periods and record.periods[-1].last):
            return None
        return None if np.isnan(self.times).all() else self.times > record.periods[-1].end

    def _without_corrected(self, unseen: Mask, served: str) -> Mask:
        """An old row whose label has been corrected looks new, and such rows are no fair sample."""
        if (newer := self._newer(served)) is None:
            return unseen
        newer = newer & unseen
        is_corrected = np.count_nonzero(unseen & ~newer) < np.count_nonzero(~newer) * _MOSTLY
        return newer if is_corrected else unseen
