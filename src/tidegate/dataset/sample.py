"""A bounded, uniform sample of the training data, as text."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from tidegate import names
from tidegate.columns import values
from tidegate.config import Data
from tidegate.dataset import splits, tally
from tidegate.sources import reader, table_files
from tidegate.sources.formats.layout import BadRow, FileLayout, Span
from tidegate.sources.reader import ColumnRequest, Table
from tidegate.spellings import LOOK_MISSING
from tidegate.targets import TARGETS
from tidegate.targets.classification import labels

_MAX_ROWS, _MAX_CELLS, _MAX_TEXT_BYTES = 50_000, 2_000_000, 32 << 20
_DRAW, _BYTES = " draw", " bytes"


@dataclass(frozen=True)
class TextSample:
    layout: FileLayout
    """The layout of the first file."""
    columns: dict[str, pa.Array]
    rows: int
    """The number of rows in all the training data."""
    lacking: dict[str, str]
    """For a column that some train or eval file lacks, the first such file."""
    types: dict[str, pa.DataType]
    """The Arrow type of each column whose source has types."""


def draw(data: Data) -> TextSample:
    """The same rows give the same sample, whatever their format and division into files."""
    request = ColumnRequest((), data.key, data.label)
    train = [Table.open(path, data, request).layout for path in table_files.paths(data.sources)]
    held_out = table_files.paths(data.eval) if data.eval else []
    wanted: list[str] = []
    for layout in train:
        known = set(names.match(wanted, layout.names).values())
        wanted += [name for name in layout.names if name not in known]
    lacking: dict[str, str] = {}
    for layout in [*train, *(Table.open(path, data, request).layout for path in held_out)]:
        for name in set(wanted) - names.match(wanted, layout.names).keys():
            lacking.setdefault(name, layout.path)

    limit = min(_MAX_ROWS, _MAX_CELLS // len(wanted))
    kept: list[pa.Table] = []
    bad: list[BadRow] = []
    types: dict[str, pa.DataType] = {}
    rows, share = 0, 1.0
    for layout in train:
        header_names = names.match(wanted, layout.names)
        for block in table_files.read(layout, Span()):
            bad += block.bad
            if len(bad) > data.max_bad_rows:
                raise tally.too_many_bad_rows(bad, data.max_bad_rows)
            for name, own in header_names.items():
                # A block may happen to hold none of a column's numbers.
                if own in block.typed and values.is_text(types.get(name, pa.null())):
                    types[name] = block.typed[own].type
            table = pa.table({name: block.columns[own] for name, own in header_names.items()})
            if data.label is not None:
                table = _labelled(table, data, layout.path)
            # A fixed stride would alias with periodic data.
            draws = splits.of_hashes(hash_array(np.arange(rows, rows + len(table))))
            rows += len(table)
            table = table.append_column(_DRAW, pa.array(draws)).filter(draws < share)
            sizes = sum(pc.binary_length(table[name]).to_numpy() for name in header_names)
            kept.append(table.append_column(_BYTES, pa.array(sizes, pa.int64())))
            while sum(map(len, kept)) > limit or _text_bytes(kept) > _MAX_TEXT_BYTES:
                share /= 2
                kept = [part.filter(pc.less(part[_DRAW], share)) for part in kept]
    if not rows:
        raise tally.too_many_bad_rows(bad, 0) if bad else reader.no_rows(train[0].path)
    whole = pa.concat_tables(kept, promote=True)
    # A column that only files without rows have is in no block.
    held = [name for name in wanted if name in whole.column_names]
    columns = {name: whole[name].combine_chunks().fill_null("") for name in held}
    return TextSample(train[0], columns, rows, lacking, types)


def _text_bytes(parts: list[pa.Table]) -> int:
    return sum(pc.sum(part[_BYTES], min_count=0).as_py() for part in parts)


def _labelled(table: pa.Table, data: Data, path: str) -> pa.Table:
    """Raises if the label has too many classes, and leaves out the rows that a run would skip."""
    (label,) = names.match([data.label or ""], table.column_names).values()
    # Whether NA is a class is not decided until the sample is drawn.
    keep = ("NA",) if data.label_not_missing is None else data.label_not_missing
    spellings = values.without_markers(table[label].combine_chunks(), keep=(*keep, *LOOK_MISSING))
    classes = TARGETS[data.task].spellings(spellings).unique().drop_null()
    labels.refuse_too_many(f'{path}, column "{label}"', classes.to_pylist())
    return table.filter(spellings.is_valid()) if data.unlabelled == "skip" else table
