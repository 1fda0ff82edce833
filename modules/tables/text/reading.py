"""Brings rows into memory together with their terms, which may be thousands a row."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from tidegate.modules.tables.encoding import IDS
from tidegate.modules.tables.row_cache import Rows
from tidegate.modules.tables.text.terms import HASH_BITS, KINDS, TERMS, WORDS

PLACE = "place"
"""Among the features: how many rows came before this one."""

MOST_ENTRIES = 30_000_000
_ENTRIES_A_SLOT = 3
_THINNING = 0.8


def read(batches: Iterable[Rows], share: float, most: int = MOST_ENTRIES) -> tuple[Rows, float]:
    """At most `share` of the rows, and the share that it came to.

    Past `most` entries the runs of characters go first, since more rows teach more than they do.
    """
    kept: list[Rows] = []
    has_runs, seen, entries = True, 0, 0
    for batch in batches:
        places = np.arange(seen, seen := seen + len(batch))
        placed = dataclasses.replace(batch, features={**batch.features, PLACE: places})
        kept.append(_thinned(placed, share, has_runs))
        entries += _entries(kept[-1])
        while entries > most:
            has_runs, share = False, share if has_runs else share * _THINNING
            for index, rows in enumerate(kept):
                kept[index] = _thinned(rows, share, has_runs)
            entries = sum(map(_entries, kept))
    return _joined(kept), share


def _entries(rows: Rows) -> int:
    terms: sparse.csr_matrix = rows.features[TERMS]
    return int(terms.nnz + _ENTRIES_A_SLOT * rows.features[IDS].size)


def _thinned(rows: Rows, share: float, has_runs: bool) -> Rows:
    """The rows of a smaller share are among those of a larger one."""
    # Multiples of the golden ratio spread evenly, and follow no period that the data may have.
    rows = rows.take(rows.features[PLACE] * (5**0.5 - 1) / 2 % 1 < share)
    if not has_runs:
        terms: sparse.csr_matrix = rows.features[TERMS]
        terms.data[(terms.indices >> HASH_BITS) % len(KINDS) != KINDS.index(WORDS)] = 0
        terms.eliminate_zeros()
    return rows


def _joined(batches: Sequence[Rows]) -> Rows:
    terms = sparse.vstack([rows.features[TERMS] for rows in batches], "csr")
    rows = Rows.concat(map(without_terms, batches))
    return dataclasses.replace(rows, features={**rows.features, TERMS: terms})


def without_terms(rows: Rows) -> Rows:
    features = {name: matrix for name, matrix in rows.features.items() if name != TERMS}
    return dataclasses.replace(rows, features=features)
