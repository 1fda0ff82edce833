"""Image files, or a table that names some, as a model takes them."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.pipeline.predict.inputs import Batch, Input, started
from tidegate.records.dataset import IMAGE, IMAGE_FILE
from tidegate.records.manifest import Manifest
from tidegate.sources.images import folders, label_table

_IMAGES, _IMAGE_BYTES = 32, 16 << 20


def open_input(
    source: str, data: Data, manifest: Manifest, key: str | None, keep: Sequence[str] = ()
) -> Input:
    if label_table.is_table(source, data):
        return _of_table(source, data, key, keep)
    if key or keep:
        raise InputError(
            f"{'--key' if key else '--keep'} names a column of a table. Images go by their files; "
            "leave it out."
        )
    warnings = []
    if skipped := folders.find(source).skipped:
        warnings.append(
            f"Skipped files that are not images: {len(skipped):,}, such as {skipped[0]}."
        )
    return Input(IMAGE_FILE, started(source, _pictures(folders.stream(source))), warnings)


def _of_table(source: str, data: Data, key: str | None, keep: Sequence[str]) -> Input:
    """Rows go by the key if the table has it, and otherwise by their files as it spells them."""
    listed = label_table.to_score(source, data, labelled=False)
    if listed.bad:
        raise InputError(listed.bad[0])
    heading = key or (data.key if data.key and listed.has(data.key) else None)
    names = listed.column(heading or data.image or "", "--key")
    kept = {name: listed.column(name, "--keep") for name in keep}
    batches = _with_columns(_pictures(folders.proved(listed)), names, kept)
    return Input(heading or IMAGE_FILE, started(source, batches), list(listed.notes))


def _with_columns(
    batches: Iterable[Batch], names: pa.Array, kept: Mapping[str, pa.Array]
) -> Iterator[Batch]:
    start = 0
    for batch in batches:
        rows = slice(start, start := start + len(batch.names))
        yield Batch(names[rows], batch.values, {name: each[rows] for name, each in kept.items()})


def _pictures(images: Iterable[tuple[str, bytes]]) -> Iterator[Batch]:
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
        yield Batch(pa.array(names), {IMAGE: np.array(contents, dtype=object)})
