"""What a pod leaves for the next, so that a run can be taken up in a new process."""

import dataclasses
from typing import Any, ClassVar

from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.kubeflow.packed_config import PackedConfig
from tidegate.pipeline.operations import process
from tidegate.pipeline.runner.monitoring import MonitorRun
from tidegate.pipeline.runner.run import Run
from tidegate.pipeline.workspace.root import Root
from tidegate.records.base import Record, Value


class Handover(Value):
    """A task's output."""

    folder: str | None = None
    """The run's folder, unless it was stopped before it had one."""
    stopped: str | None = None
    """The reason, once bad settings or data have ended the run."""


class RunRequest(Record):
    """What the first task worked out, so that the others need not read the data again."""

    FILE: ClassVar[str] = "kubeflow.json"

    packed: PackedConfig
    overrides: tuple[str, ...]
    root: str
    number: int
    started: float
    flags: Flags = Flags()
    model_files_digest: str = ""
    inferred: dict[str, Any] = {}
    warnings: tuple[str, ...] = ()
    added_columns: tuple[str, ...] = ()
    input: str | None = None
    """What a monitor reads."""
    query: str | None = None
    done: tuple[str, ...] = ()

    @property
    def command(self) -> str:
        return "monitor" if self.input else "run"

    def open_root(self) -> Root:
        config = self.packed.open(self.overrides)
        process.set_environment(config, self.root, self.input or "")
        return Root.of(config, self.root)

    def take_up(self, root: Root) -> Run:
        entry = root.history.entry(self.number)
        if self.input:
            return MonitorRun(Job(root.config, root, input=self.input, query=self.query), entry)
        assert entry.data_digest, "A run begins with the digest of its data."
        job = Job(
            root.config,
            root,
            self.flags,
            data_digest=entry.data_digest,
            model_files_digest=self.model_files_digest,
        )
        settled = job.with_inferred(self.inferred, self.warnings)
        return Run(job, entry, dataclasses.replace(settled, added_columns=self.added_columns))
