"""Prediction intervals for a regression, from the residuals of held-out examples.

They are conformal and locally weighted. Small trees, on a row's features and its prediction, say
how large a residual to expect. Divided by that, the held-out residuals are on one scale, and their
quantiles say how far the interval must reach to either side.
"""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from tidegate.modules import sessions
from tidegate.modules.fitting import HeldOut, Interval, Predictor, Scale
from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.rows import AddedNumbers, Rows
from tidegate.modules.task import Features, Reading, Task
from tidegate.records.dataset import GROUP, Split
from tidegate.records.encoding import FLOATS, IDS
from tidegate.records.manifest import COVERAGE
from tidegate.targets.answers import Floats
from tidegate.targets.objectives import Gamma
from tidegate.wording import count

# With fewer, each end would rest on a handful of residuals, so both ends share them all.
_ROWS_FOR_TWO_ENDS = 100
_RELIABLE_ROWS = 30


_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 100, 20_000, 2_000_000
# Of the typical residual. Without it, rows that are predicted exactly would get no interval at all.
_FLOOR = 0.02

# For a table, and for images: the examples in a batch, and the most batches.
_LIGHT, _HEAVY = (1000, 20), (16, 250)


def calibrated(task: Task, predictor: Predictor, measured: Predictor | None = None) -> Predictor:
    """Ready to export: where the head has an interval, the logits gain its two ends.

    A refit that held nothing out takes the threshold and the interval of the `measured` model.
    """
    if measured and predictor.threshold is None:
        predictor = dataclasses.replace(predictor, threshold=measured.threshold)
    if not task.head.has_interval:
        return predictor
    if measured and measured.interval and not predictor.held_out:
        interval = measured.interval
    else:
        interval = fit(predictor.held_out or on_validation(task, predictor), task.train.seed)

    def with_ends(features: Features, session: tf.compat.v1.Session) -> tf.Tensor:
        logits = predictor.logits(features, session)
        with tf.name_scope("interval"):
            return tf.concat([logits, *interval.ends(logits, features)], axis=1)

    return dataclasses.replace(predictor, logits=with_ends, interval=interval)


def fit(held_out: HeldOut, seed: int = 0) -> Interval:
    scale_of, scaled = _fit_scale(held_out, seed)
    return Interval(scale_of, *reach(scaled), _warnings(held_out))


def reach(scaled: Floats) -> tuple[float, float]:
    """How far below and above 0 a fresh one of these residuals will lie, `COVERAGE` of the time.

    A fresh value is below the k-th of n with chance k / (n + 1), which is Weibull's quantile.
    """
    if len(scaled) < _ROWS_FOR_TWO_ENDS:
        either_way = float(np.quantile(abs(scaled), COVERAGE, method="weibull"))
        return either_way, either_way
    tail = (1 - COVERAGE) / 2
    low, high = np.quantile(scaled, [tail, 1 - tail], method="weibull")
    # An interval must hold its own prediction. Where nearly all residuals are on one side of it,
    # the other side's share goes to that one.
    if low > 0:
        low, high = 0, np.quantile(scaled, COVERAGE + np.mean(scaled < 0), method="weibull")
    elif high < 0:
        low, high = np.quantile(scaled, np.mean(scaled <= 0) - COVERAGE, method="weibull"), 0
    return float(-low), float(high)


def _warnings(held_out: HeldOut) -> tuple[str, ...]:
    if held_out.were_learnt:
        return (
            "The validation split is empty, so the intervals come from examples that the model "
            "learnt from, and are too narrow. Add examples.",
        )
    if len(held_out.rows) < _RELIABLE_ROWS:
        return (
            f"The intervals rest on {count(len(held_out.rows), 'held-out example')}, so they may "
            f"hold far more or less than {COVERAGE:.0%} of the actual values. Add examples.",
        )
    return ()


def _fit_scale(held_out: HeldOut, seed: int) -> tuple[Scale, Floats]:
    """Its model, and the held-out residuals, each divided by what the other rows expect."""
    # Here, so that a network that classifies does not wait for LightGBM to load.
    from tidegate.modules.learners.trees import Columns, Recipe, boost

    most = min(_MOST_ROWS, _MOST_CELLS // (1 + len(held_out.encoding.slots)))
    index = np.random.default_rng(seed).permutation(len(held_out.rows))[:most]
    rows, predictions = held_out.rows.take(index), held_out.predictions[index]
    residuals = rows.labels.astype(np.float64) - predictions
    if len(rows) < _FEWEST_ROWS or not residuals.any():
        return lambda predictions, features: tf.ones_like(predictions), residuals

    sizes = abs(residuals) + _FLOOR * max(np.median(abs(residuals)), _FLOOR * abs(residuals).mean())
    unit = float(sizes.mean())
    added = AddedNumbers(held_out.encoding, ("prediction",))
    to_learn = dataclasses.replace(
        rows,
        features=added.features(rows.features, predictions[:, np.newaxis]),
        # The gate counts every row the same.
        weights=np.ones(len(rows), np.float32),
        labels=(sizes / unit).astype(np.float32),
    )
    data = TrainingRows(to_learn, added.encoding, Gamma(), "groups", seed)
    columns = Columns(data)
    recipe = Recipe("residuals", 6, rounds=200, min_rows=25, l2=5, column_share=0.7, row_share=0.8)
    boosted = boost(columns, recipe, (), lambda share, loss: None)

    def scale_of(predictions: tf.Tensor, features: Any) -> tf.Tensor:
        matrix = columns.matrix(added.tensors(held_out.read(features), predictions))
        return unit * tf.exp(boosted.forest.scores(matrix))

    return scale_of, residuals[data.held_out] / (unit * np.exp(boosted.held_out[:, 0]))


def on_validation(task: Task, predictor: Predictor) -> HeldOut:
    """Where that split is empty, the training split stands in for it."""
    split: Split = "validation" if task.dataset.size("validation") else "train"
    size, most = _HEAVY if task.is_heavy else _LIGHT
    v1, predictions, batches = tf.compat.v1, [], []
    with sessions.on_cpu(optimise=task.is_heavy) as session:
        v1.train.create_global_step()
        examples = task.read(Reading(split, size, training=False)).take(most)
        iterator = v1.data.make_initializable_iterator(examples)
        features, labels = iterator.get_next()
        logits = predictor.logits(features, session)
        matrices = {name: features[name] for name in (*FLOATS, IDS) if task.encoding.slots}
        wanted = logits, matrices, tf.ones_like(labels), labels, features.get(GROUP, 0 * labels)
        session.run(v1.tables_initializer())
        session.run(iterator.initializer)
        for predicted, *parts in sessions.batches(session, wanted):
            predictions.append(predicted[:, 0])
            batches.append(Rows(*parts))
    rows = Rows.concat(batches)
    return HeldOut(np.concatenate(predictions), rows, task.encoding, were_learnt=split == "train")
