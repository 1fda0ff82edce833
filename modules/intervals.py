"""Prediction intervals for a regression, from the residuals of held-out examples.

They are conformal and locally weighted. Small boosted trees predict the absolute residual from a
row's features and its prediction. The held-out residuals are divided by that, and their quantiles
give the two ends of the interval.
"""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from tidegate.modules import sessions
from tidegate.modules.fitting import HeldOut, Interval, Predictor, ResidualScale
from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.learners.recipes import Recipe
from tidegate.modules.rows import AddedNumbers, Rows
from tidegate.modules.task import Features, ReadOptions, Task
from tidegate.records.dataset import GROUP, Split
from tidegate.records.encoding import FLOATS, IDS, Encoding
from tidegate.records.manifest import COVERAGE
from tidegate.targets.answers import Floats
from tidegate.targets.objectives import Gamma
from tidegate.wording import count

# With fewer rows each end would rest on a handful of residuals, so the interval is symmetric.
_ROWS_FOR_TWO_ENDS = 100
_RELIABLE_ROWS = 30


_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 100, 20_000, 2_000_000
# A share of the typical residual. Without it, exactly predicted rows would get an empty interval.
_FLOOR = 0.02

# For a table, and for images: the examples in a batch, and the most batches.
_LIGHT, _HEAVY = (1000, 20), (16, 250)


def calibrated(task: Task, predictor: Predictor, interval: Interval | None = None) -> Predictor:
    """Prepares a predictor for export. A regression's gives predictions and their two ends.

    A refit holds nothing out, and is given the `interval` of the measured model.
    """
    if not task.head.has_interval:
        return predictor
    if interval is None:
        held_out = predictor.held_out or on_validation(task, predictor)
        means = task.head.objective().means(held_out.predictions)
        held_out = dataclasses.replace(held_out, predictions=means)
        interval = fit(held_out, task.train.seed, task.head.widens_with)

    def with_ends(features: Features, session: tf.compat.v1.Session) -> tf.Tensor:
        predictions = task.head.predictions(predictor.logits(features, session))
        with tf.name_scope("interval"):
            return tf.concat([predictions, *interval.ends(predictions, features)], axis=1)

    return dataclasses.replace(predictor, logits=with_ends, interval=interval)


def fit(held_out: HeldOut, seed: int = 0, widens_with: str | None = None) -> Interval:
    scale_of, scaled = _fit_scale(held_out, seed, widens_with)
    return Interval(scale_of, *half_widths(scaled), _warnings(held_out))


def half_widths(scaled: Floats) -> tuple[float, float]:
    """The distances below and above 0 that hold a new residual with probability `COVERAGE`.

    A fresh value is below the k-th of n with chance k / (n + 1), which is Weibull's quantile.
    """
    if len(scaled) < _ROWS_FOR_TWO_ENDS:
        half_width = float(np.quantile(abs(scaled), COVERAGE, method="weibull"))
        return half_width, half_width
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
    if held_out.in_sample:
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


def _fit_scale(
    held_out: HeldOut, seed: int, widens_with: str | None
) -> tuple[ResidualScale, Floats]:
    """The model of the absolute residual, and the residuals divided by its out-of-fold values."""
    # Here, so that a network that classifies does not wait for LightGBM to load.
    from tidegate.modules.learners.trees import TreeColumns, boost

    most = min(_MOST_ROWS, _MOST_CELLS // (1 + len(held_out.encoding.slots)))
    index = np.random.default_rng(seed).permutation(len(held_out.rows))[:most]
    rows, predictions = held_out.rows.take(index), held_out.predictions[index]
    residuals = rows.labels.astype(np.float64) - predictions
    if len(rows) < _FEWEST_ROWS or not residuals.any():
        return lambda predictions, features: tf.ones_like(predictions), residuals

    sizes = abs(residuals) + _FLOOR * max(np.median(abs(residuals)), _FLOOR * abs(residuals).mean())
    unit = float(sizes.mean())
    added = AddedNumbers(held_out.encoding, ("prediction",))
    size_rows = dataclasses.replace(
        rows,
        features=added.features(rows.features, predictions[:, np.newaxis]),
        # The gate counts every row the same.
        weights=np.ones(len(rows), np.float32),
        labels=(sizes / unit).astype(np.float32),
    )
    slots = (
        s.model_copy(update={"monotone": int(s.name == widens_with)}) for s in added.encoding.slots
    )
    encoding = Encoding(slots=tuple(slots))
    data = TrainingRows(size_rows, encoding, Gamma(), "groups", seed, monotone_sign=1)
    columns = TreeColumns(data)
    recipe = Recipe("residuals", 6, rounds=200, min_rows=25, l2=5, column_share=0.7, row_share=0.8)
    boosted = boost(columns, recipe, (), lambda share, loss: None)

    def scale_of(predictions: tf.Tensor, features: Any) -> tf.Tensor:
        matrix = columns.matrix(added.tensors(held_out.read(features), predictions))
        return unit * tf.exp(boosted.forest.scores(matrix))

    return scale_of, residuals[data.held_out] / (unit * np.exp(boosted.held_out[:, 0]))


def on_validation(task: Task, predictor: Predictor) -> HeldOut:
    """Predicts the validation split, or the training split if that is empty."""
    split: Split = "validation" if task.dataset.size("validation") else "train"
    size, most = _HEAVY if task.is_heavy else _LIGHT
    v1, predictions, batches = tf.compat.v1, [], []
    with sessions.on_cpu(optimise=task.is_heavy) as session:
        v1.train.create_global_step()
        examples = task.read(ReadOptions(split, size, training=False)).take(most)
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
    return HeldOut(np.concatenate(predictions), rows, task.encoding, in_sample=split == "train")
