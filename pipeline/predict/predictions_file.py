"""The file that `predict` writes: CSV or Parquet, whole or not at all."""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from tidegate import files
from tidegate.errors import InputError

_OTHER_FORMATS = (".gz", ".zip", ".tsv", ".json", ".jsonl", ".xls", ".xlsx", ".yaml", ".yml")

# Spreadsheets take the full-width signs for the plain ones.
_FORMULA = r"^([\t\r]|\s*[=+\-@＝＋－＠])"
_NUMBER_OR_SIGN = r"^[+-]([.,]?\d[\d.,]*([eE][+-]?\d+)?%?)?$"


def check_target(out: str) -> None:
    """Refuses a name that is misleading."""
    if out.lower().endswith(_OTHER_FORMATS):
        raise InputError(f"--out {out}: predict writes CSV or Parquet. End it in .csv or .parquet.")
    if not os.path.basename(out) or (os.path.exists(out) and not os.path.isfile(out)):
        raise InputError(f"--out {out} is not a file. Name one, such as predictions.csv.")


def write(out: str, batches: Iterable[pa.RecordBatch], verbatim: bool) -> int:
    """Takes at least one batch. Returns how many cells it kept from being run as formulas."""
    with _whole(out) as stream:
        if out.lower().endswith((".parquet", ".pq")):
            _write_parquet(stream, iter(batches))
            return 0
        return _write_csv(stream, batches, verbatim)


@contextlib.contextmanager
def _whole(out: str) -> Iterator[BinaryIO]:
    remote = files.is_remote(out)
    target = Path(tempfile.gettempdir(), "predictions") if remote else Path(out).resolve()
    # Hidden, so that it is not taken for input if it lies among the input's files.
    draft = target.with_name(f".tidegate-{uuid.uuid4().hex[:8]}.tmp")
    try:
        stream = files.open_write(str(draft))
    except OSError as error:
        raise InputError(
            f"--out {out} cannot be written: {error.strerror}. Choose another."
        ) from None
    try:
        with stream:
            yield stream
        if remote:
            files.copy(str(draft), out)
        else:
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _write_parquet(stream: BinaryIO, batches: Iterator[pa.RecordBatch]) -> None:
    first = next(batches)
    with parquet.ParquetWriter(stream, first.schema) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)


def _write_csv(stream: BinaryIO, batches: Iterable[pa.RecordBatch], verbatim: bool) -> int:
    # pyarrow 10's writer quotes all text. Python's took a third longer, and leaves a carriage
    # return or a semicolon unquoted, after which a spreadsheet would run "x;=1" as a formula.
    neutralised = 0
    for cells in _with_header(batches):
        fields = []
        for column in cells:
            text = column.cast(pa.string()).fill_null("")
            if pa.types.is_string(column.type):
                text, changed = (text, 0) if verbatim else _neutralised(text)
                neutralised += changed
                text = _quoted(text)
            fields.append(text)
        lines = pc.binary_join_element_wise(*fields, ",").to_numpy(zero_copy_only=False)
        stream.write("".join(f"{line}\n" for line in lines).encode())
    return neutralised


def _with_header(batches: Iterable[pa.RecordBatch]) -> Iterator[Sequence[pa.Array]]:
    for index, batch in enumerate(batches):
        if index == 0:
            yield [pa.array([name]) for name in batch.schema.names]
        yield batch.columns


def _neutralised(text: pa.Array) -> tuple[pa.Array, int]:
    formula = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER_OR_SIGN)
    )
    marked = pc.binary_join_element_wise("'", text, "")
    # Not `formula.true_count`, which crashes the process in pyarrow 10.
    return pc.if_else(formula, marked, text), pc.sum(formula).as_py()


def _quoted(text: pa.Array) -> pa.Array:
    # Spreadsheets in much of the world split at semicolons and tabs too.
    special = pc.match_substring_regex(text, r'[",;\t\r\n]')
    enclosed = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(special, enclosed, text)
