"""The runner of 75224c0, which set up its own process."""

import contextlib
import time
from collections.abc import Iterator

from tidegate.config import Config
from tidegate.pipeline.cli import process
from tidegate.pipeline.cli.terminal import Terminal
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.kubeflow.handover import RunRequest
from tidegate.pipeline.result import Result
from tidegate.pipeline.runner import local, workers
from tidegate.pipeline.runner.run import Run
from tidegate.pipeline.workspace.root import Root


def run(root: Root, flags: Flags, terminal: Terminal) -> Result:
    process.set_environment(root.config, root.path)
    with workers.leading(root.path):
        return local.run(Job(root.config, root, flags), terminal)


def promote(root: Root, number: int, skip_comparison: bool, terminal: Terminal) -> Result:
    process.isolate(root.config, root.path)
    job = Job(root.config, root, Flags(skip_comparison=skip_comparison))
    return local.promote(job, number, terminal)


@contextlib.contextmanager
def heavy_imports(run: Run) -> Iterator[None]:
    start = time.monotonic()
    with process.heavy_imports():
        yield
    run.note_seconds("Start", time.monotonic() - start)


def require_devices(config: Config) -> None:
    process.share_gpus(config)
    workers.require_devices(config)


def assist(config: Config, root: str) -> None:
    process.share_gpus(config)
    workers.assist(config, root)


class Order(RunRequest):
    parcel = property(lambda self: self.packed)

    def with_features(self, job: Job) -> Job:
        return job.with_features(self.features())
