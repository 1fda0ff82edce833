"""Recognises and parses a column of numbers, and infers its decimal mark.

A column of digits is not always numeric: it may hold identifiers, codes or dates.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.columns.cells import LABEL_CURE, Cells, SourceFile, once_per_file
from tidegate.columns.date.read import are_numbered
from tidegate.columns.number import numbers, percents, spans
from tidegate.columns.roles import (
    FEW,
    VERSION_WORDS,
    ColumnSample,
    Role,
    all_match,
    matching,
    mostly,
)
from tidegate.columns.values import Floats
from tidegate.records.dataset import Column
from tidegate.spellings import MARKS, Mark, read_number
from tidegate.wording import quote, some

_IDENTIFIER_WORDS = {"id", "uuid", "guid", "key"}
_CODE_WORDS = {
    "id",
    "code",
    "zip",
    "zipcode",
    "postcode",
    "postal",
    "plz",
    "sku",
    "ean",
    "upc",
    "gtin",
    "isbn",
    "barcode",
}
_MAGNITUDES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9, "T": 1e12}
_SUFFIX = r"^[^A-Za-z\d]*(?:\d[^A-Za-z:/-]*)?\d ?(?P<suffix>[A-Za-z°µ][A-Za-z°µ²³/]{0,9})$"
_NINES = r"^-?9{2,}(\.9*0?)?$"
_SPAN = "a time of day or a duration, in seconds"
_OFTEN, _LEAST_REPEATS = 0.02, 5

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_POINT: Mark = "."
_SET_DECIMAL = 'Set data.decimal to "." or ",", whichever is the decimal mark.'


def recognise(sample: ColumnSample) -> Role | None:
    if sample.source_type is not None and values.is_time_span(sample.source_type):
        return Role("number", _SPAN)
    if clock := spans.clock_of(sample.present):
        role = mostly("number", sample.present, spans.seconds(sample.present, clock), False)
        return role and dataclasses.replace(role, reason=_SPAN).with_missing(sample.name)
    parsed = numbers.parse_either_way(sample.present)
    # Few distinct numbers and some words, such as 1, 2, 3+ or none, are levels of a category.
    may_be_levels = pc.count_distinct(parsed).as_py() <= FEW
    role = mostly("number", sample.present, parsed, may_be_levels)
    if parsed.null_count and (suffixed := _with_suffixes(sample)):
        return suffixed
    if role is None:
        return None
    numeric_text = sample.present.filter(parsed.is_valid())
    if are_numbered(dataclasses.replace(sample, present=numeric_text)):
        return dataclasses.replace(role, kind="date").with_missing(sample.name)
    if all_match(numeric_text.unique(), r"^\d+(\.0)?$"):
        other = _integer_code(sample, numeric_text)
    else:
        other = _dotted_code(sample, numeric_text)
    return other or _measurement(sample, role, numeric_text, parsed.drop_null().to_numpy())


def _integer_code(sample: ColumnSample, present: pa.Array) -> Role | None:
    distinct = present.unique()
    floats = distinct.cast(pa.float64()).to_numpy()
    word = sample.last_word
    is_code = len(matching(distinct, r"^0\d")) > 0 or word in _CODE_WORDS or floats.min() >= 1e14
    if sample.source_type is not None and sample.is_text:
        # A typed source stores codes as text, but it may also store a measurement that way.
        widths = pc.utf8_length(distinct).unique().to_pylist()
        is_code |= len(distinct) <= FEW or (len(widths) == 1 and widths[0] >= 5)
    if len(distinct) == len(present) >= FEW and np.ptp(floats) < 1.2 * sample.rows:
        return Role("identifier", "it numbers the rows", can_be_key=sample.is_complete)
    if word in _IDENTIFIER_WORDS and len(distinct) == len(present):
        return Role("identifier", "an identifier", can_be_key=sample.is_complete)
    return _code(sample, distinct, len(present)) if is_code else None


def _dotted_code(sample: ColumnSample, numeric_text: pa.Array) -> Role | None:
    """Recognises codes such as 045.1 and 045.10, which would be equal as numbers."""
    distinct = numeric_text.unique()
    if not sample.is_text or not all_match(distinct, r"^\d+(\.\d+)?$"):
        return None
    padded = matching(distinct, r"^0\d")
    # An instrument that pads its measurements gives them all the same decimals.
    decimals = pc.utf8_length(pc.replace_substring_regex(distinct, r"^\d+", ""))
    looks_coded = len(padded) and len(decimals.unique()) > 1
    if not looks_coded and sample.last_word not in _CODE_WORDS | VERSION_WORDS:
        return None
    return _code(sample, distinct, len(numeric_text), verbatim=True)


def _code(sample: ColumnSample, distinct: pa.Array, rows: int, **settings: bool) -> Role:
    if len(distinct) > max(FEW, rows / 2):
        return Role("identifier", "a code that rarely repeats", can_be_key=sample.is_complete)
    padded = matching(distinct, r"^0\d")
    example = quote((padded if len(padded) else distinct)[0].as_py())
    return Role("code", f"codes such as {example}, not quantities", settings=settings)


def _with_suffixes(sample: ColumnSample) -> Role | None:
    """Amounts such as $12.3M, or 72 kg. Seats such as 12B and sizes such as 4K are categories."""
    distinct = sample.present.unique()
    suffixed = matching(distinct, _SUFFIX)
    if not len(suffixed) or len(distinct) <= FEW:
        return None
    suffixes = sorted(pc.extract_regex(suffixed, _SUFFIX).field("suffix").unique().to_pylist())
    if _MAGNITUDES.keys() >= set(suffixes) and len(matching(suffixed, r"[.,$€£¥₹]")):
        factors = _MAGNITUDES
    elif len(suffixes) == 1 and len(suffixed) >= 0.9 * len(distinct):
        factors = {suffixes[0]: 1.0}
    elif len(suffixed) >= 0.9 * len(distinct) and len(matching(suffixed, r"\d[.,]\d|\d ")) > FEW:
        cure = "list it as a number, with `suffixes` to say what each multiplies it by"
        return Role("other", f"numbers in several units ({some(suffixes)}): {cure}")
    else:
        return None
    bare, _ = numbers.without_suffixes(sample.present, factors)
    role = mostly("number", bare, numbers.parse_either_way(bare), may_be_levels=False)
    if role is None or len(matching(suffixed, r"^0\d")):
        return None
    settings: dict[str, Any] = {"suffixes": {suffix: int(n) for suffix, n in factors.items()}}
    settings |= {"missing": list(role.placeholders)} if role.placeholders else {}
    settings |= {"decimal": ","} if numbers.detect_mark(bare) == "," else {}
    reason = f"amounts such as {quote(suffixed[0].as_py())}"
    return Role("number", reason, settings=settings, words=role.words).with_missing(sample.name)


def _measurement(sample: ColumnSample, role: Role, numeric_text: pa.Array, floats: Floats) -> Role:
    settings = _decimal(numeric_text) if sample.is_text and not sample.dialect.decimal else {}
    nines = matching(numeric_text.unique(), _NINES).cast(pa.float64()).to_pylist()
    stand_ins, warning = [], ""
    for number in sorted({*nines, floats.min(), floats.max()} - {0}):
        others = floats[floats != number]
        repeats, gap = len(floats) - len(others), _gap(number, others)
        if repeats < 2 or not gap:
            continue
        is_often = repeats >= max(_LEAST_REPEATS, _OFTEN * len(floats))
        is_often &= len(np.unique(others)) > FEW
        if number in nines and number < 0:
            is_stand_in = gap > 1 or others.min() >= 0
        elif number < 0 <= others.min():
            is_stand_in = is_often and gap > 0.1
        else:
            # A credit limit, a full battery or a year's warranty also stands apart from the rest.
            is_odd = number in nines or number * np.median(others) < 0
            is_stand_in = is_often and gap > (1 if is_odd else 5)
        if is_stand_in:
            stand_ins.append(np.format_float_positional(number, trim="-"))
        elif (is_often or number in nines) and gap > 1:
            # It is as likely a cap, such as "99999 or more", which is worth knowing.
            side = "above" if number > others.max() else "below"
            warning = (
                f"{quote(sample.name)} has {number:g}, far {side} its other values. If that means "
                '"unknown", list it in the feature\'s `missing`.'
            )
    role = dataclasses.replace(role, settings=settings, warning=warning)
    return role.with_missing(sample.name, stand_ins)


def _decimal(numeric_text: pa.Array) -> dict[str, Any]:
    """Records an inferred decimal mark, since next week's file may not prove it."""
    mark = numbers.detect_mark(numeric_text)
    ambiguous = numeric_text.filter(numbers.ambiguous(numeric_text))
    is_needed = len(ambiguous) if mark == "," else len(matching(ambiguous, ","))
    if mark and is_needed and not numbers.parse(numeric_text, mark).null_count:
        return {"decimal": mark}
    return {}


def _gap(number: float, others: Floats) -> float:
    """How far a value lies outside the range of the others, in widths of that range."""
    gap = max(others.min() - number, number - others.max(), 0) if len(others) else 0
    return float(gap and gap / (np.ptp(others) or np.finfo(np.float32).tiny))


def infer_format(first: Cells, others: Iterator[Cells]) -> dict[str, Any]:
    file = first.file
    known = first.setting("decimal")[0] or _first_block_mark(file, first.name) or _file_mark(file)
    separator = file.layout.separator if known else None
    found: dict[str, Any] = {"decimal": known or ".", "separator": separator}
    found |= {"missing": first.missing, "suffixes": percents.suffixes(first)}
    if not first.column.suffixes and (clock := spans.clock_of(first.text)):
        return found | {"clock": clock}
    for block in () if first.is_label else first.searched(others):
        text = values.without_markers(block, first.missing)
        floats = numbers.parse(text, known or _POINT).drop_null().to_numpy()
        found["centre"] = _centre(floats, first.column)
        # A column may start out empty, and an operand may grow.
        if found["centre"] is not None or (len(floats) and not first.column.is_operand):
            break
    return found


def _centre(floats: Floats, column: Column) -> float | None:
    """A round number near the values, if float32 would blur them."""
    floats = floats[abs(floats) <= _FLOAT32_MAX]
    low, middle, high = np.quantile(floats, [0.05, 0.5, 0.95]) if len(floats) else (0, 0, 0)
    step, spread = float(np.spacing(np.float32(abs(middle)))), high - low
    # Far from zero, or in a difference, the cents count. In a price of millions they do not.
    loses_cents = step > 0.005 and (column.is_operand or abs(middle) > 10 * spread)
    is_blurred = (loses_cents or step > spread / 1000 > 0) and np.any(np.float32(floats) != floats)
    if (column.precision or ("float64" if is_blurred else "float32")) == "float32":
        return None
    # Rounded to the spread, so that it is no one row's value.
    grain = 2.0 ** np.ceil(np.log2(spread or step))
    return float(np.round(middle / grain) * grain)


def parse(cells: Cells) -> tuple[pa.Array, pa.Array]:
    text = values.without_markers(cells.text, cells.missing)
    parsed = None if cells.typed is None else values.as_numbers(cells.typed, text)
    if parsed is None:
        parsed = _from_text(cells, text)
    elif parsed.null_count > text.null_count:
        # A workbook or JSON may hold some of a column's numbers as text.
        parsed = pc.coalesce(parsed, _from_text(cells, values.only(text, parsed.is_null())))
    fits = pc.less_equal(pc.abs(parsed), _FLOAT32_MAX).fill_null(False)
    is_wrong = pc.and_not(text.is_valid(), fits)
    if cells.missing:
        parsed = values.only(parsed, pc.invert(pc.is_in(parsed, value_set=_sentinels(cells))))
    return parsed, is_wrong


def problem(value: str, cells: Cells) -> tuple[str, str]:
    shown = quote(value)
    if cells.is_label and _is_missing(value, cells):
        return f"the label is missing{f' ({shown})' * bool(value)}", LABEL_CURE
    readings = [number for mark in MARKS if (number := read_number(value, mark)) is not None]
    if value.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return f"{shown} is infinite", "Give a finite number or leave it empty"
    if readings and abs(readings[0]) > _FLOAT32_MAX:
        return f"{shown} is too large for a model, whose limit is 3.4e38", "Rescale the column"
    setting, key = cells.setting("decimal")
    if readings and setting:
        return f'{shown} has another decimal mark than {key} ("{setting}")', f"Correct it or {key}"
    if readings:
        return f"{shown} has another decimal mark than the rest of the column", "Correct it"
    return f"{shown} is not a number", f"Correct it{cells.if_missing(value)}"


def hashes(parsed: pa.Array, text: pa.Array, column: Column) -> values.Hashes:
    return values.hash_numbers(parsed)


def _sentinels(cells: Cells) -> pa.Array:
    """The missing markers as numbers, since pandas writes -999 as -999.0."""
    return numbers.parse_either_way(pa.array(cells.missing, pa.string())).drop_null()


def _is_missing(value: str, cells: Cells) -> bool:
    text = values.without_markers(pa.array([value]), cells.missing)
    return bool(text.null_count) or numbers.parse_either_way(text)[0] in list(_sentinels(cells))


def _from_text(cells: Cells, text: pa.Array) -> pa.Array:
    column = cells.column
    if column.clock or spans.are_in_seconds(text):
        return pc.coalesce(spans.seconds(text, column.clock or "h:m"), numbers.parse(text, _POINT))
    if suffixes := percents.suffixes(cells):
        bare, factors = numbers.without_suffixes(text, suffixes)
        return pc.multiply(numbers.parse(bare, _mark(cells, bare)), factors)
    parsed = numbers.parse(text, _mark(cells, text))
    if parsed.null_count == text.null_count:
        return parsed
    # SQLite and MySQL store as 0 and 1 what other sources spell out.
    truths = pc.index_in(pc.ascii_lower(text), value_set=pa.array(["false", "true"]))
    return pc.coalesce(parsed, truths.cast(pa.float64()))


def likely_mark(file: SourceFile, name: str, text: pa.Array) -> Mark:
    """For hashing a column that no feature reads, where a wrong guess does no harm."""
    own = _first_block_mark(file, name) or numbers.detect_mark(text)
    return own or _file_mark(file) or file.data.decimal or _POINT


def _mark(cells: Cells, text: pa.Array) -> Mark:
    column, file = cells.column, cells.file
    setting: Mark | None = cells.setting("decimal")[0]
    if setting:
        return setting
    # A file with another separator comes from another program, which may have another mark.
    recorded = column.decimal if column.separator == file.layout.separator else None
    mark = _checked_mark(cells, text, recorded) if numbers.has_marks(text) else _POINT
    if cells.is_scored and column.decimal:
        # Scored alone, such a row would be read the other way. Both must agree.
        why = f'only other values of this file say that its decimal mark is "{mark}"'
        if recorded not in (None, mark):
            _refuse_ambiguous(cells, text, why)
        elif recorded is None and mark == ",":
            _refuse_ambiguous(cells, values.only(text, _assumes_point(file, text)), why)
    return mark


def _checked_mark(cells: Cells, text: pa.Array, fallback: Mark | None) -> Mark:
    """The column's mark. Raises if these values need an unknown one, or disprove a guess."""
    mark, is_assumed = _column_mark(cells.file, cells.name, fallback)
    if mark is None:
        _refuse_ambiguous(cells, text, "nothing in the file settles it")
    elif is_assumed and numbers.detect_mark(text) not in (None, mark):
        unread = pc.and_(text.is_valid(), numbers.parse(text, mark).is_null())
        row = max(0, pc.index(unread, True).as_py())
        problem = (
            f'{quote(text[row].as_py())} has another decimal mark than "{mark}", which the rows '
            f"above were read with.\n{_SET_DECIMAL}"
        )
        raise cells.ambiguity(row, problem, "decimal")
    return mark or _POINT


@once_per_file
def _column_mark(file: SourceFile, name: str, fallback: Mark | None) -> tuple[Mark | None, bool]:
    """The column's mark, from the first block that needs one, and whether it is a guess."""
    for text in file.column_blocks(name):
        if shown := numbers.detect_mark(text):
            return shown, False
        if len(ambiguous := text.filter(numbers.ambiguous(text))):
            usual = _POINT if pc.all(_assumes_point(file, ambiguous)).as_py() else None
            if assumed := _file_mark(file) or fallback or usual:
                return assumed, True
    return None, False


@once_per_file
def _first_block_mark(file: SourceFile, name: str) -> Mark | None:
    return numbers.detect_mark(next(file.column_blocks(name)))


@once_per_file
def _file_mark(file: SourceFile) -> Mark | None:
    """The mark that the first blocks of all numeric columns prove, if they agree."""
    shown = {_first_block_mark(file, name) for name in file.number_columns} - {None}
    return shown.pop() if len(shown) == 1 else None


def _assumes_point(file: SourceFile, text: pa.Array) -> pa.Array:
    """Which values are assumed to have a decimal point, judging by the separator alone.

    Commas between fields mean decimal points, and semicolons often mean decimal commas.
    """
    if file.layout.separator in ",;":
        return pa.repeat(file.layout.separator == ",", len(text))
    return pc.invert(pc.match_substring(text, ","))


def _refuse_ambiguous(cells: Cells, text: pa.Array, why: str) -> None:
    if (row := pc.index(numbers.ambiguous(text), True).as_py()) >= 0:
        value = text[row].as_py()
        readings = (read_number(value, mark) for mark in MARKS)
        if len(shown := [f"{number:g}" for number in readings if number is not None]) == 2:
            problem = f"{quote(value)} could be {' or '.join(shown)}, and {why}.\n{_SET_DECIMAL}"
            raise cells.ambiguity(row, problem, "decimal")
