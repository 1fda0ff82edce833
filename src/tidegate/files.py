"""File access that works for local and remote paths alike.

Remote paths go through Beam's file systems. Beam takes seconds to import, so it is loaded
only when such a path turns up.
"""

import glob
import os
import shutil
import uuid
from pathlib import Path
from typing import Any, BinaryIO, cast


def is_remote(path: str) -> bool:
    return "://" in path


def _beam() -> Any:
    from apache_beam.io.filesystems import FileSystems

    return FileSystems


def open_read(path: str) -> BinaryIO:
    """The stored bytes, seekable, never decompressed."""
    if is_remote(path):
        return cast(BinaryIO, _beam().open(path, compression_type="uncompressed"))
    return open(path, "rb")


def open_write(path: str) -> BinaryIO:
    if is_remote(path):
        return cast(BinaryIO, _beam().create(path, compression_type="uncompressed"))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return open(path, "wb")


def read(path: str) -> bytes:
    with open_read(path) as stream:
        return stream.read()


def write(path: str, content: bytes | str) -> None:
    """Replaces the file whole or not at all."""
    payload = content.encode() if isinstance(content, str) else content
    # An object store shows an object only once it is complete.
    draft = path if is_remote(path) else f"{path}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        with open_write(draft) as stream:
            stream.write(payload)
        if draft != path:
            os.replace(draft, path)
    finally:
        if draft != path:
            Path(draft).unlink(missing_ok=True)


def copy(source: str, target: str) -> None:
    with open_read(source) as reader, open_write(target) as writer:
        shutil.copyfileobj(reader, writer, 1 << 20)


def copy_folder(source: str, target: str) -> None:
    """Copies `saved_model.pb` last: where there is no rename, it marks a model as whole."""
    for path in sorted(walk(source), key=lambda path: path.endswith("/saved_model.pb")):
        copy(path, os.path.join(target, os.path.relpath(path, source)))


def is_file(path: str) -> bool:
    return bool(_beam().exists(path)) if is_remote(path) else os.path.isfile(path)


def size(path: str) -> int:
    if is_remote(path):
        return int(_beam().metadata(path).size_in_bytes)
    return os.path.getsize(path)


def checksum(remote_path: str) -> str:
    """The checksum that an object store keeps of an object."""
    return str(_beam().checksum(remote_path))


def walk(folder: str) -> list[str]:
    """Every file under a folder, at any depth, sorted. Empty if there is no such folder."""
    if is_remote(folder):
        return _match(folder.rstrip("/") + "/**")
    tree = os.walk(folder, followlinks=True)
    return sorted(os.path.join(parent, name) for parent, _, names in tree for name in names)


def expand(source: str) -> list[str]:
    """The files that a user means by a file, a folder or a glob, sorted.

    Hidden files and folders are left out, unless `source` names one itself.
    """
    if is_file(source):
        return [source]
    found = [path for path in walk(source) if not _hidden(path[len(source) :])]
    if found or not glob.has_magic(source):
        return found
    if is_remote(source):
        return _match(source)
    # A folder that exists is meant as it is spelt, even with brackets in its name.
    folder = next(parent for parent in Path(source).parents if parent.is_dir())
    pattern = os.path.join(glob.escape(str(folder)), os.path.relpath(source, folder))
    matches = map(os.path.normpath, glob.glob(pattern, recursive=True))
    return sorted({path for match in matches for path in expand(match)})


def remove(path: str) -> None:
    """Removes a file or a whole folder, if it is there."""
    if is_remote(path):
        if doomed := [path] if is_file(path) else walk(path):
            _beam().delete(doomed)
    elif os.path.isdir(path):
        shutil.rmtree(path)
    else:
        Path(path).unlink(missing_ok=True)


def _match(pattern: str) -> list[str]:
    (result,) = _beam().match([pattern])
    return sorted(found.path for found in result.metadata_list if not found.path.endswith("/"))


def _hidden(relative: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in relative.split("/"))
