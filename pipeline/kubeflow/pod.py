"""What the pods execute: the local run, taken up by a new process for each node."""

import contextlib
import dataclasses
import html
import shlex
import time
from collections.abc import Callable
from typing import ClassVar

from pydantic import AliasChoices, Field

from tidegate import files
from tidegate.config import Config, Feature
from tidegate.errors import InputError
from tidegate.pipeline import steps
from tidegate.pipeline.cli import process, summaries
from tidegate.pipeline.cli.terminal import Terminal
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.kubeflow.packed_config import PackedConfig, data_override
from tidegate.pipeline.result import Outputs, Result
from tidegate.pipeline.runner import preflight
from tidegate.pipeline.runner.run import Run, outputs_of, result_of
from tidegate.pipeline.steps import STEPS
from tidegate.pipeline.workspace.root import Root
from tidegate.records.base import Record, Value


class Handover(Value):
    """What each task hands to the next."""

    folder: str | None = None
    """The run's folder, unless it was stopped before it had one."""
    stopped: str | None = None
    """The reason, once bad settings or data have ended the run."""


class RunRequest(Record):
    """What the first task worked out, so that the others need not read the data again."""

    FILE: ClassVar[str] = "kubeflow.json"

    packed: PackedConfig = Field(validation_alias=AliasChoices("packed", "parcel"))
    overrides: tuple[str, ...]
    root: str
    number: int
    started: float
    flags: Flags
    model_files_digest: str
    inferred_features: dict[str, str]
    added_columns: tuple[str, ...] = ()
    done: tuple[str, ...] = ()

    def open_root(self) -> Root:
        return _open_root(self.packed.open(self.overrides), self.root)

    def take_up(self, root: Root) -> Run:
        entry = root.history.entry(self.number)
        assert entry.data_digest, "A run begins with the digest of its data."
        job = Job(root.config, root, self.flags, entry.data_digest, self.model_files_digest)
        settled = job.with_features(self.features())
        return Run(job, entry, dataclasses.replace(settled, added_columns=self.added_columns))

    def features(self) -> dict[str, Feature]:
        texts = self.inferred_features.items()
        return {name: Feature.model_validate_json(text) for name, text in texts}


def begin(
    packed: PackedConfig,
    train_data: str,
    eval_data: str,
    root: str,
    overrides: str,
    flags: Flags,
    accept: str = "",
) -> str:
    """Gives a new run its number, and launches its first step."""
    try:
        data = (data_override("train", train_data), data_override("eval", eval_data))
        sets = (*data, *_split("overrides", overrides))
        flags = dataclasses.replace(flags, accept=(*flags.accept, *_split("accept", accept)))
        place = _open_root(packed.open(sets), root)
        folder = _open_run(place, packed, sets, flags)
    except InputError as error:
        Terminal().say(error, "red")
        return Handover(stopped=str(error)).model_dump_json()
    return step(steps.of(place.config)[0].id, Handover(folder=folder).model_dump_json())


def step(node: str, handed: str) -> str:
    """Launches one node. Only a fault fails the task; a stop is handed on, to be reported."""
    handover, terminal = Handover.model_validate_json(handed), Terminal(verbose=True)
    if handover.stopped or not handover.folder:
        terminal.say(f"{node} is skipped, since the run has stopped.\n{handover.stopped}")
        return handed
    request = RunRequest.load(handover.folder)
    root = request.open_root()
    remaining = [step for step in steps.of(root.config) if step.id not in request.done]
    if STEPS[node] not in remaining:
        # `overrides` has taken it out, or KFP lost the pod after its work was recorded.
        return handed
    # A step that `overrides` has added has no task of its own, and goes with the next one.
    due = remaining[: remaining.index(STEPS[node]) + 1]
    process.end_gently()
    # Runs that overlap take turns, and the Pusher refuses one whose served model was replaced.
    with root.held("run", wait=True):
        run = request.take_up(root)
        with terminal.running(root.config.name, request.number, run.log):
            error = run.attempt(due, terminal)
            ending = run.finish(error, request.started) if error or due == remaining else None
        if ending is None or ending.status not in ("stopped", "failed"):
            done = (*request.done, *(step.id for step in due))
            with contextlib.suppress(OSError):  # A step that is launched twice is found done.
                request.model_copy(update={"done": done}).save(run.folder)
            return handed
    terminal.say(ending.reasons[0], "red")
    if ending.status != "stopped":
        raise SystemExit(ending.exit_code)
    return Handover(folder=handover.folder, stopped=ending.reasons[0]).model_dump_json()


def report(handed: str, page: str, log_metric: Callable[[str, float], None]) -> Result:
    """Gives KFP the report and the metrics of a run that has ended."""
    handover, outputs, promote = Handover.model_validate_json(handed), Outputs(), ""
    result = Result(status="stopped", reasons=(handover.stopped or "",))
    if handover.folder:
        request = RunRequest.load(handover.folder)
        root = request.open_root()
        (entry,) = (entry for entry in root.entries() if entry.number == request.number)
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


def _open_run(root: Root, packed: PackedConfig, overrides: tuple[str, ...], flags: Flags) -> str:
    started = time.time()
    preflight.check_places(job := Job(root.config, root, flags))
    preflight.check_data_paths(root)
    with root.held("run", wait=True):
        job = preflight.with_data(job).settled()
        inferred = job.config.features if job.features_inferred else {}
        number = preflight.new_entry(job).number
        RunRequest(
            packed=packed,
            overrides=overrides,
            root=root.path,
            number=number,
            started=started,
            flags=flags,
            model_files_digest=job.model_files_digest,
            inferred_features={name: feature.as_json() for name, feature in inferred.items()},
            added_columns=job.added_columns,
        ).save(root.run_folder(number))
    return root.run_folder(number)


def _open_root(config: Config, path: str) -> Root:
    process.set_environment(config, path)
    return Root.of(config, path)


def _split(parameter: str, words: str) -> list[str]:
    try:
        return shlex.split(words)
    except ValueError:
        raise InputError(f"{parameter}: a quote is not closed in: {words}") from None
