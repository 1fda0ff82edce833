"""`tidegate predict`: streams a table or images through an exported model, into a file.

The file is CSV or Parquet, and is written whole or not at all. So a broken column, which shows only
once all rows are read, leaves none.
"""

import contextlib
import dataclasses
import itertools
import os
import shlex
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from tidegate import files
from tidegate.checks import inputs
from tidegate.columns.profiles import Profile
from tidegate.config import Data, Drift, Feature
from tidegate.config.database_urls import is_database
from tidegate.dataset import new_data
from tidegate.dataset.new_data import Input, as_configured
from tidegate.errors import InputError, did_you_mean, writing_out
from tidegate.evaluation.explain.reasons import Explainer
from tidegate.pipeline.result import Predictions
from tidegate.records.findings import ACCEPT_COLUMN_FLAG
from tidegate.records.manifest import Manifest, lacks_private_part
from tidegate.scoring import Columns, Scorer, length, take
from tidegate.sources import databases
from tidegate.targets import target_of
from tidegate.targets.answers import Scores
from tidegate.wording import count, first_lines, quote, some

_MAX_PROBLEMS = 8
_SAMPLE_SIZE = 1000
# A broken column matters if it moves the predictions by this share of their standard deviation.
_MIN_EFFECT = 0.2

_OTHER_FORMATS = (".gz", ".zip", ".tsv", ".json", ".jsonl", ".xls", ".xlsx", ".yaml", ".yml")

# Spreadsheets take the full-width signs for the plain ones.
_FORMULA = r"^([\t\r]|\s*[=+\-@＝＋－＠])"
_NUMBER_OR_SIGN = r"^[+-]([.,]?\d[\d.,]*([eE][+-]?\d+)?%?)?$"


@dataclasses.dataclass(frozen=True)
class CheckSettings:
    drift: Drift = dataclasses.field(default_factory=Drift)
    history: str | None = None
    """The folder in which the data of earlier runs is remembered."""
    strict: bool = False
    """Whether a broken column is an error even if it does not matter."""
    accept: Collection[str] = ()
    """Columns that may be broken."""


def predict(
    export: str,
    data: Data,
    source: str,
    out: str,
    *,
    key: str | None = None,
    verbatim: bool = False,
    features: Mapping[str, Feature] | None = None,
    query: str | None = None,
    keep: Sequence[str] = (),
    explain: int = 0,
    check_settings: CheckSettings | None = None,
    models: Callable[[str], Scorer] | None = None,
) -> Predictions:
    """Writes a line to `out` for each row or image in `source`, in order.

    Columns are read as the model recorded, but for the settings that today's `features` give.
    With a `query`, `source` is a database. `models` gives an export's loaded model, for a caller
    that keeps it between calls.
    """
    model = models(export) if models else Scorer(export)
    manifest = as_configured(model.manifest, features or {})
    explainer = Explainer(model) if explain else None
    check_output_name(out)
    check, rows = _InputCheck(model, check_settings or CheckSettings()), 0

    def lines(found: Input) -> Iterator[pa.RecordBatch]:
        nonlocal rows
        for batch in found.batches:
            rows += len(batch.names)
            check.add(batch.values)
            scores = model.score(batch.values)
            target_of(manifest).refuse_undecided(scores, manifest, batch.names)
            reasons = explainer.columns(batch.values, scores, explain) if explainer else {}
            yield tabulate(found.heading, batch.names, scores, manifest, batch.kept, reasons)
        # Before the last line is in, so that an error leaves no file.
        found.warnings.extend(check.warnings(found.profiles(), data.label))

    lifetime = contextlib.nullcontext() if models else contextlib.closing(model)
    with lifetime, as_files(source, query) as readable:
        found = new_data.open_input(readable, data, manifest, key, keep)
        neutralised = write_file(out, lines(found), verbatim)
    if lacks_private_part(export):
        found.warnings.append(
            "The input was not checked against the training data: the root's private/ folder is "
            "missing, or is another account's."
        )
    if neutralised:
        found.warnings.append(
            f"Neutralised {count(neutralised, 'cell')} that a spreadsheet would run as a formula, "
            "with a leading '. --verbatim, or a .parquet output, keeps text exact."
        )
    return Predictions(rows, manifest.classes, tuple(found.warnings))


def tabulate(
    heading: str,
    names: pa.Array,
    scores: Scores,
    manifest: Manifest,
    kept: Mapping[str, pa.Array] | None = None,
    reasons: Mapping[str, Any] | None = None,
) -> pa.RecordBatch:
    """The user's columns come first. One that has the name of an output gets a prefix."""
    outputs = {**target_of(manifest).prediction_columns(scores, manifest), **(reasons or {})}
    own = [("key_", heading, names), *(("kept_", *column) for column in (kept or {}).items())]
    columns: dict[str, pa.Array] = {}
    for prefix, name, values in own:
        taken = {other.casefold() for other in (*outputs, *columns)}
        renamed = (prefix * times + name for times in itertools.count())
        columns[next(new for new in renamed if new.casefold() not in taken)] = values
    return pa.RecordBatch.from_pydict(columns | outputs)


@contextlib.contextmanager
def as_files(source: str, query: str | None) -> Iterator[str]:
    if is_database(source):
        with databases.temporary_folder() as folder:
            databases.fetch(source, query, "--query", fetched := os.path.join(folder, "query"))
            yield fetched
    elif query:
        raise InputError(
            f"--query needs a database URL as INPUT, and {source} is none. "
            f"If it is a file of SQLite, give sqlite:///{source}."
        )
    else:
        yield source


class _InputCheck:
    """Keeps a uniform sample of the rows, on which it measures the effect of a broken column."""

    def __init__(self, model: Scorer, settings: CheckSettings) -> None:
        self._model, self._settings = model, settings
        self._names = [column.name for column in model.manifest.columns]
        for name in settings.accept:
            if name not in self._names:
                raise InputError(
                    f"{ACCEPT_COLUMN_FLAG}: the model reads no column {quote(name)}."
                    f"{did_you_mean(name, self._names) or ' Leave it out.'}"
                )
        if settings.strict and lacks_private_part(model.folder):
            raise InputError(
                "--strict cannot check the input: the root's private/ folder is missing, or is "
                "another account's. Restore it, or predict as the root's owner."
            )
        self._random = np.random.default_rng(0)
        self._priorities = np.empty(0)
        self._sample: Columns = {}

    def add(self, values: Columns) -> None:
        priorities = np.append(self._priorities, self._random.random(length(values)))
        kept = np.argsort(priorities)[:_SAMPLE_SIZE]
        self._priorities = priorities[kept]
        self._sample = {
            name: np.append(self._sample.get(name, values[name][:0]), values[name])[kept]
            for name in self._names
        }

    def warnings(self, found: Mapping[str, Profile], label: str | None) -> list[str]:
        """Raises if a broken column matters, and was not accepted."""
        settings, export = self._settings, self._model.folder
        problems = inputs.broken_columns(export, found, settings.drift, settings.history, label)
        unaccepted = [name for name in problems if name not in settings.accept]
        stops = self._that_matter(unaccepted) if unaccepted and not settings.strict else unaccepted
        if stops:
            why = "With --strict" if settings.strict else "That changes the answers, so"
            flags = shlex.join(word for name in stops for word in (ACCEPT_COLUMN_FLAG, name))
            advice = (
                f"{why} nothing was written. Correct the data or, if the change is real, "
                f"predict again with {flags}."
            )
            lines = first_lines(map(problems.__getitem__, stops), _MAX_PROBLEMS, " that are broken")
            raise InputError("\n".join([*lines, advice]))
        return [
            *(f"Accepted: {problems[name]}" for name in problems if name in settings.accept),
            *first_lines(map(problems.__getitem__, unaccepted), _MAX_PROBLEMS, " that are broken"),
            *([f"The answers depend little on {some(unaccepted)}."] if unaccepted else []),
        ]

    def _that_matter(self, names: list[str]) -> list[str]:
        """Compares the predictions on each column as it is with those on values as in training.

        Importances cannot say: old versions have none, and a column of little importance may
        still upset a linear model once it is a thousand times larger.
        """
        size = max(len(self._priorities), _SAMPLE_SIZE // 4)
        given = take(self._sample, np.arange(size) % len(self._priorities))
        drawn = inputs.usual_values(self._model.folder, size, self._random)
        usual = {name: drawn.get(name, own).astype(own.dtype) for name, own in given.items()}
        repaired = given | {name: usual[name] for name in names}
        expected, varied = (self._model.explained_outputs(rows)[1] for rows in (repaired, usual))
        # The predictions for one period may be nearly constant.
        variance = max(expected.var(axis=0).sum(), varied.var(axis=0).sum())

        def matters(rows: Columns) -> bool:
            change = np.square(self._model.explained_outputs(rows)[1] - expected).mean(axis=0).sum()
            return not change <= _MIN_EFFECT**2 * variance  # Or is not finite.

        if not matters(given):
            return []
        return [name for name in names if matters(repaired | {name: given[name]})] or names


def check_output_name(out: str) -> None:
    """Refuses a name that is misleading."""
    if out.lower().endswith(_OTHER_FORMATS):
        raise InputError(f"--out {out}: the output is CSV or Parquet. End it in .csv or .parquet.")
    if not os.path.basename(out) or (os.path.exists(out) and not os.path.isfile(out)):
        raise InputError(f"--out {out} is not a file. Name one, such as predictions.csv.")


def write_file(out: str, batches: Iterable[pa.RecordBatch], verbatim: bool) -> int:
    """Takes at least one batch. Returns how many cells it kept from being run as formulas."""
    with _open_atomically(out) as stream:
        if out.lower().endswith((".parquet", ".pq")):
            _write_parquet(stream, iter(batches))
            return 0
        return _write_csv(stream, batches, verbatim)


@contextlib.contextmanager
def _open_atomically(out: str) -> Iterator[BinaryIO]:
    remote = files.is_remote(out)
    target = Path(tempfile.gettempdir(), "predictions") if remote else Path(out).resolve()
    # Hidden, so that it is not taken for input if it lies among the input's files.
    draft = target.with_name(f".tidegate-{uuid.uuid4().hex[:8]}.tmp")
    with writing_out(out):
        stream = files.open_write(str(draft))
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
        stream.write("\n".join([*lines, ""]).encode())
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
