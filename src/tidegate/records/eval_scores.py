"""The measured model's scores for its eval rows, which its version keeps by row id.

The next gate need not compute them again. And a refit has learnt those rows, so only these scores
let a candidate be compared with it there.
"""

import dataclasses
import io
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
from pandas.util import hash_array

from tidegate import files, names
from tidegate.records.dataset import Dataset
from tidegate.records.manifest import EXTRAS_FOLDER, Manifest
from tidegate.records.seen_rows import Ids, Mask

_FOLDER = f"{EXTRAS_FOLDER}/eval_scores"
# Eval rows times classes. Each worker holds them all.
_MOST_NUMBERS = 1 << 24


def with_inputs(
    ids: Ids, inputs: Mapping[str, npt.NDArray[Any]], model: Manifest, dataset: Dataset
) -> Ids:
    """What scores are kept by: row ids that also change with the inputs which they leave out.

    Those are added columns, the `key=value` of folders, and what History makes of other tables.
    """
    for column in model.columns:
        if names.fold(column.name) not in (dataset.id_columns or ()):
            values = inputs[column.name]
            # A number that is no longer a feature travels as text, and is parsed as a float64.
            is_float32 = values.dtype.kind == "f" and column.centre is None
            ids = hash_array(ids ^ hash_array(values.astype(np.float32) if is_float32 else values))
    return ids


def save(
    folder: str, shard: str, ids: Ids, batches: Sequence[Any], model: Manifest, overlaps: bool
) -> None:
    """`batches` are a target's `Scores` for the shard's rows."""
    fields = {
        name: np.concatenate([vars(each)[name] for each in batches]) for name in vars(batches[0])
    }
    np.savez(stream := io.BytesIO(), ids=ids, classes=model.classes, overlaps=overlaps, **fields)
    files.write(os.path.join(folder, _FOLDER, f"{os.path.basename(shard)}.npz"), stream.getvalue())


def are_kept(model: Manifest, dataset: Dataset) -> bool:
    numbers = dataset.size("eval") * max(1, len(model.classes))
    return dataset.id_columns is not None and numbers <= _MOST_NUMBERS


@dataclasses.dataclass(frozen=True)
class EvalScores:
    ids: Ids
    """In ascending order."""
    fields: dict[str, npt.NDArray[Any]]
    overlaps: bool
    """Whether the model may have learnt some of the rows."""

    @classmethod
    def find(cls, folder: str, model: Manifest) -> "EvalScores | None":
        paths = files.walk(os.path.join(folder, _FOLDER))
        shards = [dict(np.load(io.BytesIO(files.read(path)))) for path in paths]
        if not shards or tuple(shards[0]["classes"]) != model.classes:
            return None
        by_row = shards[0].keys() - {"classes", "overlaps"}
        fields = {name: np.concatenate([shard[name] for shard in shards]) for name in by_row}
        ids, rows = np.unique(fields.pop("ids"), return_index=True)
        return cls(ids, {n: each[rows] for n, each in fields.items()}, bool(shards[0]["overlaps"]))

    def completed(self, ids: Ids, score: Callable[[npt.NDArray[np.intp]], Any]) -> tuple[Any, Mask]:
        """The scores of these rows, and which were known. `score` is asked for the others.

        If all are, it gets one row, so that an export that no longer runs is still noticed.
        """
        places = self.ids.searchsorted(ids).clip(max=len(self.ids) - 1)
        unknown = np.flatnonzero(~(is_known := self.ids[places] == ids))
        fresh = score(unknown if len(unknown) else np.zeros(1, np.intp))
        fields = {name: self.fields[name][places] for name in vars(fresh)}
        for name, values in fields.items():
            values[unknown] = vars(fresh)[name][: len(unknown)]
        return dataclasses.replace(fresh, **fields), is_known
