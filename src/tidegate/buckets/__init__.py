"""The object stores. `files` is written against `Store`, and only this folder tells them apart.

Their libraries are slow to import, so each is loaded only when a path of its scheme turns up.
"""

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import BinaryIO, Protocol

from tidegate import urls
from tidegate.buckets import google, s3
from tidegate.errors import InputError


class Store(Protocol):
    SIGN_IN: str
    """What to do when access is denied."""
    TENSORFLOW_SIGN_IN: str
    """What to do when only TensorFlow's client is denied."""

    def open_read(self, path: str) -> BinaryIO: ...
    def open_write(self, path: str) -> BinaryIO: ...
    def copy(self, source: str, target: str) -> None: ...
    def size(self, path: str) -> int: ...
    def modified(self, path: str) -> float: ...
    def checksum(self, path: str) -> str: ...
    def exists(self, path: str) -> bool: ...
    def sizes(self, prefix: str) -> dict[str, int]:
        """Of every object whose path begins so."""

    def remove(self, path: str) -> None:
        """An object or, if the path ends in a slash, all that begin so."""

    def http_status(self, error: BaseException) -> int | None: ...


# TensorFlow reads and writes the same folders, and it knows no other store.
_STORES: dict[str, Store] = {"gs": google, "s3": s3}


def scheme(path: str) -> str:
    return path.partition("://")[0]


@contextlib.contextmanager
def of(path: str) -> Iterator[Store]:
    """The store of a path, with the errors that a user can correct put in plain words."""
    if (store := _STORES.get(scheme(path))) is None:
        shown = urls.shown(path)
        raise InputError(f"{shown}: only local, gs:// and s3:// paths can be used. Copy it to one.")
    try:
        yield store
    except Exception as error:
        if (status := store.http_status(error)) == 404:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from error
        if status in (401, 403):
            raise InputError(f"{path}: access is denied. {store.SIGN_IN}") from error
        raise
