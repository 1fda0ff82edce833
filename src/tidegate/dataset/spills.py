"""An external shuffle of a table's rows into the shards of each split.

Classes and the cut are known only once every file has been read, so rows wait in Arrow files.
Each spill file is partitioned into a few record batches, and a shard takes the same batches from
spills all over the data. Memory stays flat, and a file sorted by label gives mixed shards.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import files, names
from tidegate.columns import values
from tidegate.columns.number import numbers
from tidegate.dataset import row_ids, splits
from tidegate.dataset.ingestion import TableIngestion
from tidegate.dataset.split_plan import SplitPlan
from tidegate.dataset.tally import HashedRows
from tidegate.records.dataset import ENTITY, GAP, GROUP, SPLITS, TIME, Column, Stored
from tidegate.records.seen_rows import Ids
from tidegate.sources.reader import FileRole
from tidegate.spellings import DAY

BATCHES_PER_SPILL = 16
SHARD_ROWS = 1 << 16
SHARD_BYTES = 48 << 20

# The names in a header are trimmed, so these cannot clash with a user's column.
_HASH, _POSITION, _ID = " hash", " position", " id"


class Spill(NamedTuple):
    path: str
    role: FileRole
    load: float
    """How many shards its rows would fill."""


class ShardPlan(NamedTuple):
    name: str
    role: FileRole
    spills: tuple[str, ...]
    batches: range
    """The record batches to take from each spill file."""


def spill(
    ingestion: TableIngestion, role: FileRole, hashed: HashedRows, stem: str
) -> Iterator[Spill]:
    """Writes a block of rows to Arrow files whose paths begin with `stem`."""
    typed = hashed.rows.typed
    columns = {name: typed[name] for name in _stored(ingestion) if name in typed}
    if role == "eval" or not ingestion.data.eval:
        _add_text_columns(columns, ingestion, hashed)
    if ingestion.has_entities:
        entity = names.match(ingestion.data.entity, list(hashed.rows.text)).values()
        hashes = (row_ids.of_text(hashed.rows.text[name]) for name in entity)
        columns[ENTITY] = splits.of_hashes(functools.reduce(lambda a, b: a * 31 + b, hashes))
    table = pa.RecordBatch.from_pydict(
        {**columns, _HASH: hashed.hashes, _POSITION: hashed.positions, _ID: hashed.ids}
    )
    for start in range(0, len(table), SHARD_ROWS):
        rows, path = table.slice(start, SHARD_ROWS), f"{stem}-{start}.arrow"
        # Round-robin in hash order mixes the rows, and gives even batches despite duplicates.
        order = np.argsort(rows[_HASH].to_numpy(), kind="stable")
        with files.open_write(path) as stream, pa.ipc.new_file(stream, rows.schema) as writer:
            for first in range(BATCHES_PER_SPILL):
                writer.write_batch(rows.take(order[first::BATCHES_PER_SPILL]))
        load = max(len(rows) / SHARD_ROWS, table.nbytes * len(rows) / len(table) / SHARD_BYTES)
        yield Spill(path=path, role=role, load=load)


def _stored(ingestion: TableIngestion) -> list[str]:
    """The columns that every split keeps."""
    roles = (ingestion.label, ingestion.data.key, ingestion.data.weight)
    return [*(column.name for column in ingestion.columns), *(n for n in roles if n is not None)]


def _add_text_columns(
    columns: dict[str, pa.Array], ingestion: TableIngestion, hashed: HashedRows
) -> None:
    """Eval rows also keep the columns that no feature reads, so that the gate can slice by them."""
    taken = {hashed.table.header_names[name] for name in columns} | hashed.table.layout.unnamed
    matched = names.match(ingestion.header, list(hashed.rows.text))
    training_name, weight = {own: name for name, own in matched.items()}, ingestion.data.weight
    for name, text in hashed.rows.text.items():
        if name in taken:
            continue
        text = values.composed(values.without_markers(text))
        if weight and names.match([weight], [name]):
            # An eval file need not have weights, but later steps read any as numbers.
            columns[weight] = numbers.parse(text, numbers.detect_mark(text) or ".")
        else:
            columns.setdefault(training_name.get(name, name), text)


def plan_shards(spills: Sequence[Spill]) -> Iterator[ShardPlan]:
    for role in dict.fromkeys(each.role for each in spills):
        own = [each for each in spills if each.role == role]
        groups = math.ceil(sum(each.load for each in own) / BATCHES_PER_SPILL)
        for group in range(groups):
            members = own[group::groups]
            load = sum(each.load for each in members)
            count = min(BATCHES_PER_SPILL, 2 ** math.ceil(math.log2(max(load, 1))))
            paths = tuple(each.path for each in members)
            for first in range(count):
                name = f"part-{group * BATCHES_PER_SPILL + first:05}"
                yield ShardPlan(name, role, paths, range(first, BATCHES_PER_SPILL, count))


def gather(
    ingestion: TableIngestion, plan: SplitPlan, shard: ShardPlan
) -> Iterator[tuple[Stored, pa.Table, Ids]]:
    """A shard's rows for each split that has some, in an order that only their content decides."""
    table = pa.concat_tables([_read(path, shard.batches) for path in shard.spills], promote=True)
    label = ingestion.target.stored(table[ingestion.label].combine_chunks(), plan.class_of)
    table = table.set_column(table.column_names.index(ingestion.label), ingestion.label, label)

    index = np.full(len(table), SPLITS.index("eval"))
    if shard.role == "train":
        index = plan.cut.assign(table[_POSITION].to_numpy())
        classes = ingestion.target.spellings(label)
        kept = pc.is_in(classes, value_set=pa.array(plan.kept_for_training, pa.string()))
        index[kept.to_numpy(zero_copy_only=False)] = SPLITS.index("train")
    # Hash order alone would put equal rows side by side.
    order = np.argsort(table[_HASH].to_numpy(), kind="stable")
    order = np.random.RandomState(0).permutation(order)
    for_eval = table.drop([_HASH, _POSITION, _ID])
    for name, column in ingestion.target.for_gate(label).items():
        for_eval = for_eval.append_column(name, column)
    stored: tuple[Stored, ...] = (*SPLITS, GAP)
    for number, split in enumerate(stored):
        if len(rows := order[index[order] == number]):
            columns = for_eval if split == "eval" else _for_training(ingestion, table)
            columns = with_exact(columns.take(rows), ingestion.columns)
            if ingestion.cuts_by_date and shard.role == "train":
                columns = _with_time(columns, table[_POSITION].to_numpy()[rows])
            yield split, columns, table[_ID].to_numpy()[rows]


def with_exact(table: pa.Table, columns: Sequence[Column]) -> pa.Table:
    for column in (each for each in columns if each.exact_name):
        table = table.append_column(column.exact_name, table[column.name].cast(pa.string()))
    return table


def _with_time(table: pa.Table, seconds: splits.Positions) -> pa.Table:
    for name, part in zip(TIME, np.divmod(seconds, DAY), strict=True):
        table = table.append_column(name, pa.array(part, mask=seconds == splits.UNDATED))
    return table


def _for_training(ingestion: TableIngestion, table: pa.Table) -> pa.Table:
    stored = table.select([*_stored(ingestion), *[ENTITY] * ingestion.has_entities])
    groups = table[ENTITY if ingestion.folds_by_entity else _POSITION]
    return stored.append_column(GROUP, groups) if ingestion.has_groups else stored


def _read(path: str, batches: range) -> pa.Table:
    with files.open_read(path) as stream:
        stored = pa.ipc.open_file(stream)
        return pa.Table.from_batches(map(stored.get_batch, batches)).combine_chunks()
