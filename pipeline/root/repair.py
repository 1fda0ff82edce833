"""Repairs what a crash or a lost file has left in a root.

An artifact that was cut short or deleted leaves the cache, so that its step runs again. TFX trusts
whatever folder its store names. The files' sizes cannot be kept on the artifacts there, since all
of an artifact is part of the next step's cache key.

A command that died after its version went into service is missing from the history. `serving/` is
the truth, and each version's manifest says how it came there.
"""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from typing import TypeVar

import pydantic

from tidegate import files
from tidegate.pipeline.result import Result
from tidegate.pipeline.root.history import Entry, History
from tidegate.records.manifest import Manifest
from tidegate.releases.serving import Serving

_SIZES_FILE = "artifacts.json"
# The limit keeps out the folders of `resume`, named by a digest that may have no letter in it.
_ARTIFACT = re.compile(r"[A-Z]\w+/\w+/[0-9]{1,6}/")

T = TypeVar("T")


def read_memo(path: str, values: type[T]) -> dict[str, T]:
    """Reads a cache file. One that is missing or damaged counts as empty."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        memo = pydantic.TypeAdapter(dict[str, object]).validate_json(files.read(path))
        return {key: value for key, value in memo.items() if isinstance(value, values)}
    return {}


def record_sizes(root: str) -> None:
    sizes, path = _sizes(root), os.path.join(root, _SIZES_FILE)
    if sizes != read_memo(path, int):
        files.write(path, json.dumps(sizes))


def forget_damaged(root: str, history: History) -> None:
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
        if lost := [name for folder, name in damaged.items() if folder in entry.outputs.values()]:
            whole = {key: folder for key, folder in entry.outputs.items() if folder not in damaged}
            changes = {"outputs": whole, "damaged": (*entry.damaged, *lost), "fingerprint": None}
            history.save(entry.model_copy(update=changes))


def _sizes(root: str) -> dict[str, int]:
    found = files.sizes(os.path.join(root, "artifacts"))
    return {name: size for name, size in found.items() if _ARTIFACT.match(name)}


def _folder(name: str) -> str:
    return "/".join(name.split("/")[:3])


def missing_entries(history: History, serving: Serving) -> Iterator[Entry]:
    """The entries to correct or to add."""
    entries = history.entries()
    recorded = {entry.result.version for entry in entries if entry.result.status == "pushed"}
    newest_first = itertools.takewhile(lambda v: v not in recorded, reversed(serving.versions()))
    numbers = None
    for version in sorted(newest_first):
        manifest = serving.manifest(version)
        if manifest and manifest.restores:
            numbers = numbers or itertools.count(history.next_number())
            result = Result(status="pushed", version=version)
            known = {"result": result, "data_digest": manifest.data_digest, "source": manifest.run}
            yield Entry.new(next(numbers), "rollback", **known)
        else:
            yield from filter(None, (as_pushed(entry, version, manifest) for entry in entries))


def as_pushed(entry: Entry, version: int | None, manifest: Manifest | None) -> Entry | None:
    """The entry corrected, if it records a failure although its run pushed this version."""
    result = entry.result
    if result.status not in ("failed", "stopped"):
        return None
    if not (manifest and manifest.was_pushed_by(entry.number, entry.data_digest)):
        return None
    warning = " ".join(["The run went wrong after its model was in service.", *result.reasons])
    changes = {
        "status": "pushed",
        "version": version,
        "metrics": result.metrics or manifest.metrics,
        "reasons": (),
        "warnings": (*result.warnings, warning),
    }
    return entry.model_copy(update={"result": result.model_copy(update=changes)})
