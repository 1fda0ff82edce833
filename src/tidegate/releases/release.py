"""Decides whether a model that passed the gate is published, and publishes it."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal

from tidegate import files, hashing
from tidegate.records.base import Record, Value
from tidegate.records.manifest import EXTRAS_FOLDER, SCHEMA_FILE, STATISTICS_FILE, Manifest, Origin
from tidegate.releases import identity
from tidegate.releases.serving import Serving


class ReleaseRequest(Value):
    """What a run asks of the Pusher, and the lineage that the version is to carry."""

    serving: str
    push: bool = True
    skip_comparison: bool = False
    run: int
    data_digest: str
    config: dict[str, Any]
    origin: Origin | None = None
    schema_path: str | None = None
    data_history: str | None = None
    """Where the root keeps its `Backtest`."""
    refusals: tuple[str, ...] = ()
    """Why the user's own steps refuse the model."""


class Release(Record):
    FILE: ClassVar[str] = "release.json"

    status: Literal["pushed", "held", "unchanged", "refused"]
    version: int | None = None
    reasons: tuple[str, ...] = ()


def release(
    request: ReleaseRequest,
    model: str,
    statistics: str,
    compared_with: int | None,
    facts: Mapping[str, object] | None = None,
    records: Iterable[Record | None] = (),
    extras: str | None = None,
) -> Release:
    """Publishes a blessed model, unless there is a reason not to.

    `facts` go in its manifest. `records` and the files in the folder `extras` go beside that, and
    are no part of the model's identity.
    """
    if request.refusals:
        return Release(status="refused", reasons=request.refusals)
    serving = Serving(request.serving)
    withdrawn = serving.withdrawn()
    lineage = {
        "model_digest": hashing.of_folder(model),
        "run": request.run,
        "data_digest": request.data_digest,
        "config": request.config,
        "origin": request.origin,
        "withdrawn": tuple(sorted(withdrawn)),
        **(facts or {}),
    }
    candidate = Manifest.load(model).model_copy(update=lineage)
    if outcome := _against_served(request, serving, candidate, compared_with):
        return outcome
    if identity.digests(candidate) & withdrawn:
        reason = "This model was rolled back. Only `tidegate rollback --to` brings it back."
        return Release(status="unchanged", reasons=(reason,))
    if not request.push:
        return Release(status="held", reasons=("It passed the gate, and --no-push holds it.",))
    with serving.draft(model) as draft:
        if extras:
            files.copy_folder(extras, os.path.join(draft, EXTRAS_FOLDER))
        for record in filter(None, [candidate, *records]):
            record.save(draft)
        files.copy(statistics, os.path.join(draft, STATISTICS_FILE))
        if request.schema_path and files.is_file(request.schema_path):
            files.copy(request.schema_path, os.path.join(draft, SCHEMA_FILE))
        return Release(status="pushed", version=serving.publish(draft))


def _against_served(
    request: ReleaseRequest, serving: Serving, candidate: Manifest, compared_with: int | None
) -> Release | None:
    """The outcome, if the served version decides it. None if the release may go on."""
    current = serving.current()
    served = serving.manifest(current)
    if served and served.was_pushed_by(request.run, request.data_digest):
        return Release(status="pushed", version=current)  # The step is being tried again.
    if current != compared_with:
        reason = f"Version {current} went into service during this run. Run again to compare."
        return Release(status="refused", reasons=(reason,))
    if current is None:
        return None
    damaged = serving.damaged_file(current)
    if served and not damaged:
        same = Release(status="unchanged", reasons=("This model is already in service.",))
        return same if identity.is_same(candidate, served) else None
    if request.skip_comparison:
        return None
    obstacle = (
        f"Version {current} is damaged, in {damaged}"
        if damaged
        else f"Version {current} has no {Manifest.FILE}, so there is no telling what it reads"
    )
    reason = f"{obstacle}. Pass --skip-comparison to release on the floors alone."
    return Release(status="refused", reasons=(reason,))
