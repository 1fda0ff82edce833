"""`tidegate predict`: streams a table or images through an exported model."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.components.images import sources
from tidegate.components.tables import reader
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.pipeline.predict import predictions_file
from tidegate.records.dataset import IMAGE, IMAGE_FILE
from tidegate.records.manifest import Manifest

if TYPE_CHECKING:
    from tidegate.modules.saved_model.scoring import Scores

MAX_LISTED_CLASSES = 20

_ROWS, _IMAGES, _IMAGE_BYTES = 4096, 32, 16 << 20


@dataclasses.dataclass(frozen=True)
class Predicted:
    rows: int
    warnings: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class _Batch:
    names: pa.Array
    """What tells the inputs apart in the output: keys, row numbers or files."""
    values: dict[str, npt.NDArray[Any]]


@dataclasses.dataclass(frozen=True)
class _Input:
    heading: str
    batches: Iterator[_Batch]
    warnings: list[str]
    """Grows as the batches are read."""


def predict(
    export: str, data: Data, source: str, out: str, *, key: str | None, verbatim: bool
) -> Predicted:
    """Writes a line to `out` for each row or image in `source`, in order."""
    manifest = Manifest.load(export)
    predictions_file.check_target(out, filter(None, (source, data.train, data.eval)))
    found = (
        _images(source, key) if manifest.kind == "images" else _table(source, data, manifest, key)
    )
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
        cells = "1 cell" if neutralised == 1 else f"{neutralised:,} cells"
        found.warnings.append(
            f"Neutralised {cells} that a spreadsheet would run as a formula, with a leading '. "
            "--verbatim, or a .parquet output, keeps text exact."
        )
    return Predicted(rows, tuple(found.warnings))


def tabulate(heading: str, names: pa.Array, scores: "Scores", manifest: Manifest) -> pa.RecordBatch:
    probabilities = scores.probabilities
    columns = {
        "prediction": pa.array(manifest.classes).take(scores.predicted),
        "confidence": probabilities[np.arange(len(names)), scores.predicted],
    }
    if len(manifest.classes) <= MAX_LISTED_CLASSES:
        for index, name in enumerate(manifest.classes):
            columns[f"probability_{name}"] = probabilities[:, index]
    if heading.casefold() in map(str.casefold, columns):
        heading = f"key_{heading}"
    return pa.RecordBatch.from_pydict({heading: names, **columns})


def _table(source: str, data: Data, manifest: Manifest, key: str | None) -> _Input:
    def opened(key: str | None, warnings: list[str]) -> _Input:
        blocks = reader.batches(source, data, manifest.columns, key, warn=warnings.append)
        return _Input(key or "row", _started(source, _rows(blocks, manifest, bool(key))), warnings)

    if key or not manifest.key:
        return opened(key or None, [])
    try:
        return opened(manifest.key, [])
    except InputError:
        # A model needs no key. Any other problem with the file comes up again without one.
        return opened(None, [f'{source} has no column "{manifest.key}", so rows are numbered.'])


def _rows(blocks: Iterable[pa.RecordBatch], manifest: Manifest, keyed: bool) -> Iterator[_Batch]:
    done = 0
    for block in blocks:
        for start in range(0, len(block), _ROWS):
            arrays = block.slice(start, _ROWS).columns
            size = len(arrays[0])
            values = {
                column.name: array.to_numpy(zero_copy_only=False).astype(np.float32)
                if column.type == "number"
                else array.fill_null("").to_numpy(zero_copy_only=False)
                for column, array in zip(manifest.columns, arrays, strict=False)
            }
            numbers = np.arange(done + 1, done + size + 1)
            yield _Batch(arrays[-1].cast(pa.string()) if keyed else pa.array(numbers), values)
            done += size


def _images(source: str, key: str | None) -> _Input:
    if key:
        raise InputError("--key names a column of a table. Images go by their files; leave it out.")
    warnings = []
    if skipped := sources.find(source).skipped:
        warnings.append(
            f"Skipped files that are not images: {len(skipped):,}, such as {skipped[0]}."
        )
    return _Input(IMAGE_FILE, _started(source, _pictures(sources.stream(source))), warnings)


def _pictures(images: Iterable[tuple[str, bytes]]) -> Iterator[_Batch]:
    remaining = iter(images)
    while True:
        names, contents, size = [], [], 0
        for name, content in itertools.islice(remaining, _IMAGES):
            names.append(name)
            contents.append(content)
            if (size := size + len(content)) >= _IMAGE_BYTES:
                break
        if not names:
            return
        yield _Batch(pa.array(names), {IMAGE: np.array(contents, dtype=object)})


def _started(source: str, batches: Iterator[_Batch]) -> Iterator[_Batch]:
    """Reads the first batch now, which finds most bad input."""
    if (first := next(batches, None)) is None:
        raise InputError(f"{source}: there is nothing to score here. Check the path.")
    return itertools.chain([first], batches)
