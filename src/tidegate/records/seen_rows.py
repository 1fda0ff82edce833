"""Which rows a model learnt from, so that the gate can compare two models on the others.

A row's id is a hash of its values. ExampleGen stores the ids beside the examples, and each
version keeps those of its training rows in a Bloom filter. A filter may take a new row for a
seen one, which costs the comparison that row. It never takes a seen row for a new one.
"""

import math
import os
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

import numpy as np
import numpy.typing as npt
from pydantic import ConfigDict
from typing_extensions import Self

from tidegate import files
from tidegate.records.base import Record
from tidegate.records.dataset import SPLITS, Dataset, Split, Stored
from tidegate.wording import some

Ids = npt.NDArray[np.uint64]
Mask = npt.NDArray[np.bool_]

LEARNT_SPLITS: tuple[Split, ...] = ("train", "validation")

# With 32 bits for each row, about one new row in a million passes for a seen one.
_BITS_PER_ROW, _MOST_PROBES = 32, 12
# At this size it is 0.5% with 3 million seen rows, 20% with 10 million and 88% with 100 million.
_MOST_BITS = 1 << 25


def write_ids(examples: str, split: Stored, shard: str, ids: Ids) -> None:
    """`ids` are those of the records in the file named `shard`, in their order."""
    files.write(_ids_file(examples, split, shard), ids.astype("<u8").tobytes())


def ids_of(examples: str, split: Stored, shard: str) -> Ids:
    return np.frombuffer(files.read(_ids_file(examples, split, shard)), "<u8")


def _ids_file(examples: str, split: Stored, shard: str) -> str:
    return os.path.join(examples, f"Ids-{split}", f"{os.path.basename(shard)}.ids")


def read_ids(examples: str, splits: Iterable[Split]) -> Iterator[Ids]:
    """A shard at a time, in the order of `Dataset.shards`."""
    for split in splits:
        for path in files.walk(os.path.join(examples, f"Ids-{split}")):
            if path.endswith(".ids"):
                yield np.frombuffer(files.read(path), "<u8")


class SeenRows(Record):
    FILE: ClassVar[str] = "assets.extra/seen_rows.json"
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    columns: tuple[str, ...]
    """What the ids are hashes of. Ids of other columns cannot be looked up."""
    highest_id: int
    """Past one row for each bit the filter would fill up, so it leaves out the ids above this."""
    probes: int
    bits: bytes

    @classmethod
    def of(cls, columns: tuple[str, ...], rows: int, shards: Iterable[Ids]) -> Self:
        size = min(_MOST_BITS, _BITS_PER_ROW * rows)
        highest = min(2**64 * size // rows, 2**64 - 1)
        probes = min(max(1, round(size / rows * math.log(2))), _MOST_PROBES)
        bits = np.zeros(size, bool)
        for ids in shards:
            for places in _places(ids[ids <= np.uint64(highest)], probes, size):
                bits[places] = True
        packed = np.packbits(bits).tobytes()
        return cls(columns=columns, highest_id=highest, probes=probes, bits=packed)

    def lacks(self, ids: Ids) -> Mask:
        """True for the rows that were certainly not among them."""
        bits = np.unpackbits(np.frombuffer(self.bits, np.uint8)).view(bool)
        found = np.ones(len(ids), bool)
        for places in _places(ids, self.probes, len(bits)):
            found &= bits[places]
        return ~found & (ids <= np.uint64(self.highest_id))


class EvalKeys(SeenRows):
    """The keys of a version's eval rows, where the key decides a row's split."""

    FILE: ClassVar[str] = "assets.extra/eval_keys.json"


def _places(ids: Ids, probes: int, size: int) -> Iterator[Ids]:
    """Steps of a 64-bit linear congruential generator (Knuth's MMIX), seeded with each id."""
    for _ in range(probes):
        ids = ids * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        yield (ids >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)


def learnt_from(examples: str, refit: bool = False) -> SeenRows | None:
    """Of a model trained on these examples; with `refit`, on the eval split too.

    None if an earlier release wrote them.
    """
    dataset, splits = Dataset.load(examples), SPLITS if refit else LEARNT_SPLITS
    if dataset.id_columns is None:
        return None
    rows = sum(map(dataset.size, splits))
    return SeenRows.of(dataset.id_columns, max(rows, 1), read_ids(examples, splits))


class Unseen(NamedTuple):
    mask: Mask | None
    """For each eval example, in the order of the shards: whether it is new to both models."""
    doubt: str | None = None
    """Why the ids cannot tell."""
    changed: str | None = None
    """If that is a change of columns, a clause that names them."""


def unseen(examples: str, served: str, held_out: Mask | bool = False) -> Unseen:
    """For the model that is measured on these examples, and the version in the folder `served`.

    The rows `held_out` count as new to that version, even if its refit went on to learn them.
    """
    dataset, seen = Dataset.load(examples), SeenRows.find(served)
    if seen is None:
        return _without_mask("The served model is from a release that kept no record of its rows")
    if dataset.id_columns is None:
        return _without_mask("These examples are from a release that gave rows no ids")
    if changed := sorted(set(seen.columns) ^ set(dataset.id_columns)):
        clause = f"Rows are known by their columns, which have changed ({some(changed)})"
        return _without_mask(clause)._replace(changed=clause)

    ids = np.concatenate(list(read_ids(examples, ["eval"])))
    mask = seen.lacks(ids) | held_out
    if repeats := dataset.repeats:
        if repeats.eval_in_train and (own := learnt_from(examples)):
            mask &= own.lacks(ids)
        if repeats.with_twin > repeats.rows / 2 and mask.mean() < 0.5:
            return _without_mask(
                "Most rows have equals, so a new one cannot be told from an old one"
            )
    return Unseen(mask)


def _without_mask(reason: str) -> Unseen:
    return Unseen(
        None,
        f"{reason}, so the two models are compared on all eval rows. The served model may have "
        "learnt from some, and then looks better than it is.",
    )
