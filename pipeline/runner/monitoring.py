"""One run of `monitor`: the version in service, judged on an input. It changes only the history."""

import dataclasses
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tidegate import defaults, files
from tidegate.config.database_urls import is_database
from tidegate.errors import InputError
from tidegate.pipeline import steps
from tidegate.pipeline.job import Job
from tidegate.pipeline.result import MonitorResult, Result
from tidegate.pipeline.root import REPORT, Root, digests, versions
from tidegate.pipeline.root.history import Entry, periods
from tidegate.pipeline.runner import preflight
from tidegate.pipeline.runner.run import Run
from tidegate.records.monitoring import Monitoring
from tidegate.sources import databases

if TYPE_CHECKING:
    from tfx.dsl.components.base.base_node import BaseNode


def begin(job: Job) -> "MonitorRun":
    """Finds the input, and gives the run its number. The caller holds the root."""
    assert job.input is not None
    preflight.check_places(job)
    versions.chosen(job.root)
    if is_database(job.input):
        databases.fetch(job.input, job.query, "--query", job.readable_input)
    elif job.query:
        raise InputError(f"--query needs a database URL as INPUT, and {job.input} is none.")
    entry = job.root.history.begin(
        "monitor",
        data_digest=digests.of_data(_input_files(job), job.root / "input_digests.json"),
        config=job.config.without_secrets(),
    )
    return MonitorRun(job, entry)


def _input_files(job: Job) -> dict[str, list[str]]:
    """With the images that it names, if it is a table of them."""
    source, data = job.readable_input, job.readable.data
    found = {"INPUT": digests.existing("INPUT", source)}
    if data.image:
        from tidegate.sources.images import label_table

        if label_table.is_table(source, data):
            found |= label_table.image_files(
                data.model_copy(update={"train": source, "eval": None})
            )
    return found


def result_of(root: Root, entry: Entry) -> MonitorResult:
    result = root.result_of(entry)
    fields = {**dict(result), **entry.figures, "metrics": result.metrics or None}
    return MonitorResult.model_validate(fields)


class MonitorRun(Run):
    def __init__(self, job: Job, entry: Entry) -> None:
        served = job.root.serving.manifest(job.root.serving.current())
        config = defaults.completed(job.config, served.config if served else None)
        digest = entry.data_digest or ""
        super().__init__(dataclasses.replace(job, config=config, data_digest=digest), entry)

    def dag(self, steps: Sequence[steps.Step]) -> "tuple[Job, list[BaseNode]]":
        from tidegate.pipeline import dag

        return self.job, dag.monitoring(self.job, self.entry.number)

    def finish(self, error: BaseException | None, started: float) -> MonitorResult:
        super().finish(error, started)
        return result_of(self.job.root, self.entry)

    def note_verdict(self, error: BaseException | None) -> None:
        if error:
            failure = Result.of_error(error)
            self.note(status=failure.status, reasons=failure.reasons)
            return
        found = Monitoring.load(self.outputs.folder("monitoring"))
        shared = Monitoring.model_fields.keys() & Result.model_fields.keys()
        self.note(**{name: getattr(found, name) for name in shared})
        self.update(figures=found.figures.model_dump(mode="json") | {"input": self.job.input})

    def note_version(self) -> None:
        """The one that was judged stays, since on Kubeflow another may be pushed meanwhile."""
        if not self.entry.result.version:
            super().note_version()

    def write_report(self) -> None:
        from tidegate.pipeline.report import monitor

        root, folder = self.job.root, self.outputs.monitoring
        earlier = [entry for entry in root.history.entries() if entry.number < self.entry.number]
        page = monitor.render(
            result_of(root, self.entry),
            Monitoring.load(folder) if folder else None,
            periods([*earlier, self.entry]),
            self.job.config,
        )
        files.write(os.path.join(self.folder, REPORT), page)
