"""`train.refit`: trains again on all rows, and checks that the result is similar.

No example is left to evaluate the refitted model on, so it is compared with the measured one.
"""

import collections
import contextlib
import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate import files
from tidegate.errors import InputError
from tidegate.evaluation.backtest.kept_back import KeptBack, copy_without
from tidegate.modules.export import export
from tidegate.modules.fitting import Fitted, Fitting
from tidegate.modules.intervals import calibrated
from tidegate.modules.task import Task
from tidegate.records.backtest import Period
from tidegate.records.dataset import GAP, Dataset, Split, Stored
from tidegate.records.training import REFIT_FOLDER, Refit
from tidegate.scoring import Scorer

# On training examples: the mean probability that is placed differently, or in a regression the
# mean difference in deviations of the label.
MOST_DISTANCE = 0.15
# The refit has learnt the added examples and the measured model has not, so it should do better.
# The allowance is for chance.
_LOSS_FACTOR, _LOSS_MARGIN = 1.1, 0.02


class _MergedDataset(Dataset):
    """Several splits, seen as one to train on."""

    splits: tuple[Stored, ...]
    checked: str | None = None
    """Holds the held-out splits less the rows that were kept back, if there are any."""

    def shards(self, examples: str, split: Stored) -> list[str]:
        merged = self.splits if split == "train" else ()
        folders = {
            each: examples if each == "train" else self.checked or examples for each in merged
        }
        return [shard for each in merged for shard in Dataset.shards(self, folders[each], each)]


def refit(
    fit: Callable[[Fitting], Fitted],
    fitting: Fitting,
    measured: Fitted,
    measured_export: str,
    added: Sequence[Split],
    kept_back: Sequence[Period] = (),
) -> Refit:
    """Writes a record beside the measured export, and the new export too if it is similar."""
    task, artifact = fitting.task, os.path.dirname(measured_export.rstrip("/"))
    unchecked = KeptBack.read(task.examples, kept_back).unchecked
    folder = os.path.join(artifact, REFIT_FOLDER)
    whole = _on_all_rows(fitting, measured, added, unchecked)
    problem: str | None
    try:
        predictor = measured.refit(whole) if measured.refit else fit(whole).predictor
    except InputError as error:
        distance, problem = None, f"training on all rows failed ({str(error).splitlines()[0]})"
    else:
        export(task, calibrated(task, predictor, measured.predictor.interval), folder)
        distance, problem = compare(task, measured_export, folder, added)
    if problem:
        files.remove(folder)
    record = Refit(
        examples=whole.task.dataset.size("train"),
        measured_examples=task.dataset.size("train"),
        learnt_eval="eval" in added and not problem,
        distance=distance,
        problem=problem,
    )
    record.save(artifact)
    return record


def compare(
    task: Task, measured: str, refitted: str, added: Sequence[Split]
) -> tuple[float | None, str | None]:
    """The distance between two exports' answers, and what is wrong with the second."""
    shared, new = _sample(task, ["train"]), _sample(task, added)
    (before, old_loss), (after, loss) = (
        _scores_and_loss(task, folder, shared, new) for folder in (measured, refitted)
    )
    distance = float(np.mean(np.concatenate(list(map(task.head.distances, before, after)))))
    if not np.isfinite([distance, loss]).all():
        return None, "the refitted model's answers are not all finite"
    if distance > MOST_DISTANCE:
        return distance, (
            f"the refitted model's answers differ from the measured one's by {distance:.2f} "
            f"on average, and at most {MOST_DISTANCE} is allowed"
        )
    if loss > _LOSS_FACTOR * old_loss + _LOSS_MARGIN:
        return distance, (
            f"on the examples that it was given in addition, the refitted model's loss is "
            f"{loss:.3f} and the measured one's {old_loss:.3f}"
        )
    return distance, None


def _on_all_rows(
    fitting: Fitting, measured: Fitted, added: Sequence[Split], unchecked: Sequence[Period]
) -> Fitting:
    task, folder = fitting.task, os.path.join(fitting.folder, "refit")
    counts = collections.Counter(task.dataset.counts["train"])
    checked = os.path.join(folder, "checked") if unchecked else None
    # The gap's rows lie between the splits, so only a model that learns on past them has them.
    merged: tuple[Stored, ...] = (*added, GAP) if task.dataset.gap else tuple(added)
    for split in merged:
        own = task.dataset.gap if split == GAP else task.dataset.counts.get(split, {})
        if checked:
            own = copy_without(unchecked, task.examples, split, checked)
        # A class that training lacks has no output, in either model.
        counts.update({k: n for k, n in own.items() if k in counts})
    fields = {**dict(task.dataset), "counts": {"train": counts}, "splits": ("train", *merged)}
    whole = dataclasses.replace(
        task,
        dataset=_MergedDataset(**fields, checked=checked),
        train=task.train.model_copy(update={"export_latest": 0}),
        scratch=os.path.join(folder, "scratch"),
        measured_on=task.dataset,
    )
    # A cluster's other workers have left by now.
    alone = dataclasses.replace(fitting.devices, workers=1)
    run_dir = os.path.join(fitting.run_dir, "refit")
    return Fitting(whole, alone, folder, run_dir, fitting.served, measured=measured.record)


def _sample(task: Task, splits: Sequence[Split]) -> list[list[bytes]]:
    """The first few batches of each split."""
    batch_size, batches = (16, 16) if task.is_heavy else (500, 8)
    datasets = (task.records(split).batch(batch_size).take(batches) for split in splits)
    return [list(batch) for dataset in datasets for batch in dataset.as_numpy_iterator()]


def _scores_and_loss(
    task: Task, folder: str, shared: list[list[bytes]], new: list[list[bytes]]
) -> tuple[list[Any], float]:
    """An export's scores for the first batches, and its mean loss on the second."""
    with contextlib.closing(Scorer(folder)) as model:
        losses = [task.head.losses(model.score_examples(b), _labels(task, b)) for b in new]
        every = np.concatenate([np.zeros(0), *losses])
        return list(map(model.score_examples, shared)), every.sum() / max(1, len(every))


def _labels(task: Task, batch: list[bytes]) -> npt.NDArray[Any]:
    spec = {task.dataset.label: tf.io.FixedLenFeature([], task.head.label_type)}
    return task.head.encode(tf.io.parse_example(batch, spec)[task.dataset.label].numpy())
