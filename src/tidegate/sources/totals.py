"""Finds the rows of totals and averages that a report has among its data, and at its foot.

A caption alone proves nothing, since "Average" is also a rating and "Total loss" a kind of claim.
So such a row must also hold the sums or the means of the rows that it would sum up.
"""

import collections
import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.columns.number import numbers
from tidegate.columns.values import Floats
from tidegate.sources.formats.layout import Block, Mask

_SUMS = r"(sub|grand|sous)?-?total(s|e|es)?|totaal|suma?|\w*summe|gesamt\w*|\w*ergebnis"
_MEANS = "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio"
_OTHERS = r"median|min(imum)?|max(imum)?|count|std(ev)?|st\.? ?dev"
_CAPTION = rf"(?i)^(.{{1,60}}[ (])?({_SUMS}|{_MEANS})([ :.)].{{0,60}})?$|^[合总小][计計]$"
_OTHER_CAPTION = rf"(?i)^({_OTHERS})[:.]?$"
# What every caption contains, which is much quicker to search for.
_HINTS = (
    *(b"tota", b"sum", b"gesamt", b"ergebnis", b"aver", b"avg", b"mean", b"mittelw", b"durchs"),
    *(b"moyen", b"promed", "计".encode(), "計".encode()),
)
# With this many captions and no sum among them, they are values.
_ENOUGH = 50


@dataclass(frozen=True)
class _Mark:
    """A place between rows, with the sums and counts of each column's numbers above it."""

    sums: Floats
    counts: Floats
    rows: int
    line: int = 0
    column: int = -1
    """That of the caption, if the mark is a row that has one."""
    cells: tuple[str, ...] = ()
    ranges: Floats | float = 0.0
    """How widely each column's numbers vary, as far as they have been read."""


def may_be_in(block: Block) -> bool:
    return bool(len(block.lines)) and bool((_captions(block, _CAPTION) >= 0).any())


def lines(blocks: Iterable[Block]) -> list[int]:
    marks: list[_Mark] = []
    statistics: set[int] = set()
    end: _Mark | None = None
    for block in blocks:
        end = end or _Mark(np.zeros(len(block.columns)), np.zeros(len(block.columns)), 0)
        marks = marks or [end]
        captions = _captions(block, _CAPTION)
        is_statistic = _captions(block, _OTHER_CAPTION, hinted=False) >= 0
        statistics.update(block.lines[is_statistic].tolist())
        is_data = (captions < 0) & ~is_statistic
        held = np.column_stack([_numbers(column) for column in block.columns.values()])
        is_counted = np.isfinite(held) & is_data[:, None]
        sums = end.sums + np.where(is_counted, held, 0).cumsum(axis=0)
        counts, rows = end.counts + is_counted.cumsum(axis=0), end.rows + is_data.cumsum()
        highest = held.max(axis=0, where=is_counted, initial=-np.inf)
        ranges = np.maximum(end.ranges, highest - held.min(0, where=is_counted, initial=np.inf))
        for row in np.flatnonzero(captions >= 0).tolist():
            cells = tuple(column[row].as_py() for column in block.columns.values())
            above = sums[row].copy(), counts[row].copy(), rows[row]
            marks.append(_Mark(*above, int(block.lines[row]), captions[row], cells, ranges))
            if len(marks) == _ENOUGH and not _summing([*marks, marks[-1]]):
                return []
        end = _Mark(sums[-1], counts[-1], rows[-1], ranges=ranges) if len(rows) else end
    found = _summing([*marks, end]) if end else set()
    # A minimum or a count is taken to belong with the total that it stands beside.
    while beside := {line + step for line in found for step in (-1, 1)} & statistics - found:
        found |= beside
    return sorted(found)


def _captions(block: Block, pattern: str, hinted: bool = True) -> np.typing.NDArray[np.int64]:
    """For each row, the place of the column that has such a caption, or -1."""
    places = np.full(len(block.lines), -1)
    for place, column in enumerate(block.columns.values()):
        if not hinted or _has_hint(bytes(column.buffers()[2] or b"").lower()):
            places[_mask(pc.match_substring_regex(column, pattern)) & (places < 0)] = place
    if len(rows := np.flatnonzero(places >= 0)):
        # A row of data fills its columns of text, and one of totals has little more than a caption.
        cells = [column.take(rows) for column in block.columns.values()]
        blank = sum(_mask(pc.equal(each, "")).astype(int) for each in cells)
        words = len(cells) - blank - sum(np.isfinite(_numbers(each)).astype(int) for each in cells)
        places[rows[(blank == 0) & (words > 2)]] = -1
    return places


def _has_hint(characters: bytes) -> bool:
    """Searches for each byte first, which is many times quicker than for a word."""
    return any(all(b in characters for b in hint) and hint in characters for hint in _HINTS)


def _summing(marks: list[_Mark]) -> set[int]:
    """The lines that sum up others, where most rows of their shape do."""
    runs = [list(run) for _, run in itertools.groupby(marks, lambda mark: mark.rows)]
    previous: dict[int, _Mark] = {}
    verdicts = collections.defaultdict(list)
    for index, run in enumerate(runs):
        for mark in (mark for mark in run if mark.line):
            neighbours = [each[0] for each in runs[max(0, index - 1) : index + 2]]
            ends = [marks[0], marks[-1], *neighbours, previous.get(mark.column, marks[0])]
            pairs = [(marks[0], marks[-1]), *((mark, other) for other in ends)]
            kind = mark.column, tuple(map(bool, mark.cells))
            verdicts[kind].append((mark.line, _sums_up(mark.cells, pairs, marks[-1].ranges)))
        previous |= {mark.column: mark for mark in run}
    found: set[int] = set()
    for (_, filled), each in verdicts.items():
        if 2 * sum(sums_up for _, sums_up in each) > len(each):
            # Those with the same blanks are totals too: of one row, or of rows that are hidden.
            found.update(line for line, sums_up in each if sums_up or not all(filled))
    return found


def _sums_up(
    cells: tuple[str, ...], pairs: list[tuple[_Mark, _Mark]], ranges: Floats | float
) -> bool:
    """Whether half of the numbers are the sums or means between one pair, as far as they go."""
    text = pa.array(cells)
    held = _numbers(text)
    decimals = pc.utf8_length(pc.replace_substring_regex(text, r"^.*?(?:[.,](\d+))?\D*$", r"\1"))
    slack = 0.5 * 10.0 ** -decimals.to_numpy() + 1e-9 * abs(held)
    is_evidence = np.isfinite(held) & (held != 0)
    # A small whole number is often the rounded mean by chance, and a constant always is.
    can_be_mean = slack < np.minimum(abs(held) / 100, ranges / 50)
    for one, other in pairs:
        first, last = sorted((one, other), key=lambda mark: mark.rows)
        sums, counts = last.sums - first.sums, last.counts - first.counts
        is_sum = abs(held - sums) <= slack
        is_mean = (abs(held - sums / np.maximum(counts, 1)) <= slack) & can_be_mean
        fits = ((is_sum | is_mean) & is_evidence & (counts > 1)).sum()
        if fits and 2 * fits >= is_evidence.sum():
            return True
    return False


def _numbers(text: pa.Array) -> Floats:
    written = values.without_markers(text)
    parsed = numbers.parse(written, numbers.detect_mark(written) or ".")
    found: Floats = parsed.to_numpy(zero_copy_only=False)
    return found


def _mask(where: pa.Array) -> Mask:
    mask: Mask = where.to_numpy(zero_copy_only=False)
    return mask
