"""Finds which of the calendar's cycles some series follow."""

from collections.abc import Sequence

import numpy as np

from tidegate.dataset.history.series.smoothing import filled, mean, ratio
from tidegate.targets.answers import Floats

_LEAST_CYCLES, _LEAST_CORRELATION, _LEAST_Z = 1.5, 0.02, 3


def found_in(series: Floats, cycles: Sequence[int]) -> list[int]:
    """`series` is `[series, periods]`. A cycle is a season if changes recur after it."""
    found: list[int] = []
    for length in sorted(cycles):
        if series.shape[1] < _LEAST_CYCLES * length:
            break
        # Sums over a shorter season hide it. Longer sums show a slow season through the noise.
        shorter = found[-1] if found else 1
        spans = {shorter, shorter * max(1, length // 8 // shorter)}
        if any(_recurs(_changes(series, span), length, span) for span in spans):
            found.append(length)
    return found


def _changes(series: Floats, span: int) -> Floats:
    """From the mean of `span` periods to that of the next, standardised in each series."""
    sums, counts = (each.cumsum(axis=1) for each in (filled(series, 0), ~np.isnan(series)))
    means = ratio(sums[:, span:] - sums[:, :-span], counts[:, span:] - counts[:, :-span])
    changes = means[:, span:] - means[:, :-span]
    changes -= mean(changes)[:, np.newaxis]
    return ratio(changes, np.sqrt(mean(np.square(changes)))[:, np.newaxis])


def _recurs(changes: Floats, length: int, span: int) -> bool:
    products = changes[:, length:] * changes[:, :-length]
    if not len(products := products[~np.isnan(products)]):
        return False
    return bool(products.mean() > max(_LEAST_CORRELATION, _LEAST_Z * np.sqrt(span / len(products))))
