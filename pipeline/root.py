"""The run root: where everything of one job is kept, and who may work there."""

import contextlib
import dataclasses
import os
import socket
import time
from collections.abc import Iterator
from typing import ClassVar

import filelock

from tidegate import files
from tidegate.components.serving import Serving
from tidegate.config import Config
from tidegate.errors import InputError, RootBusyError
from tidegate.pipeline.history import History
from tidegate.record import Record

FORMAT = 1


class Marker(Record):
    FILE: ClassVar[str] = "root.json"

    format: int
    location: str
    """Where the root was when ML Metadata last recorded an artifact's path."""


@dataclasses.dataclass(frozen=True)
class Root:
    path: str
    config: Config

    @classmethod
    def of(cls, config: Config, given: str | None = None) -> "Root":
        path = given or os.path.join("runs", config.name)
        root = cls(path.rstrip("/") if files.is_remote(path) else os.path.abspath(path), config)
        if (marker := Marker.find(root.path)) and marker.format > FORMAT:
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
    def schema(self) -> str:
        return self.config.data.schema_file or self / "schema.pbtxt"

    @property
    def history(self) -> History:
        return History.sqlite(self / "metadata.db")

    def run_folder(self, number: int) -> str:
        return self / f"runs/{number}"

    def used(self) -> "Root":
        """The root, for a command that makes no sense before the first run."""
        if not Marker.find(self.path):
            raise InputError(
                f"{self.path} holds no runs. Start one with `tidegate run`, "
                "or give the --root that you ran with."
            )
        return self

    @contextlib.contextmanager
    def held(self, command: str) -> Iterator[None]:
        """Takes the root for one command that writes to it, creating it if need be."""
        try:
            os.makedirs(self.path, exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(
                f"{self.path} cannot be a run root: {error.strerror}. Choose another --root."
            ) from None
        # The kernel drops this lock when its process dies, so a dead run blocks nobody.
        lock, holder = filelock.FileLock(self / "lock"), self / "lock.holder"
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            who = files.read(holder).decode() if files.is_file(holder) else "another process"
            raise RootBusyError(
                f"{self.path} is in use by {who}.\nWait for it to end, or choose another --root."
            ) from None
        try:
            since = time.strftime("%Y-%m-%d %H:%M:%S")
            process = f"process {os.getpid()} on {socket.gethostname()}"
            files.write(holder, f"`tidegate {command}`, {process}, since {since}")
            self._settle()
            yield
        finally:
            lock.release()

    def _settle(self) -> None:
        """Marks a new root, and points a moved or copied one at its own artifacts."""
        marker = Marker.find(self.path)
        if marker and marker.location == self.path:
            return
        if marker:
            self.history.relocate(os.path.join(marker.location, "artifacts"), self.artifacts)
        Marker(format=FORMAT, location=self.path).save(self.path)
