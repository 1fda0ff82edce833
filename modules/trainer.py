"""The Trainer's `run_fn`, for tables and images alike."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import tensorflow as tf
import tensorflow_transform as tft

from tidegate import files, hashing
from tidegate.config import Config, Model, Train
from tidegate.errors import InputError
from tidegate.modules.estimator import plan
from tidegate.modules.estimator.checkpoints import Checkpoint, Checkpoints
from tidegate.modules.estimator.distribution import cluster, devices
from tidegate.modules.estimator.distribution.devices import Devices
from tidegate.modules.estimator.loop import Loop
from tidegate.modules.estimator.model_fn import Classifier
from tidegate.modules.estimator.own_model import OwnModel
from tidegate.modules.estimator.summaries import Board
from tidegate.modules.saved_model.export import export
from tidegate.modules.task import Task
from tidegate.records.base import Value
from tidegate.records.dataset import Dataset
from tidegate.records.manifest import Manifest
from tidegate.records.training import Training

if TYPE_CHECKING:
    from tfx.components.trainer.fn_args_utils import FnArgs

LATEST = "latest"


class TrainingRequest(Value):
    """What to train. In a cluster, the chief sends it to the other workers."""

    examples: str
    transform: str
    in_service: str | None
    """The export to start from."""
    settings: dict[str, Any]
    folder: str
    """For checkpoints and caches. Only a run with the same inputs, settings and code has it."""

    @classmethod
    def of(cls, fn_args: "FnArgs") -> "TrainingRequest":
        examples = _parent(fn_args.train_files[0], 2)
        # The stock Trainer appends a folder that the Baseline artifact does not have.
        baseline = _parent(fn_args.base_model, 1) if fn_args.base_model else None
        manifest = Manifest.find(baseline) if baseline else None
        digest = hashing.of_text(
            sorted(fn_args.custom_config.items()),
            manifest,
            _identity(examples, Dataset.FILE),
            _identity(fn_args.transform_graph_path, "transform_fn/saved_model.pb"),
        )
        return cls(
            examples=examples,
            transform=fn_args.transform_graph_path,
            in_service=baseline if manifest else None,
            settings=fn_args.custom_config,
            folder=os.path.join(_parent(fn_args.model_run_dir, 2), "resume", digest[:16]),
        )


def settings(config: Config) -> dict[str, Any]:
    """The Trainer's `custom_config`, and so its cache key."""
    return {"model": config.model.as_json(), "train": config.train.as_json()}


def run_fn(fn_args: "FnArgs") -> None:
    order = TrainingRequest.of(fn_args)
    leader, task = cluster.LEADER.get(), _task(order, "chief")
    together = functools.partial(leader.train_together, order.model_dump_json()) if leader else None
    try:
        train(
            task,
            _devices(task, len(leader.cluster.members) if leader else 1),
            order.folder,
            fn_args.serving_model_dir,
            fn_args.model_run_dir,
            order.in_service,
            together,
        )
    except InputError:
        # The cure changes the digest, so nothing would ever resume from here.
        files.remove(order.folder)
        raise
    files.remove(order.folder)


def assist(order_json: str, workers: cluster.Cluster) -> None:
    """Trains beside the chief, which does all the rest."""
    order = TrainingRequest.model_validate_json(order_json)
    task = _task(order, workers.me)
    found = _devices(task, len(workers.members))
    classifier = _classifier(task, found)
    with _blamed(classifier):
        _loop(classifier, found, order.folder, order.in_service).follow()


def train(
    task: Task,
    found: Devices,
    folder: str,
    serving_dir: str,
    run_dir: str,
    in_service: str | None = None,
    together: Callable[[Callable[[], None]], None] | None = None,
) -> Training:
    """Goes on from the checkpoints in `folder`, if any, and writes the export and the record."""
    classifier = _classifier(task, found)
    loop = _loop(classifier, found, folder, in_service)
    saved, planned = loop.checkpoints, classifier.plan
    warnings = [*task.warnings(), *planned.warnings]
    with _blamed(classifier), contextlib.closing(Board(run_dir, saved.ledger.curves)) as board:
        if planned.steps:
            warnings += loop.lead(board, together or (lambda work: work()))
            chosen = saved.best() if planned.settings.export == "best" else saved.latest(1)[0]
        else:
            chosen = Checkpoint(step=0)
        _export(classifier, saved, chosen, serving_dir)
        for recent in saved.latest(planned.settings.export_latest):
            _export(classifier, saved, recent, os.path.join(run_dir, LATEST, str(recent.step)))
    record = Training(
        devices=str(found),
        first_step=loop.first_step,
        last_step=saved.evaluated_step(),
        planned_steps=planned.steps,
        exported_step=chosen.step,
        curves=board.curves,
        warnings=(*warnings, *_validation_warnings(planned, saved, chosen)),
    )
    record.save(run_dir)
    return record


def _task(order: TrainingRequest, worker: str) -> Task:
    dataset = Dataset.load(order.examples)
    kind: type[Task]
    if dataset.kind == "table":
        from tidegate.modules.tables.task import TableTask as kind
    else:
        from tidegate.modules.images.task import ImageTask as kind
    return kind(
        examples=order.examples,
        dataset=dataset,
        transform=tft.TFTransformOutput(order.transform),
        model=Model.model_validate_json(order.settings["model"]),
        train=Train.model_validate_json(order.settings["train"]),
        scratch=os.path.join(order.folder, worker),
    )


def _devices(task: Task, workers: int) -> Devices:
    # A user's own code might mix types, and should not fail only once it meets a GPU.
    heavy = task.dataset.kind == "images" and not task.model.own_code
    return devices.find(task.train, workers, heavy)


def _classifier(task: Task, found: Devices) -> Classifier:
    planned = plan.for_task(task, found.replicas)
    if task.model.own_code:
        return Classifier(task, planned, own=OwnModel(*task.model.own_code))
    with cluster.visible(False):
        return Classifier(task, planned, canned=task.canned())


def _loop(classifier: Classifier, found: Devices, folder: str, in_service: str | None) -> Loop:
    # float16 has variables of its own, so a move to other GPUs may have to start again.
    name = "checkpoints-scaled" if found.precision == "mixed_float16" else "checkpoints"
    saved = Checkpoints(os.path.join(folder, name), classifier.plan)
    return Loop(classifier, found, saved, saved.saved_step(), in_service)


def _blamed(classifier: Classifier) -> contextlib.AbstractContextManager[None]:
    return classifier.own.blamed() if classifier.own else contextlib.nullcontext()


def _export(classifier: Classifier, saved: Checkpoints, chosen: Checkpoint, folder: str) -> None:
    wanted = classifier.plan.threshold
    threshold = chosen.threshold if wanted == "auto" else wanted
    export(classifier, saved.path(chosen.step) if chosen.step else None, threshold, folder)


def _validation_warnings(
    planned: plan.TrainingPlan, saved: Checkpoints, chosen: Checkpoint
) -> list[str]:
    warnings = []
    if planned.steps and saved.monitor() is None:
        warnings.append("The validation split is empty, so the final checkpoint was exported.")
    elif planned.steps and saved.monitor() != planned.monitor:
        warnings.append(
            f"train.monitor: the validation split does not define {planned.monitor}, "
            "so the loss took its place."
        )
    if planned.threshold == "auto" and chosen.threshold is None:
        warnings.append(
            "train.threshold: auto needs validation examples of the positive class and of another. "
            "The likeliest class is predicted instead."
        )
    return warnings


def _identity(artifact: str, file: str) -> tuple[str, int]:
    """An artifact's number survives a move of the root; the time tells a reused number apart."""
    written = tf.io.gfile.stat(os.path.join(artifact, file)).mtime_nsec
    return os.path.basename(artifact), written // 10**9


def _parent(path: str, levels: int) -> str:
    return path.rstrip("/").rsplit("/", levels)[0]
