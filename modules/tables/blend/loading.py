"""Brings the training and validation rows into memory, or a sample if they are too many."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from tidegate.errors import InputError
from tidegate.modules.tables.blend.training_rows import Grouping, TrainingRows
from tidegate.modules.tables.encoding import IDS, RANKS
from tidegate.modules.tables.row_cache import Rows
from tidegate.modules.tables.text import reading
from tidegate.records.dataset import Split

if TYPE_CHECKING:
    from tidegate.modules.tables.task import TableTask

MOST_BYTES = 800 << 20
_SPLITS: tuple[Split, ...] = ("train", "validation")
# For each row, and for each score of a row: what LightGBM and the members keep beside it.
_BYTES_A_ROW, _BYTES_A_SCORE = 40, 48
_TELLING_COPIES = 0.05


def load(
    task: "TableTask", most_bytes: int = MOST_BYTES, splits: Sequence[Split] = _SPLITS
) -> tuple[TrainingRows, list[str]]:
    """The rows, and what the user should hear of them."""
    encoding, objective = task.of_transform, task.head.objective()
    cells = 3 * encoding.numbers + len(encoding.slots)
    most = most_bytes // (4 * cells + _BYTES_A_ROW + _BYTES_A_SCORE * objective.outputs)
    offered = sum(map(task.dataset.size, splits))
    if encoding.texts:
        batches = itertools.chain.from_iterable(map(task.transformed, splits))
        rows, share = reading.read(batches, most / offered)
        most = round(share * offered)
    else:
        rows = _read(task, splits, offered, min(offered, most))
    if len(rows) < 2:
        raise InputError("There is only one row to learn from, so none can be held out. Add rows.")
    if task.head.class_weights:
        rows.weights[:] *= np.array(task.head.class_weights, np.float32)[rows.labels]
    rows.weights[:] /= rows.weights.mean(dtype=np.float64) or 1

    grouping: Grouping = "rows"
    repeats = task.dataset.repeats
    if task.dataset.grouped:
        grouping = "time" if task.dataset.by_time else "groups"
    elif repeats and repeats.copies > _TELLING_COPIES * repeats.rows:
        # A row and its copy on two sides of a fold would reward whatever memorises.
        grouping, rows = "groups", dataclasses.replace(rows, groups=_hashes(rows))
    sampled = (
        f"The model {task.model.name} learnt from a sample of {len(rows):,} of the {offered:,} "
        f"rows, which is what {most_bytes >> 20:,} MB holds. "
        "Read fewer columns, or set model.name to tabm, which streams them all."
    )
    data = TrainingRows(rows, encoding, objective, grouping, task.train.seed)
    return data, [sampled] if most < offered else []


def _read(task: "TableTask", splits: Sequence[Split], offered: int, wanted: int) -> Rows:
    """Fills one set of matrices, since joining the batches would need the memory twice."""
    batches = itertools.chain.from_iterable(map(task.rows, splits))
    first = next(batch for batch in batches if len(batch))
    rows, seen, filled = first.take(np.zeros(wanted, np.intp)), 0, 0
    for batch in itertools.chain([first], batches):
        seen += len(batch)
        # A batch is in random order, so its first rows are a fair sample of it.
        kept = batch.take(slice(seen * wanted // offered - filled))
        for target, source in zip(_arrays(rows), _arrays(kept), strict=True):
            target[filled : filled + len(kept)] = source
        filled += len(kept)
    return rows.take(slice(filled))


def _arrays(rows: Rows) -> list[npt.NDArray[Any]]:
    return [*rows.features.values(), rows.weights, rows.labels, rows.groups]


def _hashes(rows: Rows) -> npt.NDArray[Any]:
    frames = (pd.DataFrame(rows.features[name]) for name in (RANKS, IDS))
    return pd.util.hash_pandas_object(pd.concat(frames, axis=1), index=False).to_numpy()
