"""Decides from the tallies of all parts whether a table is usable, its classes, and its split."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tidegate import names
from tidegate.dataset import tally
from tidegate.dataset.ingestion import TableIngestion
from tidegate.dataset.splits import UNDATED, Cut, Quantiles, format_date
from tidegate.dataset.tally import TableTally
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import Split, Spread
from tidegate.sources import reader
from tidegate.sources.formats.layout import BadRow
from tidegate.sources.reader import FileRole
from tidegate.targets.classification import labels
from tidegate.wording import count, first_lines, quote, some

DATE_CUT = "The newest rows by"
"""How the note begins that gives the dates of the splits."""
_MAX_NOTES = 10


@dataclass(frozen=True)
class SplitPlan:
    class_of: dict[str, str]
    """The class of each spelling of the label."""
    counts: dict[FileRole, Counter[str]]
    """Rows of each class in the files as given."""
    positive: str | None
    cut: Cut
    kept_for_training: frozenset[str]
    """Classes of which the cut would leave no row in train."""
    bad: tuple[BadRow, ...]
    warnings: tuple[str, ...]
    spread: Spread | None
    """The spread of a regression's label in `data.train`."""


def decide(ingestion: TableIngestion, tallies: Sequence[TableTally]) -> SplitPlan:
    """Raises the first problem in the data. The parts are in the order of files and lines."""
    data, bad = ingestion.data, tuple(tally.bad_rows(tallies))
    tally.check_bad_row_limit(data, bad)
    spellings: dict[FileRole, Counter[str]] = {"train": Counter(), "eval": Counter()}
    for part in tallies:
        spellings[part.role].update(part.labels)
    class_of = labels.classes(spellings["train"], spellings["eval"])
    counts = {role: labels.merged(found, class_of) for role, found in spellings.items()}
    on_empty = _notes_on_empty(tallies)
    _refuse_unlabelled(ingestion, tallies, counts)
    _refuse_totals(ingestion, tallies)
    spread = Spread.joined(part.spread for part in tallies if part.role == "train")
    place = f'{ingestion.place}, column "{ingestion.label}"'
    ingestion.target.refuse_unlearnable(place, counts["train"], spread)

    quantiles = tally.training_positions(tallies)
    cut = Cut.by_rank(data, quantiles) if ingestion.cuts_by_date else Cut.by_share(data)
    cut = ingestion.cut or cut
    refuse_empty_split(ingestion, cut.sizes(quantiles), quantiles)
    trained = {
        class_of[spelling]
        for part in tallies
        if part.role == "train"
        for spelling, position in part.lowest.items()
        if position < cut.validation_from and position + cut.horizon <= cut.validation_from
    }
    kept = frozenset(counts["train"].keys() - trained)

    warnings = [*on_empty, *_file_warnings(ingestion, tallies), *labels.merge_notes(class_of)]
    warnings += ingestion.target.notes(data, counts["train"], spread)
    warnings += _cut_warnings(ingestion, cut, quantiles)
    if kept:
        warnings.append(
            f"The cut would leave no row of {labels.listed_classes(kept)} to train on, so all such "
            "rows are trained on, and the metrics say nothing of them."
        )
    positive = labels.positive(data.positive, counts["train"])
    return SplitPlan(class_of, counts, positive, cut, kept, bad, tuple(warnings), spread)


def _notes_on_empty(tallies: Sequence[TableTally]) -> list[str]:
    rows: dict[FileRole, Counter[str]] = {"train": Counter(), "eval": Counter()}
    for part in tallies:
        left_out = len(part.bad) + part.unlabelled + part.outside_window
        rows[part.role][part.path] += part.rows + left_out
    return [note for each in rows.values() for note in reader.notes_on_empty(each)]


def _refuse_unlabelled(
    ingestion: TableIngestion,
    tallies: Sequence[TableTally],
    counts: Mapping[FileRole, Counter[str]],
) -> None:
    for part in tallies:
        if not counts[part.role]:
            first = next((row for p in tallies if p.role == part.role for row in p.bad), None)
            if first is None:
                raise InputError(
                    f'{part.path}, column "{ingestion.label}": no row has a label yet.\n'
                    f"Add older rows to data.{part.role}."
                )
            raise InputError(f"{first.message}\nEvery row is bad. {first.cure}.")


def _refuse_totals(ingestion: TableIngestion, tallies: Sequence[TableTally]) -> None:
    """Detects a spreadsheet's row of totals, which would ruin a regression."""
    for path, parts in itertools.groupby(tallies, key=lambda part: part.path):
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
    if ingestion.data.horizon and ingestion.cuts_by_date:
        first, last = (format_date(end(quantiles.positions)) for end in (min, max))
        raise InputError(
            f"{ingestion.place}: there is too little history for three splits that are "
            f"data.horizon ({ingestion.data.horizon}) apart. The rows whose outcome is known run "
            f"from {first} to {last}.\nAdd older rows, or shorten the horizon."
        )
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


def _file_warnings(ingestion: TableIngestion, tallies: Sequence[TableTally]) -> Iterator[str]:
    reader_notes = dict.fromkeys(note for part in tallies for note in part.notes)
    yield from first_lines(reader_notes, _MAX_NOTES, " notes like these")
    yield from first_lines(_header_warnings(ingestion, tallies), _MAX_NOTES, " such columns")
    if skipped := sum(part.unlabelled for part in tallies):
        yield f"Skipped {count(skipped, 'row')} with no label."
    if window := ingestion.window:
        rows = sum(sum(part.labels.values()) for part in tallies if part.role == "train")
        yield (
            f"data.window keeps the {count(rows, 'row')} whose {quote(window.column.name)} is "
            f"after {format_date(window.after)}."
        )


def _header_warnings(ingestion: TableIngestion, tallies: Sequence[TableTally]) -> Iterator[str]:
    data = ingestion.data
    headers = {part.path: set(map(names.fold, part.header)) for part in tallies}
    spellings = {names.fold(name): name for part in reversed(tallies) for name in part.header}
    # Eval data needs no weights and is never cut, and the reader speaks of optional columns.
    optional = [column.name for column in ingestion.columns if column.optional]
    expected = (data.weight, data.split_by, *data.ignore, *optional)
    unremarked = {names.fold(name) for name in expected if name}
    for folded, name in spellings.items():
        lacking = [path for path, header in headers.items() if folded not in header]
        if lacking and folded not in unremarked:
            yield f"Only some files have {quote(name)}. It is not in {some(lacking, 3, str)}."
    for name in data.ignore:
        if names.fold(name) not in spellings:
            # A column that has left the files is no reason to stop, but a misspelt one is in use.
            if hint := did_you_mean(name, [column.name for column in ingestion.columns]):
                raise InputError(f"data.ignore: no file has a column {quote(name)}.{hint}")
            yield f"data.ignore names {quote(name)}, which no file has."


def _cut_warnings(ingestion: TableIngestion, cut: Cut, quantiles: Quantiles) -> list[str]:
    notes = []
    if ingestion.split_by is not None and ingestion.cuts_by_date:
        held_out = f"validation from {format_date(cut.validation_from)}"
        held_out += "" if ingestion.data.eval else f", eval from {format_date(cut.eval_from)}"
        undated = " Rows without a date are trained on." if UNDATED in quantiles.positions else ""
        if cut.horizon:
            held_out += f", each after a gap of {ingestion.data.horizon}"
        notes.append(f'{DATE_CUT} "{ingestion.split_by.name}" are held out: {held_out}.{undated}')
    sizes, rows = cut.sizes(quantiles), sum(quantiles.rows)
    wanted = Cut.by_share(ingestion.data).validation_from
    # Chance alone rarely moves the share of 200 rows this far.
    if (
        rows >= 200
        and not (cut.horizon or ingestion.data.forecast)
        and abs(sizes["train"] / rows - wanted) > 0.15
    ):
        split_by = ingestion.split_by
        together = f'a value of "{split_by.name}"' if split_by else "a key or all values"
        notes.append(
            f"The train split has {sizes['train'] / rows:.0%} of the rows, not {wanted:.0%}, "
            f"because rows that share {together} stay together."
        )
    return notes
