"""Rows on their way from the files to the shards: shuffled and split.

Classes and the cut are known only once every file has been read, so rows wait in Arrow files.
Each spill is dealt into a few record batches, and a shard takes the same batches from
spills all over the data. Memory stays flat, and a file sorted by label gives mixed shards.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import files
from tidegate.components.tables import names
from tidegate.components.tables.parsing import numbers, values
from tidegate.components.tables.splitting.plan import SplitPlan
from tidegate.components.tables.splitting.tally import Ingestion, Placed, Source
from tidegate.records.base import Value
from tidegate.records.dataset import SPLITS, Split

BATCHES_PER_SPILL = 16
SHARD_ROWS = 1 << 16
SHARD_BYTES = 48 << 20

# The names in a header are trimmed, so these are nobody's.
_HASH, _POSITION = " hash", " position"


class Spill(Value):
    path: str
    source: Source
    load: float
    """How many shards its rows would fill."""


@dataclass(frozen=True)
class Shard:
    name: str
    source: Source
    runs: tuple[str, ...]
    hands: range


def spill(job: Ingestion, source: Source, placed: Placed, stem: str) -> Iterator[Spill]:
    columns = {name: placed.rows.typed[name] for name in _stored(job) if name in placed.rows.typed}
    if source == "eval" or not job.data.eval:
        taken = {placed.table.spelt[name] for name in columns} | placed.table.layout.unnamed
        usual = {own: name for name, own in names.match(job.header, list(placed.rows.text)).items()}
        for name, text in placed.rows.text.items():
            if name not in taken:
                text = values.composed(values.without_markers(text))
                if job.data.weight and names.match([job.data.weight], [name]):
                    # An eval file need not have weights, but later steps read any as numbers.
                    columns[job.data.weight] = numbers.parse(text, numbers.evidence(text) or ".")
                else:
                    columns.setdefault(usual.get(name, name), text)
    table = pa.RecordBatch.from_pydict(
        {**columns, _HASH: placed.hashes, _POSITION: placed.positions}
    )
    for start in range(0, len(table), SHARD_ROWS):
        run, path = table.slice(start, SHARD_ROWS), f"{stem}-{start}.arrow"
        # Dealing in order of hash mixes the rows, and gives even hands however many are equal.
        order = np.argsort(run[_HASH].to_numpy(), kind="stable")
        with files.open_write(path) as stream, pa.ipc.new_file(stream, run.schema) as writer:
            for hand in range(BATCHES_PER_SPILL):
                writer.write_batch(run.take(order[hand::BATCHES_PER_SPILL]))
        load = max(len(run) / SHARD_ROWS, table.nbytes * len(run) / len(table) / SHARD_BYTES)
        yield Spill(path=path, source=source, load=load)


def _stored(job: Ingestion) -> list[str]:
    roles = [name for name in (job.label, job.data.key, job.data.weight) if name is not None]
    return [*(column.name for column in job.columns), *roles]


def shards(runs: Sequence[Spill]) -> Iterator[Shard]:
    for source in dict.fromkeys(run.source for run in runs):
        own = [run for run in runs if run.source == source]
        groups = math.ceil(sum(run.load for run in own) / BATCHES_PER_SPILL)
        for group in range(groups):
            members = own[group::groups]
            load = sum(run.load for run in members)
            count = min(BATCHES_PER_SPILL, 2 ** math.ceil(math.log2(max(load, 1))))
            paths = tuple(run.path for run in members)
            for first in range(count):
                name = f"part-{group * BATCHES_PER_SPILL + first:05}"
                yield Shard(name, source, paths, range(first, BATCHES_PER_SPILL, count))


def gather(job: Ingestion, plan: SplitPlan, shard: Shard) -> Iterator[tuple[Split, pa.Table]]:
    """A shard's rows for each split that has some, in an order that only their content decides."""
    table = pa.concat_tables([_hands(path, shard.hands) for path in shard.runs], promote=True)
    spellings = table[job.label].combine_chunks()
    classes = values.each(spellings, plan.class_of.__getitem__, pa.string())
    table = table.set_column(table.column_names.index(job.label), job.label, classes)

    index = np.full(len(table), SPLITS.index("eval"))
    if shard.source == "train":
        index = plan.cut.assign(table[_POSITION].to_numpy())
        kept = pc.is_in(classes, value_set=pa.array(plan.kept_for_training, pa.string()))
        index[kept.to_numpy(zero_copy_only=False)] = SPLITS.index("train")
    # Hash order alone would put equal rows side by side.
    order = np.argsort(table[_HASH].to_numpy(), kind="stable")
    order = np.random.RandomState(0).permutation(order)
    for number, split in enumerate(SPLITS):
        if len(rows := order[index[order] == number]):
            whole = table.drop([_HASH, _POSITION])
            yield split, (whole if split == "eval" else whole.select(_stored(job))).take(rows)


def _hands(path: str, hands: range) -> pa.Table:
    with files.open_read(path) as stream:
        run = pa.ipc.open_file(stream)
        return pa.Table.from_batches([run.get_batch(hand) for hand in hands]).combine_chunks()


def class_counts(job: Ingestion, table: pa.Table) -> Counter[str]:
    found = pc.value_counts(table[job.label]).to_pylist()
    return Counter({entry["values"]: entry["counts"] for entry in found})
