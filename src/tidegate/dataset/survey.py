"""`tidegate check`: the first pass of a run, with a summary of each column."""

import dataclasses
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tidegate import names
from tidegate.columns import COLUMN_TYPES, pictures
from tidegate.columns.summary import ColumnSummary
from tidegate.config import Config, features
from tidegate.config.features import raw_columns
from tidegate.dataset import image_ingestion, row_ids, split_plan, tally
from tidegate.dataset.image_ingestion import Copies, ImageIngestion, ImageTally
from tidegate.dataset.ingestion import TableIngestion, too_old
from tidegate.dataset.tally import HashedRows, TableTally
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import NO_CLASS, ColumnSurvey, Spread, Survey
from tidegate.sources.images.folders import ImageFiles, Item
from tidegate.sources.images.label_table import ListedImages
from tidegate.sources.images.rows import ImageEntry
from tidegate.sources.reader import FileRole, Rows
from tidegate.targets import TARGETS
from tidegate.targets.classification import labels
from tidegate.wording import quote, some

_KEPT_HASHES, _LEAST_KEPT = 4_000_000, 2048
# Each limit is a few seconds of work on images.
_DECODED_BYTES, _DECODED_FILES, _SCANNED_BYTES = 256 << 20, 20_000, 2 << 30
# The slice that every model has.
_CLASS = "class"


class _ReadResult(NamedTuple):
    counts: Mapping[FileRole, Counter[str]]
    """Rows of each class in the files as given."""
    spread: Spread | None
    warnings: list[str]


def survey(config: Config) -> Survey:
    """`config.features` must be settled."""
    columns = pictures.COLUMNS if config.data.has_images else features.columns(config.features)
    capacity = max(_LEAST_KEPT, _KEPT_HASHES // max(1, len(columns)))
    summaries = [ColumnSummary(column, capacity) for column in columns]
    found = (_read_images if config.data.has_images else _read_table)(config, summaries)
    if any(summary.is_estimate for summary in summaries):
        found.warnings.append(f"Counts of distinct values above {capacity:,} are estimates.")
    return _as_survey(config, found, summaries)


def _as_survey(config: Config, found: _ReadResult, summaries: Sequence[ColumnSummary]) -> Survey:
    train = found.counts["train"]
    return Survey(
        rows={role: counts.total() for role, counts in found.counts.items()},
        task=config.data.task,
        labels={name: rows for name, rows in sorted(train.items()) if name != NO_CLASS},
        spread=found.spread,
        columns=tuple(summary.survey() for summary in summaries),
        warnings=tuple(found.warnings),
    )


def of_labels(config: Config) -> Survey:
    """A table's counts and classes alone. Of its features it reads only dates, for a window."""
    refuse_unknown(config)
    dated = [c for c in features.columns(config.features) if COLUMN_TYPES[c.type].is_time]
    ingestion = dataclasses.replace(TableIngestion.prepare(config.data, dated), only_counts=True)
    return _as_survey(config, _read_parts(config, ingestion, []), [])


def _summarise(summaries: Sequence[ColumnSummary], rows: Rows) -> None:
    for summary in summaries:
        summary.add(rows.typed[summary.column.name])


def _read_table(config: Config, summaries: Sequence[ColumnSummary]) -> _ReadResult:
    refuse_unknown(config)
    ingestion = TableIngestion.prepare(config.data, features.columns(config.features))
    return _read_parts(config, ingestion, summaries)


def _read_parts(
    config: Config, ingestion: TableIngestion, summaries: Sequence[ColumnSummary]
) -> _ReadResult:
    def summarise(hashed: HashedRows) -> None:
        _summarise(summaries, hashed.rows)

    tallies: list[TableTally] = []
    for part in (part for file in ingestion.files() for part in file.parts()):
        visit = summarise if part.role == "train" else None
        tallies.append(tally.count_part(ingestion, part, visit))
        if tallies[-1].bad:
            tally.check_bad_row_limit(config.data, tally.bad_rows(tallies))
    plan = split_plan.decide(ingestion, tallies)

    train, warnings = plan.counts["train"], list(plan.warnings)
    if NO_CLASS not in train:
        warnings += labels.warnings(train, plan.counts["eval"], config.gate.metric)
    warnings += _column_warnings(tuple(summary.survey() for summary in summaries), train.total())
    warnings += filter(None, map(_spelling_warning, summaries))
    warnings += filter(None, [too_old(config)])
    warnings += (f"{wild.sentence} A run stops there." for wild in tally.wild_labels(tallies))
    if plan.bad:
        warnings.insert(0, tally.set_aside_note(plan.bad, "will be set aside"))
    return _ReadResult(plan.counts, plan.spread, warnings)


def _read_images(config: Config, summaries: Sequence[ColumnSummary]) -> _ReadResult:
    """What `run` would read, or an even sample of it if there is a lot."""
    # Shrinking shows nothing more about an image.
    data = config.data.model_copy(update={"shrink": None})
    ingestion, sources, warnings = image_ingestion.prepare(
        data, config.model.classes, trains=config.train.epochs != 0
    )
    merged = ImageTally.starting(sources.values())
    counts: dict[FileRole, Counter[str]] = {"train": Counter(), "eval": Counter()}
    entries: list[ImageEntry] = []
    shortcuts: list[str] = []
    for role, source in sources.items():
        sample = _sample(ingestion, source, role, counts[role], shortcuts)
        for rows in merged.count(ingestion.rows(*sample, role)):
            counts[role].update(image.entry.label for image in rows.images)
            entries += (image.entry for image in rows.images)
            _summarise(summaries if role == "train" else (), rows)
    tally.check_bad_row_limit(data, merged.bad)
    if not shortcuts:
        merged.refuse_unusable_splits(ingestion)
    warnings += [*merged.warnings(), *(shortcuts or merged.class_warnings(ingestion))]
    warnings += Copies.among(entries).warnings(ingestion)
    train = sources["train"]
    spread = TARGETS[data.task].spread(train.labels) if isinstance(train, ListedImages) else None
    return _ReadResult(counts, spread, warnings)


def _sample(
    ingestion: ImageIngestion,
    source: ImageFiles,
    role: FileRole,
    others: Counter[str],
    shortcuts: list[str],
) -> tuple[ImageFiles, Iterator[Item]]:
    """The images to decode. Counts the rest by class in `others`, and warns in `shortcuts`."""
    size = source.estimated_bytes()

    def some_records(chosen: ImageFiles) -> Iterator[Item]:
        for number, item in enumerate(chosen.items()):
            if number % stride == 0:
                yield item
            else:
                others[str(ingestion.classes.of(item))] += 1

    if source.sharded:
        chosen = source.part(slice(None, None, size // _SCANNED_BYTES + 1))
        stride = chosen.estimated_bytes() // _DECODED_BYTES + 1
        if len(chosen.paths) < len(source.paths):
            shortcuts.append(
                f"The counts of data.{role} cover only {len(chosen.paths):,} of its "
                f"{len(source.paths):,} shards. `tidegate run` reads them all."
            )
    else:
        stride = max(size // _DECODED_BYTES, len(source.paths) // _DECODED_FILES) + 1
        chosen = source.part(slice(None, None, stride))
        for name, count in (source.subfolders() - chosen.subfolders()).items():
            others[ingestion.classes.named(name, source.folder)] += count
    if stride > 1:
        shortcuts.append(
            f"Only one image in {stride:,} of data.{role} was decoded, so a bad image or an empty "
            "split may have been missed. `tidegate run` decodes them all."
        )
    return chosen, some_records(chosen) if source.sharded else chosen.items()


def _column_warnings(columns: tuple[ColumnSurvey, ...], rows: int) -> Iterator[str]:
    for column in columns:
        present = rows - column.missing
        if not present:
            yield f'"{column.name}" has no values.'
        elif column.distinct == 1 and not column.missing:
            yield f'"{column.name}" has the same value in every row.'
        elif column.missing > rows / 2:
            yield f'"{column.name}" is missing in {column.missing / rows:.0%} of the rows.'
        elif COLUMN_TYPES[column.type].has_levels and column.distinct > max(20, 0.9 * present):
            yield f'"{column.name}" differs in nearly every row, so it can teach a model little.'


def _spelling_warning(summary: ColumnSummary) -> str | None:
    first: dict[str, str] = {}
    for value in sorted(summary.levels):
        plain = " ".join(unicodedata.normalize("NFKC", value).casefold().rstrip(".").split())
        if len(plain) > 2 and first.setdefault(plain, value) != value:
            return (
                f'"{summary.column.name}" has both {quote(first[plain])} and {quote(value)}, '
                "which count as different values."
            )
    return None


def refuse_unknown(config: Config) -> None:
    """`config.features` must be settled."""
    data = config.data
    if data.has_images and not data.image:
        return
    for name in (name for cross in config.model.crosses for name in cross):
        if name not in config.features:
            raise _unknown("model.crosses", name, "among the features", config.features)
    if data.predict or data.forecast:
        _refuse_left_behind(config)

    if priced := [column.name for column in config.columns if config.costs]:
        known = [*raw_columns(config.features)]
        known += [name for layout in row_ids.layouts(data, data.sources) for name in layout.names]
        for name in (name for name in priced if name not in known):
            raise _unknown("costs", name, "a column of the data", dict.fromkeys(known))

    if sliced := [name for slicing in config.gate.slices for name in slicing.by]:
        layouts = row_ids.layouts(data, data.eval or data.sources)
        present = [name for layout in layouts for name in layout.names]
        known = list(dict.fromkeys([_CLASS, *raw_columns(config.features), *present]))
        known += [column.name for column in pictures.COLUMNS if data.image]
        for name in sliced:
            if names.fold(name) not in map(names.fold, known):
                raise _unknown("gate.slices", name, "a column of the eval data", known)


def _refuse_left_behind(config: Config) -> None:
    """Rows that are made of events or series have few of their source's columns."""
    data, gate = config.data, config.gate
    made = [*data.entity, data.time or "", *raw_columns(config.features), *config.made_columns]
    kept = set(map(names.fold, [_CLASS, data.label or "", *made]))
    given = {names.fold(n) for layout in row_ids.layouts(data, data.sources) for n in layout.names}
    named = {
        "costs": config.costs.columns if config.costs else (),
        "gate.baseline": [gate.baseline] if gate.baseline else (),
        "gate.slices": [name for slicing in gate.slices for name in slicing.by],
    }
    for setting, columns in named.items():
        for name in (name for name in columns if names.fold(name) in given - kept):
            maker = "data.predict" if data.predict else "data.forecast"
            raise InputError(
                f"{setting}: {quote(name)} is in the data, but not in the rows that {maker} makes "
                f"of it.\nChoose among {some(dict.fromkeys(made), 30)}."
            )


def _unknown(setting: str, name: str, what: str, known: Iterable[str]) -> InputError:
    cure = did_you_mean(name, known) or f" Choose among {some(known, 30)}."
    return InputError(f"{setting}: {quote(name)} is not {what}.{cure}")
