"""What `check` and a run say of how the files were read and cut."""

from collections.abc import Iterator, Sequence

from tidegate.components.tables import names
from tidegate.components.tables.splitting.counting import UNDATED, PartCounts
from tidegate.components.tables.splitting.cut import Cut, Sketch, spell_date
from tidegate.components.tables.splitting.ingestion import Ingestion
from tidegate.errors import InputError, did_you_mean
from tidegate.wording import count, first_lines, quote, some

_MAX_NOTES = 10


def on_files(ingestion: Ingestion, counted: Sequence[PartCounts]) -> Iterator[str]:
    of_reader = dict.fromkeys(note for part in counted for note in part.notes)
    yield from first_lines(of_reader, _MAX_NOTES, " notes like these")
    yield from first_lines(_on_headers(ingestion, counted), _MAX_NOTES, " such columns")
    if skipped := sum(part.unlabelled for part in counted):
        yield f"Skipped {count(skipped, 'row')} with no label."
    if window := ingestion.window:
        rows = sum(sum(part.labels.values()) for part in counted if part.source == "train")
        yield (
            f"data.window keeps the {count(rows, 'row')} whose {quote(window.column.name)} is "
            f"after {spell_date(window.after)}."
        )


def _on_headers(ingestion: Ingestion, counted: Sequence[PartCounts]) -> Iterator[str]:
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


def on_cut(ingestion: Ingestion, cut: Cut, sketch: Sketch) -> list[str]:
    notes = []
    if ingestion.split_by is not None and ingestion.cuts_by_date:
        held_out = f"validation from {spell_date(cut.validation_from)}"
        held_out += "" if ingestion.data.eval else f", eval from {spell_date(cut.eval_from)}"
        undated = " Rows without a date are trained on." if UNDATED in sketch.positions else ""
        notes.append(
            f'The newest rows by "{ingestion.split_by.name}" are held out: {held_out}.{undated}'
        )
    sizes, rows = cut.sizes(sketch), sum(sketch.rows)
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
