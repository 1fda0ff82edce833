"""A root's versions: which one to score with, rolling back, held models, and freeing the disk."""

import contextlib
import copy
import dataclasses
import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

from tidegate import files
from tidegate.errors import InputError, message_of
from tidegate.pipeline.result import RollbackResult
from tidegate.pipeline.root import Root
from tidegate.pipeline.root.history import Entry
from tidegate.records.base import DamagedError
from tidegate.records.evaluation import SKIP_FLAG, Evaluation
from tidegate.records.manifest import SCHEMA_FILE, Manifest, folder_with
from tidegate.records.monitoring import Reference
from tidegate.releases import identity
from tidegate.releases.serving import Serving
from tidegate.wording import some

if TYPE_CHECKING:
    from tensorflow_metadata.proto.v0.schema_pb2 import Feature, Schema


@dataclasses.dataclass(frozen=True)
class Cleaned:
    folders: int
    versions: list[int]
    size: int


def chosen(root: Root, asked: int | None = None) -> int:
    """The version to score with, by default the served one. Raises if missing or damaged."""
    serving = root.serving
    if not (versions := serving.versions()):
        raise InputError(
            f"Nothing is in service in {root.path}. "
            "Push a model with `tidegate run`, or give the --root that you ran with."
        )
    if asked is None or asked == versions[-1]:
        serving.require_whole()
        return versions[-1]
    _require_kept(serving, asked)
    if path := serving.damaged_file(asked):
        raise DamagedError(
            f"Version {asked} cannot be used: {path} is damaged or missing.\n"
            "Restore that file, or choose another --version."
        )
    return asked


def evaluation_of_older_release(root: Root, version: int | None) -> Evaluation | None:
    """What the gate found of a version that is too old to carry a `Reference`."""
    if version is None or Reference.find(folder_with(root.serving.path(version), Reference.FILE)):
        return None
    served = root.serving.manifest(version)
    for entry in root.history.entries():
        if served and entry.number == served.run and (folder := entry.outputs.get("evaluation")):
            with contextlib.suppress(DamagedError):
                return Evaluation.find(root / folder)
    return None


def rollback(root: Root, to: int | None = None) -> RollbackResult:
    """Serves an earlier model as a new highest version, which is what a server will pick up."""
    # It does not need the history, so that a damaged store cannot keep a bad model in service.
    with root.existing().locked("rollback"):
        serving = root.serving
        target = _default_target(serving) if to is None else _named_target(serving, to)
        left = max(serving.versions())
        version = _republish(serving, target, left)
        manifest = serving.manifest(version)
        return RollbackResult(
            status="pushed",
            version=version,
            copy_of=target,
            export=serving.path(version),
            metrics=manifest.metrics if manifest else {},
            warnings=tuple(_after_rollback(root, left, version)),
        )


def held_run(root: Root, number: int) -> Entry:
    """The run whose model `promote` is to take."""
    entry = root.history.entry(number)
    if has_model(root, entry):
        return entry
    why = "it did not get that far, or `tidegate clean` removed it"
    if entry.damaged:
        why = f"it lost all or part of {some((root / name for name in entry.damaged), spell=str)}"
    raise InputError(f"Run {number} has no model: {why}. Run the pipeline again.")


def require_sound_rows(root: Root, entry: Entry) -> None:
    """Once a later version is in service, the gate no longer finds those rows new."""
    found = None
    if folder := entry.outputs.get("evaluation"):
        with contextlib.suppress(DamagedError):
            found = Evaluation.find(root / folder)
    if found and any(check.kind == "new_rows" and not check.passed for check in found.checks):
        raise InputError(
            f"Run {entry.number} was kept back for its newest rows. "
            f"Run the pipeline on corrected data or, if they are right, pass {SKIP_FLAG}."
        )


def require_outputs(root: Root, entry: Entry, names: Iterable[str]) -> None:
    for name in names:
        if name not in entry.outputs or not files.walk(root / entry.outputs[name]):
            raise InputError(
                f"Run {entry.number} no longer has its {name}, which one of `steps` reads. "
                "Run the pipeline again."
            )


def has_model(root: Root, entry: Entry) -> bool:
    needed = map(entry.outputs.get, ("examples", "statistics", "model"))
    return all(folder and files.walk(root / folder) for folder in needed)


def clean(root: Root, keep_versions: int | None = None) -> Cleaned:
    """Reports, logs and lineage always stay; so do versions, unless a number is given."""
    with root.existing().for_writing("clean"):
        entries = root.history.entries()
        kept = _runs_to_keep(root, entries)
        needed = {root / path for run in kept for path in run.outputs.values()}
        folders = _artifact_folders(root) - needed
        if entries and entries[-1].result.status == "failed":
            folders = {folder for folder in folders if not folder.endswith("/resume")}
        named = str([run.config.get("data") for run in kept])
        # A root may be a folder that the user works in, with frames of their own.
        stored = (path for path in files.walk(root.frames) if "/DataFrame-" in path)
        frames = [path for path in stored if os.path.basename(path) not in named]
        versions = _versions_to_delete(root.serving, keep_versions) if keep_versions else []
        exports = [*map(root.serving.path, versions), *map(root.serving.private, versions)]
        size = sum(sum(files.sizes(folder).values()) for folder in (*folders, *exports))
        size += sum(map(files.size, frames))
        # First, so that an interrupted clean leaves no half-removed artifact in the cache.
        root.history.forget(folders)
        for path in (*folders, *frames):
            files.remove(path)
        for version in versions:
            root.serving.retire(version)
        return Cleaned(len(folders) + len(frames), versions, size)


def _republish(serving: Serving, target: int, left: int) -> int:
    from tidegate.releases.smoke_test import BrokenExportError

    advice = "Restore it from a backup, or choose another version with --to."
    if path := serving.damaged_file(target):
        raise DamagedError(f"Version {target} cannot be served: {path} is damaged.\n{advice}")
    manifest, withdrawn = Manifest.load(serving.path(target)), serving.withdrawn()
    # A damaged version is no fault of its model, which the next run may publish afresh.
    if (leaving := serving.manifest(left)) and not serving.damaged_file(left):
        withdrawn |= identity.digests(leaving)
    changes = {
        "restores": manifest.restores or target,
        "withdrawn": tuple(sorted(withdrawn - identity.digests(manifest))),
    }
    with serving.draft(target) as draft:
        manifest.model_copy(update=changes).save(draft)
        try:
            return serving.publish(draft)
        except BrokenExportError as error:
            cause = str(error).strip().splitlines()[-1].replace(draft, serving.path(target))
            raise DamagedError(
                f"Version {target} cannot be served: {serving.path(target)} does not load. "
                f"{cause}\n{advice}"
            ) from None


def _after_rollback(root: Root, left: int, version: int) -> Iterator[str]:
    """The version is in service, so whatever fails now is only a warning."""
    try:
        if kept := _restore_schema(root, left, version):
            yield f"The schema went back with the model. The one before is kept as {kept}."
    except (Exception, KeyboardInterrupt) as error:
        yield f"{root.schema} could not go back with the model. {message_of(error)}"
    try:
        root.repair()
    except (Exception, KeyboardInterrupt) as error:
        yield (
            "The history will catch up with this rollback once it can be written. "
            f"{message_of(error)}"
        )


def _restore_schema(root: Root, left: int, restored: int) -> str | None:
    """Rolls the schema back with the model. If that changes it, returns the backup's path."""
    from tidegate.checks import schemas

    serving = root.serving
    if (today := schemas.read(root.schema)) is None:
        return None

    def carried_by(version: int) -> "Schema | None":
        path = os.path.join(folder_with(serving.path(version), SCHEMA_FILE), SCHEMA_FILE)
        return None if serving.damaged_file(version) else schemas.read(path)

    added = _columns(serving.manifest(left)) - _columns(serving.manifest(restored))
    revised = _undo_changes(today, carried_by(left) or today, carried_by(restored), added)
    if revised == today:
        return None
    files.copy(root.schema, kept := root / f"schema.before-version-{restored}.pbtxt")
    schemas.write(root.schema, revised)
    return kept


def _undo_changes(
    today: "Schema", left: "Schema", restored: "Schema | None", added: Collection[str]
) -> "Schema":
    """Undoes what changed between two versions, but for columns that have been edited since.

    Versions of earlier releases carry no schema. For them only the `added` columns go.
    """
    now, was, wanted = map(_by_name, (today, left, restored or left))
    chosen = (
        wanted.get(name) if now.get(name) == was.get(name) else now.get(name)
        for name in now | wanted
        if name not in added
    )
    revised = copy.deepcopy(today)
    del revised.feature[:]
    revised.feature.extend(feature for feature in chosen if feature is not None)
    return revised


def _by_name(schema: "Schema") -> "dict[str, Feature]":
    return {feature.name: feature for feature in schema.feature}


def _columns(manifest: Manifest | None) -> set[str]:
    return {column.name for column in manifest.columns} if manifest else set()


def _default_target(serving: Serving) -> int:
    if (version := previous_version(serving)) is None:
        others = serving.versions()[:-1]
        advice = " Name one with --to, even one that was rolled back." if others else ""
        raise InputError(
            f"There is no earlier model to go back to. {_versions_kept(serving)}{advice}"
        )
    return version


def previous_version(serving: Serving) -> int | None:
    """The newest model that is neither in service nor was rolled back before."""
    now = serving.manifest(serving.current())
    passed_over = serving.withdrawn() | {now.model_digest if now else None}
    for version in reversed(serving.versions()[:-1]):
        manifest = serving.manifest(version)
        if manifest and manifest.model_digest not in passed_over:
            return version
        if not manifest and serving.damaged_file(version):
            return version  # It may be the one, so it is not skipped in silence.
    return None


def _named_target(serving: Serving, version: int) -> int:
    _require_kept(serving, version)
    current = max(serving.versions())
    manifest, now = serving.manifest(version), serving.manifest(current)
    if manifest is None and not serving.damaged_file(version):
        raise InputError(f"Version {version} has no {Manifest.FILE}. Choose one that a run made.")
    same = manifest and now and manifest.model_digest == now.model_digest
    if same and not serving.damaged_file(current):
        raise InputError(f"The model of version {version} is in service already.")
    return version


def _require_kept(serving: Serving, version: int) -> None:
    if version not in serving.versions():
        raise InputError(f"There is no version {version}. {_versions_kept(serving)}")


def _versions_kept(serving: Serving) -> str:
    return f"Versions kept: {', '.join(map(str, serving.versions())) or 'none'}."


def _runs_to_keep(root: Root, entries: list[Entry]) -> list[Entry]:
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


def _versions_to_delete(serving: Serving, keep: int) -> list[int]:
    previous = previous_version(serving)
    return [version for version in serving.versions()[:-keep] if version != previous]
