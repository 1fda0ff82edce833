"""The Trainer's `run_fn`, for tables and images alike."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import tensorflow as tf
import tensorflow_transform as tft

from tidegate import files, hashing
from tidegate.config import Config, Model, Train
from tidegate.errors import InputError
from tidegate.modules import devices
from tidegate.modules.decision import save_ranking
from tidegate.modules.devices import Devices
from tidegate.modules.estimator import cluster, loop
from tidegate.modules.export import export
from tidegate.modules.fitting import Fitted, Fitting
from tidegate.modules.intervals import calibrated
from tidegate.modules.refit import refit
from tidegate.modules.task import Task
from tidegate.records.backtest import Backtest, Period
from tidegate.records.base import Value
from tidegate.records.dataset import Dataset, Split
from tidegate.records.manifest import Manifest
from tidegate.records.training import Training

if TYPE_CHECKING:
    from tfx.components.trainer.fn_args_utils import FnArgs

LATEST = "latest"
_REFIT_ON_EVAL, _KEPT_BACK = "refit_on_eval", "kept_back"


class TrainingRequest(Value):
    """What to train. In a cluster, the chief sends it to the other workers."""

    examples: str
    transform: str
    in_service: str | None = None
    """The export to start from."""
    settings: dict[str, Any]
    folder: str
    """For checkpoints and caches. Only a run with the same inputs, settings and code has it."""

    @classmethod
    def of(cls, fn_args: "FnArgs") -> "TrainingRequest":
        examples = _parent(fn_args.train_files[0], 2)
        # The stock Trainer appends a folder that the Baseline artifact does not have.
        served = _parent(fn_args.base_model, 1) if fn_args.base_model else None
        manifest = Manifest.find(served) if served else None
        # The Tuner's choice takes the place of the config's settings.
        chosen = {**fn_args.custom_config, **(fn_args.hyperparameters or {})}
        digest = hashing.of_text(
            sorted(chosen.items()),
            manifest,
            _identity(examples, Dataset.FILE),
            _identity(fn_args.transform_graph_path, "transform_fn/saved_model.pb"),
        )
        return cls(
            examples=examples,
            transform=fn_args.transform_graph_path,
            in_service=served if manifest else None,
            settings=chosen,
            folder=os.path.join(_parent(fn_args.model_run_dir, 2), "resume", digest[:16]),
        )


def settings(config: Config, kept_back: Sequence[Period] = ()) -> dict[str, Any]:
    """The Trainer's `custom_config`, and so its cache key."""
    sections = {"model": config.model.as_json(), "train": config.for_fitting.as_json()}
    if config.train.refit and kept_back:
        sections[_KEPT_BACK] = Backtest(periods=tuple(kept_back)).model_dump_json()
    # Eval images are stored as a client would send them, which training cannot read.
    is_cut = not (config.data.eval or config.data.has_images)
    return {**sections, _REFIT_ON_EVAL: True} if config.train.refit and is_cut else sections


def run_fn(fn_args: "FnArgs") -> None:
    request = TrainingRequest.of(fn_args)
    leader, task = cluster.LEADER.get(), _task(request, "chief")
    fitting = Fitting(
        task,
        _devices(task, len(leader.cluster.members) if leader else 1),
        request.folder,
        fn_args.model_run_dir,
        request.in_service,
        functools.partial(leader.train_together, request.model_dump_json()) if leader else None,
    )
    kept_back = Backtest.model_validate_json(request.settings.get(_KEPT_BACK, "{}")).periods
    try:
        train(fitting, fn_args.serving_model_dir, _REFIT_ON_EVAL in request.settings, kept_back)
    except InputError:
        # Correcting the input changes the digest, so no run could resume from this folder.
        files.remove(request.folder)
        raise
    files.remove(request.folder)


def assist(request_json: str, workers: cluster.Cluster) -> None:
    """Trains as a worker of a cluster. Only the Estimator learner asks for workers."""
    request = TrainingRequest.model_validate_json(request_json)
    task = _task(request, workers.me)
    found = _devices(task, len(workers.members))
    loop.follow(Fitting(task, found, request.folder, task.scratch, request.in_service))


def validate(request: TrainingRequest) -> dict[str, float]:
    """Fits on this machine alone, exports nothing, and gives the held-out loss and metrics."""
    task = _task(request, "chief")
    fitted = _fit(Fitting(task, _devices(task), request.folder, task.scratch, request.in_service))
    files.remove(request.folder)
    return dict(fitted.metrics)


def train(
    fitting: Fitting,
    serving_dir: str,
    refit_on_eval: bool = False,
    kept_back: Sequence[Period] = (),
) -> Training:
    """Fits the model, resuming if it can, and writes the export and the training record."""
    task, run_dir = fitting.task, fitting.run_dir
    fitted = _fit(fitting)
    fitted = dataclasses.replace(fitted, predictor=calibrated(task, fitted.predictor))
    export(task, fitted.predictor, serving_dir)
    if ranking := fitted.predictor.ranking:
        save_ranking(ranking, _parent(serving_dir, 1))
    for step, predictor in fitted.latest.items():
        export(task, calibrated(task, predictor), os.path.join(run_dir, LATEST, str(step)))
    interval = fitted.predictor.interval
    warnings = (*task.warnings(), *fitted.record.warnings)
    warnings += interval.warnings if interval else ()
    if task.train.refit:
        added: list[Split] = ["validation", "eval"] if refit_on_eval else ["validation"]
        if (refitted := refit(_fit, fitting, fitted, serving_dir, added, kept_back)).problem:
            warnings += (refitted.summary,)
    record = fitted.record.model_copy(update={"warnings": warnings})
    record.save(run_dir)
    return record


def _fit(fitting: Fitting) -> Fitted:
    """Learners are imported on demand, so that no run loads the libraries of another."""
    match fitting.task.dataset.kind, fitting.task.model.name:
        case "table", "trees" | "auto":
            from tidegate.modules.learners import blend

            return blend.fit(fitting)
        case "images", "auto":
            from tidegate.modules.images.auto import probe

            return probe.fit(fitting)
    return loop.fit(fitting)


def task_type(dataset: Dataset, model: Model) -> type[Task]:
    if dataset.kind == "images":
        from tidegate.modules.images.task import AutoTask, ImageTask

        return AutoTask if model.name == "auto" else ImageTask
    if model.name == "tabm":
        from tidegate.modules.learners.tabm import TabmTask

        return TabmTask
    from tidegate.modules.learners.task import TableTask

    return TableTask


def _task(request: TrainingRequest, worker: str) -> Task:
    dataset = Dataset.load(request.examples)
    model = Model.model_validate_json(request.settings["model"])
    return task_type(dataset, model)(
        examples=request.examples,
        dataset=dataset,
        transform=tft.TFTransformOutput(request.transform),
        model=model,
        train=Train.model_validate_json(request.settings["train"]),
        scratch=os.path.join(request.folder, worker),
    )


def _devices(task: Task, workers: int = 1) -> Devices:
    # A user's own code might mix types, and should not fail only once it meets a GPU.
    return devices.find(task.train, workers, task.is_heavy and not task.model.own_code)


def _identity(artifact: str, file: str) -> tuple[str, int]:
    """An artifact's number survives a move of the root; the time tells a reused number apart."""
    written = tf.io.gfile.stat(os.path.join(artifact, file)).mtime_nsec
    return os.path.basename(artifact), written // 10**9


def _parent(path: str, levels: int) -> str:
    return path.rstrip("/").rsplit("/", levels)[0]
