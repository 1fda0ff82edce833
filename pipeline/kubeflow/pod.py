"""What the pods execute: the local run, resumed by a new process for each node.

Each task passes the run's folder to the next, which finds a `RunRequest` there.
"""

import contextlib
import dataclasses
import html
import os
import shlex
import time
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from tidegate import files
from tidegate.config.database_urls import without_password
from tidegate.errors import InputError
from tidegate.pipeline import notifications, process, steps, summaries
from tidegate.pipeline.display import Terminal
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.kubeflow.deployment import plain_variables
from tidegate.pipeline.kubeflow.escapes import escaped, unescaped
from tidegate.pipeline.kubeflow.packed_config import PackedConfig, data_override, from_parameter
from tidegate.pipeline.result import Outputs, Result
from tidegate.pipeline.root import Root
from tidegate.pipeline.runner import preflight
from tidegate.pipeline.runner.run import MonitorRun, Run, monitor_result
from tidegate.pipeline.steps import Step
from tidegate.records.base import Record, Value

_ENDED_EARLY = ("stopped", "failed")


class Handover(Value):
    """A task's output."""

    folder: str | None = None
    """The run's folder, unless it was stopped before it had one."""
    stopped: str | None = None
    """The reason, once bad settings or data have ended the run."""

    @classmethod
    def read(cls, handed: str) -> "Handover":
        return cls.model_validate_json(unescaped(handed))

    def text(self) -> str:
        return escaped(self.model_dump_json())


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
        for name, value in plain_variables(config).items():
            if os.environ.get(name) == escaped(value):
                os.environ[name] = value
        process.set_environment(config, self.root, self.input or "")
        return Root.of(config, self.root)

    def resume(self, root: Root) -> Run:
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
        resolved = job.with_inferred(self.inferred, self.warnings)
        return Run(job, entry, dataclasses.replace(resolved, added_columns=self.added_columns))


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
    train_data, eval_data, root = map(unescaped, (train_data, eval_data, root))

    def request() -> RunRequest:
        data = (data_override("train", train_data), data_override("eval", eval_data))
        sets = (*data, *_split("overrides", overrides))
        given = dataclasses.replace(flags, accept=(*flags.accept, *_split("accept", accept)))
        return _open_run(_request(packed, sets, root, flags=given))

    return _begin(request, packed, root, "run")


def begin_monitor(packed: PackedConfig, data: str, query: str, root: str, overrides: str) -> str:
    data, query, root = map(unescaped, (data, query, root))

    def request() -> RunRequest:
        if not data:
            raise InputError("data: name the file, folder, glob or database to judge the model on.")
        source = {"input": without_password(from_parameter(data)), "query": query or None}
        return _open_monitor(_request(packed, _split("overrides", overrides), root, **source))

    return _begin(request, packed, root, "monitor")


def step(node: str, handed: str, last: bool = False) -> str:
    """Launches one node. Only a fault fails the task; a stop is handed on, to be reported."""
    handover, terminal = Handover.read(handed), Terminal(verbose=True)
    if handover.stopped or not handover.folder:
        terminal.say(f"{node} is skipped, since the run has stopped.\n{handover.stopped}")
        return handed
    request = RunRequest.load(handover.folder)
    root = request.open_root()
    remaining = [s for s in steps.of(root.config, request.command) if s.id not in request.done]
    due = remaining if last else _up_to(node, remaining)
    if not due:
        return handed
    process.interrupt_on_sigterm()
    # Runs that overlap take turns, and the Pusher refuses one whose served model was replaced.
    with root.for_writing(request.command, wait=True):
        run = request.resume(root)
        with terminal.running(root.config.name, request.number, run.log):
            error = run.attempt(due, terminal)
            result = run.finish(error, request.started) if error or due == remaining else None
        if result is None or result.status not in _ENDED_EARLY:
            done = (*request.done, *(step.id for step in due))
            with contextlib.suppress(OSError):  # A step that is launched twice is found done.
                request.model_copy(update={"done": done}).save(run.folder)
    if result is None:
        return handed
    _notify(root, request.command, result)
    if result.status not in _ENDED_EARLY:
        return handed
    terminal.say(result.reasons[0], "red")
    if result.status != "stopped":
        raise SystemExit(result.exit_code)
    return Handover(folder=handover.folder, stopped=result.reasons[0]).text()


def report(handed: str, page: str, log_metric: Callable[[str, float], None]) -> Result:
    """Gives KFP the report and the metrics of a run that has ended."""
    result = _shown_result(Handover.read(handed))
    if result.report:
        files.copy(result.report, page)
    else:
        text = html.escape("\n".join([result.status, *result.reasons, *result.warnings]))
        files.write(page, f'<!doctype html><meta charset="utf-8"><pre>{text}</pre>')
    counts = {f"{split}_examples": count for split, count in result.examples.items()}
    for name, value in {**(result.metrics or {}), **counts, "version": result.version or 0}.items():
        log_metric(name, value)
    return result


def _shown_result(handover: Handover) -> Result:
    if not handover.folder:
        result = Result(status="stopped", reasons=(handover.stopped or "",))
        summaries.show_result(Terminal(), result, Outputs(), "")
        return result
    request = RunRequest.load(handover.folder)
    root = request.open_root()
    (entry,) = (entry for entry in root.entries() if entry.number == request.number)
    if request.input:
        summaries.show_monitor_result(Terminal(), judged := monitor_result(root, entry))
        return judged
    promote = f"tidegate promote CONFIG {entry.number} --root {shlex.quote(root.path)}"
    result = root.result_of(entry)
    summaries.show_result(Terminal(), result, root.outputs_of(entry), promote)
    return result


def _begin(
    open_run: Callable[[], RunRequest], packed: PackedConfig, root: str, command: str
) -> str:
    try:
        request = open_run()
    except Exception as error:
        with contextlib.suppress(InputError):  # Without a config, there is no one to tell.
            run_root = Root(root, packed.open())
            _notify(run_root, command, run_root.with_served(Result.of_error(error)))
        if not isinstance(error, InputError):
            raise
        Terminal().say(error, "red")
        return Handover(stopped=str(error)).text()
    run_root = request.open_root()
    request.save(folder := run_root.run_folder(request.number))
    return step(steps.of(run_root.config, command)[0].id, Handover(folder=folder).text())


def _request(packed: PackedConfig, sets: Sequence[str], root: str, **more: Any) -> RunRequest:
    """A request that has no run number yet."""
    return RunRequest(
        packed=packed, overrides=tuple(sets), root=root, number=0, started=time.time(), **more
    )


def _open_run(request: RunRequest) -> RunRequest:
    root = request.open_root()
    with preflight.prepared(Job(root.config, root, request.flags), wait=True) as job:
        job = job.resolved()
        fields = {
            "root": root.path,
            "number": preflight.new_entry(job).number,
            "model_files_digest": job.model_files_digest,
            "inferred": job.inferred,
            "warnings": job.warnings,
            "added_columns": job.added_columns,
        }
    return request.model_copy(update=fields)


def _open_monitor(request: RunRequest) -> RunRequest:
    root = request.open_root()
    with root.existing().for_writing("monitor", wait=True):
        job = Job(root.config, root, input=request.input, query=request.query)
        entry = preflight.new_monitor_entry(job)
    return request.model_copy(update={"root": root.path, "number": entry.number})


def _up_to(node: str, remaining: list[Step]) -> list[Step]:
    """A step that `overrides` has added has no task of its own, and goes with the next one.

    Nothing, if `overrides` has taken this one out, or KFP lost the pod after its work was recorded.
    """
    names = [step.id for step in remaining]
    return remaining[: names.index(node) + 1] if node in names else []


def _notify(root: Root, command: str, result: Result) -> None:
    """From the pod in which the run ends, since after a fault no other starts."""
    Terminal().warn(*notifications.send(root.config, command, result))


def _split(parameter: str, words: str) -> list[str]:
    try:
        return shlex.split(unescaped(words))
    except ValueError:
        raise InputError(f"{parameter}: a quote is not closed in: {words}") from None
