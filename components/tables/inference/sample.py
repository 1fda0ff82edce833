"""A bounded sample of the training data as text, drawn evenly from all of it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from tidegate.components.tables import names, reader
from tidegate.components.tables.formats import blocks
from tidegate.components.tables.formats.layout import FileLayout, Span
from tidegate.components.tables.inference import labels
from tidegate.components.tables.parsing import values
from tidegate.components.tables.reader import ColumnRequest, Table
from tidegate.components.tables.splitting import bad_rows, cut
from tidegate.config import Data

_MAX_ROWS, _MAX_CELLS = 50_000, 2_000_000
_DRAW = " draw"


@dataclass(frozen=True)
class TextSample:
    layout: FileLayout
    """Of the first file."""
    columns: dict[str, pa.Array]
    rows: int
    """In all the training data."""
    lacking: dict[str, str]
    """For a column that some train or eval file lacks, the first such file."""


def draw(data: Data) -> TextSample:
    """The same rows give the same sample, however they are spelt or packed."""
    request = ColumnRequest((), data.key, data.label)
    train = [Table.open(path, data, request).layout for path in reader.paths(data.train)]
    held_out = reader.paths(data.eval) if data.eval else []
    wanted = train[0].names
    lacking: dict[str, str] = {}
    for layout in [*train, *(Table.open(path, data, request).layout for path in held_out)]:
        for name in set(wanted) - names.match(wanted, layout.names).keys():
            lacking.setdefault(name, layout.path)

    limit = min(_MAX_ROWS, _MAX_CELLS // len(wanted))
    kept: list[pa.Table] = []
    bad: list[blocks.BadRow] = []
    rows, share = 0, 1.0
    for layout in train:
        spelt = names.match(wanted, layout.names)
        for block in blocks.read(layout, Span()):
            bad += block.bad
            if len(bad) > data.max_bad_rows:
                raise bad_rows.too_many(bad, data.max_bad_rows)
            if data.label is not None:
                (label,) = names.match([data.label], layout.names).values()
                spellings = values.without_markers(block.columns[label].unique()).drop_null()
                labels.refuse_too_many(f'{layout.path}, column "{label}"', spellings.to_pylist())
            # A stride would fall in step with data that has a period.
            draws = cut.spread(hash_array(np.arange(rows, rows + len(block.lines))))
            rows += len(block.lines)
            table = pa.table({**{n: block.columns[spelt[n]] for n in spelt}, _DRAW: draws})
            kept.append(table.filter(pc.less(table[_DRAW], share)))
            while sum(map(len, kept)) > limit:
                share /= 2
                kept = [part.filter(pc.less(part[_DRAW], share)) for part in kept]
    if not rows:
        raise bad_rows.too_many(bad, 0) if bad else reader.no_rows(train[0].path)
    whole = pa.concat_tables(kept, promote=True)
    columns = {name: whole[name].combine_chunks().fill_null("") for name in wanted}
    return TextSample(train[0], columns, rows, lacking)
