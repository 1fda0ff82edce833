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
from typing import Any, Protocol

from pydantic import field_validator

from tidegate import beam_jobs, files, threads
from tidegate.beam_jobs import Pipelines
from tidegate.config import Config, Data, features
from tidegate.config.section import Section
from tidegate.dataset import shards, spills, split_plan, tally
from tidegate.dataset.ingestion import FilePart, Ingestion
from tidegate.dataset.spills import ShardPlan, Spill
from tidegate.dataset.split_plan import SplitPlan
from tidegate.dataset.splits import Sketch, moment
from tidegate.dataset.tally import UNDATED, PartCounts
from tidegate.errors import InputError
from tidegate.records import seen_rows
from tidegate.records.dataset import SPLITS, Column, Dataset, DateSpan, Split, Spread, split_folder


class ExampleSettings(Section):
    """All that ExampleGen reads of a config, so that no other setting makes it run again."""

    data: Data
    columns: tuple[Column, ...]
    classes: int | str | None = None
    validation: bool = True
    """False if nothing will be trained."""
    added_columns: tuple[str, ...] = ()
    """Those that are newer than the served model's record of its rows."""

    @field_validator("columns", mode="before")
    @classmethod
    def _from_types(cls, value: Any) -> Any:
        is_types = isinstance(value, dict)
        return [{"name": name, "type": value[name]} for name in value] if is_types else value

    @classmethod
    def of(cls, config: Config, added_columns: tuple[str, ...] = ()) -> "ExampleSettings":
        data = config.data.model_dump(exclude_unset=True, exclude={"schema_file", "max_age"})
        return cls(
            data=Data.model_validate(data),
            columns=features.columns(config.features),
            classes=config.model.classes,
            validation=config.train.epochs != 0,
            added_columns=added_columns,
        )


class Ingest(Protocol):
    """What the ingest.py of a kind of data has."""

    def write_examples(
        self, settings: ExampleSettings, examples: str, pipelines: Pipelines
    ) -> Dataset:
        """Writes the three splits into the folder `examples`."""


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
    positions = tally.training_positions(counted)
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
        id_columns=tally.id_columns(counted),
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
        tally.within_limit(ingestion, counted)  # They come earlier in the data.
        raise
    return counted, spilt


def _read_part(
    ingestion: Ingestion, scratch: str, part: FilePart
) -> tuple[PartCounts, list[Spill]]:
    spilt: list[Spill] = []

    def spill(rows: tally.HashedRows) -> None:
        stem = os.path.join(scratch, "spills", uuid.uuid4().hex)
        spilt.extend(spills.spill(ingestion, part.source, rows, stem))

    return tally.count_part(ingestion, part, spill), spilt


def _write_shard(
    ingestion: Ingestion, plan: SplitPlan, examples: str, shard: ShardPlan
) -> tuple[dict[Split, Counter[str]], Spread | None]:
    """Returns what each split got, and the spread of a numeric label in what train got."""
    counts, spread = {}, None
    for split, table, ids in spills.gather(ingestion, plan, shard):
        batches = table.to_batches(max(1, _ENCODED_CELLS // table.num_columns))
        encoded = threads.in_order(shards.encode, batches, lambda batch: batch.nbytes)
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
    return [tally.set_aside_note(plan.bad, f"set aside in {path}")]
