"""File access that works for local and remote paths alike.

Remote paths go through Beam's file systems. Beam takes seconds to import, so it is loaded
only when such a path turns up.
"""

import contextlib
import errno
import glob
import os
import re
import shutil
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast

from tidegate.errors import InputError

# What operating systems, file servers, Python and Spark leave among a user's files.
_LEFT_BY_SYSTEMS = {
    *("__macosx", "$recycle.bin", "system volume information", "lost+found", "__pycache__"),
    *("@eadir", "@recycle", "@recently-snapshot", "#recycle", "#snapshot", "_temporary"),
}


def is_remote(path: str) -> bool:
    return "://" in path


@contextlib.contextmanager
def _beam(path: str) -> Iterator[Any]:
    """Beam's file systems, with the errors that a user can mend put in plain words."""
    if not path.startswith("gs://"):
        # TensorFlow reads and writes the same folders, and it knows no other store.
        raise InputError(f"{path}: only local and gs:// paths can be used. Copy it to either.")
    # Each of Google's libraries would say on import that Python 3.10 is old, which TFX demands.
    warnings.filterwarnings("ignore", "You are using a.* Python version", FutureWarning)
    from apache_beam.io.filesystems import FileSystems

    try:
        yield FileSystems
    except Exception as error:
        if (status := _http_status(error)) == 404:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from error
        if status in (401, 403):
            raise InputError(
                f"{path}: access is denied. Sign in (`gcloud auth application-default login`), "
                "or give the account a role on the bucket."
            ) from error
        raise


def _http_status(error: BaseException) -> int | None:
    # Beam gathers the failures of an operation in an error of its own.
    for cause in (getattr(error, "exception_details", None) or {}).values():
        return _http_status(cause) if isinstance(cause, BaseException) else cause
    response = getattr(error, "response", None)
    return getattr(error, "code", None) or getattr(response, "status_code", None)


def open_read(path: str) -> BinaryIO:
    """The stored bytes, seekable, never decompressed."""
    if is_remote(path):
        with _beam(path) as store:
            return cast(BinaryIO, store.open(path, compression_type="uncompressed"))
    return open(path, "rb")


def open_write(path: str) -> BinaryIO:
    if is_remote(path):
        with _beam(path) as store:
            return cast(BinaryIO, store.create(path, compression_type="uncompressed"))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return open(path, "wb")


def read(path: str) -> bytes:
    with open_read(path) as stream:
        return stream.read()


def write(path: str, content: bytes | str) -> None:
    """Replaces the file whole or not at all."""
    payload = content.encode() if isinstance(content, str) else content
    if is_remote(path):
        # An object store shows an object only once it is complete.
        with _beam(path), open_write(path) as stream:
            stream.write(payload)
        return
    draft = f"{path}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        with open_write(draft) as stream:
            stream.write(payload)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def copy(source: str, target: str) -> None:
    if is_remote(source) and is_remote(target):
        with _beam(source) as store:
            store.copy([source], [target])
        return
    with open_read(source) as reader:
        writer = open_write(target)
        try:
            with writer:
                shutil.copyfileobj(reader, writer, 1 << 20)
        except BaseException:
            # Closing an upload commits it, so the part that was sent would pass for the whole.
            with contextlib.suppress(Exception):
                remove(target)
            raise


def copy_folder(source: str, target: str) -> None:
    """Copies `saved_model.pb` last: where there is no rename, it marks a model as whole."""
    for path in sorted(walk(source), key=lambda path: path.endswith("/saved_model.pb")):
        copy(path, os.path.join(target, os.path.relpath(path, source)))


def is_file(path: str) -> bool:
    if not is_remote(path):
        return os.path.isfile(path)
    with _beam(path) as store:
        # Neither a bucket nor the empty object by which some tools mark a folder is a file.
        return bool(re.fullmatch(r"gs://[^/]+/.*[^/]", path) and store.exists(path))


def size(path: str) -> int:
    if is_remote(path):
        with _beam(path) as store:
            return int(store.get_filesystem(path).size(path))
    return os.path.getsize(path)


def sizes(folder: str) -> dict[str, int]:
    """Of every file under a folder, by its relative name. In a bucket this is one listing."""
    if is_remote(folder):
        prefix = folder.rstrip("/") + "/"
        found = _match(glob.escape(prefix) + "**")
        return {path.removeprefix(prefix): size for path, size in found.items()}
    paths = filter(os.path.isfile, walk(folder))
    return {os.path.relpath(path, folder): os.path.getsize(path) for path in paths}


def modified(path: str) -> float:
    """In seconds since the epoch."""
    if is_remote(path):
        with _beam(path) as store:
            return float(store.last_updated(path))
    return os.path.getmtime(path)


def checksum(remote_path: str) -> str:
    """The checksum that an object store keeps of an object."""
    with _beam(remote_path) as store:
        return str(store.checksum(remote_path))


def walk(folder: str) -> list[str]:
    """Every file under a folder, at any depth, sorted. Empty if there is no such folder."""
    if is_remote(folder):
        return list(_match(glob.escape(folder.rstrip("/")) + "/**"))
    tree = os.walk(folder, followlinks=True)
    return sorted(os.path.join(parent, name) for parent, _, names in tree for name in names)


def expand(source: str) -> list[str]:
    """The files that a user means by a file, a folder or a glob, sorted.

    Hidden files and folders, and those of systems, are left out, unless `source` names one itself.
    """
    if is_file(source):
        return [source]
    found = [path for path in walk(source) if not _hidden(path[len(source) :])]
    if found or not glob.has_magic(source):
        return found
    if is_remote(source):
        return _expand_remote_glob(source)
    # A folder that exists is meant as it is spelt, even with brackets in its name.
    folder = next(parent for parent in Path(source).parents if parent.is_dir())
    pattern = os.path.join(glob.escape(str(folder)), os.path.relpath(source, folder))
    matches = map(os.path.normpath, glob.glob(pattern, recursive=True))
    unasked = _LEFT_BY_SYSTEMS.difference(os.path.abspath(source).lower().split("/"))
    meant = (match for match in matches if unasked.isdisjoint(match.lower().split("/")))
    return sorted({path for match in meant for path in expand(match)})


def remove(path: str) -> None:
    """Removes a file or a whole folder, if it is there."""
    if is_remote(path):
        with _beam(path) as store:
            # With the slash, Beam deletes in batches and takes the folders' markers too.
            store.delete([glob.escape(path) if is_file(path) else path.rstrip("/") + "/"])
    elif os.path.isdir(path):
        shutil.rmtree(path)
    else:
        Path(path).unlink(missing_ok=True)


def _expand_remote_glob(pattern: str) -> list[str]:
    """As on a disk: a folder that matches stands for its files, and `**/` may match nothing."""
    forms = {pattern.rstrip("/"), pattern.rstrip("/").replace("/**/", "/")}
    found = {path for form in forms for end in ("", "/**") for path in _match(form + end)}
    fixed = re.split(r"[*?[]", pattern)[0].rindex("/")
    return sorted(path for path in found if not _hidden(path[fixed:]))


def _match(pattern: str) -> dict[str, int]:
    """The objects in order, with their sizes."""
    try:
        with _beam(pattern) as store:
            (result,) = store.match([pattern])
    except FileNotFoundError:  # There is no such bucket.
        return {}
    found = sorted((each.path, each.size_in_bytes) for each in result.metadata_list)
    return {path: size for path, size in found if not path.endswith("/")}


def _hidden(relative: str) -> bool:
    parts = relative.lower().split("/")
    return any(part.startswith(".") or part in _LEFT_BY_SYSTEMS for part in parts)
