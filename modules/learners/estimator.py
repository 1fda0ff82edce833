"""Fits a network with an Estimator: one of the task's, a canned one, or the user's own."""

import contextlib
import dataclasses
import functools
import math
import os

import tensorflow as tf

from tidegate.modules.estimator import model_fn, plan, variables, warm_start
from tidegate.modules.estimator.checkpoints import Checkpoint, Checkpoints
from tidegate.modules.estimator.distribution import cluster
from tidegate.modules.estimator.loop import Loop
from tidegate.modules.estimator.model_fn import Classifier
from tidegate.modules.estimator.own_model import OwnModel
from tidegate.modules.learners import Fitted, Fitting, Predictor
from tidegate.modules.learners.board import Board
from tidegate.modules.task import Features
from tidegate.records.training import Training


def fit(fitting: Fitting) -> Fitted:
    """Goes on from the checkpoints in the folder, if there are any."""
    loop = _loop(fitting)
    classifier, saved, planned = loop.classifier, loop.checkpoints, loop.classifier.plan
    warnings, chosen = list(planned.warnings), Checkpoint(step=0)
    board = Board(fitting.run_dir, saved.ledger.curves, fitting.progress)
    with _blamed(classifier), board:
        if planned.steps:
            warnings += loop.lead(board, fitting.together or (lambda work: work()))
            warnings += saved.warnings()
            chosen = saved.best() if planned.settings.export == "best" else saved.latest(1)[0]
    record = Training(
        devices=str(fitting.devices),
        first_step=loop.first_step,
        last_step=saved.evaluated_step(),
        planned_steps=planned.steps,
        exported_step=chosen.step,
        curves=board.curves,
        warnings=tuple(warnings),
    )

    def at(checkpoint: Checkpoint) -> Predictor:
        path = saved.path(checkpoint.step) if checkpoint.step else None
        return predictor(classifier, path, checkpoint.threshold)

    latest = {each.step: at(each) for each in saved.latest(planned.settings.export_latest)}
    return Fitted(at(chosen), chosen.metrics, record, latest)


def follow(fitting: Fitting) -> None:
    """Trains beside the chief of a cluster."""
    loop = _loop(fitting)
    with _blamed(loop.classifier):
        loop.follow()


def predictor(classifier: Classifier, checkpoint: str | None, threshold: float | None) -> Predictor:
    """With no checkpoint, it has the weights that training would have started from."""
    rows = {key: tuple(names) for key, names in classifier.task.row_names().items()}
    assets = (warm_start.RowNames(by_key=rows),) if rows else ()
    return Predictor(functools.partial(_logits, classifier, checkpoint), threshold, assets)


def _logits(
    classifier: Classifier,
    checkpoint: str | None,
    features: Features,
    session: tf.compat.v1.Session,
) -> tf.Tensor:
    v1 = tf.compat.v1
    others = len(v1.global_variables())
    # Variables are named after their scope, and must be named as in the checkpoint.
    with _blamed(classifier), session.graph.name_scope(None):
        spec = classifier.model_fn(features, None, tf.estimator.ModeKeys.PREDICT)
        own = [v1.train.get_global_step(), *v1.global_variables()[others:]]
        if checkpoint:
            v1.train.Saver(own, name="restore").restore(session, checkpoint)
        else:
            session.run([variable.initializer for variable in own])
            variables.assign(session, warm_start.pretrained(classifier.task))
    return spec.predictions[model_fn.LOGITS_KEY]


def _loop(fitting: Fitting) -> Loop:
    task, found = fitting.task, fitting.devices
    planned = plan.for_task(task, found.replicas)
    if fitting.measured and planned.steps:
        # As far along the same schedule as the checkpoint that was measured.
        share = fitting.measured.exported_step / fitting.measured.planned_steps
        planned = dataclasses.replace(planned, steps=math.ceil(share * planned.steps))
    own = OwnModel(*task.model.own_code) if task.model.own_code else None
    with cluster.visible(False):
        classifier = Classifier(task, planned, own, task.canned())
    # float16 has variables of its own, so a move to other GPUs may have to start again.
    name = "checkpoints-scaled" if found.precision == "mixed_float16" else "checkpoints"
    saved = Checkpoints(os.path.join(fitting.folder, name), planned)
    return Loop(classifier, found, saved, saved.saved_step(), fitting.served)


def _blamed(classifier: Classifier) -> contextlib.AbstractContextManager[None]:
    return classifier.own.blamed() if classifier.own else contextlib.nullcontext()
