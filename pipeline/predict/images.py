"""Image files, as a model takes them."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from tidegate.components.images import sources
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.pipeline.predict.inputs import Batch, Input, started
from tidegate.records.dataset import IMAGE, IMAGE_FILE
from tidegate.records.manifest import Manifest

_IMAGES, _IMAGE_BYTES = 32, 16 << 20


def open_input(source: str, data: Data, manifest: Manifest, key: str | None) -> Input:
    if key:
        raise InputError("--key names a column of a table. Images go by their files; leave it out.")
    warnings = []
    if skipped := sources.find(source).skipped:
        warnings.append(
            f"Skipped files that are not images: {len(skipped):,}, such as {skipped[0]}."
        )
    return Input(IMAGE_FILE, started(source, _pictures(sources.stream(source))), warnings)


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
