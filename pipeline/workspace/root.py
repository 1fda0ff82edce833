"""The run root: where everything of one job is kept, and who may work there."""

import contextlib
import dataclasses
import functools
import os
import socket
import time
from collections.abc import Iterator
from typing import ClassVar

from tidegate import files
from tidegate.components.publishing.serving import Serving
from tidegate.config import Config
from tidegate.errors import InputError, RootBusyError
from tidegate.pipeline.workspace import stores
from tidegate.pipeline.workspace.history import History
from tidegate.records.base import Record

FORMAT = 1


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
        path = given or os.path.join("runs", config.name)
        root = cls(path.rstrip("/") if files.is_remote(path) else os.path.abspath(path), config)
        stores.of(root.path, config.metadata)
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
    def store(self) -> stores.Store:
        return stores.of(self.path, self.config.metadata)

    @functools.cached_property
    def history(self) -> History:
        return History(self.store.connection())

    def run_folder(self, number: int) -> str:
        return self / f"runs/{number}"

    def used(self) -> "Root":
        """The root, for a command that makes no sense before the first run."""
        if not (marker := Marker.find(self.path)):
            raise InputError(
                f"{self.path} holds no runs. Start one with `tidegate run`, "
                "or give the --root that you ran with."
            )
        self._paired_store(marker)
        return self

    @contextlib.contextmanager
    def held(self, command: str, wait: bool = False) -> Iterator[None]:
        """Takes the root for one command that writes to it, creating it if need be."""
        self._create()
        holder = self / "lock.holder"
        # An object store has no locks. The metadata store has, and it serves this root alone.
        with self.store.locked(wait) as free:
            if not free:
                who = files.read(holder).decode() if files.is_file(holder) else "another process"
                raise RootBusyError(
                    f"{self.path} is in use by {who}.\n"
                    "Wait for it to end, or choose another --root."
                )
            self._settle()
            since = time.strftime("%Y-%m-%d %H:%M:%S")
            process = f"process {os.getpid()} on {socket.gethostname()}"
            files.write(holder, f"`tidegate {command}`, {process}, since {since}")
            yield

    def _create(self) -> None:
        try:
            if not files.is_remote(self.path):
                os.makedirs(self.path, exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(
                f"{self.path} cannot be a run root: {error.strerror}. Choose another --root."
            ) from None

    def _settle(self) -> None:
        """Marks a new root, and points a moved or copied one at its own artifacts."""
        marker = Marker.find(self.path)
        settled = Marker(format=FORMAT, location=self.path, store=self._paired_store(marker))
        if marker and marker.location != self.path:
            self.history.relocate(os.path.join(marker.location, "artifacts"), self.artifacts)
        if marker != settled:
            try:
                settled.save(self.path)
            except FileNotFoundError:
                raise InputError(
                    f"{self.path} cannot be a run root: there is no such bucket. "
                    "Create it, or choose another --root."
                ) from None

    def _paired_store(self, marker: Marker | None) -> str | None:
        """The store's identity, once it is sure that the store and the root belong together.

        A store numbers the runs and the artifacts' folders, so another one would overwrite them.
        """
        recorded = marker.store if marker else None
        apart = bool(self.config.metadata.sqlite or self.config.metadata.mysql)
        identity = self.history.identity() if apart else None
        if identity == recorded:
            return identity
        has_runs = marker is not None and bool(files.walk(self / "runs"))
        store_has_runs = apart and bool(self.history.entries())
        # A root's own metadata.db may be moved out of it, and be named in the config.
        if has_runs and not (recorded is None and store_has_runs):
            raise InputError(
                f"The runs of {self.path} are not recorded in {self.store}. Give the `metadata` "
                "setting that they were made with, or copy serving/ to a new --root."
            )
        if store_has_runs and not has_runs:
            raise InputError(
                f"metadata: {self.store} holds the runs of another root than {self.path}. "
                "Give each root a store of its own."
            )
        return identity
