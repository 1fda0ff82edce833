"""Partial dependence: how the mean answer moves as one column changes and the others stay."""

from collections.abc import Iterator, Sequence

import numpy as np

from tidegate.columns import COLUMN_TYPES
from tidegate.columns.sweeps import MOST_POINTS, Sweep
from tidegate.evaluation.explain.sample import Sample
from tidegate.records.explanation import Effect
from tidegate.scoring import Numbers, Scorer, take

_MOST_CLASSES = 3
# Of a date's parts, one is left out if it moves the answer less than this share of another.
_WORTH_SHOWING = 0.25


def measure(model: Scorer, sample: Sample, names: Sequence[str]) -> Iterator[Effect]:
    outputs, answers = model.numbers(sample.columns)
    types = {column.name: column.type for column in model.manifest.columns}
    # A row's place in its batch changes the last digits of its answer.
    rounding = np.finfo(np.float32).eps * abs(answers).max()
    for name in names:
        sweeps = COLUMN_TYPES[types[name]].sweeps(sample.columns[name], answers)
        means = [(s, _means(model, sample, name, s, answers)) for s in sweeps if len(s.trials) > 1]
        means = [(sweep, each) for sweep, each in means if np.isfinite(each).all()]
        most = max((np.ptp(each, axis=0).max() for _, each in means), default=0)
        for sweep, each in means:
            if np.ptp(each, axis=0).max() > max(_WORTH_SHOWING * most, rounding):
                yield _effect(name, sweep, outputs, each)


def _means(model: Scorer, sample: Sample, name: str, sweep: Sweep, answers: Numbers) -> Numbers:
    """A row for each trial, a column for each of the model's numbers."""
    rows = np.concatenate([trial.rows for trial in sweep.trials])
    values = np.concatenate([trial.values for trial in sweep.trials])
    _, after = model.numbers(take(sample.columns, rows) | {name: values})
    each = answers[rows] - after if sweep.removes else after
    starts = np.cumsum([0, *(len(trial.rows) for trial in sweep.trials[:-1])])
    weights = sample.weights[rows, None]
    return np.asarray(np.add.reduceat(weights * each, starts) / np.add.reduceat(weights, starts))


def _effect(name: str, sweep: Sweep, outputs: Sequence[str], means: Numbers) -> Effect:
    """Of the classes that move most."""
    classes = np.sort(np.argsort(-np.ptp(means, axis=0), kind="stable")[:_MOST_CLASSES])
    points = np.arange(len(means))
    if sweep.removes:
        points = np.argsort(-abs(means[:, classes]).max(axis=1), kind="stable")[:MOST_POINTS]
    return Effect(
        column=name,
        axis=sweep.axis,
        part=sweep.part,
        points=tuple(sweep.trials[point].point for point in points),
        answers={outputs[each]: tuple(means[points, each].tolist()) for each in classes},
    )
