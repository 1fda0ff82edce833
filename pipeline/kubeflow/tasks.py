"""What the pods execute: the local run, taken up by a new process for each node."""

import dataclasses
import html
import logging
import os
import shlex
import signal
import time
from collections.abc import Callable
from typing import ClassVar

from tidegate import files
from tidegate.config import Config, Feature
from tidegate.errors import InputError
from tidegate.pipeline.cli import capture, summaries
from tidegate.pipeline.cli.terminal import Terminal
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.kubeflow.deployment import NODES
from tidegate.pipeline.kubeflow.packed_config import PackedConfig, data_override
from tidegate.pipeline.result import Outputs, Result
from tidegate.pipeline.runner import beam_args, local, workers
from tidegate.pipeline.runner.run import LOG, Run, outputs_of, result_of
from tidegate.pipeline.workspace.root import Root
from tidegate.records.base import Record, Value

_log = logging.getLogger(__name__)


class Handover(Value):
    """What each task hands to the next."""

    folder: str | None = None
    """The run's folder, unless it was stopped before it had one."""
    stopped: str | None = None
    """The reason, once bad settings or data have ended the run."""


class RunRequest(Record):
    """What the first task worked out, so that the others need not read the data again."""

    FILE: ClassVar[str] = "kubeflow.json"

    parcel: PackedConfig
    overrides: tuple[str, ...]
    root: str
    number: int
    started: float
    flags: Flags
    model_files_digest: str
    inferred_features: dict[str, str]
    done: tuple[str, ...] = ()

    def open_root(self) -> Root:
        return _open_root(self.parcel.open(self.overrides), self.root)

    def take_up(self, root: Root) -> Run:
        entry = root.history.entry(self.number)
        assert entry.data_digest, "A run begins with the digest of its data."
        job = Job(root.config, root, self.flags, entry.data_digest, self.model_files_digest)
        return Run(job, entry)

    def with_features(self, job: Job) -> Job:
        if not self.inferred_features:
            return job
        texts = self.inferred_features.items()
        features = {name: Feature.model_validate_json(text) for name, text in texts}
        config = job.config.model_copy(update={"features": features})
        return dataclasses.replace(job, config=config, features_inferred=True)


def begin(
    parcel: PackedConfig, train_data: str, eval_data: str, root: str, overrides: str, flags: Flags
) -> str:
    """Opens the books of a new run, and launches its first node."""
    data = (data_override("train", train_data), data_override("eval", eval_data))
    try:
        folder = _open_books(parcel, (*data, *_split(overrides)), root, flags)
    except InputError as error:
        Terminal().say(error, "red")
        return Handover(stopped=str(error)).model_dump_json()
    return step(NODES[0], Handover(folder=folder).model_dump_json())


def step(node: str, handed: str) -> str:
    """Launches one node. Only a fault fails the task; a stop is handed on, to be reported."""
    baton, terminal = Handover.model_validate_json(handed), Terminal(verbose=True)
    if baton.stopped or not baton.folder:
        terminal.say(f"{node} is skipped, since the run has stopped.\n{baton.stopped}")
        return handed
    order = RunRequest.load(baton.folder)
    if node in order.done:  # KFP lost the pod after its work was recorded, and is trying again.
        return handed
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    root = order.open_root()
    # Runs that overlap take turns, and the Pusher refuses one whose baseline has been replaced.
    with root.held("run", wait=True):
        run = order.take_up(root)
        with capture.capture_output(os.path.join(run.folder, LOG), verbose=True):
            error = _launch(order, run, node, terminal)
            if error or node == NODES[-1]:
                run.finish(error, order.started)
        if error is None:
            order.model_copy(update={"done": (*order.done, node)}).save(run.folder)
            return handed
    ending = Result.of_error(error)
    terminal.say(ending.reasons[0], "red")
    if ending.status != "stopped":
        raise SystemExit(ending.exit_code)
    return Handover(folder=baton.folder, stopped=ending.reasons[0]).model_dump_json()


def report(handed: str, page: str, log_metric: Callable[[str, float], None]) -> Result:
    """Gives KFP the report and the metrics of a run that has ended."""
    baton, outputs, promote = Handover.model_validate_json(handed), Outputs(), ""
    result = Result(status="stopped", reasons=(baton.stopped or "",))
    if baton.folder:
        order = RunRequest.load(baton.folder)
        root = order.open_root()
        entry = root.history.entry(order.number)
        result, outputs = result_of(root, entry), outputs_of(root, entry)
        promote = f"tidegate promote CONFIG {entry.number} --root {shlex.quote(root.path)}"
    summaries.show_result(Terminal(), result, outputs, promote)
    if result.report:
        files.copy(result.report, page)
    else:
        text = html.escape("\n".join([result.status, *result.reasons, *result.warnings]))
        files.write(page, f'<!doctype html><meta charset="utf-8"><pre>{text}</pre>')
    counts = {f"{split}_examples": count for split, count in result.examples.items()}
    for name, value in {**result.metrics, **counts, "version": result.version or 0}.items():
        log_metric(name, value)
    return result


def _open_books(parcel: PackedConfig, overrides: tuple[str, ...], place: str, flags: Flags) -> str:
    started = time.time()
    root = _open_root(parcel.open(overrides), place)
    beam_args.check(root.config, root.path)
    local.check_data_paths(root)
    with root.held("run", wait=True):
        job = Job.of(root, flags).with_features()
        inferred = job.config.features if job.features_inferred else {}
        known = {"data_digest": job.data_digest, "config": root.config.as_dict()}
        number = root.history.begin("run", **known).number
        RunRequest(
            parcel=parcel,
            overrides=overrides,
            root=root.path,
            number=number,
            started=started,
            flags=flags,
            model_files_digest=job.model_files_digest,
            inferred_features={name: feature.as_json() for name, feature in inferred.items()},
        ).save(root.run_folder(number))
    return root.run_folder(number)


def _launch(order: RunRequest, run: Run, node: str, terminal: Terminal) -> BaseException | None:
    terminal.begin(run.job.config.name, order.number)
    try:
        with terminal.step(node) as line:
            with local.heavy_imports(run):
                if node == "Trainer":
                    workers.require_devices(run.job.config)
                from tidegate.pipeline import dag
                from tidegate.pipeline.runner import launcher

                job = order.with_features(run.job)
                pipeline = launcher.CompiledDag(job, dag.training(job, order.number), run.entry.uid)
            line.cached = run.launch(pipeline, node).cached
            line.outputs = run.outputs
    except (Exception, KeyboardInterrupt) as error:
        _log.exception("The run ended early.")
        return error
    return None


def _open_root(config: Config, path: str) -> Root:
    beam_args.isolate(config, path)
    return Root.of(config, path)


def _split(overrides: str) -> list[str]:
    try:
        return shlex.split(overrides)
    except ValueError:
        raise InputError(f"overrides: a quote is not closed in: {overrides}") from None
