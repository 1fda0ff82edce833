"""Keeps a command from writing over a file that its job reads."""

import contextlib
import fnmatch
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tidegate import files, urls
from tidegate.config import Config, database_urls
from tidegate.errors import InputError
from tidegate.pipeline.root import Root, digests

Read = tuple[str, str | None]
"""What a message calls it, and a file, folder, glob or database."""

# Not the whole root, which may be a folder that the user works in.
_IN_A_ROOT = (
    *("artifacts", "data_history", "frames", "queries", "runs", "serving", "serving.drafts"),
    *("private", "*.json", "*.pbtxt", "lock", "lock.*", "metadata.db*"),
)
_IN_AN_EXPORT = ("saved_model.pb", "fingerprint.pb", "variables", "assets", "assets.extra")
_BESIDE_A_DATABASE = ("", "-wal", "-shm", "-journal", ".wal")


def refuse(out: str, reads: Iterable[Read], root: Root | None = None, flag: str = "--out") -> None:
    """Raises if `out` is, under any name, a file of `reads`, of the root or of an export."""
    if what := next(_clashes(urls.require_path(out), reads, root), None):
        raise InputError(f"{flag} {out} would overwrite {what}. Choose another.")


def refuse_root(root: Root, source: str | None = None) -> None:
    """For what a run or a monitor writes with no flag. `source` is the command's INPUT."""
    reads = [("INPUT", source), *read_by(root.config)]
    written = {
        "data.schema": root.schema,
        "metadata.sqlite": root.config.metadata.sqlite or root / "metadata.db",
    }
    for key, path in written.items():
        refuse(path, (read for read in reads if read[0] != key), flag=f"{key}:")
    for name, read in reads:
        path = (database_urls.file_of(read) or read) if read else ""
        for folder in (root.artifacts, root / "private", root / "serving.drafts"):
            if path and f"{_real(path)}/".startswith(f"{_real(folder)}/"):
                raise InputError(
                    f"{name}: {path} is in {folder}, from which tidegate deletes files. "
                    "Move it, or choose another --root."
                )


def read_by(config: Config) -> Iterator[Read]:
    """What a config names. It need not exist: a machine that scores may lack the training data."""
    yield from (("data.train", source) for source in config.data.sources)
    yield "data.eval", config.data.eval
    yield from config.related_sources.items()
    yield "data.schema", config.data.schema_file
    yield "model.classes", classes if isinstance(classes := config.model.classes, str) else None
    yield "model.weights", config.model.weights
    yield "metadata.sqlite", config.metadata.sqlite and f"sqlite:///{config.metadata.sqlite}"
    for code in config.own_code:
        with contextlib.suppress(InputError):
            yield from ((code.setting, path) for path in digests.sources_of(code))


def _clashes(out: str, reads: Iterable[Read], root: Root | None) -> Iterator[str]:
    real, exists = _real(out), files.is_file(out)
    for name, source in reads:
        paths = []
        if source and database_urls.is_database(source):
            # A file that is put where the journal belongs is taken for one, and then deleted.
            if database := database_urls.file_of(source):
                paths = [_real(database) + ending for ending in _BESIDE_A_DATABASE]
        elif source and exists and _may_hold(source, out):
            paths = files.expand(source)
        yield from (f"{path}, which is read as {name}" for path in paths if _same(real, path))
    if root and real.startswith(inside := _real(root.path) + "/"):
        first = real.removeprefix(inside).partition("/")[0]
        if any(fnmatch.fnmatchcase(first, pattern) for pattern in _IN_A_ROOT):
            yield f"a part of the run root {root.path}"
    for folder in () if files.is_remote(out) else Path(real).parents:
        first = Path(real).relative_to(folder).parts[0]
        if first in _IN_AN_EXPORT and os.path.isfile(folder / "saved_model.pb"):
            yield f"a part of the export {folder}"
    if exists:
        from tidegate.sources.images import folders

        # Any table may name it, and reading them all would take long.
        if folders.looks_like_images(real):
            yield "an image"


def _may_hold(source: str, out: str) -> bool:
    """Spares a listing of another bucket, to which this machine may have no access."""
    if files.is_remote(source) or files.is_remote(out):
        return source.split("/")[:3] == out.split("/")[:3]
    return True


def _real(path: str) -> str:
    return path if files.is_remote(path) else os.path.realpath(path)


def _same(one: str, other: str) -> bool:
    return one == other or (all(map(os.path.exists, (one, other))) and os.path.samefile(one, other))
