"""Runs the pipeline in this process, any number of times.

It leaves the process's state as it is. What a command sets is in process.py.
"""

import dataclasses
import time
from typing import cast

from tidegate import defaults
from tidegate.pipeline import steps
from tidegate.pipeline.job import Job
from tidegate.pipeline.progress import Progress
from tidegate.pipeline.result import MonitorResult, Result
from tidegate.pipeline.root import overwriting, versions
from tidegate.pipeline.root.history import Entry
from tidegate.pipeline.runner import preflight
from tidegate.pipeline.runner.run import MonitorRun, Run
from tidegate.releases.earlier import trained_with

_SILENT = Progress()
_FROM_CURRENT_CONFIG = ("name", "gate", "steps", "beam", "metadata")


def run(job: Job, progress: Progress = _SILENT) -> Result:
    """Raises only what keeps the run from beginning: an InputError or a RootBusyError."""
    started = time.time()
    with preflight.prepared(job) as job:
        if earlier := _same_run(job):
            return _repeat(job, earlier, started)
        return _execute(Run(job, preflight.new_entry(job)), progress, started)


def promote(job: Job, number: int, progress: Progress = _SILENT) -> Result:
    """Takes an earlier run's model through today's gate, against what is in service today."""
    started, root = time.time(), job.root
    preflight.check_locations(job)
    with root.existing().for_writing("promote"):
        preflight.check_served_model(job)
        held = versions.held_run(root, number)
        if not job.flags.skip_comparison:
            versions.require_sound_rows(root, held)
        completed = defaults.completed(job.config, held.config)
        today = {key: getattr(completed, key) for key in _FROM_CURRENT_CONFIG}
        config = trained_with(held.config or {}).model_copy(update=today)
        for step in steps.of(config, "promote"):
            versions.require_outputs(root, held, step.makes if step.imports else ())
        job = dataclasses.replace(job, config=config, data_digest=held.data_digest or "")
        made = {k: v for k, v in held.outputs.items() if k not in ("evaluation", "pushed_model")}
        entry = root.history.begin(
            "promote",
            data_digest=job.data_digest,
            config=config.without_secrets(),
            outputs=made,
            origin=held.origin,
            source=number,
        )
        return _execute(Run(job, entry), progress, started)


def monitor(job: Job, progress: Progress = _SILENT) -> MonitorResult:
    """Raises only what keeps it from beginning. If the root is in use, it waits its turn."""
    started, root = time.time(), job.root
    overwriting.refuse_root(root, job.input)
    with root.existing().for_writing("monitor", wait=True):
        run = MonitorRun(job, preflight.new_monitor_entry(job))
        return cast(MonitorResult, _execute(run, progress, started))


def _execute(run: Run, progress: Progress, started: float) -> Result:
    config = run.job.config
    with progress.running(config.name, run.entry.number, run.log):
        return run.finish(run.attempt(steps.of(config, run.entry.command), progress), started)


def _same_run(job: Job) -> Entry | None:
    fingerprint = job.fingerprint()
    entries = reversed(job.root.history.entries())
    same = next((entry for entry in entries if entry.fingerprint == fingerprint), None)
    if same and same.result.status == "held" and not versions.has_model(job.root, same):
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
        **earlier.model_dump(include={"config", "data_digest", "outputs", "origin"}),
    )
    return job.root.result_of(entry)
