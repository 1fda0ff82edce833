"""What all the tallies together decide: whether the data will do, its classes, and the cut."""

import datetime
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tidegate.components.tables import reader
from tidegate.components.tables.formats.blocks import BadRow
from tidegate.components.tables.inference import labels
from tidegate.components.tables.parsing.values import quoted
from tidegate.components.tables.splitting.splits import Cut, Sketch
from tidegate.components.tables.splitting.tally import UNDATED, Ingestion, PieceCounts, Source
from tidegate.errors import InputError
from tidegate.records.dataset import Split

_MAX_NOTES = 10


@dataclass(frozen=True)
class SplitPlan:
    class_of: dict[str, str]
    """For each spelling of the label."""
    counts: dict[Source, Counter[str]]
    """Rows of each class in the files as given."""
    positive: str | None
    cut: Cut
    kept_for_training: frozenset[str]
    """Classes of which the cut would leave no row in train."""
    bad: tuple[BadRow, ...]
    warnings: tuple[str, ...]


def decide(job: Ingestion, tallies: Sequence[PieceCounts]) -> SplitPlan:
    """Raises the first problem in the data. The tallies are in the order of files and lines."""
    bad = refuse_bad_rows(job, tallies)
    train = [tally for tally in tallies if tally.source == "train"]
    spelt: dict[Source, Counter[str]] = {"train": Counter(), "eval": Counter()}
    for tally in tallies:
        spelt[tally.source].update(tally.labels)
    class_of = labels.classes(spelt["train"], spelt["eval"])
    counts = {source: labels.merged(found, class_of) for source, found in spelt.items()}
    _refuse_unlearnable(job, tallies, counts)

    sketch = Sketch.joined([tally.sketch for tally in train])
    cut = Cut.by_rank(job.data, sketch) if job.cuts_by_date else Cut.by_share(job.data)
    refuse_empty_split(job, cut.sizes(sketch), sketch)
    trained = {
        class_of[spelling]
        for tally in train
        for spelling, position in tally.lowest.items()
        if position < cut.validation_from
    }
    kept = frozenset(counts["train"].keys() - trained)

    warnings = [*_file_notes(tallies), *labels.merge_notes(class_of), *_cut_notes(job, cut, sketch)]
    if kept:
        warnings.append(
            f"The cut would leave no row of {listed_classes(kept)} to train on, so all such "
            "rows are trained on, and the metrics say nothing of them."
        )
    positive = labels.positive(job.data.positive, counts["train"])
    return SplitPlan(class_of, counts, positive, cut, kept, bad, tuple(warnings))


def refuse_bad_rows(job: Ingestion, tallies: Sequence[PieceCounts]) -> tuple[BadRow, ...]:
    """Returns the rows to set aside."""
    bad = tuple(row for tally in tallies for row in tally.bad)
    if len(bad) > job.data.max_bad_rows:
        raise too_many_bad_rows(bad, job.data.max_bad_rows)
    return bad


def too_many_bad_rows(bad: Sequence[BadRow], allowed: int) -> InputError:
    row = bad[allowed]
    if not allowed:
        cure = f"{row.cure}, or set data.max_bad_rows to put such rows aside."
        return InputError(f"{row.message}\n{cure}")
    return InputError(
        f"{row.message}\nThat makes {allowed + 1:,} bad rows, and data.max_bad_rows is "
        f"{allowed:,}. {row.cure}, or raise the limit."
    )


def _refuse_unlearnable(
    job: Ingestion, tallies: Sequence[PieceCounts], counts: Mapping[Source, Counter[str]]
) -> None:
    with_rows = {tally.path for tally in tallies if tally.labels or tally.bad}
    for tally in tallies:
        if tally.path not in with_rows:
            raise reader.no_rows(tally.path)
        if not counts[tally.source]:
            first = next(row for each in tallies if each.path == tally.path for row in each.bad)
            raise InputError(f"{first.message}\nEvery row is bad. {first.cure}.")
    place, train = f'{job.data.train}, column "{job.label}"', counts["train"]
    if len(train) == 1:
        raise InputError(
            f"{place}: every row has the class {quoted(next(iter(train)))}.\n"
            "Add rows of another class, or correct data.label."
        )
    labels.refuse_too_many(place, train, train.total())


def refuse_empty_split(job: Ingestion, sizes: Mapping[Split, float], sketch: Sketch) -> None:
    needed = [split for split in sizes if split != "eval" or not job.data.eval]
    if (empty := next((split for split in needed if not sizes[split]), None)) is None:
        return
    rows, distinct = round(sum(sketch.rows)), len(set(sketch.positions))
    if job.split_by is not None:
        reason = f'"{job.split_by.name}" has too few distinct values ({distinct:,})'
        cure = "Choose a data.split_by with more"
    elif distinct < rows / 2:
        unit = f'values of "{job.data.key}"' if job.data.key else "distinct rows"
        reason = f"equal rows stay together, and there are only {distinct:,} {unit}"
        cure = "If they are separate cases, number them in a column and name it as data.key"
    else:
        reason, cure = f"there are too few rows ({rows:,})", "Add rows"
    other = {
        "train": "lower data.validation_share",
        "validation": "raise data.validation_share",
        "eval": "raise data.eval_share, or give data.eval",
    }
    raise InputError(
        f"{job.data.train}: the {empty} split would be empty, because {reason}.\n"
        f"{cure}, or {other[empty]}."
    )


def _file_notes(tallies: Sequence[PieceCounts]) -> list[str]:
    notes = list(dict.fromkeys(note for tally in tallies for note in tally.notes))
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"There are {len(notes) - _MAX_NOTES:,} more notes like these."]
    return notes


def _cut_notes(job: Ingestion, cut: Cut, sketch: Sketch) -> list[str]:
    notes = []
    if job.split_by is not None and job.cuts_by_date:
        held_out = f"validation from {_date(cut.validation_from)}"
        held_out += "" if job.data.eval else f", eval from {_date(cut.eval_from)}"
        undated = " Rows without a date are trained on." if UNDATED in sketch.positions else ""
        notes.append(f'The newest rows by "{job.split_by.name}" are held out: {held_out}.{undated}')
    sizes, rows = cut.sizes(sketch), sum(sketch.rows)
    wanted = Cut.by_share(job.data).validation_from
    # Chance alone rarely moves the share of 200 rows this far.
    if rows >= 200 and abs(sizes["train"] / rows - wanted) > 0.15:
        together = f'a value of "{job.split_by.name}"' if job.split_by else "a key or all values"
        notes.append(
            f"The train split has {sizes['train'] / rows:.0%} of the rows, not {wanted:.0%}, "
            f"because rows that share {together} stay together."
        )
    return notes


def _date(seconds: float) -> str:
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds)
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def listed_classes(names: Collection[str]) -> str:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return f"class {', '.join(map(quoted, sorted(names)[:5]))}{more}"


def set_aside_note(bad: Sequence[BadRow], fate: str) -> str:
    rows = "1 bad row" if len(bad) == 1 else f"{len(bad):,} bad rows"
    return f"{rows} {fate}. The first: {bad[0].message}"
