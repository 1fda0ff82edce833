"""What the counts of all parts decide: whether the data will do, its classes, and the cut."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tidegate import names
from tidegate.dataset import tally
from tidegate.dataset.ingestion import TableIngestion
from tidegate.dataset.splits import UNDATED, Cut, Quantiles, spell_date
from tidegate.dataset.tally import TableTally
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import Split, Spread
from tidegate.sources import reader
from tidegate.sources.formats.layout import BadRow
from tidegate.sources.reader import FileRole
from tidegate.targets.classification import labels
from tidegate.wording import count, first_lines, quote, some

_MAX_NOTES = 10


@dataclass(frozen=True)
class SplitPlan:
    class_of: dict[str, str]
    """For each spelling of the label."""
    counts: dict[FileRole, Counter[str]]
    """Rows of each class in the files as given."""
    positive: str | None
    cut: Cut
    kept_for_training: frozenset[str]
    """Classes of which the cut would leave no row in train."""
    bad: tuple[BadRow, ...]
    warnings: tuple[str, ...]
    spread: Spread | None = None
    """Of a regression's label in `data.train`."""


def decide(ingestion: TableIngestion, counted: Sequence[TableTally]) -> SplitPlan:
    """Raises the first problem in the data. The parts are in the order of files and lines."""
    bad = tuple(tally.within_limit(ingestion.data, tally.bad_rows(counted)))
    spelt: dict[FileRole, Counter[str]] = {"train": Counter(), "eval": Counter()}
    for part in counted:
        spelt[part.role].update(part.labels)
    class_of = labels.classes(spelt["train"], spelt["eval"])
    counts = {role: labels.merged(found, class_of) for role, found in spelt.items()}
    _refuse_no_rows(ingestion, counted, counts)
    _refuse_totals(ingestion, counted)
    spread = Spread.joined(part.spread for part in counted if part.role == "train")
    place = f'{ingestion.place}, column "{ingestion.label}"'
    ingestion.target.refuse_unlearnable(place, counts["train"], spread)

    quantiles = tally.training_positions(counted)
    cut = (
        Cut.by_rank(ingestion.data, quantiles)
        if ingestion.cuts_by_date
        else Cut.by_share(ingestion.data)
    )
    refuse_empty_split(ingestion, cut.sizes(quantiles), quantiles)
    trained = {
        class_of[spelling]
        for part in counted
        if part.role == "train"
        for spelling, position in part.lowest.items()
        if position < cut.validation_from
    }
    kept = frozenset(counts["train"].keys() - trained)

    warnings = [*_on_files(ingestion, counted), *labels.merge_notes(class_of)]
    warnings += ingestion.target.notes(ingestion.data, counts["train"], spread)
    warnings += _on_cut(ingestion, cut, quantiles)
    if kept:
        warnings.append(
            f"The cut would leave no row of {labels.listed_classes(kept)} to train on, so all such "
            "rows are trained on, and the metrics say nothing of them."
        )
    positive = labels.positive(ingestion.data.positive, counts["train"])
    return SplitPlan(class_of, counts, positive, cut, kept, bad, tuple(warnings), spread)


def _refuse_no_rows(
    ingestion: TableIngestion,
    counted: Sequence[TableTally],
    counts: Mapping[FileRole, Counter[str]],
) -> None:
    with_rows = {p.path for p in counted if p.labels or p.bad or p.unlabelled or p.outside_window}
    for part in counted:
        if part.path not in with_rows:
            raise reader.no_rows(part.path)
        if not counts[part.role]:
            first = next((row for p in counted if p.role == part.role for row in p.bad), None)
            if first is None:
                raise InputError(
                    f'{part.path}, column "{ingestion.label}": no row has a label yet.\n'
                    f"Add older rows to data.{part.role}."
                )
            raise InputError(f"{first.message}\nEvery row is bad. {first.cure}.")


def _refuse_totals(ingestion: TableIngestion, counted: Sequence[TableTally]) -> None:
    """A spreadsheet's last row has no class, but it may have a total, which ruins a regression."""
    for path, parts in itertools.groupby(counted, key=lambda part: part.path):
        if (spread := Spread.joined(part.spread for part in parts)) is None:
            continue
        largest = max(spread.minimum, spread.maximum, key=abs)
        rest = spread.size * spread.mean - largest
        squares = spread.size * (spread.deviation**2 + spread.mean**2) - largest**2
        # A few values may add up to another by chance. Ten or more that are alike do not.
        if math.isclose(rest, largest, rel_tol=1e-4) and squares < largest**2 / 10:
            raise InputError(
                f'{path}, column "{ingestion.label}": one row has {largest:.15g}, which is the sum '
                "of all the others.\nRemove the row of totals."
            )


def refuse_empty_split(
    ingestion: TableIngestion, sizes: Mapping[Split, float], quantiles: Quantiles
) -> None:
    needed = [split for split in sizes if split != "eval" or not ingestion.data.eval]
    if (empty := next((split for split in needed if not sizes[split]), None)) is None:
        return
    rows, distinct = round(sum(quantiles.rows)), len(set(quantiles.positions))
    if ingestion.split_by is not None:
        reason = f'"{ingestion.split_by.name}" has too few distinct values ({distinct:,})'
        cure = "Choose a data.split_by with more"
    elif distinct < rows / 2:
        unit = f'values of "{ingestion.data.key}"' if ingestion.data.key else "distinct rows"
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
        f"{ingestion.place}: the {empty} split would be empty, because {reason}.\n"
        f"{cure}, or {other[empty]}."
    )


def _on_files(ingestion: TableIngestion, counted: Sequence[TableTally]) -> Iterator[str]:
    of_reader = dict.fromkeys(note for part in counted for note in part.notes)
    yield from first_lines(of_reader, _MAX_NOTES, " notes like these")
    yield from first_lines(_on_headers(ingestion, counted), _MAX_NOTES, " such columns")
    if skipped := sum(part.unlabelled for part in counted):
        yield f"Skipped {count(skipped, 'row')} with no label."
    if window := ingestion.window:
        rows = sum(sum(part.labels.values()) for part in counted if part.role == "train")
        yield (
            f"data.window keeps the {count(rows, 'row')} whose {quote(window.column.name)} is "
            f"after {spell_date(window.after)}."
        )


def _on_headers(ingestion: TableIngestion, counted: Sequence[TableTally]) -> Iterator[str]:
    data = ingestion.data
    headers = {part.path: set(map(names.fold, part.header)) for part in counted}
    spelt = {names.fold(name): name for part in reversed(counted) for name in part.header}
    # Eval data needs no weights and is never cut, and the reader speaks of optional columns.
    optional = [column.name for column in ingestion.columns if column.optional]
    expected = (data.weight, data.split_by, *data.ignore, *optional)
    unremarked = {names.fold(name) for name in expected if name}
    for folded, name in spelt.items():
        lacking = [path for path, header in headers.items() if folded not in header]
        if lacking and folded not in unremarked:
            yield f"Only some files have {quote(name)}. It is not in {some(lacking, 3, str)}."
    for name in data.ignore:
        if names.fold(name) not in spelt:
            # A column that has left the files is no reason to stop, but a misspelt one is in use.
            if hint := did_you_mean(name, [column.name for column in ingestion.columns]):
                raise InputError(f"data.ignore: no file has a column {quote(name)}.{hint}")
            yield f"data.ignore names {quote(name)}, which no file has."


def _on_cut(ingestion: TableIngestion, cut: Cut, quantiles: Quantiles) -> list[str]:
    notes = []
    if ingestion.split_by is not None and ingestion.cuts_by_date:
        held_out = f"validation from {spell_date(cut.validation_from)}"
        held_out += "" if ingestion.data.eval else f", eval from {spell_date(cut.eval_from)}"
        undated = " Rows without a date are trained on." if UNDATED in quantiles.positions else ""
        notes.append(
            f'The newest rows by "{ingestion.split_by.name}" are held out: {held_out}.{undated}'
        )
    sizes, rows = cut.sizes(quantiles), sum(quantiles.rows)
    wanted = Cut.by_share(ingestion.data).validation_from
    # Chance alone rarely moves the share of 200 rows this far.
    if rows >= 200 and abs(sizes["train"] / rows - wanted) > 0.15:
        together = (
            f'a value of "{ingestion.split_by.name}"'
            if ingestion.split_by
            else "a key or all values"
        )
        notes.append(
            f"The train split has {sizes['train'] / rows:.0%} of the rows, not {wanted:.0%}, "
            f"because rows that share {together} stay together."
        )
    return notes
