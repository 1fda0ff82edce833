"""File access that works for local paths and for those in a bucket alike."""

import contextlib
import glob
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from tidegate import buckets

# What operating systems, file servers, Python and Spark leave among a user's files.
_LEFT_BY_SYSTEMS = {
    *("__macosx", "$recycle.bin", "system volume information", "lost+found", "__pycache__"),
    *("@eadir", "@recycle", "@recently-snapshot", "#recycle", "#snapshot", "_temporary"),
}


def is_remote(path: str) -> bool:
    return "://" in path


def open_read(path: str) -> BinaryIO:
    """The stored bytes, seekable, never decompressed."""
    if is_remote(path):
        with buckets.of(path) as store:
            return store.open_read(path)
    return open(path, "rb")


def open_write(path: str) -> BinaryIO:
    if is_remote(path):
        with buckets.of(path) as store:
            return store.open_write(path)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return open(path, "wb")


def read(path: str) -> bytes:
    with open_read(path) as stream:
        return stream.read()


def write(path: str, content: bytes | str) -> None:
    """Replaces the file whole or not at all. It keeps its permissions."""
    payload = content.encode() if isinstance(content, str) else content
    if is_remote(path):
        # An object store shows an object only once it is complete.
        with buckets.of(path), open_write(path) as stream:
            stream.write(payload)
        return
    draft = f"{path}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        with open_write(draft) as stream:
            with contextlib.suppress(OSError):  # It is new, or the file system has no modes.
                shutil.copymode(path, draft)
            stream.write(payload)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def write_missing(folder: str, contents: Mapping[str, bytes]) -> None:
    """For files that are named by their content. One that is there keeps its modification time."""
    for name, content in contents.items():
        if not is_file(path := os.path.join(folder, name)):
            write(path, content)


def copy(source: str, target: str) -> None:
    if is_remote(source) and buckets.scheme(source) == buckets.scheme(target):
        with buckets.of(source) as store:
            store.copy(source, target)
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
    with buckets.of(path) as store:
        # Neither a bucket nor the empty object by which some tools mark a folder is a file.
        return bool(re.fullmatch(r"\w+://[^/]+/.*[^/]", path) and store.exists(path))


def size(path: str) -> int:
    if is_remote(path):
        with buckets.of(path) as store:
            return store.size(path)
    return os.path.getsize(path)


def sizes(folder: str) -> dict[str, int]:
    """Of every file under a folder, by its relative name. In a bucket this is one listing."""
    if is_remote(folder):
        prefix = folder.rstrip("/") + "/"
        return {path.removeprefix(prefix): size for path, size in _objects(prefix).items()}
    paths = filter(os.path.isfile, walk(folder))
    return {os.path.relpath(path, folder): os.path.getsize(path) for path in paths}


def modified(path: str) -> float:
    """In seconds since the epoch."""
    if is_remote(path):
        with buckets.of(path) as store:
            return store.modified(path)
    return os.path.getmtime(path)


def checksum(remote_path: str) -> str:
    """The checksum that an object store keeps of an object."""
    with buckets.of(remote_path) as store:
        return store.checksum(remote_path)


def walk(folder: str) -> list[str]:
    """Every file under a folder, at any depth, sorted. Empty if there is no such folder."""
    if is_remote(folder):
        return list(_objects(folder.rstrip("/") + "/"))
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
        with buckets.of(path) as store:
            store.remove(path if is_file(path) else path.rstrip("/") + "/")
    elif os.path.isdir(path):
        shutil.rmtree(path)
    else:
        Path(path).unlink(missing_ok=True)


@contextlib.contextmanager
def privately(root: str) -> Iterator[None]:
    """Within it, only this account can read what the process and its children create.

    It creates `root`, which other accounts can pass through, whatever the umask.
    """
    usual = os.umask(0o066)
    try:
        if not is_remote(root):
            os.umask(usual & 0o666)
            os.makedirs(root, 0o711, exist_ok=True)
        os.umask(0o077)
        yield
    finally:
        os.umask(usual)


def make_private(path: str) -> None:
    """Takes a local file, or a folder with all in it, from other accounts."""
    if os.path.exists(path) and os.stat(path).st_mode & 0o077:
        # The folder itself comes last, so that an interrupted attempt is made again.
        for each in tree(path):
            with contextlib.suppress(OSError):  # The folder shields another account's file too.
                os.chmod(each, os.stat(each).st_mode & ~0o077)


def make_readable(path: str) -> None:
    """Lets every account read a local file, or a folder with all in it."""
    for each in tree(path):
        with contextlib.suppress(OSError):  # Some file systems have no modes.
            os.chmod(each, os.stat(each).st_mode | (0o055 if os.path.isdir(each) else 0o044))


def tree(path: str) -> Iterator[str]:
    """A local path's files and folders, without links, and last the path itself if it exists."""
    for parent, folders, names in os.walk(path, topdown=False):
        inside = (os.path.join(parent, name) for name in (*names, *folders))
        yield from (each for each in inside if not os.path.islink(each))
    if os.path.exists(path):
        yield path


def _expand_remote_glob(pattern: str) -> list[str]:
    """As on a disk: a folder that matches stands for its files, and `**/` may match nothing."""
    from apache_beam.io.filesystem import FileSystem

    forms = {pattern.rstrip("/"), pattern.rstrip("/").replace("/**/", "/")}
    wanted = [FileSystem.translate_pattern(form + end) for form in forms for end in ("", "/**")]
    fixed = re.split(r"[*?[]", pattern)[0]
    found = (path for path in _objects(fixed) if any(re.match(each, path) for each in wanted))
    return [path for path in found if not _hidden(path[fixed.rindex("/") :])]


def _objects(prefix: str) -> dict[str, int]:
    """In order, with their sizes."""
    try:
        with buckets.of(prefix) as store:
            found = store.sizes(prefix)
    except FileNotFoundError:  # There is no such bucket.
        return {}
    return {path: size for path, size in sorted(found.items()) if not path.endswith("/")}


def _hidden(relative: str) -> bool:
    parts = relative.lower().split("/")
    return any(part.startswith(".") or part in _LEFT_BY_SYSTEMS for part in parts)
