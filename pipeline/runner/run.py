"""One run of any command: its steps, what each made and took, and its result and report."""

import contextlib
import dataclasses
import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tidegate import defaults, files
from tidegate.errors import message_of
from tidegate.pipeline.job import Job
from tidegate.pipeline.progress import Progress
from tidegate.pipeline.result import MonitorResult, Outputs, Remark, Result, Status
from tidegate.pipeline.root import LOG, REPORT, Root, digests, versions
from tidegate.pipeline.root.history import Entry, periods
from tidegate.pipeline.runner import workers
from tidegate.pipeline.steps import START, Step, with_inferred
from tidegate.records.dataset import SPLITS, Dataset
from tidegate.records.evaluation import Evaluation
from tidegate.records.explanation import Importance
from tidegate.records.findings import DataRejected, Findings
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Monitoring
from tidegate.records.training import Decided, Training, Tuning
from tidegate.releases.release import Release

if TYPE_CHECKING:
    from tidegate.pipeline.runner.launcher import CompiledDag, Launched


_log = logging.getLogger(__name__)


class Run:
    """The entry is saved after every step, so another process can resume the run."""

    def __init__(self, job: Job, entry: Entry, resolved: Job | None = None) -> None:
        """`resolved` is `job.resolved()`, if an earlier process has worked it out for this run."""
        self.job, self.entry, self._resolved = job, entry, resolved
        self.folder = job.root.run_folder(entry.number)
        self.log = os.path.join(self.folder, LOG)

    @property
    def outputs(self) -> Outputs:
        return self.job.root.outputs_of(self.entry)

    @property
    def resolved(self) -> Job:
        """The job with its inferred settings, or as given if the run ended before inference."""
        return self._resolved or self.job

    def attempt(self, steps: Sequence[Step], progress: Progress) -> BaseException | None:
        """Launches the steps in turn. Returns what ended them early, if anything did."""
        command = self.entry.command
        try:
            with progress.step(START.id, START.title), self._timed(START.id), progress.loading():
                compiled = self._compile(steps)
            for step in with_inferred(steps, self.job.config, self.resolved.config, command):
                remark = None
                if step.waits:
                    threading.Thread(target=_load_report).start()
                with progress.step(step.id, step.title) as outcome:
                    if step.own:
                        remark = self._launch_own(compiled, step)
                        outcome.passed = not (remark.refuses or remark.failed)
                    else:
                        outcome.cached = self._launch(compiled, step.id).cached
                    outcome.summary = remark.summary if remark else step.summary(self.outputs)
                if remark and remark.refuses and step != steps[-1]:
                    compiled = self._compile(steps)  # The Pusher is told in its parameters.
        except (Exception, KeyboardInterrupt) as error:
            _log.exception("The run ended early.")
            return error
        return None

    def finish(self, error: BaseException | None, started: float) -> Result:
        """Records the result, however the run ended. `started` is a `time.time()`."""
        root = self.job.root
        try:
            self._record_verdict(error)
        except (Exception, KeyboardInterrupt) as unread:
            _log.exception("What the steps made could not be read.")
            self._record_error(error := error or unread)
        self._record_version()
        if error:
            self.entry = root.reconciled(self.entry)
        elif self.entry.command == "run":
            with self._warn_on_error("The next run will not know that nothing has changed"):
                self._record_fingerprint()
        self._record_seconds("total", time.time() - started)
        with self._warn_on_error("The report could not be written"):
            self._write_report()
        self._record_seconds("total", time.time() - started)
        with self._warn_on_error("The result could not be written to the history"):
            root.history.save(self.entry)
        return root.result_of(self.entry)

    def _compile(self, steps: Sequence[Step]) -> "CompiledDag":
        job = self._job_to_compile()
        if any(step.trains for step in steps):
            workers.require_devices(job.config)
        from tidegate.pipeline import dag
        from tidegate.pipeline.runner.launcher import CompiledDag

        match self.entry.command:
            case "promote":
                nodes = dag.promotion(job, self.entry.number, self.outputs)
            case "monitor":
                nodes = dag.monitoring(job, self.entry.number)
            case _:
                nodes = dag.training(job, self.entry.number)
        return CompiledDag(job, nodes, self.entry.uid)

    def _job_to_compile(self) -> Job:
        if self._resolved is None and self.entry.command == "run":
            self._resolved = self.job.resolved()
        origin = self.entry.origin or self.resolved.origin
        # A model is known by its config, so `promote` must find the one that it was trained with.
        self._update_entry(config=self.resolved.config.without_secrets(), origin=origin)
        return dataclasses.replace(
            self.resolved, origin=origin, refusals=self.entry.result.refusals
        )

    def _launch(self, compiled: "CompiledDag", name: str) -> "Launched":
        try:
            with self._timed(name):
                launched = compiled.launch(name)
        except DataRejected as rejected:
            # TFX deletes what a failed step wrote, and the report needs these.
            rejected.findings.save(self.folder)
            self._record_outputs({"anomalies": self.folder})
            raise
        self._record_outputs(launched.outputs)
        if model := launched.outputs.get("model"):
            # Under a name of its own too, or the Decider's would let the Trainer's be pruned.
            self._record_outputs({f"{name}.model": model})
        if launched.cached and name not in self.entry.result.cached:
            self._update_result(cached=(*self.entry.result.cached, name))
        if "anomalies" in launched.outputs:
            self._update_entry(schema_digest=digests.of_schema(self.job.root.schema))
        self.job.root.history.save(self.entry)
        return launched

    def _launch_own(self, compiled: "CompiledDag", step: Step) -> Remark:
        from tidegate.pipeline.own_steps import nodes

        assert step.own
        try:
            with self._timed(step.id), nodes.blamed(step.own):
                launched = compiled.launch(step.id)
            self._record_outputs({f"{step.id}.{key}": uri for key, uri in launched.outputs.items()})
            remark = nodes.remark(step.own, launched.artifacts)
        except Exception as error:
            if not step.optional:
                raise
            _log.exception("%s failed.", step.id)
            remark = Remark(step=step.id, summary=message_of(error), failed=True)
        others = (each for each in self.entry.result.remarks if each.step != step.id)
        self._update_result(remarks=(*others, remark))
        self.job.root.history.save(self.entry)
        return remark

    def _record_seconds(self, name: str, seconds: float) -> None:
        self._update_result(seconds=self.entry.result.seconds | {name: round(seconds, 2)})

    def _record_version(self) -> None:
        self._update_result(version=self.job.root.serving.current())

    def _record_error(self, error: BaseException) -> None:
        failure = Result.of_error(error)
        self._update_result(status=failure.status, reasons=failure.reasons)

    def _warn(self, warning: str) -> None:
        self._update_result(warnings=(*self.entry.result.warnings, warning))

    def _record_outputs(self, folders: dict[str, str]) -> None:
        relative = {key: os.path.relpath(uri, self.job.root.path) for key, uri in folders.items()}
        self._update_entry(outputs=self.entry.outputs | relative)

    def _record_fingerprint(self) -> None:
        """A fingerprint covers the root as it is now, so none is kept if that has changed."""
        root, result = self.job.root, self.entry.result
        if any(remark.failed for remark in result.remarks):
            return  # The next run is to try that step again.
        if digests.of_schema(root.schema) != self.entry.schema_digest:
            self._warn(
                "The schema was edited during this run, so the verdict does not cover the edit. "
                "Run again."
            )
        elif result.status == "pushed" or self._served_model_is_the_same():
            self._update_entry(fingerprint=self.job.fingerprint())

    def _served_model_is_the_same(self) -> bool:
        """On Kubeflow, another run may push between two steps of this one."""
        now = self.job.root.serving.manifest(self.entry.result.version)
        return now is None or now == Manifest.find(self.outputs.folder("baseline"))

    def _record_verdict(self, error: BaseException | None) -> None:
        outputs = self.outputs
        dataset = Dataset.find(outputs.examples) if outputs.examples else None
        findings = Findings.find(outputs.anomalies) if outputs.anomalies else None
        tuning = Tuning.find(outputs.tuning) if outputs.tuning else None
        training = Training.find(outputs.model_run) if outputs.model_run else None
        decided = Decided.find(outputs.model) if outputs.model else None
        evaluation = Evaluation.find(outputs.evaluation) if outputs.evaluation else None
        importance = Importance.find(outputs.evaluation) if outputs.evaluation else None
        status, reasons = _verdict(error, outputs, evaluation)
        config, warnings = self.resolved.config, []
        if ignored := config.ignored():
            warnings.append(
                f"Ignored, since data.kind is {config.data.kind}: {', '.join(ignored)}."
            )
        for source in (self.resolved, dataset, findings, tuning, training, decided, evaluation):
            warnings.extend(source.warnings if source else ())
        warnings += [remark.sentence for remark in self.entry.result.remarks if remark.failed]
        self._update_result(
            status=status,
            metrics=evaluation.metrics if evaluation else {},
            served_metrics=evaluation.served if evaluation else None,
            importance=importance.by_column if importance else {},
            compared=evaluation.compared if evaluation else 0,
            examples={split: dataset.size(split) for split in SPLITS} if dataset else {},
            tuned=tuning.best.settings if tuning else {},
            reasons=tuple(dict.fromkeys((*reasons, *self.entry.result.refusals))),
            warnings=tuple(warnings),
        )

    def _write_report(self) -> None:
        from tidegate.pipeline import report

        result = self.job.root.result_of(self.entry)
        page = report.render(result, self.outputs, self.resolved.config, self.job.data_digest)
        files.write(os.path.join(self.folder, REPORT), page)

    @contextlib.contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self._record_seconds(name, time.monotonic() - start)

    @contextlib.contextmanager
    def _warn_on_error(self, failure: str) -> Iterator[None]:
        """Turns an error into a warning, since a model may be in service already."""
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            _log.exception(failure)
            self._warn(f"{failure}. {message_of(error)}")

    def _update_entry(self, **fields: object) -> None:
        self.entry = self.entry.model_copy(update=fields)

    def _update_result(self, **fields: object) -> None:
        self._update_entry(result=self.entry.result.model_copy(update=fields))


class MonitorRun(Run):
    """Evaluates a version on an input. It changes only the history."""

    def __init__(self, job: Job, entry: Entry) -> None:
        served = job.root.serving.manifest(job.baseline)
        config = defaults.completed(job.config, served.config if served else None)
        digest = entry.data_digest or ""
        super().__init__(dataclasses.replace(job, config=config, data_digest=digest), entry)

    def _job_to_compile(self) -> Job:
        return self.job

    def finish(self, error: BaseException | None, started: float) -> MonitorResult:
        super().finish(error, started)
        return monitor_result(self.job.root, self.entry)

    def _record_verdict(self, error: BaseException | None) -> None:
        if error:
            self._record_error(error)
            return
        found = Monitoring.load(self.outputs.folder("monitoring"))
        shared = Monitoring.model_fields.keys() & Result.model_fields.keys()
        self._update_result(**{name: getattr(found, name) for name in shared})
        self._update_entry(
            figures=found.figures.model_dump(mode="json") | {"input": self.job.input}
        )

    def _record_version(self) -> None:
        """The one that was judged stays, since on Kubeflow another may be pushed meanwhile."""
        if not self.entry.result.version:
            self._update_result(version=self.job.baseline)

    def _write_report(self) -> None:
        from tidegate.pipeline.report import monitor

        root, folder = self.job.root, self.outputs.monitoring
        earlier = [entry for entry in root.history.entries() if entry.number < self.entry.number]
        is_served = self.entry.result.version == root.serving.current()
        page = monitor.render(
            monitor_result(root, self.entry),
            Monitoring.load(folder) if folder else None,
            periods([*earlier, self.entry]),
            self.job.config,
            versions.previous_version(root.serving) if is_served else None,
        )
        files.write(os.path.join(self.folder, REPORT), page)


def _load_report() -> None:
    """Takes a second off the report. Any fault is left for the report itself to meet."""
    with contextlib.suppress(Exception):
        from tidegate.pipeline import report

        report.load()


def monitor_result(root: Root, entry: Entry) -> MonitorResult:
    result = root.result_of(entry)
    fields = {**dict(result), **entry.figures, "metrics": result.metrics or None}
    return MonitorResult.model_validate(fields)


def _verdict(
    error: BaseException | None, outputs: Outputs, evaluation: Evaluation | None
) -> tuple[Status, tuple[str, ...]]:
    if error is not None:
        failure = Result.of_error(error)
        return failure.status, failure.reasons
    assert outputs.pushed_model and evaluation, "A run without an error has been through all steps."
    release = Release.load(outputs.pushed_model)
    return release.status, (*evaluation.reasons, *release.reasons)
