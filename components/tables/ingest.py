"""A table's files as three splits of tf.Example, in two Beam jobs.

The first reads and counts. Once the driver has checked the counts and fixed the classes and the
cut, the second writes the shards.
"""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import apache_beam as beam

from tidegate import files
from tidegate.components.examples import encoding, shards
from tidegate.components.parallel import threads
from tidegate.components.tables.splitting import plan, shuffle, tally
from tidegate.components.tables.splitting.plan import SplitPlan
from tidegate.components.tables.splitting.shuffle import Shard, Spill
from tidegate.components.tables.splitting.splits import Sketch
from tidegate.components.tables.splitting.tally import Ingestion, Piece, PieceCounts, Placed, Source
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.records.base import Value
from tidegate.records.dataset import SPLITS, ColumnType, Dataset, Split, split_folder

SET_ASIDE_FILE = "set_aside.jsonl"

_ENCODED_CELLS = 1 << 20

V = TypeVar("V", bound=Value)


class _Read(Value):
    tally: PieceCounts | None = None
    runs: tuple[Spill, ...] = ()
    error: str | None = None
    """The message of an InputError, which Beam would mangle if it were raised."""


class _Written(Value):
    counts: dict[Split, dict[str, int]]


def ingest(
    data: Data,
    columns: Mapping[str, ColumnType],
    examples: str,
    pipelines: Callable[[], beam.Pipeline],
) -> Dataset:
    job = Ingestion.of(data, columns)
    work = os.path.join(examples, "work")
    try:
        with pipelines() as pipeline:
            _ = (
                pipeline
                | "Files" >> beam.Create(list(enumerate(job.files())))
                | "Divide" >> beam.FlatMap(_divide, job, work)
                | "Spread" >> beam.Reshuffle()
                | "Read" >> beam.Map(_read, job, work)
            )
        read = _results(_Read, os.path.join(work, "read"))
        tallies = _tallies(job, read)
        decided = plan.decide(job, tallies)
        planned = list(shuffle.shards([run for each in read for run in each.runs]))
        with pipelines() as pipeline:
            _ = (
                pipeline
                | "Shards" >> beam.Create(planned)
                | "Write" >> beam.Map(_write, job, decided, examples, work)
            )
        written = _results(_Written, os.path.join(work, "written"))
    finally:
        files.remove(work)

    counts: dict[Split, Counter[str]] = {split: Counter() for split in SPLITS}
    for each in written:
        for split, classes in each.counts.items():
            counts[split].update(classes)
    sketch = Sketch.joined([each.sketch for each in tallies if each.source == "train"])
    plan.refuse_empty_split(job, {split: counts[split].total() for split in SPLITS}, sketch)
    return Dataset(
        kind="table",
        label=job.label,
        key=data.key,
        weight=data.weight,
        columns=job.columns,
        counts={split: dict(sorted(classes.items())) for split, classes in counts.items()},
        positive=decided.positive,
        warnings=(*decided.warnings, *_set_aside(decided, examples)),
    )


def _divide(
    file: tuple[int, tuple[Source, str]], job: Ingestion, work: str
) -> Iterator[tuple[str, Piece]]:
    number, (source, path) = file
    try:
        for index, piece in enumerate(tally.pieces(job, source, path)):
            yield f"{number:07}-{index:07}", piece
    except InputError as error:
        failed = _Read(error=str(error))
        files.write(os.path.join(work, "read", f"{number:07}.json"), failed.model_dump_json())


def _read(named: tuple[str, Piece], job: Ingestion, work: str) -> None:
    name, piece = named
    runs: list[Spill] = []

    def spill(placed: Placed) -> None:
        stem = os.path.join(work, "runs", f"{name}-{len(runs)}")
        runs.extend(shuffle.spill(job, piece.source, placed, stem))

    try:
        result = _Read(tally=tally.count(job, piece, spill), runs=tuple(runs))
    except InputError as error:
        result = _Read(error=str(error))
    files.write(os.path.join(work, "read", f"{name}.json"), result.model_dump_json())


def _tallies(job: Ingestion, read: list[_Read]) -> list[PieceCounts]:
    tallies: list[PieceCounts] = []
    for each in read:
        if each.tally is None:
            plan.refuse_bad_rows(job, tallies)  # They come earlier in the data.
            raise InputError(each.error)
        tallies.append(each.tally)
    return tallies


def _write(shard: Shard, job: Ingestion, decided: SplitPlan, examples: str, work: str) -> None:
    counts: dict[Split, dict[str, int]] = {}
    for split, table in shuffle.gather(job, decided, shard):
        batches = table.to_batches(max(1, _ENCODED_CELLS // table.num_columns))
        encoded = threads.in_order(encoding.encode, batches, lambda batch: batch.nbytes)
        path = os.path.join(split_folder(examples, split), f"{shard.name}.tfrecord")
        shards.write(path, itertools.chain.from_iterable(encoded))
        counts[split] = shuffle.class_counts(job, table)
    result = os.path.join(work, "written", f"{shard.source}-{shard.name}.json")
    files.write(result, _Written(counts=counts).model_dump_json())


def _results(kind: type[V], folder: str) -> list[V]:
    found = (path for path in files.walk(folder) if path.endswith(".json"))
    return [kind.model_validate_json(files.read(path)) for path in found]


def _set_aside(decided: SplitPlan, examples: str) -> list[str]:
    if not decided.bad:
        return []
    path = os.path.join(examples, SET_ASIDE_FILE)
    files.write(path, "".join(f"{row.model_dump_json(exclude={'cure'})}\n" for row in decided.bad))
    return [plan.set_aside_note(decided.bad, f"set aside in {path}")]
