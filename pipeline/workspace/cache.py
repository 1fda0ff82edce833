"""Notices artifacts that were cut short or deleted, so that their steps run again.

TFX trusts whatever folder its store names. The files' sizes cannot be kept on the artifacts
there, since all of an artifact is part of the next step's cache key.
"""

import contextlib
import json
import os
import re
from typing import TypeVar

import pydantic

from tidegate import files
from tidegate.pipeline.workspace.history import History

_SIZES_FILE = "artifacts.json"
# The limit keeps out the folders of `resume`, named by a digest that may have no letter in it.
_ARTIFACT = re.compile(r"[A-Z]\w+/\w+/[0-9]{1,6}/")

T = TypeVar("T")


def read_memo(path: str, values: type[T]) -> dict[str, T]:
    """A file that only saves time or trouble, and is begun afresh if it cannot be read."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        memo = pydantic.TypeAdapter(dict[str, object]).validate_json(files.read(path))
        return {key: value for key, value in memo.items() if isinstance(value, values)}
    return {}


def record(root: str) -> None:
    sizes, path = _sizes(root), os.path.join(root, _SIZES_FILE)
    if sizes != read_memo(path, int):
        files.write(path, json.dumps(sizes))


def repair(root: str, history: History) -> None:
    sizes = _sizes(root)
    # TFX names a folder by its execution, and a store that was lost would count from 1 again.
    history.skip_executions(max((int(os.path.basename(_folder(n))) for n in sizes), default=0))
    recorded = read_memo(os.path.join(root, _SIZES_FILE), int)
    damaged = {
        f"artifacts/{_folder(name)}": f"artifacts/{name}"
        for name, size in recorded.items()
        if sizes.get(name) != size
    }
    if not damaged:
        return
    history.forget({os.path.join(root, folder) for folder in damaged})
    for entry in history.entries():
        if lost := [damaged[folder] for folder in entry.outputs.values() if folder in damaged]:
            whole = {key: folder for key, folder in entry.outputs.items() if folder not in damaged}
            changes = {"outputs": whole, "damaged": (*entry.damaged, *lost), "fingerprint": None}
            history.save(entry.model_copy(update=changes))


def _sizes(root: str) -> dict[str, int]:
    found = files.sizes(os.path.join(root, "artifacts"))
    return {name: size for name, size in found.items() if _ARTIFACT.match(name)}


def _folder(name: str) -> str:
    return "/".join(name.split("/")[:3])
