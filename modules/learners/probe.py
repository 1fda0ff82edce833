"""Fits `auto` for images: a linear model on frozen features, or else a fine-tuned network."""

from tidegate.metrics.held_out import Measured
from tidegate.modules.images.auto import fine_tuning, linear, review, selection, suspects
from tidegate.modules.images.auto.fine_tuning import FineTuned
from tidegate.modules.images.auto.linear import LinearModel
from tidegate.modules.images.auto.ridge import Floats
from tidegate.modules.images.auto.stored import Labelled
from tidegate.modules.images.task import AutoTask
from tidegate.modules.learners import Fitted, Fitting, HeldOut, Predictor
from tidegate.modules.task import Task
from tidegate.records.probing import Candidate, Probe
from tidegate.records.training import Training
from tidegate.targets import target_of


def fit(fitting: Fitting) -> Fitted:
    """Features that a killed run had computed are taken from the folder."""
    task = fitting.task
    assert isinstance(task, AutoTask)
    images = Labelled.of(task)
    model = linear.fit(fitting, task, images)
    tuned = fine_tuning.attempt(fitting, task, model, images)
    is_tuned = tuned and selection.clearly_beats(tuned.losses, tuned.rival_losses)
    winner = tuned if is_tuned else None

    predictions = model.objective.predictions(model.final.logits)
    doubts = suspects.doubts(task, predictions, images.labels[: len(predictions)])
    reviewed = review.Reviewer(task).review(doubts)
    reviewed.save(fitting.run_dir)

    untrained = Training(
        devices=str(fitting.devices), last_step=0, planned_steps=0, exported_step=0
    )
    record = tuned.record if tuned else untrained
    update = {
        "probe": _probe(task, images, model, tuned, winner),
        "warnings": (*record.warnings, *task.ignored(bool(tuned)), *review.warnings(reviewed)),
    }
    answers = winner or model.final
    measured, labels = _measure(task, answers.logits, images), images.labels[: len(answers.logits)]
    predictor = Predictor(
        winner.calibrated if winner else model.logits,
        measured.threshold,
        held_out=HeldOut.of(answers.logits[:, 0], labels),
    )
    metrics = {**measured.values, "loss": float(answers.losses.mean())}
    return Fitted(predictor, metrics, record.model_copy(update=update))


def _measure(task: Task, logits: Floats, images: Labelled) -> Measured:
    """`logits` are of the first images."""
    tally = task.head.tally()
    tally.add(task.head.objective().predictions(logits), images.labels[: len(logits)])
    return tally.measure()


def _probe(
    task: Task,
    images: Labelled,
    model: LinearModel,
    tuned: FineTuned | None,
    winner: FineTuned | None,
) -> Probe:
    metric = target_of(task.dataset).default_metric
    candidates = [
        Candidate(
            name=each.recipe.name,
            loss=each.loss,
            score=_measure(task, each.logits, images).values[metric],
            gigaflops=each.recipe.gigaflops,
            penalty=model.final.penalty if each is model.chosen else each.penalty,
            chosen=each is model.chosen and not winner,
        )
        for each in model.tried
    ]
    if tuned:
        candidates.append(
            Candidate(
                name=f"{tuned.backbone.name}, fine-tuned",
                loss=tuned.losses.mean(),
                score=_measure(task, tuned.logits, images).values[metric],
                gigaflops=tuned.backbone.gigaflops,
                chosen=bool(winner),
            )
        )
    served = [winner.backbone] if winner else [e.backbone for e, _ in model.chosen.recipe.sources]
    left_out = "each group" if task.dataset.grouped else "each"
    return Probe(
        candidates=tuple(candidates),
        metric=metric,
        held_out=f"{len(model.chosen.logits):,} images, {left_out} left out in turn",
        milliseconds=1000 * model.seconds_a_gigaflop * sum(each.gigaflops for each in served),
        megabytes=sum(each.megabytes for each in served),
    )
