"""What the checks have to say, as each adds to it."""

import dataclasses

from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies
from tensorflow_metadata.proto.v0.schema_pb2 import Schema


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
