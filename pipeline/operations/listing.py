"""The history, as `runs --json` gives it."""

from typing import Any

from tidegate.config import without_secrets
from tidegate.pipeline.runner.run import result_of
from tidegate.pipeline.workspace.history import Entry
from tidegate.pipeline.workspace.root import Root


def runs(root: Root) -> list[dict[str, Any]]:
    return [_described(root, entry) for entry in root.used().entries()]


def _described(root: Root, entry: Entry) -> dict[str, Any]:
    return {
        **result_of(root, entry).model_dump(mode="json"),
        **entry.figures,
        **entry.model_dump(mode="json", include={"command", "started", "data_digest", "source"}),
        # The first release stored its settings whole.
        "settings": without_secrets(entry.config),
    }
