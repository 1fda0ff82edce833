"""From the cell of a table to the image file that it names."""

import os
from collections import Counter
from collections.abc import Sequence

from tidegate import files
from tidegate.components.images.sources import IMAGE_NAME
from tidegate.config.images import CELL

_TRIED_CELLS, _MOST_FOLDERS, _DEEPEST = 8, 64, 2
_SUFFIXES = ("", ".jpg", ".png", ".jpeg", ".JPG", ".JPEG", ".PNG", ".tif", ".tiff", ".bmp", ".webp")


def path_of(table: str, cell: str, pattern: str = CELL) -> str:
    """A table that was written on Windows has backslashes."""
    path = pattern.replace(CELL, cell).replace("\\", "/")
    if files.is_remote(path):
        return path
    return os.path.join(os.path.dirname(table), path.removeprefix("./"))


def guess_pattern(table: str, cells: Sequence[str]) -> str | None:
    """The `data.image_path` that finds most of a few cells' images, near a local table."""
    tried = [cell for cell in cells[:: len(cells) // _TRIED_CELLS + 1] if cell]
    folders = [""] if files.is_remote(table) else _folders(os.path.dirname(table) or ".")
    # `test.csv` means `test/1.jpg`, though there is a `train/1.jpg` too.
    stem = os.path.basename(table).partition(".")[0].lower()
    folders.sort(key=lambda folder: stem not in folder.lower())
    suffixes = _SUFFIXES[:1] if all(map(IMAGE_NAME.search, tried)) else _SUFFIXES
    found = Counter(
        pattern
        for pattern in (f"{folder}{CELL}{suffix}" for folder in folders for suffix in suffixes)
        for path in (path_of(table, cell, pattern) for cell in tried)
        if IMAGE_NAME.search(path) and files.is_file(path)
    )
    return next((pattern for pattern, n in found.most_common(1) if n > len(tried) / 2), None)


def _folders(root: str) -> list[str]:
    """The folder itself and the first few below it, each ending in a slash."""
    found = [""]
    for folder in found:
        if folder.count("/") < _DEEPEST and os.access(os.path.join(root, folder), os.R_OK):
            with os.scandir(os.path.join(root, folder)) as entries:
                names = sorted(e.name for e in entries if e.is_dir() and e.name[0] != ".")
            found += [f"{folder}{name}/" for name in names[: _MOST_FOLDERS - len(found)]]
    return found
