"""What the config and the flags ask of the data check, and what its checks have to say."""

import dataclasses
from collections.abc import Sequence
from typing import Protocol

import pydantic
from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies
from tensorflow_metadata.proto.v0.schema_pb2 import Schema

from tidegate.config import Config, Drift


@dataclasses.dataclass(frozen=True)
class Problem:
    column: str | None
    sentence: str
    about_missing: bool = False
    grave: bool = False
    """Whether the model would be harmful if the change is a fault, however well it scores."""


@dataclasses.dataclass
class Review:
    revised: Schema
    """The schema to keep, if there are no problems or they are accepted."""
    anomalies: Anomalies = dataclasses.field(default_factory=Anomalies)
    problems: list[Problem] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)


class _Flags(Protocol):
    @property
    def accept_data_changes(self) -> bool: ...
    @property
    def accept(self) -> Sequence[str]: ...


@pydantic.dataclasses.dataclass(frozen=True)
class Rules:
    schema_path: str
    drift: Drift = dataclasses.field(default_factory=Drift)
    accept: bool = False
    """Accepts every problem but those that must be accepted by their column's name."""
    held_out_by_design: bool = False
    """The eval split may differ from train because of how it was cut."""
    accepted_columns: tuple[str, ...] = ()
    history: str | None = None
    """The folder in which the data of earlier runs is remembered."""

    @classmethod
    def of(
        cls,
        config: Config,
        schema_path: str,
        flags: _Flags,
        history: str | None = None,
    ) -> "Rules":
        return cls(
            schema_path,
            config.drift,
            accept=flags.accept_data_changes,
            held_out_by_design=bool(config.data.split_by) or not config.data.eval,
            accepted_columns=tuple(flags.accept),
            history=history,
        )

    @classmethod
    def from_json(cls, text: str) -> "Rules":
        return pydantic.TypeAdapter(cls).validate_json(text)

    def accepts(self, problem: Problem) -> bool:
        return problem.column in self.accepted_columns or (self.accept and not problem.grave)

    def as_json(self) -> str:
        return pydantic.TypeAdapter(Rules).dump_json(self).decode()
