"""SHA-256 digests of content."""

import hashlib
import os

from tidegate import files


def of_text(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogateescape")).hexdigest()


def of_file(path: str) -> str:
    digest = hashlib.sha256()
    with files.open_read(path) as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def of_folder(folder: str) -> str:
    return of_text(*((os.path.relpath(path, folder), of_file(path)) for path in files.walk(folder)))
