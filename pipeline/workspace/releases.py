"""Going back to an earlier version, and freeing the disk of what no run needs."""

import dataclasses
import os
import re

from tidegate import files
from tidegate.components.publishing.serving import Serving
from tidegate.errors import InputError
from tidegate.pipeline.result import Result
from tidegate.pipeline.workspace.history import Entry
from tidegate.pipeline.workspace.root import Root
from tidegate.records.manifest import Manifest


@dataclasses.dataclass(frozen=True)
class Restored:
    version: int
    copy_of: int


@dataclasses.dataclass(frozen=True)
class Cleaned:
    folders: int
    versions: list[int]
    size: int


def rollback(root: Root, to: int | None = None) -> Restored:
    """Serves an earlier model as a new highest version, which is what a server will pick up."""
    with root.used().held("rollback"):
        serving = root.serving
        target = _previous(serving) if to is None else _chosen(serving, to)
        manifest, leaving = serving.manifest(target), serving.manifest(serving.current())
        assert manifest
        withdrawn = {*leaving.withdrawn, leaving.model_digest} if leaving else set()
        changes = {
            "restores": manifest.restores or target,
            "withdrawn": tuple(sorted(filter(None, withdrawn - {manifest.model_digest}))),
        }
        with serving.draft(serving.path(target)) as draft:
            manifest.model_copy(update=changes).save(draft)
            version = serving.publish(draft)
        result = Result(status="pushed", version=version)
        root.history.begin(
            "rollback", result=result, data_digest=manifest.data_digest, source=manifest.run
        )
        return Restored(version, target)


def clean(root: Root, keep_versions: int | None = None) -> Cleaned:
    """Reports, logs and lineage always stay; so do versions, unless a number is given."""
    with root.used().held("clean"):
        entries = root.history.entries()
        needed = {root / path for run in _needed(root, entries) for path in run.outputs.values()}
        folders = _artifact_folders(root) - needed
        if entries and entries[-1].result.status == "failed":
            folders = {folder for folder in folders if not folder.endswith("/resume")}
        versions = _surplus(root.serving, keep_versions) if keep_versions else []
        doomed = [*folders, *map(root.serving.path, versions)]
        size = sum(files.size(path) for folder in doomed for path in files.walk(folder))
        # First, so that an interrupted clean leaves no half-removed artifact in the cache.
        root.history.forget(folders)
        for folder in folders:
            files.remove(folder)
        for version in versions:
            root.serving.retire(version)
        return Cleaned(len(folders), versions, size)


def _previous(serving: Serving) -> int:
    if (version := _way_back(serving)) is None:
        have = ", ".join(map(str, serving.versions())) or "none"
        raise InputError(
            f"There is no earlier model to go back to. Versions kept: {have}. "
            "Name one with --to, even one that was rolled back."
        )
    return version


def _way_back(serving: Serving) -> int | None:
    """The newest model that is neither in service nor was rolled back before."""
    now = serving.manifest(serving.current())
    passed_over = {now.model_digest, *now.withdrawn} if now else set()
    for version in reversed(serving.versions()):
        if (manifest := serving.manifest(version)) and manifest.model_digest not in passed_over:
            return version
    return None


def _chosen(serving: Serving, version: int) -> int:
    if version not in serving.versions():
        have = ", ".join(map(str, serving.versions())) or "none"
        raise InputError(f"There is no version {version}. Versions kept: {have}.")
    manifest, now = serving.manifest(version), serving.manifest(serving.current())
    if manifest is None:
        raise InputError(f"Version {version} has no {Manifest.FILE}. Choose one that a run made.")
    if now and manifest.model_digest == now.model_digest:
        raise InputError(f"The model of version {version} is in service already.")
    return version


def _needed(root: Root, entries: list[Entry]) -> list[Entry]:
    """The newest run, whose artifacts are the cache; the one in service; and those still held."""
    served = root.serving.manifest(root.serving.current())
    released = {e.outputs.get("model") for e in entries if e.result.status == "pushed"}
    newest = [entry for entry in entries if entry.command == "run"][-1:]
    return newest + [
        entry
        for entry in entries
        if (served and entry.number == served.run)
        or (entry.result.status == "held" and entry.outputs.get("model") not in released)
    ]


def _artifact_folders(root: Root) -> set[str]:
    """Found on disk, since a killed step leaves a folder that ML Metadata never heard of."""
    pattern = re.compile(r"[A-Z]\w+/(\w+/[0-9]+|\.system|resume)(?=/)")
    names = (os.path.relpath(path, root.artifacts) for path in files.walk(root.artifacts))
    return {os.path.join(root.artifacts, m[0]) for name in names if (m := pattern.match(name))}


def _surplus(serving: Serving, keep: int) -> list[int]:
    way_back = _way_back(serving)
    return [version for version in serving.versions()[:-keep] if version != way_back]
