"""The folder that TensorFlow Serving watches: numbered versions, the highest in service.

What later commands need to know of a version's data is kept from servers, in `private/N`.
"""

import contextlib
import dataclasses
import logging
import os
import re
import tempfile
from collections.abc import Iterable, Iterator

from tidegate import files, hashing
from tidegate.records.base import DamagedError
from tidegate.records.manifest import EXTRAS_FOLDER, Manifest, Unabridged, private_part
from tidegate.releases import earlier, identity

_GRAPH = "saved_model.pb"
# The extras that hold no value of the data. Any other is private.
_PUBLIC_EXTRAS = {
    *("tidegate.json", "tf_serving_warmup_requests"),
    *("importance.json", "standing.json", "row_names.json"),
}

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Serving:
    folder: str

    def versions(self) -> list[int]:
        """The published versions, oldest first."""
        # In a bucket, a folder without its graph is an upload. On a disk it has been damaged.
        marks = [_GRAPH] if files.is_remote(self.folder) else [_GRAPH, Manifest.FILE]
        return sorted({number for number, name in self._files() if name in marks})

    def current(self) -> int | None:
        return max(self.versions(), default=None)

    def path(self, version: int) -> str:
        return os.path.join(self.folder, str(version))

    def private(self, version: int) -> str:
        return private_part(self.path(version))

    def copy(self, version: int, target: str) -> None:
        """Puts a version's export and its private part in one folder."""
        for folder in (self.private(version), self.path(version)):
            files.copy_folder(folder, target)

    def manifest(self, version: int | None) -> Manifest | None:
        """None also if it cannot be read. `damaged_file` reports that."""
        with contextlib.suppress(DamagedError):
            return None if version is None else Manifest.find(self.path(version))
        return None

    def withdrawn(self) -> set[str]:
        """The digests of the models that were rolled back."""
        manifests = filter(None, map(self.manifest, reversed(self.versions())))
        if not (newest := next(manifests, None)) or not newest.withdrawn:
            return set()
        older = earlier.withdrawn_among(manifests, newest.withdrawn)
        return set(newest.withdrawn).union(*map(identity.digests, older)) - identity.digests(newest)

    def damaged_file(self, version: int) -> str | None:
        """The first file of a version that is not as it was published."""
        folder = self.path(version)
        try:
            manifest = Manifest.find(folder)
        except DamagedError:
            return os.path.join(folder, Manifest.FILE)
        parts = {folder: manifest.contents} if manifest else {}
        # A server's account cannot see the private part, and a copy of `serving/` has none.
        if manifest and files.walk(self.private(version)):
            parts[self.private(version)] = manifest.private
        for part, digests in parts.items():
            for name, digest in digests.items():
                path = os.path.join(part, name)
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
    def draft(self, model: str | int) -> Iterator[str]:
        """A local copy of a model's folder or of a version, to be completed and published."""
        parent = None
        if not files.is_remote(self.folder):
            files.remove(parent := self._drafts)
            os.makedirs(parent)
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as scratch:
            draft = os.path.join(scratch, "model")
            if isinstance(model, int):
                self.copy(model, draft)
            else:
                files.copy_folder(model, draft)
            yield draft

    def publish(self, draft: str) -> int:
        """Smoke-tests the draft, then makes it the newest version, atomically."""
        from tidegate.releases import smoke_test

        smoke_test.check(draft)
        # A server never loads a number again once it has failed, so leftovers count too.
        claimed = self._claims() if files.is_remote(self.folder) else []
        version = max([0, *claimed, *(number for number, _ in self._files())]) + 1
        files.remove(private := self.private(version))
        _seal(draft, private)
        if files.is_remote(self.folder):
            return self._upload(draft, version)
        for path in (*files.tree(draft), *files.tree(private)):
            _flush(path)
        if not os.path.isdir(self.folder):
            os.makedirs(self.folder)
            files.make_readable(self.folder)
        files.make_readable(draft)
        files.remove(self.path(version))  # Only empty folders can be there.
        os.rename(draft, self.path(version))
        with _best_effort():
            _flush(self.folder)
        return version

    def retire(self, version: int) -> None:
        """Deletes a version, so that it stops counting as one before its weights are missing."""
        for name in (_GRAPH, Manifest.FILE):
            files.remove(os.path.join(self.path(version), name))
        files.remove(self.path(version))
        files.remove(self.private(version))

    def move_out_private_files(self) -> None:
        """Earlier releases published them. The models themselves stay as they are."""
        for version in sorted({number for number, name in self._files() if _is_private(name)}):
            if (manifest := self.manifest(version)) and not self.damaged_file(version):
                with _best_effort():
                    if not manifest.private:
                        files.remove(self.private(version))
                    _seal(self.path(version), self.private(version))

    def remove_unfinished(self) -> None:
        """Removes what a killed upload left, since a server tries the highest number."""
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
        stale = self._claims()
        files.write(f"{self._drafts}/claims/{version}", "")
        try:
            files.copy_folder(draft, self._staged(version))
            files.copy_folder(self._staged(version), self.path(version))
        finally:
            with _best_effort():
                self.remove_unfinished()
                for claim in stale:
                    files.remove(f"{self._drafts}/claims/{claim}")
        return version

    def _claims(self) -> list[int]:
        """The numbers that uploads to a bucket have taken, whether or not they finished."""
        return [int(name) for name in files.sizes(f"{self._drafts}/claims") if name.isdecimal()]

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


def _is_private(name: str) -> bool:
    folder, _, rest = name.partition("/")
    return folder == EXTRAS_FOLDER and rest not in _PUBLIC_EXTRAS


def _seal(export: str, private: str) -> None:
    """Moves the private files out, and lists the digests of both parts.

    It also takes out Beam's arguments, which may hold credentials.
    """

    def digests(folder: str, names: Iterable[str]) -> dict[str, str]:
        return {name: hashing.of_file(os.path.join(folder, name)) for name in sorted(names)}

    whole = Manifest.load(export)
    if config := whole.config:
        beam = {"beam": config["beam"] | {"args": []}} if config.get("beam", {}).get("args") else {}
        whole = whole.model_copy(update={"config": config | beam})
    if (manifest := whole.abridged()) != whole:
        Unabridged(columns=whole.columns, config=whole.config).save(private)
    names = files.sizes(export).keys() - {Manifest.FILE}
    for name in (moved := set(filter(_is_private, names))):
        files.copy(os.path.join(export, name), os.path.join(private, name))
    parts = {
        "contents": digests(export, names - moved),
        "private": digests(private, files.sizes(private)),
    }
    manifest.model_copy(update=parts).save(export)
    for name in moved:
        files.remove(os.path.join(export, *name.split("/")[:2]))  # A private folder goes whole.


@contextlib.contextmanager
def _best_effort() -> Iterator[None]:
    """For cleanup, whose failure must not be reported as a failed publication."""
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
