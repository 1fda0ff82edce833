"""The rows of a table, as a model takes them."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from tidegate.columns import COLUMN_TYPES
from tidegate.columns.summary import Profiler
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.pipeline.predict.inputs import Batch, Input, started
from tidegate.records.manifest import Manifest
from tidegate.sources import reader

_ROWS = 4096


def open_input(
    source: str, data: Data, manifest: Manifest, key: str | None, keep: Sequence[str] = ()
) -> Input:
    def opened(key: str | None, warnings: list[str]) -> Input:
        kept = [name for name in dict.fromkeys(keep) if name != key]
        blocks = reader.batches(
            source, data, manifest.columns, key, warnings.append, numbered=not key, kept=kept
        )
        profiler = Profiler(manifest.columns)
        rows = started(source, _rows(blocks, manifest, kept, profiler))
        return Input(key or "row", rows, warnings, profiler.profiles)

    if key or not manifest.key:
        return opened(key or None, [])
    try:
        return opened(manifest.key, [])
    except InputError:
        # A model needs no key. Any other problem with the file comes up again without one.
        return opened(None, [f'{source} has no column "{manifest.key}", so rows are numbered.'])


def _rows(
    blocks: Iterable[pa.RecordBatch], manifest: Manifest, kept: Sequence[str], profiler: Profiler
) -> Iterator[Batch]:
    for block in blocks:
        profiler.add(block)
        for start in range(0, len(block), _ROWS):
            *arrays, names = block.slice(start, _ROWS).columns
            values = {
                column.name: COLUMN_TYPES[column.type].to_numpy(array)
                for column, array in zip(manifest.columns, arrays, strict=False)
            }
            yield Batch(names, values, dict(zip(kept, arrays[len(values) :], strict=True)))
