"""Whether a model that has been through the gate goes into service, and its going there."""

import os
from typing import Any, ClassVar, Literal

from tidegate import files, hashing
from tidegate.components.publishing.serving import Serving
from tidegate.records.base import Record, Value
from tidegate.records.manifest import STATISTICS_FILE, Manifest


class ReleaseRequest(Value):
    """What a run asks of the Pusher, and the lineage that the version is to carry."""

    serving: str
    push: bool = True
    skip_comparison: bool = False
    run: int
    data_digest: str
    config: dict[str, Any]


class Release(Record):
    FILE: ClassVar[str] = "release.json"

    status: Literal["pushed", "held", "unchanged", "refused"]
    version: int | None = None
    reasons: tuple[str, ...] = ()


def release(
    request: ReleaseRequest, model: str, statistics: str, compared_with: int | None
) -> Release:
    """Publishes a blessed model, unless there is a reason not to."""
    from tidegate.components.publishing import smoke_test

    serving, digest = Serving(request.serving), hashing.of_folder(model)
    if withheld := _withhold(request, serving, digest, compared_with):
        return withheld
    served = serving.manifest(compared_with)
    lineage = {
        "model_digest": digest,
        "run": request.run,
        "data_digest": request.data_digest,
        "config": request.config,
        "withdrawn": served.withdrawn if served else (),
    }
    with serving.draft(model) as draft:
        Manifest.load(draft).model_copy(update=lineage).save(draft)
        files.copy(statistics, os.path.join(draft, STATISTICS_FILE))
        smoke_test.check(draft)
        return Release(status="pushed", version=serving.publish(draft))


def _withhold(
    request: ReleaseRequest, serving: Serving, digest: str, compared_with: int | None
) -> Release | None:
    current = serving.current()
    served = serving.manifest(current)
    if current != compared_with:
        reason = f"Version {current} went into service during this run. Run again to compare."
        return Release(status="refused", reasons=(reason,))
    if current and not served and not request.skip_comparison:
        reason = (
            f"Version {current} has no {Manifest.FILE}, so there is no telling what it reads. "
            "Pass --skip-comparison to release on the floors alone."
        )
        return Release(status="refused", reasons=(reason,))
    if served and digest == served.model_digest:
        return Release(status="unchanged", reasons=("This model is already in service.",))
    if served and digest in served.withdrawn:
        reason = "This model was rolled back. Only `tidegate rollback --to` brings it back."
        return Release(status="unchanged", reasons=(reason,))
    if not request.push:
        return Release(status="held", reasons=("It passed the gate, and --no-push holds it.",))
    return None
