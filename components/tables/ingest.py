"""A table's files as three splits of tf.Example, in two Beam jobs.

The first reads and counts. Once the driver has checked the counts and fixed the classes and the
cut, the second writes the shards.
"""

import itertools
import os
import uuid
from collections import Counter
from functools import partial

from tidegate import files
from tidegate.components.examples import encoding, shards
from tidegate.components.examples.settings import ExampleSettings
from tidegate.components.parallel import beam_jobs, threads
from tidegate.components.tables.splitting import bad_rows, counting, spills, split_plan
from tidegate.components.tables.splitting.counting import FilePart, Ingestion, PartCounts
from tidegate.components.tables.splitting.spills import ShardPlan, Spill
from tidegate.components.tables.splitting.split_plan import SplitPlan
from tidegate.errors import InputError
from tidegate.records.dataset import SPLITS, Dataset, Split, split_folder

SET_ASIDE_FILE = "set_aside.jsonl"

_ENCODED_CELLS = 1 << 20


def write_examples(
    settings: ExampleSettings, examples: str, pipelines: beam_jobs.Pipelines
) -> Dataset:
    data, scratch = settings.data, os.path.join(examples, "work")
    ingestion = Ingestion.of(data, settings.columns)
    counts: dict[Split, Counter[str]] = {split: Counter() for split in SPLITS}
    try:
        counted, spilt = _read_all(ingestion, scratch, pipelines)
        plan = split_plan.decide(ingestion, counted)
        write = partial(_write_shard, ingestion, plan, examples)
        for written in beam_jobs.run_each(
            pipelines(), "Write", write, spills.plan_shards(spilt), scratch
        ):
            for split, classes in written.items():
                counts[split] += classes
    finally:
        files.remove(scratch)

    sizes = {split: counts[split].total() for split in SPLITS}
    split_plan.refuse_empty_split(ingestion, sizes, counting.training_positions(counted))
    return Dataset(
        kind=data.kind,
        label=ingestion.label,
        key=data.key,
        weight=data.weight,
        columns=ingestion.columns,
        counts={split: dict(sorted(classes.items())) for split, classes in counts.items()},
        positive=plan.positive,
        warnings=(*plan.warnings, *_set_aside(plan, examples)),
    )


def _read_all(
    ingestion: Ingestion, scratch: str, pipelines: beam_jobs.Pipelines
) -> tuple[list[PartCounts], list[Spill]]:
    read, divide = partial(_read_part, ingestion, scratch), ingestion.parts
    results = beam_jobs.run_each(
        pipelines(), "Read", read, ingestion.files(), scratch, divide=divide
    )
    counted: list[PartCounts] = []
    spilt: list[Spill] = []
    try:
        for counts, part_spilt in results:
            counted.append(counts)
            spilt += part_spilt
    except InputError:
        bad_rows.within_limit(ingestion, counted)  # They come earlier in the data.
        raise
    return counted, spilt


def _read_part(
    ingestion: Ingestion, scratch: str, part: FilePart
) -> tuple[PartCounts, list[Spill]]:
    spilt: list[Spill] = []

    def spill(rows: counting.HashedRows) -> None:
        stem = os.path.join(scratch, "spills", uuid.uuid4().hex)
        spilt.extend(spills.spill(ingestion, part.source, rows, stem))

    return counting.count_part(ingestion, part, spill), spilt


def _write_shard(
    ingestion: Ingestion, plan: SplitPlan, examples: str, shard: ShardPlan
) -> dict[Split, Counter[str]]:
    counts = {}
    for split, table in spills.gather(ingestion, plan, shard):
        batches = table.to_batches(max(1, _ENCODED_CELLS // table.num_columns))
        encoded = threads.in_order(encoding.encode, batches, lambda batch: batch.nbytes)
        path = os.path.join(split_folder(examples, split), f"{shard.name}.tfrecord")
        shards.write(path, itertools.chain.from_iterable(encoded))
        counts[split] = spills.class_counts(ingestion, table)
    return counts


def _set_aside(plan: SplitPlan, examples: str) -> list[str]:
    if not plan.bad:
        return []
    path = os.path.join(examples, SET_ASIDE_FILE)
    files.write(path, "".join(f"{row.model_dump_json(exclude={'cure'})}\n" for row in plan.bad))
    return [bad_rows.set_aside_note(plan.bad, f"set aside in {path}")]
