"""The runs of a root, kept in ML Metadata beside the lineage that TFX records there."""

import datetime
import functools
import uuid
from collections.abc import Collection
from typing import Any, Literal

import ml_metadata
from ml_metadata.proto import metadata_store_pb2 as proto

from tidegate.errors import InputError
from tidegate.pipeline.result import Result
from tidegate.records.base import Value

Command = Literal["run", "promote", "rollback"]

_CONTEXT_TYPE, _IDENTITY_TYPE = "tidegate_run", "tidegate_store"
_UNFINISHED = Result(status="failed", reasons=("It is still running, or it was killed.",))


class Entry(Value):
    """One run. It holds no absolute path of the root, which may move."""

    number: int
    uid: str
    """Names the run's `pipeline_run` context, under which TFX records its executions."""
    command: Command
    started: datetime.datetime
    result: Result = _UNFINISHED
    config: dict[str, Any] = {}
    data_digest: str | None = None
    fingerprint: str | None = None
    """Everything that decided the result, in the state that the run left it."""
    outputs: dict[str, str] = {}
    """Each artifact's folder, relative to the root."""
    source: int | None = None
    """The earlier run that this one repeats or promotes."""


class History:
    def __init__(self, connection: proto.ConnectionConfig) -> None:
        self.connection = connection

    @functools.cached_property
    def _store(self) -> ml_metadata.MetadataStore:
        return ml_metadata.MetadataStore(self.connection)

    def identity(self) -> str:
        """Tells this store from every other, wherever it is moved."""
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

    def begin(self, command: Command, **known: Any) -> Entry:
        number = max((entry.number for entry in self.entries()), default=0) + 1
        now = datetime.datetime.now().astimezone()
        uid = f"{number}-{now:%Y%m%dT%H%M%S}"
        return self.save(Entry(number=number, uid=uid, command=command, started=now, **known))

    def save(self, entry: Entry) -> Entry:
        context = self._store.get_context_by_type_and_name(_CONTEXT_TYPE, str(entry.number))
        if context is None:
            type_id = self._store.put_context_type(proto.ContextType(name=_CONTEXT_TYPE))
            context = proto.Context(type_id=type_id, name=str(entry.number))
        context.custom_properties["entry"].string_value = entry.model_dump_json()
        self._store.put_contexts([context])
        return entry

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
