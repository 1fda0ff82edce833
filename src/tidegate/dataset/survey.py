"""`tidegate check` for tables: the first pass of a run, with a summary of each column."""

import itertools
import unicodedata
from collections.abc import Iterable, Iterator

from tidegate import names
from tidegate.columns import COLUMN_TYPES
from tidegate.columns.summary import ColumnSummary
from tidegate.config import Config
from tidegate.config.features import columns as feature_columns
from tidegate.config.features import raw_columns
from tidegate.dataset import row_ids, split_plan, tally, window
from tidegate.dataset.ingestion import Ingestion
from tidegate.dataset.tally import HashedRows, PartCounts
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import NO_CLASS
from tidegate.records.survey import ColumnSurvey, Survey
from tidegate.targets.classification import labels
from tidegate.wording import quote, some

_KEPT_HASHES, _LEAST_KEPT = 4_000_000, 2048


def survey(config: Config) -> Survey:
    """`config.features` must be settled."""
    refuse_unknown(config)
    ingestion = Ingestion.settle(config.data, feature_columns(config.features))
    capacity = max(_LEAST_KEPT, _KEPT_HASHES // len(ingestion.columns))
    summaries = [ColumnSummary(column, capacity) for column in ingestion.columns]

    def summarise(hashed: HashedRows) -> None:
        for summary in summaries:
            summary.add(hashed.rows.typed[summary.column.name])

    counted: list[PartCounts] = []
    for part in itertools.chain.from_iterable(map(ingestion.parts, ingestion.files())):
        counted.append(
            tally.count_part(ingestion, part, summarise if part.source == "train" else None)
        )
        if counted[-1].bad:
            tally.within_limit(ingestion, counted)
    plan = split_plan.decide(ingestion, counted)

    train, held_out = plan.counts["train"], plan.counts["eval"]
    columns = tuple(summary.survey() for summary in summaries)
    classes = {name: rows for name, rows in sorted(train.items()) if name != NO_CLASS}
    warnings = list(plan.warnings)
    warnings += labels.warnings(train, held_out, config.gate.metric) if classes else ()
    warnings += _about_columns(columns, train.total())
    warnings += filter(None, map(_about_spellings, summaries))
    warnings += filter(None, [window.too_old(config)])
    if plan.bad:
        warnings.insert(0, tally.set_aside_note(plan.bad, "will be set aside"))
    if any(summary.is_estimate for summary in summaries):
        warnings.append(f"Counts of distinct values above {capacity:,} are estimates.")
    return Survey(
        rows={"train": train.total(), "eval": held_out.total()},
        task=config.data.task,
        labels=classes,
        spread=plan.spread,
        columns=columns,
        warnings=tuple(warnings),
    )


def _about_columns(columns: tuple[ColumnSurvey, ...], rows: int) -> Iterator[str]:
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


def _about_spellings(summary: ColumnSummary) -> str | None:
    first: dict[str, str] = {}
    for value in sorted(summary.levels):
        plain = " ".join(unicodedata.normalize("NFKC", value).casefold().rstrip(".").split())
        if len(plain) > 2 and first.setdefault(plain, value) != value:
            return (
                f'"{summary.column.name}" has both {quote(first[plain])} and {quote(value)}, '
                "which count as different values."
            )
    return None


# The slice that every model has.
_CLASS = "class"
_OF_AN_IMAGE = ("height", "width", "format")


def refuse_unknown(config: Config) -> None:
    """`config.features` must be settled."""
    data = config.data
    if data.has_images and not data.image:
        return
    for name in (name for cross in config.model.crosses for name in cross):
        if name not in config.features:
            raise _unknown("model.crosses", name, "among the features", config.features)

    if sliced := [name for slicing in config.gate.slices for name in slicing.by]:
        layouts = row_ids.layouts(data, data.eval or data.sources)
        present = [name for layout in layouts for name in layout.names]
        known = list(dict.fromkeys([_CLASS, *raw_columns(config.features), *present]))
        known += _OF_AN_IMAGE if data.image else ()
        for name in sliced:
            if names.fold(name) not in map(names.fold, known):
                raise _unknown("gate.slices", name, "a column of the eval data", known)


def _unknown(setting: str, name: str, what: str, known: Iterable[str]) -> InputError:
    cure = did_you_mean(name, known) or f" Choose among {some(known, 30)}."
    return InputError(f"{setting}: {quote(name)} is not {what}.{cure}")
