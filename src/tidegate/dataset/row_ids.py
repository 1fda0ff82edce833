"""Row hashes that depend on the values and not on their format, and the counts of duplicates.

A change to the hashes moves rows between splits, so that the gate would compare a candidate
model with the served one on rows which the latter was trained on. A test pins them.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from tidegate import names
from tidegate.columns import COLUMN_TYPES, values
from tidegate.columns.date import dates
from tidegate.columns.number import numbers
from tidegate.columns.number.read import likely_mark
from tidegate.columns.values import Hashes, hash_numbers, hash_strings
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.records import seen_rows
from tidegate.records.dataset import SPLITS, Column, Dataset, Repeats
from tidegate.records.manifest import folder_with
from tidegate.records.seen_rows import LEARNT_SPLITS, Ids, SeenRows
from tidegate.sources import table_files
from tidegate.sources.formats.layout import FileLayout
from tidegate.sources.reader import ColumnRequest, Rows, Table
from tidegate.spellings import Mark

# Beyond this many rows, the counts are estimates. Equal rows are sampled together or not at all.
_MOST_ROWS = 1 << 20
# Twenty numbers share a factor by chance once in a million times.
_LEAST_DISTINCT = 20


def layouts(data: Data, sources: str | Sequence[str]) -> list[FileLayout]:
    request = ColumnRequest((), label=data.label, label_optional=bool(data.predict))
    return [Table.open(path, data, request).layout for path in table_files.paths(sources)]


def columns(layout: FileLayout, data: Data, added: Iterable[str] = ()) -> dict[str, str]:
    """The folded name of each column of a file that a row's fingerprint covers.

    It ignores `features`, so that editing them moves no row.
    """
    label = names.match([data.label or ""], layout.names).values()
    # Moving files among `key=value` folders must not move their rows, unless the cut is by these.
    not_stored = set(layout.names) - {*layout.stored().names, data.split_by}
    skipped = {*label, *layout.unnamed, *not_stored}
    left_out = {*map(names.fold, data.ignore), *added}
    folded = {name: names.fold(name) for name in layout.names if name not in skipped}
    return {name: fold for name, fold in folded.items() if fold not in left_out}


def added_columns(data: Data, served: str | None) -> tuple[str, ...]:
    """Today's columns that the served model's row fingerprints did not cover.

    Fingerprints leave them out, so each row keeps its split and its id. Once a column has gone
    nothing can keep them, and all of today's are used.
    """
    seen = SeenRows.find(folder_with(served, SeenRows.FILE)) if served else None
    if seen is None or not seen.columns or data.label is None or data.predict:
        return ()
    try:
        found = layouts(data, data.sources)
    except InputError:
        return ()  # ExampleGen will say what is wrong, as a step of the run.
    today = {name for layout in found for name in columns(layout, data).values()}
    return tuple(sorted(today - set(seen.columns))) if today >= set(seen.columns) else ()


def of_rows(
    table: Table, rows: Rows, added: Collection[str] = (), of_keys: Hashes | None = None
) -> Hashes:
    """The order of columns does not count, and a missing value counts as no column at all.

    `of_keys` saves hashing the key again, which is the slowest column.
    """
    types = {table.header_names[column.name]: column for column in table.request.columns}
    folded = columns(table.layout, table.data, added)
    salts = dict(zip(folded, hash_strings(pa.array(folded.values(), pa.string())), strict=True))
    total = np.zeros(len(rows.lines), np.uint64)
    for name in folded:
        text = rows.text[name]
        column = types.get(name)
        hashes = None
        if name == table.header_names.get(table.request.key or ""):
            hashes = of_keys
        elif column:
            hashes = _of_feature(column, rows.typed[column.name], text)
        if hashes is None:
            mark = likely_mark(table.file, name, text)
            coded = text.dictionary_encode()
            distinct = values.without_markers(coded.dictionary, table.data.missing)
            hashes = of_text(distinct, mark)[coded.indices.to_numpy()]
        total += np.where(hashes == 0, hashes, hash_array(hashes ^ salts[name]))
    return total


def _of_feature(column: Column, parsed: pa.Array, text: pa.Array) -> Hashes | None:
    hashes = COLUMN_TYPES[column.type].hashes(parsed, text, column)
    if hashes is None or not pc.any(left := pc.and_(hashes == 0, parsed.is_valid())).as_py():
        return hashes
    return hashes | of_text(values.only(text, left))


def with_label(of_row: Hashes, labels: pa.Array) -> Hashes:
    """A row's id. It is rehashed, so that it is independent of the row's split."""
    of_labels = hash_numbers(labels) if pa.types.is_floating(labels.type) else of_text(labels)
    ids: Hashes = hash_array(of_row ^ of_labels)
    return ids


def of_text(text: pa.Array, mark: Mark = ".") -> Hashes:
    """A value hashes as the number or date that it spells, if it does. Null is 0."""
    coded = text.dictionary_encode()
    distinct = values.composed(coded.dictionary)
    hashes = _of_parsed(distinct, mark)
    hashes |= hash_strings(pc.utf8_lower(values.only(distinct, pa.array(hashes == 0))))
    found: Hashes = np.append(hashes, np.uint64(0))[coded.indices.fill_null(-1).to_numpy()]
    return found


def _of_parsed(text: pa.Array, mark: Mark) -> Hashes:
    """Hashes the values that parse as a number or a date, and gives 0 for the others."""
    has_digit = pc.match_substring_regex(text, "[0-9\uff10-\uff19]")
    if not pc.any(has_digit).as_py():
        return np.zeros(len(text), np.uint64)
    # Float64 would round neighbouring identifiers of this length to one number.
    is_long = pc.match_substring_regex(text, r"^\d{16,}$")
    as_numbers = numbers.parse(values.only(text, pc.and_not(has_digit, is_long)), mark)
    return hash_numbers(as_numbers) | dates.hash_dates(values.only(text, as_numbers.is_null()))


def with_repeats(dataset: Dataset, examples: str, has_own_eval: bool) -> Dataset:
    if dataset.id_columns is None:
        return dataset
    splits = LEARNT_SPLITS if has_own_eval else SPLITS
    rows, held_out = sum(map(dataset.size, splits)), dataset.size("eval")
    occurrences = _id_counts(seen_rows.read_ids(examples, splits), rows).to_numpy()
    scale = rows / max(occurrences.sum(), 1)

    shared = 0.0
    # A split by date, hash or group keeps equal rows together, so only `data.eval` can overlap.
    if has_own_eval:
        of_eval = _id_counts(seen_rows.read_ids(examples, ["eval"]), held_out)
        found = np.zeros(len(of_eval), bool)
        for ids in seen_rows.read_ids(examples, LEARNT_SPLITS):
            found |= of_eval.index.isin(ids)
        shared = of_eval[found].sum() / max(of_eval.sum(), 1)
    repeats = Repeats(
        rows=rows,
        repeated=round((occurrences - 1).sum() * scale),
        with_twin=round(occurrences[occurrences > 1].sum() * scale),
        copies=round(beyond_chance(occurrences) * scale),
        eval_in_train=round(shared * held_out),
    )
    return dataset.model_copy(update={"repeats": repeats})


def _id_counts(shards: Iterable[Ids], rows: int) -> "pd.Series[int]":
    """How often each of the lowest ids occurs."""
    highest = np.uint64(min(2**64 * _MOST_ROWS // max(rows, 1), 2**64 - 1))
    kept = [np.empty(0, np.uint64), *(ids[ids <= highest] for ids in shards)]
    return pd.Series(np.concatenate(kept)).value_counts()


def beyond_chance(occurrences: npt.NDArray[np.int64]) -> float:
    """Given how often each distinct row occurs, the repeats that independent draws cannot explain.

    Let f(k) be the number of rows that occur k times. Among independent draws from any
    distribution, however few its values, k! f(k) is log-convex (by Cauchy-Schwarz), so f(k - 1)
    and f(k + 1) put a bound on f(k). Rows that were exported twice make a peak above that bound.
    """
    if len(occurrences) >= _LEAST_DISTINCT and (factor := np.gcd.reduce(occurrences)) > 1:
        return float(occurrences.sum() * (1 - 1 / factor))
    f = Counter(occurrences.tolist())
    surplus = 0.0
    for k in f.keys() - {1}:
        # A count of 0 may stand for an expected 3, and any count is off by about its root.
        bound = math.sqrt((k + 1) / k * (f[k - 1] + 3) * (f[k + 1] + 3)) + 2 * math.sqrt(f[k])
        surplus += max(0, f[k] - bound) * (k - 1)
    return surplus
