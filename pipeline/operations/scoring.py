"""The operations that put new data through a released model: `predict` and `monitor`."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from tidegate.config.database_urls import is_database, without_password
from tidegate.defaults import kept
from tidegate.pipeline.job import Job
from tidegate.pipeline.operations import capture, process
from tidegate.pipeline.operations.telling import with_notice
from tidegate.pipeline.result import MonitorResult
from tidegate.pipeline.runner import monitoring, preflight
from tidegate.pipeline.runner.progress import Progress
from tidegate.pipeline.workspace import digests, overwriting, versions
from tidegate.pipeline.workspace.root import Root

if TYPE_CHECKING:
    from tidegate.pipeline.predict.streaming import Models, Predicted


def monitor(
    root: Root, source: str, progress: Progress, *, query: str | None = None
) -> MonitorResult:
    process.set_environment(root.config, root.path)
    job = Job(root.config, root, input=without_password(source), query=query)
    return with_notice(root, "monitor", partial(monitoring.run, job, progress))


def predict(
    root: Root,
    source: str,
    out: str,
    *,
    key: str | None = None,
    verbatim: bool = False,
    query: str | None = None,
    version: int | None = None,
    strict: bool = False,
    accept: Sequence[str] = (),
    keep: Sequence[str] = (),
    explain: int = 0,
    config_file: str | None = None,
    models: "Models | None" = None,
) -> "Predicted":
    """`models` gives an export's loaded model, for a caller that keeps it between calls."""
    from tidegate.pipeline.predict import checking, streaming

    version = versions.chosen(root, version)
    manifest = root.serving.manifest(version)
    config = kept.completed(root.config, manifest.config if manifest else None)
    preflight.check_root_path(root)
    if not is_database(source := without_password(source)):
        digests.existing("INPUT", source)
    reads = [("INPUT", source), ("CONFIG", config_file), *overwriting.read_by(config)]
    overwriting.refuse(out, reads, root)
    # The history is of recent data, and an older version may have been trained on other units.
    history = root.data_history if version == root.serving.current() else None
    with capture.quietly():
        done = streaming.predict(
            root.serving.path(version),
            config.data,
            source,
            out,
            key=key,
            verbatim=verbatim,
            features=config.features,
            query=query,
            keep=keep,
            explain=explain,
            standards=checking.Standards(config.drift, history, strict, accept),
            models=models,
        )
    return dataclasses.replace(done, version=version)
