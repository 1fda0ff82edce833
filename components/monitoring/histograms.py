"""How a model's answers are spread, in ranges that are fixed at its release."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tidegate.records.monitoring import Histogram

Numbers = npt.NDArray[Any]

_TENTHS = np.arange(1, 10) / 10


def by_tenths(values: Numbers) -> Histogram:
    return counted(values, np.unique(np.quantile(values, _TENTHS, method="higher")).tolist())


def counted(values: Numbers, edges: Sequence[float]) -> Histogram:
    counts = np.bincount(np.searchsorted(edges, values, "right"), minlength=len(edges) + 1)
    mean = float(np.nan_to_num(values).mean(dtype=float))
    return Histogram(edges=tuple(edges), counts=tuple(counts.tolist()), mean=mean)


def joined(parts: Sequence[Histogram]) -> Histogram:
    counts = np.array([part.counts for part in parts])
    mean = np.average([part.mean for part in parts], weights=counts.sum(axis=1))
    return Histogram(edges=parts[0].edges, counts=tuple(counts.sum(axis=0).tolist()), mean=mean)
