"""What the history lacks when a command died after its version went into service.

`serving/` is the truth, and each version's manifest says how it came there.
"""

import itertools
from collections.abc import Iterator

from tidegate.pipeline.result import Result
from tidegate.pipeline.workspace.history import Entry, History
from tidegate.records.manifest import Manifest
from tidegate.releases.serving import Serving


def missing(history: History, serving: Serving) -> Iterator[Entry]:
    """The entries to correct or to add."""
    entries = history.entries()
    recorded = {entry.result.version for entry in entries if entry.result.status == "pushed"}
    newest_first = itertools.takewhile(lambda v: v not in recorded, reversed(serving.versions()))
    numbers = None
    for version in sorted(newest_first):
        manifest = serving.manifest(version)
        if manifest and manifest.restores:
            numbers = numbers or itertools.count(history.next_number())
            result = Result(status="pushed", version=version)
            known = {"result": result, "data_digest": manifest.data_digest, "source": manifest.run}
            yield Entry.new(next(numbers), "rollback", **known)
        else:
            yield from filter(None, (as_pushed(entry, version, manifest) for entry in entries))


def as_pushed(entry: Entry, version: int | None, manifest: Manifest | None) -> Entry | None:
    """The entry corrected, if it tells of a failure although its run pushed this version."""
    result = entry.result
    if result.status not in ("failed", "stopped"):
        return None
    if not (manifest and manifest.was_pushed_by(entry.number, entry.data_digest)):
        return None
    warning = " ".join(["The run went wrong after its model was in service.", *result.reasons])
    changes = {
        "status": "pushed",
        "version": version,
        "metrics": result.metrics or manifest.metrics,
        "reasons": (),
        "warnings": (*result.warnings, warning),
    }
    return entry.model_copy(update={"result": result.model_copy(update=changes)})
