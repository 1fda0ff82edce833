"""ExampleGen's two passes over a table, without Beam or TensorFlow."""

import tempfile
from collections import Counter

from tidegate.dataset import row_ids, spills, split_plan, tally
from tidegate.dataset.ingestion import TableIngestion
from tidegate.records import seen_rows
from tidegate.records.dataset import SPLITS, Column, Dataset


def split_rows(data, types, examples=None, added=()):
    """The rows of each split, in the order they would be written, and the plan.

    The folder `examples` gets all but the examples themselves.
    """
    columns = types
    if isinstance(types, dict):
        columns = [Column(name=name, type=type_) for name, type_ in types.items()]
    ingestion = TableIngestion.prepare(data, columns, added)
    splits, spilt, counted = {split: [] for split in SPLITS}, [], []
    with tempfile.TemporaryDirectory() as work:
        for file in ingestion.files():

            def spill(hashed, role=file.role):
                spilt.extend(spills.spill(ingestion, role, hashed, f"{work}/{len(spilt)}"))

            counted += [tally.count_part(ingestion, p, spill) for p in file.parts()]
        plan = split_plan.decide(ingestion, counted)
        for shard in spills.plan_shards(spilt):
            for split, table, ids in spills.gather(ingestion, plan, shard):
                splits[split] += table.to_pylist()
                seen_rows.write_ids(examples or work, split, shard.name, ids)
    if examples:
        dataset = Dataset(
            kind="table",
            label=data.label,
            columns=ingestion.columns,
            counts={split: Counter(row[data.label] for row in splits[split]) for split in SPLITS},
            id_columns=tally.id_columns(counted),
        )
        row_ids.with_repeats(dataset, examples, bool(data.eval)).save(examples)
    return splits, plan
