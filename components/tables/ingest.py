"""A table's files as three splits of tf.Example, in two Beam jobs.

The first reads and counts. Once the driver has checked the counts and fixed the classes and the
cut, the second writes the shards. With `data.window`, one more comes first, to find the dates.
"""

import itertools
import os
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from tidegate import files, threads
from tidegate.components.examples import encoding, shards
from tidegate.components.examples.settings import ExampleSettings
from tidegate.components.parallel import beam_jobs
from tidegate.components.tables.splitting import bad_rows, counting, spills, split_plan
from tidegate.components.tables.splitting.counting import UNDATED, PartCounts
from tidegate.components.tables.splitting.cut import Sketch, moment
from tidegate.components.tables.splitting.ingestion import FilePart, Ingestion
from tidegate.components.tables.splitting.spills import ShardPlan, Spill
from tidegate.components.tables.splitting.split_plan import SplitPlan
from tidegate.errors import InputError
from tidegate.records import seen_rows
from tidegate.records.dataset import SPLITS, Dataset, DateSpan, Split, Spread, split_folder

SET_ASIDE_FILE = "set_aside.jsonl"

_ENCODED_CELLS = 1 << 20


def write_examples(
    settings: ExampleSettings, examples: str, pipelines: beam_jobs.Pipelines
) -> Dataset:
    data, scratch = settings.data, os.path.join(examples, "work")

    def each_file(work: Callable[[str], float | None], paths: list[str]) -> Iterator[float | None]:
        return beam_jobs.run_each(pipelines(), "Dates", work, paths, scratch)

    counts: dict[Split, Counter[str]] = {split: Counter() for split in SPLITS}
    spreads: list[Spread | None] = []
    try:
        ingestion = Ingestion.settle(data, settings.columns, settings.added_columns, each_file)
        counted, spilt = _read_all(ingestion, scratch, pipelines)
        plan = split_plan.decide(ingestion, counted)
        write = partial(_write_shard, ingestion, plan, examples)
        for written, spread in beam_jobs.run_each(
            pipelines(), "Write", write, spills.plan_shards(spilt), scratch
        ):
            spreads.append(spread)
            for split, classes in written.items():
                counts[split] += classes
    finally:
        files.remove(scratch)

    sizes = {split: counts[split].total() for split in SPLITS}
    positions = counting.training_positions(counted)
    split_plan.refuse_empty_split(ingestion, sizes, positions)
    return Dataset(
        kind=data.kind,
        task=data.task,
        label=ingestion.label,
        key=data.key,
        weight=data.weight,
        columns=ingestion.columns,
        counts={split: dict(sorted(classes.items())) for split, classes in counts.items()},
        spread=Spread.joined(spreads),
        positive=plan.positive,
        warnings=(*plan.warnings, *_set_aside(plan, examples)),
        dates=_date_span(ingestion, positions),
        grouped=ingestion.cuts_by_group,
        id_columns=counting.id_columns(counted),
    )


def _date_span(ingestion: Ingestion, positions: Sketch) -> DateSpan | None:
    if ingestion.split_by is None or not ingestion.cuts_by_date:
        return None
    dated = set(positions.positions) - {UNDATED}
    first, last = (moment(end(dated)).isoformat() for end in (min, max))
    return DateSpan(column=ingestion.split_by.name, first=first, last=last)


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
) -> tuple[dict[Split, Counter[str]], Spread | None]:
    """Returns what each split got, and the spread of a quantity in what train got."""
    counts, spread = {}, None
    for split, table, ids in spills.gather(ingestion, plan, shard):
        batches = table.to_batches(max(1, _ENCODED_CELLS // table.num_columns))
        encoded = threads.in_order(encoding.encode, batches, lambda batch: batch.nbytes)
        name = f"{shard.name}.tfrecord"
        path = os.path.join(split_folder(examples, split), name)
        shards.write(path, itertools.chain.from_iterable(encoded))
        seen_rows.write_ids(examples, split, name, ids)
        counts[split] = spills.class_counts(ingestion, table)
        if split == "train":
            spread = ingestion.target.spread(table[ingestion.label].combine_chunks())
    return counts, spread


def _set_aside(plan: SplitPlan, examples: str) -> list[str]:
    if not plan.bad:
        return []
    path = os.path.join(examples, SET_ASIDE_FILE)
    files.write(path, "".join(f"{row.model_dump_json(exclude={'cure'})}\n" for row in plan.bad))
    return [bad_rows.set_aside_note(plan.bad, f"set aside in {path}")]
