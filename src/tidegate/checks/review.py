"""The data check's settings, and the problems and warnings that its checks collect."""

import dataclasses

from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies
from tensorflow_metadata.proto.v0.schema_pb2 import Schema

from tidegate.config import Drift
from tidegate.records.base import Value


@dataclasses.dataclass(frozen=True)
class Problem:
    column: str | None
    sentence: str
    about_missing: bool = False
    critical: bool = False
    """If the change is a fault, the model would do harm however well it scores. So it can be
    accepted only by its column's name."""


@dataclasses.dataclass
class Review:
    revised: Schema
    """The schema to keep, if there are no problems or they are accepted."""
    anomalies: Anomalies = dataclasses.field(default_factory=Anomalies)
    problems: list[Problem] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)


class Rules(Value):
    """The DataCheck step's settings, from the config and the flags."""

    schema_path: str
    drift: Drift = Drift()
    accept: bool = False
    """Accepts every problem that is not critical."""
    accepted_columns: tuple[str, ...] = ()
    held_out_by_design: bool = False
    """The eval split may differ from train because of how it was cut."""
    has_own_eval: bool = False
    history: str | None = None
    """The folder of the `DataHistory`."""
    data_digest: str = ""

    def accepts(self, problem: Problem) -> bool:
        return problem.column in self.accepted_columns or (self.accept and not problem.critical)
