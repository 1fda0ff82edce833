"""ExampleGen's two passes over a table, without Beam or TensorFlow."""

import tempfile

from tidegate.components.tables.splitting import counting, spills, split_plan
from tidegate.records.dataset import SPLITS


def split_rows(data, types):
    """The rows of each split, in the order they would be written, and the plan."""
    ingestion = counting.Ingestion.of(data, types)
    splits, spilt, counted = {split: [] for split in SPLITS}, [], []
    with tempfile.TemporaryDirectory() as work:
        for file in ingestion.files():

            def spill(hashed, source=file[0]):
                spilt.extend(spills.spill(ingestion, source, hashed, f"{work}/{len(spilt)}"))

            counted += [counting.count_part(ingestion, p, spill) for p in ingestion.parts(file)]
        plan = split_plan.decide(ingestion, counted)
        for shard in spills.plan_shards(spilt):
            for split, table in spills.gather(ingestion, plan, shard):
                splits[split] += table.to_pylist()
    return splits, plan
