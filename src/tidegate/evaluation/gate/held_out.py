"""Keeps the candidate's answer to each eval row, for the user's own analysis."""

import contextlib
import json
import os
from collections.abc import Iterator

import pyarrow as pa
from pyarrow import parquet

from tidegate import files
from tidegate.columns.values import as_arrow
from tidegate.dataset.stored import StoredSplit
from tidegate.records.dataset import IMAGE_FILE
from tidegate.records.held_out import ACTUAL, CLASSES_KEY, FOLDER
from tidegate.records.manifest import Manifest
from tidegate.scoring import Columns
from tidegate.targets import target_of
from tidegate.targets.answers import Scores

Batches = Iterator[tuple[Columns, Scores]]


def kept_columns(split: StoredSplit) -> list[str]:
    """Examples are shuffled, so without a key only its values tell which row an answer is for."""
    dataset = split.dataset
    naming = (*filter(None, [dataset.key]), *(dataset.made.about if dataset.made else ()))
    names = list(dict.fromkeys([*naming, *(column.name for column in dataset.columns)]))
    return [IMAGE_FILE, *names] if dataset.has_images else names


def saving(
    batches: Batches, split: StoredSplit, manifest: Manifest, folder: str, shard: str
) -> Batches:
    """Passes a shard's batches on, and writes them to a file of its own in the artifact."""
    path = os.path.join(folder, FOLDER, f"{os.path.basename(shard).split('.')[0]}.parquet")
    classes = json.dumps([*{*manifest.classes, *split.dataset.counts["eval"]}])
    with contextlib.ExitStack() as stack:
        writer = None
        for columns, scores in batches:
            outputs = target_of(manifest).prediction_columns(scores, manifest)
            outputs = {ACTUAL: split.actual(columns), **outputs}
            own = {f"kept_{n}" if n in outputs else n: columns[n] for n in kept_columns(split)}
            arrays = {name: as_arrow(values) for name, values in (own | outputs).items()}
            table = pa.table(arrays, metadata={CLASSES_KEY: classes})
            if writer is None:
                stream = stack.enter_context(files.open_write(path))
                writer = stack.enter_context(parquet.ParquetWriter(stream, table.schema))
            writer.write_table(table)
            yield columns, scores
