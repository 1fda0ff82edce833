"""The runs of a root, kept in ML Metadata beside the lineage that TFX records there.

Those of `monitor` also form a series of periods, which its report plots.
"""

import dataclasses
import datetime
import functools
import uuid
from collections.abc import Callable, Collection
from typing import Any, Literal

import ml_metadata
from ml_metadata.proto import metadata_store_pb2 as proto

from tidegate.errors import InputError
from tidegate.pipeline.result import Result, Status
from tidegate.records.base import Value
from tidegate.records.manifest import Origin
from tidegate.records.monitoring import Figures

Command = Literal["run", "promote", "rollback", "monitor"]

_CONTEXT_TYPE, _IDENTITY_TYPE = "tidegate_run", "tidegate_store"
_LOST_EXECUTION_TYPE = "tidegate_lost"
_RECENT_INPUTS = 8
_UNFINISHED = Result(status="failed", reasons=("It is still running, or it was killed.",))


class Entry(Value):
    """One run. It holds no absolute path of the root, which may move."""

    number: int
    uid: str
    """Names the run's `pipeline_run` context, under which TFX records its executions."""
    command: Command
    started: datetime.datetime
    result: Result = _UNFINISHED
    figures: dict[str, Any] = {}
    """The fields that the result of `monitor` has beyond those of a run's."""
    config: dict[str, Any] = {}
    data_digest: str | None = None
    origin: Origin | None = None
    schema_digest: str | None = None
    """Of the user's schema, as the data check left it."""
    fingerprint: str | None = None
    """Everything that decided the result, in the state that the run left it."""
    outputs: dict[str, str] = {}
    """Each artifact's folder, relative to the root."""
    source: int | None = None
    """The earlier run that this one repeats or promotes."""
    damaged: tuple[str, ...] = ()
    """The files for which an artifact was taken out of `outputs`."""

    @classmethod
    def new(cls, number: int, command: Command, **known: Any) -> "Entry":
        now = datetime.datetime.now().astimezone()
        uid = f"{number}-{now:%Y%m%dT%H%M%S}"
        return cls(number=number, uid=uid, command=command, started=now, **known)


class History:
    def __init__(
        self,
        connection: proto.ConnectionConfig,
        highest_run: Callable[[], int],
        wait_until_ready: Callable[[], None],
    ) -> None:
        """`highest_run` is the highest that has left a file, which outlives a lost store."""
        self.connection, self._highest_run = connection, highest_run
        self.wait_until_ready = wait_until_ready

    @property
    def _store(self) -> ml_metadata.MetadataStore:
        # MySQL closes a connection that idles through a long step, and ML Metadata then fails.
        if self.connection.HasField("mysql"):
            self.wait_until_ready()
            return ml_metadata.MetadataStore(self.connection)
        return self._cached_store

    @functools.cached_property
    def _cached_store(self) -> ml_metadata.MetadataStore:
        return ml_metadata.MetadataStore(self.connection)

    def identity(self) -> str:
        """A unique id of this store, which survives a move."""
        if contexts := self._store.get_contexts_by_type(_IDENTITY_TYPE):
            return str(contexts[0].name)
        type_id = self._store.put_context_type(proto.ContextType(name=_IDENTITY_TYPE))
        self._store.put_contexts([proto.Context(type_id=type_id, name=uuid.uuid4().hex)])
        return self.identity()

    def entries(self) -> list[Entry]:
        """Oldest first."""
        contexts = self._store.get_contexts_by_type(_CONTEXT_TYPE)
        texts = (context.custom_properties["entry"].string_value for context in contexts)
        return sorted(map(Entry.model_validate_json, texts), key=lambda entry: entry.number)

    def entry(self, number: int | None) -> Entry:
        for entry in self.entries():
            if entry.number == number:
                return entry
        raise InputError(f"There is no run {number}. `tidegate runs` lists them.")

    def next_number(self) -> int:
        return max([self._highest_run(), *(entry.number for entry in self.entries())]) + 1

    def begin(self, command: Command, **known: Any) -> Entry:
        return self.save(Entry.new(self.next_number(), command, **known))

    def save(self, entry: Entry) -> Entry:
        context = self._store.get_context_by_type_and_name(_CONTEXT_TYPE, str(entry.number))
        if context is None:
            type_id = self._store.put_context_type(proto.ContextType(name=_CONTEXT_TYPE))
            context = proto.Context(type_id=type_id, name=str(entry.number))
        context.custom_properties["entry"].string_value = entry.model_dump_json()
        self._store.put_contexts([context])
        return entry

    def artifacts_folder(self) -> str | None:
        """Where the artifacts were when the newest was recorded."""
        newest = max(self._store.get_artifacts(), key=lambda artifact: artifact.id, default=None)
        return newest.uri.rsplit("/", 3)[0] if newest else None

    def skip_executions(self, highest: int) -> None:
        """Makes sure that the next execution's number is above this one."""
        if not highest or self._store.get_executions_by_id([highest]):
            return
        type_id = self._store.put_execution_type(proto.ExecutionType(name=_LOST_EXECUTION_TYPE))
        lost = proto.Execution(type_id=type_id)
        (first,) = self._store.put_executions([lost])
        self._store.put_executions([lost] * (highest - first))

    def relocate(self, old: str, new: str) -> None:
        moved = [a for a in self._store.get_artifacts() if a.uri.startswith(f"{old}/")]
        for artifact in moved:
            artifact.uri = new + artifact.uri.removeprefix(old)
        self._store.put_artifacts(moved)

    def forget(self, folders: Collection[str]) -> None:
        """Takes the artifacts in these folders out of the cache. Their lineage stays."""
        gone = [artifact for artifact in self._store.get_artifacts() if artifact.uri in folders]
        for artifact in gone:
            artifact.state = proto.Artifact.DELETED
        self._store.put_artifacts(gone)


@dataclasses.dataclass(frozen=True)
class Period:
    """One input of `monitor`, as one version did on it."""

    run: int
    started: datetime.datetime
    version: int | None
    status: Status
    metrics: dict[str, float]
    figures: Figures


def periods(entries: list[Entry]) -> list[Period]:
    """Oldest first. An input that one version was judged on twice counts once, as it last did."""
    latest = {(entry.data_digest, entry.result.version): entry for entry in _monitored(entries)}
    return [
        Period(
            entry.number,
            entry.started,
            entry.result.version,
            entry.result.status,
            entry.result.metrics,
            Figures.model_validate(entry.figures),
        )
        for entry in latest.values()
    ]


def recent_rows(entries: list[Entry], other_than: str) -> tuple[int, ...]:
    """The sizes of the latest inputs, but for the one with this digest."""
    rows = {entry.data_digest: entry.figures["rows"] for entry in _monitored(entries)}
    rows.pop(other_than, None)
    return tuple(rows.values())[-_RECENT_INPUTS:]


def _monitored(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.command == "monitor" and entry.figures.get("rows")]
