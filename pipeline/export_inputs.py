"""The inputs of an export that has a history, made afresh for `predict` and `tidegate features`."""

import contextlib
import dataclasses
import os
import shlex
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from pyarrow import parquet

from tidegate.config import Config, Data
from tidegate.dataset.history.settings import HistorySettings
from tidegate.errors import InputError
from tidegate.pipeline import prediction
from tidegate.pipeline.result import Predictions
from tidegate.records.findings import ACCEPT_COLUMN_FLAG
from tidegate.records.manifest import Manifest
from tidegate.sources import databases, related


@dataclasses.dataclass(frozen=True)
class MadeInput:
    data: Data
    """The settings that read it."""
    path: str
    shown: tuple[str, ...]
    """The columns that say what each row is about."""
    inputs: tuple[str, ...]
    warnings: tuple[str, ...]
    zone: str | None


@contextlib.contextmanager
def made(
    config: Config,
    manifest: Manifest | None,
    source: str,
    query: str | None = None,
    at: str | None = None,
    accept: Collection[str] = (),
) -> Iterator[MadeInput]:
    """`config` has the model's settings, and `accept` may name tables that look stale."""
    if config.data.has_images:
        raise InputError("This job reads images, which an export takes as they are.")
    if manifest is None and {"related", "data.every", "data.active"} & config.left_out():
        raise InputError(
            "The aggregates have not been chosen yet.\nWrite them with `tidegate init`, or train a "
            "version with `tidegate run`."
        )
    inputs = [column.name for column in (manifest or config).columns]
    inputs += [] if manifest else config.made_columns
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(prediction.as_files(source, query))
        queries = stack.enter_context(databases.temporary_folder())
        related.fetch_related(config, queries)
        readable = related.located(config, queries)
        time = manifest.time if manifest else None
        settings = HistorySettings.for_input(readable, source, "predict", at, time)
        folder, table = stack.enter_context(settings.made_for_now())
        problems = table.problems if config.drift.enabled else {}
        if stops := [name for name in problems if name not in accept]:
            flags = shlex.join(word for name in stops for word in (ACCEPT_COLUMN_FLAG, name))
            advice = f"Nothing was written. If the table is as it should be, add {flags}."
            raise InputError("\n".join([*map(problems.__getitem__, stops), advice]))
        warnings = (*(f"Accepted: {problem}" for problem in problems.values()), *table.warnings)
        path = os.path.join(folder, "train", "rows.parquet")
        data = settings.config.data.made_in(folder)
        yield MadeInput(data, path, settings.maker.shown, tuple(inputs), warnings, table.time.zone)


def predict(
    table: MadeInput,
    export: str,
    out: str,
    *,
    key: str | None = None,
    keep: Sequence[str] = (),
    **options: Any,
) -> Predictions:
    """The options are those of `prediction.predict`."""
    of_one_series = table.data.time if table.data.forecast else None
    key = key or table.data.key or next(iter(table.data.entity), of_one_series)
    kept = (*table.shown, *keep)
    done = prediction.predict(export, table.data, table.path, out, key=key, keep=kept, **options)
    return dataclasses.replace(done, warnings=(*table.warnings, *done.warnings), zone=table.zone)


def write(table: MadeInput, out: str) -> Predictions:
    """Writes the export's inputs, after the columns that say what a row is about."""
    prediction.check_output_name(out)
    file = parquet.ParquetFile(table.path)
    first = [name for name in (table.data.key, *table.shown) if name in file.schema_arrow.names]
    batches = file.iter_batches(columns=list(dict.fromkeys([*first, *table.inputs])))
    # A client sends these values as they are, so none may be changed for a spreadsheet's sake.
    prediction.write_file(out, batches, verbatim=True)
    return Predictions(file.metadata.num_rows, (), table.warnings, zone=table.zone)
