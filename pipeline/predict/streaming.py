"""`tidegate predict`: streams a table or images through an exported model."""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from tidegate.config import Data, Feature
from tidegate.config.database_urls import is_database
from tidegate.dataset import new_data
from tidegate.dataset.new_data import Input, as_configured
from tidegate.errors import InputError
from tidegate.evaluation.explain.reasons import Explainer
from tidegate.pipeline.predict import checking, predictions_file
from tidegate.pipeline.result import Predictions
from tidegate.records.manifest import Manifest, lacks_private_part
from tidegate.scoring import Scorer
from tidegate.sources import databases
from tidegate.targets import target_of
from tidegate.targets.answers import Scores
from tidegate.wording import count

Models = Callable[[str], Scorer]
"""Gives an export's model, which stays loaded for its owner."""


def predict(
    export: str,
    data: Data,
    source: str,
    out: str,
    *,
    key: str | None,
    verbatim: bool,
    features: Mapping[str, Feature] | None = None,
    query: str | None = None,
    keep: Sequence[str] = (),
    explain: int = 0,
    standards: checking.Standards | None = None,
    models: Models | None = None,
) -> Predictions:
    """Writes a line to `out` for each row or image in `source`, in order.

    Columns are read as the model recorded, but for the settings that today's `features` give.
    With a `query`, `source` is a database.
    """
    model = models(export) if models else Scorer(export)
    manifest = as_configured(model.manifest, features or {})
    explainer = Explainer(model) if explain else None
    predictions_file.check_target(out)
    check, rows = checking.InputCheck(model, standards or checking.Standards()), 0

    def lines(found: Input) -> Iterator[pa.RecordBatch]:
        nonlocal rows
        for batch in found.batches:
            rows += len(batch.names)
            check.add(batch.values)
            scores = model.score(batch.values)
            reasons = explainer.columns(batch.values, explain) if explainer else {}
            yield tabulate(found.heading, batch.names, scores, manifest, batch.kept, reasons)
        # Before the last line is in, so that an error leaves no file.
        found.warnings.extend(check.warnings(found.profiles(), data.label))

    lifetime = contextlib.nullcontext() if models else contextlib.closing(model)
    with lifetime, _as_files(source, query) as readable:
        found = new_data.open_input(readable, data, manifest, key, keep)
        neutralised = predictions_file.write(out, lines(found), verbatim)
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
    """The user's columns come first, and give way to the model's where their names are alike."""
    answers = {**target_of(manifest).prediction_columns(scores, manifest), **(reasons or {})}
    own = [("key_", heading, names), *(("kept_", *column) for column in (kept or {}).items())]
    columns: dict[str, pa.Array] = {}
    for prefix, name, values in own:
        taken = {other.casefold() for other in (*answers, *columns)}
        renamed = (prefix * times + name for times in itertools.count())
        columns[next(new for new in renamed if new.casefold() not in taken)] = values
    return pa.RecordBatch.from_pydict(columns | answers)


@contextlib.contextmanager
def _as_files(source: str, query: str | None) -> Iterator[str]:
    if is_database(source):
        with tempfile.TemporaryDirectory(prefix="tidegate-") as folder:
            databases.fetch(source, query, "--query", fetched := os.path.join(folder, "query"))
            yield fetched
    elif query:
        raise InputError(f"--query needs a database URL as INPUT, and {source} is none.")
    else:
        yield source
