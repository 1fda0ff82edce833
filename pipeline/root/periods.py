"""What the history says of the inputs that `monitor` has judged, and of the releases between."""

import contextlib
import dataclasses
import datetime

from tidegate.pipeline.result import Status
from tidegate.pipeline.root import Root
from tidegate.pipeline.root.history import Entry
from tidegate.records.base import DamagedError
from tidegate.records.evaluation import Evaluation
from tidegate.records.monitoring import Figures, Reference
from tidegate.releases.serving import holder

_RECENT = 8


@dataclasses.dataclass(frozen=True)
class Period:
    """One input, as one version fared on it."""

    run: int
    started: datetime.datetime
    version: int | None
    status: Status
    metrics: dict[str, float]
    figures: Figures


def periods(entries: list[Entry]) -> list[Period]:
    """Oldest first. An input that one version was judged on twice counts once, as it last did."""
    latest = {(entry.data_digest, entry.result.version): entry for entry in _judged(entries)}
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
    rows = {entry.data_digest: entry.figures["rows"] for entry in _judged(entries)}
    rows.pop(other_than, None)
    return tuple(rows.values())[-_RECENT:]


def evaluation_of_older_release(root: Root) -> Evaluation | None:
    """What the gate found of the served version, if that is too old to carry a `Reference`."""
    version = root.serving.current()
    if version is None or Reference.find(holder(root.serving.path(version), Reference.FILE)):
        return None
    served = root.serving.manifest(version)
    for entry in root.history.entries():
        if served and entry.number == served.run and (folder := entry.outputs.get("evaluation")):
            with contextlib.suppress(DamagedError):
                return Evaluation.find(root / folder)
    return None


def _judged(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.command == "monitor" and entry.figures.get("rows")]
