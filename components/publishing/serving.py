"""The folder that TensorFlow Serving watches: numbered versions, the highest in service."""

import contextlib
import dataclasses
import logging
import os
import re
import tempfile
from collections.abc import Iterator

from tidegate import files, hashing
from tidegate.components.publishing import identity
from tidegate.records.base import DamagedError
from tidegate.records.manifest import Manifest

_GRAPH = "saved_model.pb"

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Serving:
    folder: str

    def versions(self) -> list[int]:
        """Those that were published, oldest first."""
        # In a bucket, a folder without its graph is an upload. On a disk it has been damaged.
        marks = [_GRAPH] if files.is_remote(self.folder) else [_GRAPH, Manifest.FILE]
        return sorted({number for number, name in self._files() if name in marks})

    def current(self) -> int | None:
        return max(self.versions(), default=None)

    def path(self, version: int) -> str:
        return os.path.join(self.folder, str(version))

    def manifest(self, version: int | None) -> Manifest | None:
        """None also if it cannot be read, which `damaged_file` tells."""
        with contextlib.suppress(DamagedError):
            return None if version is None else Manifest.find(self.path(version))
        return None

    def withdrawn(self) -> set[str]:
        """The digests of the models that were rolled back."""
        manifests = filter(None, map(self.manifest, reversed(self.versions())))
        if not (newest := next(manifests, None)) or not newest.withdrawn:
            return set()
        # Earlier releases listed only the digest of a model's files.
        older = (m for m in manifests if not m.origin and m.model_digest in newest.withdrawn)
        return set(newest.withdrawn).union(*map(identity.digests, older)) - identity.digests(newest)

    def damaged_file(self, version: int) -> str | None:
        """The first file of a version that is not as it was published."""
        folder = self.path(version)
        try:
            manifest = Manifest.find(folder)
        except DamagedError:
            return os.path.join(folder, Manifest.FILE)
        for name, digest in manifest.contents.items() if manifest else ():
            path = os.path.join(folder, name)
            if not files.is_file(path) or hashing.of_file(path) != digest:
                return path
        return None

    def require_whole(self) -> None:
        if (version := self.current()) and (path := self.damaged_file(version)):
            raise DamagedError(
                f"Version {version} is in service, and {path} is damaged or missing.\n"
                "Restore that file, go back with `tidegate rollback`, or replace the version with "
                "`tidegate run --skip-comparison`."
            )

    def state(self) -> str:
        """Changes with what is in service, even if the folder was emptied and filled again."""
        if (version := self.current()) is None:
            return "empty"
        manifest, sizes = self.manifest(version), files.sizes(self.path(version))
        whole = self.damaged_file(version) is None
        return hashing.of_text(version, manifest and manifest.model_digest, sizes, whole)

    @contextlib.contextmanager
    def draft(self, model: str) -> Iterator[str]:
        """A local copy of a model, to be completed and published."""
        parent = None
        if not files.is_remote(self.folder):
            files.remove(parent := self._drafts)
            os.makedirs(parent)
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as scratch:
            files.copy_folder(model, draft := os.path.join(scratch, "model"))
            yield draft

    def publish(self, draft: str) -> int:
        """The one way into service: loads the draft, then moves it in whole or not at all."""
        from tidegate.components.publishing import smoke_test

        _seal(draft)
        smoke_test.check(draft)
        # A server never loads a number again once it has failed, so leftovers count too.
        version = max((number for number, _ in self._files()), default=0) + 1
        if files.is_remote(self.folder):
            return self._upload(draft, max(version, self._last_claim() + 1))
        for parent, _, names in os.walk(draft):
            for name in (*names, os.curdir):
                _flush(os.path.join(parent, name))
        os.makedirs(self.folder, exist_ok=True)
        files.remove(self.path(version))  # Only empty folders can be there.
        os.rename(draft, self.path(version))
        with _afterwards():
            _flush(self.folder)
        return version

    def retire(self, version: int) -> None:
        """Deletes a version, so that it stops counting as one before its weights are missing."""
        for name in (_GRAPH, Manifest.FILE):
            files.remove(os.path.join(self.path(version), name))
        files.remove(self.path(version))

    def remove_unfinished(self) -> None:
        """Takes away what a killed upload left, since a server tries the highest number."""
        if files.is_remote(self.folder):
            for version in self._claims():
                if files.walk(staged := self._staged(version)):
                    if version not in self.versions():
                        files.remove(self.path(version))
                    files.remove(staged)

    def _upload(self, draft: str, version: int) -> int:
        """A bucket has no rename, and a server gives up on a version after five minutes.

        So the slow upload goes elsewhere, and the store itself copies the files in, the graph last.
        """
        self.remove_unfinished()
        earlier = self._claims()
        files.write(f"{self._drafts}/claims/{version}", "")
        try:
            files.copy_folder(draft, self._staged(version))
            files.copy_folder(self._staged(version), self.path(version))
        finally:
            with _afterwards():
                self.remove_unfinished()
                for claim in earlier:
                    files.remove(f"{self._drafts}/claims/{claim}")
        return version

    def _claims(self) -> list[int]:
        return [int(name) for name in files.sizes(f"{self._drafts}/claims") if name.isdecimal()]

    def _last_claim(self) -> int:
        return max(self._claims(), default=0)

    def _staged(self, version: int) -> str:
        return f"{self._drafts}/{version}"

    @property
    def _drafts(self) -> str:
        """Beside the folder, so that a rename can move a draft in, and a server never sees one."""
        folder = self.folder if files.is_remote(self.folder) else os.path.realpath(self.folder)
        return f"{folder}.drafts"

    def _files(self) -> list[tuple[int, str]]:
        names = (os.path.relpath(path, self.folder) for path in files.walk(self.folder))
        matches = (re.fullmatch(r"([1-9][0-9]*)/(.+)", name) for name in names)
        return [(int(match[1]), match[2]) for match in matches if match]


def _seal(draft: str) -> None:
    """Lists the files' digests, and takes out Beam's arguments, which may hold credentials."""
    manifest, names = Manifest.load(draft), files.sizes(draft).keys() - {Manifest.FILE}
    contents = {name: hashing.of_file(os.path.join(draft, name)) for name in sorted(names)}
    config = manifest.config
    if config and config.get("beam", {}).get("args"):
        config = config | {"beam": config["beam"] | {"args": []}}
    manifest.model_copy(update={"contents": contents, "config": config}).save(draft)


@contextlib.contextmanager
def _afterwards() -> Iterator[None]:
    """What is in service has been settled, and an error here must not say otherwise."""
    try:
        yield
    except Exception:
        _log.exception("The tidying after a publication failed.")


def _flush(path: str) -> None:
    """Without this, a power cut could keep the rename and lose the content."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
