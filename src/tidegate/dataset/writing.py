"""A source's rows as an Examples artifact: three splits for a run, and one for `monitor`.

A run takes two Beam jobs. The first reads and counts. Once the driver has checked the counts,
the second writes the shards. With `data.window`, one more comes first, to find the dates.
"""

import dataclasses
import operator
import os
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from tidegate import files, names
from tidegate.beam_jobs import Pipelines, run_each
from tidegate.columns import pictures, values
from tidegate.config import Config, Data
from tidegate.config.section import Section
from tidegate.dataset import (
    image_ingestion,
    image_spills,
    new_data,
    row_ids,
    shards,
    spills,
    split_plan,
    splits,
    tally,
)
from tidegate.dataset.image_ingestion import Copies, ImageTally
from tidegate.dataset.ingestion import TableIngestion, ends_of_input
from tidegate.dataset.new_data import InputSettings
from tidegate.dataset.spills import ShardPlan, Spill
from tidegate.dataset.split_plan import SplitPlan
from tidegate.dataset.tally import HashedRows, TableTally, Tally
from tidegate.errors import InputError
from tidegate.records import seen_rows
from tidegate.records.dataset import (
    GAP,
    IMAGE_LABEL,
    KIND_NOUNS,
    NO_CLASS,
    SPLITS,
    Column,
    Dataset,
    Spread,
    Stored,
)
from tidegate.records.forecast import Forecasting
from tidegate.records.history import MadeTable
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Labelled
from tidegate.records.seen_rows import Ids, SeenRows
from tidegate.sources import reader
from tidegate.sources.images import label_table
from tidegate.sources.images.rows import ImagePart
from tidegate.sources.reader import ColumnRequest
from tidegate.sources.stream import Part, TablePart
from tidegate.targets import target_of
from tidegate.targets.classification import labels
from tidegate.wording import quote, some

SET_ASIDE_ROWS, SET_ASIDE_IMAGES = "set_aside.jsonl", "set_aside.txt"

_PARTS = operator.methodcaller("parts")


class ExampleSettings(Section):
    """All that ExampleGen reads of a config, so that no other setting makes it run again."""

    data: Data
    columns: tuple[Column, ...]
    classes: int | str | None = None
    validation: bool = True
    """False if nothing will be trained."""
    added_columns: tuple[str, ...] = ()
    """Columns that are newer than the served model's record of its rows."""
    made: MadeTable | None = None

    def reading(self, folder: str) -> "ExampleSettings":
        """With the table that the History step has made of the data."""
        made = MadeTable.load(folder)
        return self.model_copy(
            update={"data": self.data.made_in(folder, made.columns), "made": made}
        )

    @classmethod
    def of(cls, config: Config, added_columns: tuple[str, ...] = ()) -> "ExampleSettings":
        data = config.data.model_dump(exclude_unset=True, exclude={"schema_file", "max_age"})
        return cls(
            data=Data.model_validate(data),
            columns=config.columns,
            classes=config.model.classes,
            validation=config.train.epochs != 0,
            added_columns=added_columns,
        )


def write_examples(settings: ExampleSettings, examples: str, pipelines: Pipelines) -> Dataset:
    """Writes the three splits and their `Dataset` into the folder `examples`."""
    write = _write_images if settings.data.has_images else _write_table
    scratch = os.path.join(examples, "scratch")
    try:
        dataset = write(settings, examples, scratch, pipelines)
    finally:
        files.remove(scratch)
    dataset = row_ids.with_repeats(dataset, examples, bool(settings.data.eval))
    dataset.save(examples)
    return dataset


def _write_table(
    settings: ExampleSettings, examples: str, scratch: str, pipelines: Pipelines
) -> Dataset:
    def map_files(work: Callable[[str], float | None], paths: list[str]) -> Iterator[float | None]:
        return run_each(pipelines(), "Dates", work, paths, scratch)

    data = settings.data
    ingestion = TableIngestion.prepare(data, settings.columns, settings.added_columns, map_files)
    if settings.made:
        cut = splits.Cut(*settings.made.cut) if settings.made.cut else None
        ingestion = dataclasses.replace(ingestion, entities=settings.made.entities, cut=cut)
    counted, spill_files = _spill_all(ingestion, scratch, pipelines)
    plan = split_plan.decide(ingestion, counted)
    write = partial(_write_shard, ingestion, plan, examples)
    written = {split: Tally() for split in (*SPLITS, GAP)}
    for shard in run_each(pipelines(), "Write", write, spills.plan_shards(spill_files), scratch):
        for split, got in shard.items():
            written[split].add(got)

    quantiles, dates = tally.training_positions(counted), None
    split_plan.refuse_empty_split(ingestion, {s: written[s].rows for s in SPLITS}, quantiles)
    if ingestion.split_by and ingestion.cuts_by_date:
        dates = splits.date_span(ingestion.split_by.name, np.array(quantiles.positions))
    warnings = [*(settings.made.warnings if settings.made else ()), *plan.warnings]
    if plan.bad:
        path = os.path.join(examples, SET_ASIDE_ROWS)
        files.write(path, "".join(f"{row.model_dump_json(exclude={'cure'})}\n" for row in plan.bad))
        warnings.append(tally.set_aside_note(plan.bad, f"set aside in {path}"))
    return Dataset(
        kind=data.kind,
        task=data.task,
        label=ingestion.label,
        key=data.key,
        weight=data.weight,
        columns=ingestion.columns,
        counts={split: dict(sorted(written[split].labels.items())) for split in SPLITS},
        gap=dict(sorted(written[GAP].labels.items())),
        horizon=plan.cut.horizon,
        made=settings.made,
        spread=written["train"].spread,
        wild_labels=tally.wild_labels(counted),
        positive=plan.positive,
        warnings=tuple(warnings),
        dates=dates,
        forecast=Forecasting(steps=data.forecast, after=dates.last)
        if data.forecast and dates
        else None,
        grouped=ingestion.has_groups,
        folds_by_entity=ingestion.folds_by_entity,
        id_columns=tally.id_columns(counted),
    )


def _spill_all(
    ingestion: TableIngestion, scratch: str, pipelines: Pipelines
) -> tuple[list[TableTally], list[Spill]]:
    read = partial(_spill_part, ingestion, scratch)
    results = run_each(pipelines(), "Read", read, ingestion.files(), scratch, divide=_PARTS)
    counted: list[TableTally] = []
    spill_files: list[Spill] = []
    try:
        for counts, part_files in results:
            counted.append(counts)
            spill_files += part_files
    except InputError:
        tally.check_bad_row_limit(ingestion.data, tally.bad_rows(counted))  # They come earlier.
        raise
    return counted, spill_files


def _spill_part(
    ingestion: TableIngestion, scratch: str, part: TablePart
) -> tuple[TableTally, list[Spill]]:
    spill_files: list[Spill] = []

    def spill(rows: HashedRows) -> None:
        stem = os.path.join(scratch, "spills", uuid.uuid4().hex)
        spill_files.extend(spills.spill(ingestion, part.role, rows, stem))

    return tally.count_part(ingestion, part, spill), spill_files


def _write_shard(
    ingestion: TableIngestion, plan: SplitPlan, examples: str, shard: ShardPlan
) -> dict[Stored, Tally]:
    name, written = f"{shard.name}.tfrecord", {}
    for split, table, ids in spills.gather(ingestion, plan, shard):
        shards.write_table(examples, split, name, table)
        seen_rows.write_ids(examples, split, name, ids)
        written[split] = Tally()
        written[split].count_labels(table[ingestion.label].combine_chunks(), ingestion.target)
    return written


def _write_images(
    settings: ExampleSettings, examples: str, scratch: str, pipelines: Pipelines
) -> Dataset:
    ingestion, sources, warnings = image_ingestion.prepare(
        settings.data, settings.classes, trains=settings.validation
    )
    buckets = image_spills.buckets_for(sources.values())
    shuffle = image_spills.Shuffle(ingestion, examples, scratch, buckets)
    parts = [part for role, source in sources.items() for part in ingestion.parts(source, role)]
    merged, copies = ImageTally.starting(sources.values()), Copies()
    for dealt in run_each(pipelines(), "Deal", shuffle.deal, parts, scratch):
        merged.add(dealt)
    tally.check_bad_row_limit(settings.data, merged.bad)
    merged.refuse_unusable_splits(ingestion)
    for found in run_each(
        pipelines(), "Sort", shuffle.sort, range(buckets), scratch, when_done=shuffle.free
    ):
        copies.add(found)

    warnings += [*merged.class_warnings(ingestion), *copies.warnings(ingestion), *merged.warnings()]
    if merged.bad:
        path = os.path.join(examples, SET_ASIDE_IMAGES)
        files.write(path, "".join(f"{row.message}\n" for row in merged.bad))
        warnings.append(f"The images set aside are listed in {path}.")
    counts = {split: dict(sorted(merged.by_split[split].items())) for split in SPLITS}
    if ingestion.eval_stands_in:
        counts["train"] = counts["eval"]
    data, dates, classes = ingestion.data, sources["train"].dates, merged.classes(ingestion)
    given = merged.training_source_counts(ingestion)
    is_listed = bool(data.image)  # Without a table, its settings are ignored.
    return Dataset(
        kind=data.kind,
        task=data.task,
        label=IMAGE_LABEL,
        key=data.key if is_listed else None,
        weight=label_table.WEIGHT if is_listed and data.weight else None,
        columns=pictures.COLUMNS,
        counts=counts,
        spread=Spread.of(np.sort(merged.trained_values)) if merged.trained_values else None,
        wild_labels=merged.extremes.wild(),
        classes=classes,
        positive=data.positive or labels.positive(None, {n: given[n] for n in classes or given}),
        warnings=tuple(warnings),
        dates=dates,
        grouped=is_listed and bool(data.split_by) and not dates,
        id_columns=() if ingestion.trains else None,
    )


def write_input(settings: InputSettings, served: str, examples: str, pipelines: Pipelines) -> None:
    """Writes `monitor`'s input as an eval split, with a label where a row has one."""
    manifest = new_data.as_configured(Manifest.load(served), settings.features)
    if manifest.kind != settings.data.kind:
        raise InputError(
            f"The version in service reads {KIND_NOUNS[manifest.kind]}, and data.kind is "
            f"{settings.data.kind}.\nGive the config that it was trained with."
        )
    data, seen = settings.data.model_copy(update={"task": manifest.task}), SeenRows.find(served)
    label = IMAGE_LABEL if manifest.has_images else data.label or IMAGE_LABEL
    if any(column.name == label for column in manifest.columns):
        raise InputError(
            f"data.label is {quote(label)}, which the version in service reads as a feature.\n"
            "Give the config that it was trained with."
        )
    request = ColumnRequest(manifest.columns, label=label, label_optional=True)
    source = new_data.open_source(settings.source, data, manifest, request)
    job = _InputWriter(manifest, label, settings.sliced, seen.columns if seen else (), examples)
    parts = list(run_each(pipelines(), "Read", job.write, source.files, examples, divide=_PARTS))

    merged = Tally(bad=list(source.images.bad if source.images else ()))
    for part in parts:
        merged.add(part)
    tally.check_bad_row_limit(data, merged.bad)
    rows: Counter[str] = Counter()
    for part in () if source.images else parts:
        rows[part.path] += part.rows + len(part.bad)
    on_empty = reader.notes_on_empty(rows)
    if not merged.rows:
        raise InputError(f"{settings.source}: there is nothing here that can be read. Correct it.")

    warnings = [*source.notes, *on_empty, *merged.notes]
    warnings += settings.made.warnings if settings.made else ()
    if merged.bad:
        noun = "bad image" if source.images else "bad row"
        warnings.append(tally.set_aside_note(merged.bad, "left out", noun))
    if added := job.added(merged.id_columns):
        warnings.append(
            f"The input has columns that the model's training data lacked: {some(added)}."
        )
    dataset = Dataset(
        kind=manifest.kind,
        task=manifest.task,
        forecast=manifest.forecast,
        label=label,
        columns=pictures.COLUMNS if source.images else manifest.columns,
        counts={"eval": merged.labels + Counter({NO_CLASS: merged.rows - merged.labels.total()})},
        spread=merged.spread,
        dates=splits.date_span(data.split_by or "", np.array(merged.ends)) if merged.ends else None,
        wild_labels=merged.extremes.wild(),
        positive=manifest.positive,
        warnings=tuple(warnings),
        id_columns=tuple(sorted(merged.id_columns - set(added))),
    )
    row_ids.with_repeats(dataset, examples, has_own_eval=False).save(examples)
    Labelled(counts=merged.labels).save(examples)


@dataclasses.dataclass(frozen=True)
class _InputWriter:
    manifest: Manifest
    label: str
    sliced: tuple[str, ...]
    id_columns: tuple[str, ...]
    """The columns that the served model's row ids cover, if it recorded any."""
    examples: str

    def added(self, columns: set[str]) -> list[str]:
        return sorted(columns - set(self.id_columns)) if self.id_columns else []

    def write(self, part: Part) -> Tally:
        name, counted, ids = f"{part.name}.tfrecord", Tally(part.path), [np.empty(0, np.uint64)]
        with shards.ShardWriter(self.examples, "eval", name, self.manifest.has_images) as shard:
            for table, own_ids in self._stored(part, counted):
                counted.count_labels(table[self.label].combine_chunks(), target_of(self.manifest))
                shard.write(spills.with_exact(table, self.manifest.columns))
                ids.append(own_ids)
        seen_rows.write_ids(self.examples, "eval", name, np.concatenate(ids))
        return counted

    def _stored(self, part: Part, counted: Tally) -> Iterator[tuple[pa.Table, Ids]]:
        if isinstance(part, ImagePart):
            yield from ((images.stored(), images.ids) for images in counted.good_rows(part.rows()))
            return
        target = target_of(self.manifest)
        counted.ends = ends_of_input(part, self.manifest.columns)
        counted.id_columns = set(row_ids.columns(part.layout, part.data).values())
        for rows in counted.good_rows(part.rows(), part.data.max_bad_rows):
            counted.count_extremes(part, rows, self.label)
            # The columns that only slices need are stored as text.
            wanted = [name for name in self.sliced if not names.match([name], list(rows.typed))]
            sliced = {
                name: values.composed(values.without_markers(rows.text[own]))
                for name, own in names.match(wanted, list(rows.text)).items()
            }
            known = target.as_known(rows.typed[self.label], self.manifest)
            table = pa.table(sliced | rows.typed | {self.label: known} | target.for_gate(known))
            content = row_ids.of_rows(part.table, rows, self.added(counted.id_columns))
            yield table, row_ids.with_label(content, rows.typed[self.label])
            labels.refuse_too_many(f'{part.path}, column "{self.label}"', counted.labels)
