"""Counts the rows that occur more than once, from their ids. DataCheck judges the counts."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
import numpy.typing as npt
import pandas as pd

from tidegate.records import seen_rows
from tidegate.records.dataset import SPLITS, Dataset, Repeats
from tidegate.records.seen_rows import LEARNT_SPLITS, Ids

# Beyond this many rows, the counts are estimates. Equal rows are sampled together or not at all.
_MOST_ROWS = 1 << 20
# Twenty numbers share a factor by chance once in a million times.
_LEAST_DISTINCT = 20


def counted(dataset: Dataset, examples: str, has_own_eval: bool) -> Dataset:
    if dataset.id_columns is None:
        return dataset
    splits = LEARNT_SPLITS if has_own_eval else SPLITS
    rows, held_out = sum(map(dataset.size, splits)), dataset.size("eval")
    times = _sample(seen_rows.read_ids(examples, splits), rows).to_numpy()
    scale = rows / max(times.sum(), 1)

    shared = 0.0
    # A cut by date or by hash keeps equal rows together, and so does one by group.
    if has_own_eval:
        of_eval = _sample(seen_rows.read_ids(examples, ["eval"]), held_out)
        found = np.zeros(len(of_eval), bool)
        for ids in seen_rows.read_ids(examples, LEARNT_SPLITS):
            found |= of_eval.index.isin(ids)
        shared = of_eval[found].sum() / max(of_eval.sum(), 1)
    repeats = Repeats(
        rows=rows,
        repeated=round((times - 1).sum() * scale),
        with_twin=round(times[times > 1].sum() * scale),
        copies=round(beyond_chance(times) * scale),
        eval_in_train=round(shared * held_out),
    )
    return dataset.model_copy(update={"repeats": repeats})


def _sample(shards: Iterable[Ids], rows: int) -> "pd.Series[int]":
    """How often each of the lowest ids occurs."""
    highest = np.uint64(min(2**64 * _MOST_ROWS // max(rows, 1), 2**64 - 1))
    kept = [np.empty(0, np.uint64), *(ids[ids <= highest] for ids in shards)]
    return pd.Series(np.concatenate(kept)).value_counts()


def beyond_chance(times: npt.NDArray[np.int64]) -> float:
    """Given how often each distinct row occurs, the repeats that no honest table would have.

    Let f(k) be the number of rows that occur k times. Among independent draws from any
    distribution, however few its values, k! f(k) is log-convex (by Cauchy-Schwarz), so f(k - 1)
    and f(k + 1) put a bound on f(k). Rows that were exported twice make a peak above that bound.
    """
    if len(times) >= _LEAST_DISTINCT and (factor := np.gcd.reduce(times)) > 1:
        return float(times.sum() * (1 - 1 / factor))
    f = Counter(times.tolist())
    surplus = 0.0
    for k in f.keys() - {1}:
        # A count of 0 may stand for an expected 3, and any count is off by about its root.
        bound = math.sqrt((k + 1) / k * (f[k - 1] + 3) * (f[k + 1] + 3)) + 2 * math.sqrt(f[k])
        surplus += max(0, f[k] - bound) * (k - 1)
    return surplus
