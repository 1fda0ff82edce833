"""Runs the pipeline on this machine."""

import contextlib
import gc
import logging
import os
import time
from collections.abc import Iterator

from tidegate import files
from tidegate.config import Config
from tidegate.errors import InputError
from tidegate.pipeline.cli import capture
from tidegate.pipeline.cli.terminal import Terminal
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.result import Outputs, Result
from tidegate.pipeline.runner import beam_args, workers
from tidegate.pipeline.runner.run import LOG, Run, outputs_of, result_of
from tidegate.pipeline.workspace import digests
from tidegate.pipeline.workspace.history import Entry
from tidegate.pipeline.workspace.root import Root

_log = logging.getLogger(__name__)


def run(root: Root, flags: Flags, terminal: Terminal) -> Result:
    started = time.time()
    with workers.leading(root.path):
        _prepare(root)
        check_data_paths(root)
        with root.held("run"):
            job = Job.of(root, flags)
            if earlier := _same_run(job):
                return _repeat(job, earlier, started)
            entry = root.history.begin(
                "run", data_digest=job.data_digest, config=job.config.as_dict()
            )
            return _execute(Run(job, entry), terminal, started)


def promote(root: Root, number: int, skip_comparison: bool, terminal: Terminal) -> Result:
    """Takes an earlier run's model through today's gate, against what is in service today."""
    started = time.time()
    _prepare(root)
    with root.used().held("promote"):
        held = root.history.entry(number)
        if not (held.data_digest and _has_model(root, held)):
            raise InputError(
                f"Run {number} has no model: it did not get that far, or `tidegate clean` "
                "removed it. Run the pipeline again."
            )
        config = Config.model_validate(held.config)
        today = {key: getattr(root.config, key) for key in ("name", "gate", "beam", "metadata")}
        config = config.model_copy(update=today)
        job = Job(config, root, Flags(skip_comparison=skip_comparison), held.data_digest)
        made = {k: v for k, v in held.outputs.items() if k not in ("evaluation", "pushed_model")}
        entry = root.history.begin(
            "promote",
            data_digest=job.data_digest,
            config=config.as_dict(),
            outputs=made,
            source=number,
        )
        return _execute(Run(job, entry), terminal, started, held=outputs_of(root, held))


def _prepare(root: Root) -> None:
    beam_args.check(root.config, root.path)
    beam_args.isolate(root.config, root.path)


def _execute(run: Run, terminal: Terminal, started: float, held: Outputs | None = None) -> Result:
    error: BaseException | None = None
    with capture.capture_output(os.path.join(run.folder, LOG), terminal.verbose):
        terminal.begin(run.job.config.name, run.entry.number)
        try:
            _launch_all(run, terminal, held)
        except (Exception, KeyboardInterrupt) as raised:
            _log.exception("The run ended early.")
            error = raised
        return run.finish(error, started)


def _launch_all(run: Run, terminal: Terminal, held: Outputs | None) -> None:
    with terminal.step("Start"), heavy_imports(run):
        job = run.job
        if not held:
            job = job.with_features()
            workers.require_devices(job.config)
        from tidegate.pipeline import dag
        from tidegate.pipeline.runner import launcher

        number = run.entry.number
        nodes = dag.promotion(job, number, held) if held else dag.training(job, number)
        pipeline = launcher.CompiledDag(job, nodes, run.entry.uid)
    for name in pipeline.names:
        with terminal.step(name) as line:
            line.cached = run.launch(pipeline, name).cached
            line.outputs = run.outputs


@contextlib.contextmanager
def heavy_imports(run: Run) -> Iterator[None]:
    """TFX's imports make a million lasting objects, which the collector would scan for ever."""
    start = time.monotonic()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()
        run.note_seconds("Start", time.monotonic() - start)


def check_data_paths(root: Root) -> None:
    for key, paths in digests.data_files(root.config).items():
        if any(
            path.startswith(root / "artifacts/") or path == root / "root.json" for path in paths
        ):
            raise InputError(
                f"{key} takes in the run root, {root.path}. Narrow it, or choose another --root."
            )


def _same_run(job: Job) -> Entry | None:
    fingerprint = job.fingerprint()
    entries = reversed(job.root.history.entries())
    same = next((entry for entry in entries if entry.fingerprint == fingerprint), None)
    if same and same.result.status == "held" and not _has_model(job.root, same):
        return None
    return same


def _repeat(job: Job, earlier: Entry, started: float) -> Result:
    """A refusal stays a refusal, so that a scheduler's retry cannot turn it green."""
    changes: dict[str, object] = {
        "seconds": {"total": round(time.time() - started, 2)},
        "cached": tuple(step for step in earlier.result.seconds if step not in ("Start", "total")),
    }
    if earlier.result.status == "pushed":
        reason = f"Nothing has changed since run {earlier.number}, whose model is in service."
        changes |= {"status": "unchanged", "reasons": (reason,)}
    entry = job.root.history.begin(
        "run",
        result=earlier.result.model_copy(update=changes),
        source=earlier.number,
        **earlier.model_dump(include={"config", "data_digest", "outputs"}),
    )
    return result_of(job.root, entry)


def _has_model(root: Root, entry: Entry) -> bool:
    outputs = outputs_of(root, entry)
    needed = (outputs.examples, outputs.statistics, outputs.model)
    return all(folder and files.walk(folder) for folder in needed)
