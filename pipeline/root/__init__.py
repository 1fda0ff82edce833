"""The run root: where everything of one job is kept, and who may work there."""

import contextlib
import dataclasses
import fnmatch
import functools
import logging
import os
import re
import socket
import time
from collections.abc import Iterator, Mapping
from typing import ClassVar

from tidegate import files, urls
from tidegate.config import Config
from tidegate.errors import InputError, RootBusyError
from tidegate.pipeline.result import Outputs, Result
from tidegate.pipeline.root import repair, stores
from tidegate.pipeline.root.history import Entry, History
from tidegate.records import held_out
from tidegate.records.base import DamagedError, Record
from tidegate.releases.serving import Serving

FORMAT = 1
REPORT, LOG = "report.html", "run.log"

# All that tidegate keeps in a root but `serving`. The folder may hold the user's files too.
_PRIVATE = re.compile(
    r"artifacts|cluster|data_history|frames|private|queries|runs|serving\.drafts|lock(\.holder)?"
    r"|(artifacts|digests|input_digests|root)\.json|metadata\.db.*|schema(\.before.*)?\.pbtxt"
)

_log = logging.getLogger(__name__)


class Marker(Record):
    FILE: ClassVar[str] = "root.json"

    format: int
    location: str
    """Where the root was when ML Metadata last recorded an artifact's path."""
    store: str | None = None
    """The identity of its metadata store, unless that is the root's own `metadata.db`."""


@dataclasses.dataclass(frozen=True)
class Root:
    path: str
    config: Config

    @classmethod
    def of(cls, config: Config, given: str | None = None) -> "Root":
        path = urls.require_path(given or os.path.join("runs", config.name))
        root = cls(path.rstrip("/") if files.is_remote(path) else os.path.abspath(path), config)
        if (marker := root._marker()) and marker.format > FORMAT:
            raise InputError(
                f"{path} is a run root of format {marker.format}, and this tidegate reads up to "
                f"{FORMAT}. Upgrade tidegate, or choose another --root."
            )
        return root

    def __truediv__(self, name: str) -> str:
        return os.path.join(self.path, name)

    @property
    def serving(self) -> Serving:
        return Serving(self / "serving")

    @property
    def artifacts(self) -> str:
        return self / "artifacts"

    @property
    def data_history(self) -> str:
        return self / "data_history"

    @property
    def frames(self) -> str:
        """The folder for the DataFrames that the Python API was given."""
        return self / "frames"

    @property
    def schema(self) -> str:
        return self.config.data.schema_file or self / "schema.pbtxt"

    @functools.cached_property
    def store(self) -> stores.Store:
        return stores.of(self.path, self.config.metadata)

    @functools.cached_property
    def history(self) -> History:
        return History(self.store.connection(), self._highest_run, self.store.wait_until_ready)

    def run_folder(self, number: int) -> str:
        return self / f"runs/{number}"

    def check_path(self) -> None:
        """TensorFlow takes the path of a model's weights for a pattern, which must match itself."""
        if "\\" in self.path or not fnmatch.fnmatchcase(self.path, self.path):
            raise InputError(
                f"{self.path} cannot be a run root: TensorFlow cannot load a model from a path "
                "with [square brackets] or a backslash.\n"
                "Rename the folder, or give a --root elsewhere. The data and the config may stay."
            )

    def existing(self) -> "Root":
        """Returns the root. Raises if it holds no runs."""
        if not (marker := self._marker()):
            raise InputError(
                f"{self.path} holds no runs. Start one with `tidegate run`, "
                "or give the --root that you ran with."
            )
        with contextlib.suppress(DamagedError):  # Reported when the store is read.
            self._paired_store(marker)
        return self

    def entries(self) -> list[Entry]:
        """The history, with the pushes and rollbacks that it has not recorded yet."""
        entries = (*self.history.entries(), *repair.missing_entries(self.history, self.serving))
        return list({entry.number: entry for entry in entries}.values())

    def reconciled(self, entry: Entry) -> Entry:
        """A run that went wrong after its version went into service has still pushed it."""
        version = self.serving.current()
        return repair.as_pushed(entry, version, self.serving.manifest(version)) or entry

    def outputs_of(self, entry: Entry) -> Outputs:
        folders = {key: self / relative for key, relative in entry.outputs.items()}
        return Outputs.model_validate({"inferred_schema": folders.get("schema"), **folders})

    def result_of(self, entry: Entry) -> Result:
        """An entry's result, with its paths as they are where the root lies now."""

        def path(name: str) -> str | None:
            runs = (number for number in (entry.number, entry.source) if number)
            candidates = (os.path.join(self.run_folder(number), name) for number in runs)
            return next(filter(files.is_file, candidates), None)

        version = entry.result.version
        export = self.serving.path(version) if version else None
        paths = {"run": entry.number, "export": export, "report": path(REPORT), "log": path(LOG)}
        if evaluation := entry.outputs.get("evaluation"):
            paths["held_out"] = os.path.join(self / evaluation, held_out.FOLDER)
        return entry.result.model_copy(update=paths)

    def with_served(self, result: Result) -> Result:
        """For an error that no run recorded: adds what is still in service."""
        with contextlib.suppress(Exception):  # The fault may be that the root cannot be reached.
            if version := self.serving.current():
                served = {"version": version, "export": self.serving.path(version)}
                return result.model_copy(update=served)
        return result

    def store_frames(self, contents: Mapping[str, bytes]) -> str:
        """Returns their folder. Cache keys hold the path, and Beam's workers must reach it."""
        self.check_path()
        try:
            with self.privately():
                files.write_missing(self.frames, contents)
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be a run root: {error.strerror}. Choose another root."
            ) from None
        return self.frames

    @contextlib.contextmanager
    def for_writing(self, command: str, wait: bool = False) -> Iterator[None]:
        """Locks and repairs the root for one command, creating it if need be."""
        with self.locked(command, wait):
            self.repair()
            try:
                yield
            finally:
                try:
                    repair.record_sizes(self.path)
                except Exception:  # The command's result stands.
                    _log.exception("The artifacts' sizes could not be recorded.")

    @contextlib.contextmanager
    def locked(self, command: str, wait: bool = False) -> Iterator[None]:
        """Locks the root, without reading its history."""
        holder = self / "lock.holder"

        def holder_text() -> str:
            with contextlib.suppress(PermissionError):
                return files.read(holder).decode(errors="replace") if files.is_file(holder) else ""
            return ""

        # A monitor changes nothing, and must not make the weekly run fail by being there first.
        wait = wait or holder_text().startswith("`tidegate monitor`")
        # An object store has no locks. The metadata store has, and it serves this root alone.
        with self.privately(), self.store.locked(wait) as free:
            if not free:
                raise RootBusyError(
                    f"{self.path} is in use by {holder_text() or 'another process'}.\n"
                    "Wait for it to end, or choose another --root."
                )
            since = time.strftime("%Y-%m-%d %H:%M:%S")
            process = f"process {os.getpid()} on {socket.gethostname()}"
            try:
                files.write(holder, f"`tidegate {command}`, {process}, since {since}")
            except FileNotFoundError:
                raise InputError(
                    f"{self.path} cannot be a run root: there is no such bucket. "
                    "Create it, or choose another --root."
                ) from None
            yield

    @contextlib.contextmanager
    def privately(self) -> Iterator[None]:
        """Creates the root if need be. All that it holds or gets, but `serving`, is its owner's."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(files.privately(self.path))
                if not files.is_remote(self.path):
                    self._make_private()
            except (FileExistsError, NotADirectoryError, PermissionError) as error:
                raise InputError(
                    f"{self.path} cannot be a run root: {error.strerror}. Choose another --root."
                ) from None
            if isinstance(self.store, stores.SqliteStore):
                files.make_private(self.store.path)
            yield

    def repair(self) -> None:
        """Repairs the root after a move, a crash or a lost file. The caller holds the lock."""
        self._update_marker()
        self.serving.remove_unfinished()
        self.serving.move_out_private_files()
        for entry in repair.missing_entries(self.history, self.serving):
            self.history.save(entry)
        repair.forget_damaged(self.path, self.history)

    def _marker(self) -> Marker | None:
        """A root that has runs but has lost its marker gets one with no location."""
        with contextlib.suppress(DamagedError, PermissionError):  # A server's account gets that.
            if marker := Marker.find(self.path):
                return marker
        return Marker(format=FORMAT, location="") if self._highest_run() else None

    def _highest_run(self) -> int:
        served = self.serving.manifest(self.serving.current())
        return max([*self._run_folders(), (served and served.run) or 0])

    def _run_folders(self) -> set[int]:
        names = (name.partition("/")[0] for name in files.sizes(self / "runs"))
        return {int(name) for name in names if name.isdecimal()}

    def _make_private(self) -> None:
        """Earlier releases left that to the umask, and so does a copy."""
        names = set(os.listdir(self.path)) - {"serving"}
        for name in (own := set(filter(_PRIVATE.fullmatch, names))):
            files.make_private(self / name)
        if names == own:
            with contextlib.suppress(OSError):  # A volume's top folder may be another account's.
                os.chmod(self.path, os.stat(self.path).st_mode & ~0o066)

    def _update_marker(self) -> None:
        """Marks a new root, and points a moved or copied one at its own artifacts."""
        marker = self._marker()
        current = Marker(format=FORMAT, location=self.path, store=self._paired_store(marker))
        if marker == current:
            return
        if marker and marker.location != self.path:
            self.history.relocate(self.history.artifacts_folder() or self.artifacts, self.artifacts)
        current.save(self.path)

    def _paired_store(self, marker: Marker | None) -> str | None:
        """The store's identity, once it is sure that the store and the root belong together.

        A store numbers the runs and the artifacts' folders, so another one would overwrite them.
        """
        recorded = marker.store if marker else None
        is_external = bool(self.config.metadata.sqlite or self.config.metadata.mysql)
        identity = self.history.identity() if is_external else None
        if identity == recorded:
            return identity
        has_runs = bool(self._run_folders())
        store_has_runs = is_external and bool(self.history.entries())
        # A root's own metadata.db may be moved out of it, and be named in the config.
        if has_runs and not (recorded is None and store_has_runs):
            raise InputError(
                f"The runs of {self.path} are not recorded in {self.store}. Give the `metadata` "
                "setting that they were made with, or copy serving/ and private/ to a new --root."
            )
        if store_has_runs and not has_runs:
            raise InputError(
                f"metadata: {self.store} holds the runs of another root than {self.path}. "
                "Give each root a store of its own."
            )
        return identity
