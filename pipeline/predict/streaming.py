"""`tidegate predict`: streams a table or images through an exported model."""

import dataclasses
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing

import pyarrow as pa

from tidegate.components.tables import databases
from tidegate.config import Data, Feature
from tidegate.config.database_urls import is_database
from tidegate.errors import InputError
from tidegate.pipeline.predict import predictions_file
from tidegate.pipeline.predict.inputs import InputCode
from tidegate.records.dataset import Column
from tidegate.records.manifest import Manifest
from tidegate.seams.data_kinds import DATA_KINDS
from tidegate.targets import Scores, target_of
from tidegate.wording import count


@dataclasses.dataclass(frozen=True)
class Predicted:
    rows: int
    warnings: tuple[str, ...]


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
) -> Predicted:
    """Writes a line to `out` for each row or image in `source`, in order.

    Columns are read as the model recorded, but for the settings that today's `features` give.
    With a `query`, `source` is a database.
    """
    if query or is_database(source):
        if not is_database(source):
            raise InputError(f"--query needs a database URL as INPUT, and {source} is none.")
        with tempfile.TemporaryDirectory(prefix="tidegate-") as folder:
            databases.fetch(source, query, "--query", fetched := os.path.join(folder, "query"))
            return predict(
                export, data, fetched, out, key=key, verbatim=verbatim, features=features
            )
    manifest = _as_configured(Manifest.load(export), features or {})
    sources = filter(None, (source, *data.sources, data.eval))
    predictions_file.check_target(out, [each for each in sources if not is_database(each)])
    kind: InputCode = DATA_KINDS[manifest.kind].load("tidegate.pipeline.predict.{}")
    found = kind.open_input(source, data, manifest, key)
    rows = 0

    def lines() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        # Only now that the input and the output have opened, since this takes seconds.
        from tidegate.modules.saved_model.scoring import ExportedModel

        with closing(ExportedModel(export)) as model:
            for batch in found.batches:
                rows += len(batch.names)
                yield tabulate(found.heading, batch.names, model.score(batch.values), manifest)

    if neutralised := predictions_file.write(out, lines(), verbatim):
        found.warnings.append(
            f"Neutralised {count(neutralised, 'cell')} that a spreadsheet would run as a formula, "
            "with a leading '. --verbatim, or a .parquet output, keeps text exact."
        )
    return Predicted(rows, tuple(found.warnings))


def _as_configured(manifest: Manifest, features: Mapping[str, Feature]) -> Manifest:
    """Only how a file spells a value may differ. What the value means was fixed in training."""

    def respelt(column: Column) -> Column:
        feature = features.get(column.name)
        if feature is None or feature.type != column.type:
            return column
        spelling = feature.model_dump(include={"type", "decimal", "date_order", "optional"})
        return Feature(**spelling).applied_to(column)

    return manifest.model_copy(update={"columns": tuple(map(respelt, manifest.columns))})


def tabulate(heading: str, names: pa.Array, scores: Scores, manifest: Manifest) -> pa.RecordBatch:
    columns = target_of(manifest).code.prediction_columns(scores, manifest)
    if heading.casefold() in map(str.casefold, columns):
        heading = f"key_{heading}"
    return pa.RecordBatch.from_pydict({heading: names, **columns})
