"""A table, read a part at a time with the settings that the served model recorded."""

import dataclasses
import functools
import os
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import hashing, names
from tidegate.beam_jobs import Pipelines, run_each
from tidegate.columns import values
from tidegate.components.monitoring.inputs import Reading, Written
from tidegate.dataset import row_ids, shards, tally
from tidegate.records import seen_rows
from tidegate.records.dataset import Spread, split_folder
from tidegate.sources import reader, table_files
from tidegate.sources.formats.layout import BadRow, FileLayout, Span
from tidegate.sources.reader import ColumnRequest, Rows, Table
from tidegate.targets import TARGETS
from tidegate.targets.classification import labels
from tidegate.wording import some

_ENCODED_CELLS = 1 << 20


@dataclasses.dataclass
class _Part:
    """What a part of a file held."""

    path: str
    columns: set[str]
    """As rows are known by them."""
    rows: int = 0
    labelled: Counter[str] = dataclasses.field(default_factory=Counter)
    spread: Spread | None = None
    bad: list[BadRow] = dataclasses.field(default_factory=list)
    notes: dict[str, None] = dataclasses.field(default_factory=dict)


def write(reading: Reading, pipelines: Pipelines) -> Written:
    work, divide = functools.partial(_write_part, reading), functools.partial(_parts, reading)
    paths = table_files.paths(reading.settings.source)
    parts = list(run_each(pipelines(), "Read", work, paths, reading.examples, divide=divide))
    bad, limit = [row for part in parts for row in part.bad], reading.settings.data.max_bad_rows
    if len(bad) > limit:
        raise tally.too_many(bad, limit)
    with_rows = {part.path for part in parts if part.rows or part.bad}
    if empty := [part.path for part in parts if part.path not in with_rows]:
        raise reader.no_rows(empty[0])

    columns = set[str]().union(*(part.columns for part in parts))
    added = _added(reading, columns)
    fields = {
        "label": reading.label,
        "spread": Spread.joined(part.spread for part in parts),
        "columns": reading.manifest.columns,
        "id_columns": sorted(columns - set(added)),
        "warnings": list(_warnings(parts, bad, added)),
    }
    labelled = sum((part.labelled for part in parts), Counter[str]())
    return Written(sum(part.rows for part in parts), labelled, fields)


def _request(reading: Reading) -> ColumnRequest:
    return ColumnRequest(reading.manifest.columns, label=reading.label, label_optional=True)


def _parts(reading: Reading, path: str) -> Iterator[tuple[FileLayout, Span]]:
    layout = Table.open(path, reading.settings.data, _request(reading)).layout
    return ((layout, span) for span in table_files.spans(layout))


def _write_part(reading: Reading, piece: tuple[FileLayout, Span]) -> _Part:
    (layout, span), data = piece, reading.settings.data
    table = Table(layout, data, _request(reading))
    part = _Part(layout.path, set(row_ids.columns(layout, data).values()))
    # A runner that repeats a part must write over its own shard.
    name = hashing.of_text(layout.path, span)[:16] + ".tfrecord"
    ids, added = [np.empty(0, np.uint64)], _added(reading, part.columns)
    with shards.writer(os.path.join(split_folder(reading.examples, "eval"), name)) as shard:
        for rows in table.read(span):
            part.bad += rows.bad
            part.notes |= dict.fromkeys(rows.notes)
            if len(part.bad) > data.max_bad_rows:
                break
            if not len(rows.lines):
                continue
            columns = pa.table(_sliced(reading, rows) | rows.typed | _labels(reading, rows, part))
            for batch in columns.to_batches(max(1, _ENCODED_CELLS // columns.num_columns)):
                for record in shards.encode(batch):
                    shard.write(record)
            content = row_ids.of_rows(table, rows, added)
            ids.append(row_ids.with_label(content, rows.typed[reading.label]))
    seen_rows.write_ids(reading.examples, "eval", name, np.concatenate(ids))
    return part


def _labels(reading: Reading, rows: Rows, part: _Part) -> dict[str, pa.Array]:
    """As examples hold them. Counts the rows into `part`."""
    task, read = reading.settings.data.task, rows.typed[reading.label]
    code, known = TARGETS[task], TARGETS[task].as_known(read, reading.manifest)
    part.rows += len(known)
    if len(given := known.drop_null()):
        found = pc.value_counts(code.spellings(given)).to_pylist()
        part.labelled.update({entry["values"]: entry["counts"] for entry in found})
        part.spread = Spread.joined([part.spread, code.spread(given)])
        labels.refuse_too_many(f'{part.path}, column "{reading.label}"', part.labelled)
    return {reading.label: known, **code.for_gate(known)}


def _sliced(reading: Reading, rows: Rows) -> dict[str, pa.Array]:
    """The columns that only slices need, as text."""
    wanted = [name for name in reading.settings.sliced if not names.match([name], list(rows.typed))]
    spelt = names.match(wanted, list(rows.text))
    return {
        name: values.composed(values.without_markers(rows.text[own])) for name, own in spelt.items()
    }


def _added(reading: Reading, columns: set[str]) -> list[str]:
    return sorted(columns - set(reading.known_by)) if reading.known_by else []


def _warnings(parts: Sequence[_Part], bad: Sequence[BadRow], added: list[str]) -> Iterator[str]:
    yield from dict.fromkeys(note for part in parts for note in part.notes)
    if bad:
        yield tally.set_aside_note(bad, "left out")
    if added:
        yield f"The input has columns that the model's training data lacked: {some(added)}."
