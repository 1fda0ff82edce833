"""The folder that TensorFlow Serving watches: numbered versions, the highest in service."""

import contextlib
import dataclasses
import os
import re
import tempfile
from collections.abc import Iterator

from tidegate import files
from tidegate.records.manifest import Manifest


@dataclasses.dataclass(frozen=True)
class Serving:
    folder: str

    def versions(self) -> list[int]:
        """The whole versions, oldest first."""
        names = (os.path.relpath(path, self.folder) for path in files.walk(self.folder))
        whole = (re.fullmatch(r"([1-9][0-9]*)/saved_model\.pb", name) for name in names)
        return sorted(int(match[1]) for match in whole if match)

    def current(self) -> int | None:
        return max(self.versions(), default=None)

    def path(self, version: int) -> str:
        return os.path.join(self.folder, str(version))

    def manifest(self, version: int | None) -> Manifest | None:
        return None if version is None else Manifest.find(self.path(version))

    @contextlib.contextmanager
    def draft(self, model: str) -> Iterator[str]:
        """A local copy of a model, to be completed, tried and published."""
        # Beside the folder, so that a rename can move it in and a crash leaves nothing inside.
        parent = None if files.is_remote(self.folder) else self._drafts()
        with tempfile.TemporaryDirectory(dir=parent) as scratch:
            files.copy_folder(model, draft := os.path.join(scratch, "model"))
            yield draft

    def publish(self, draft: str) -> int:
        """Puts a draft in service, whole or not at all, and returns its version."""
        version = (self.current() or 0) + 1
        files.remove(self.path(version))  # What an interrupted upload or removal left.
        if files.is_remote(self.folder):
            files.copy_folder(draft, self.path(version))
            return version
        for parent, _, names in os.walk(draft):
            for name in (*names, os.curdir):
                _flush(os.path.join(parent, name))
        os.makedirs(self.folder, exist_ok=True)
        os.rename(draft, self.path(version))
        _flush(self.folder)
        return version

    def retire(self, version: int) -> None:
        """Deletes a version, so that it stops counting as one before any of it is missing."""
        files.remove(os.path.join(self.path(version), "saved_model.pb"))
        files.remove(self.path(version))

    def _drafts(self) -> str:
        drafts = f"{os.path.realpath(self.folder)}.drafts"
        files.remove(drafts)
        os.makedirs(drafts)
        return drafts


def _flush(path: str) -> None:
    """Without this, a power cut could keep the rename and lose the content."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
