"""The scale of 12% in a column that also has bare numbers: 0.12 beside fractions, or else 12."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.columns.cells import Cells, SourceFile, once_per_file
from tidegate.columns.number import numbers


def suffixes(cells: Cells) -> dict[str, float]:
    """The column's own, or else the one that puts these cells' percentages on the file's scale."""
    if cells.column.suffixes or b"%" not in bytes(cells.text.buffers()[2] or b""):
        return cells.column.suffixes
    return {"%": 0.01} if _are_beside_fractions(cells.file, cells.name) else {}


@once_per_file
def _are_beside_fractions(file: SourceFile, name: str) -> bool:
    """Judged up to the first block that has a percentage, so that all workers agree."""
    bare = None
    for text in file.column_blocks(name):
        is_percentage = pc.match_substring(text, "%")
        bare = _usual_size(text.filter(pc.invert(is_percentage))) or bare
        if percentage := _usual_size(text.filter(is_percentage)):
            # Halfway, in ratio, between the two scales.
            return bare is not None and bare < percentage / 10
    return False


def _usual_size(text: pa.Array) -> float | None:
    parsed = numbers.parse_either_way(values.without_markers(text)).drop_null().to_numpy()
    sizes = abs(parsed[parsed != 0])
    return float(np.median(sizes)) if len(sizes) else None
