"""`train.loss`: each loss is the usual one, and aims where it says."""

import numpy as np
import pytest
from sklearn import metrics

from tests.modules import problems
from tests.modules.learners.made import table_task, trained, with_model
from tidegate.errors import InputError
from tidegate.records.dataset import Spread
from tidegate.targets.regression.graph import HEADS

RANDOM = np.random.default_rng(0)
MEANS = RANDOM.gamma(2, 3, 2000)
COUNTS = RANDOM.poisson(MEANS).astype(float)


@pytest.mark.parametrize(("name", "power"), [("poisson", 1), ("tweedie", 1.5)])
def test_a_loss_of_ratios_is_half_of_scikit_learns_deviance(name, power):
    head = HEADS[name](Spread.of(COUNTS))
    labels, logits = head.encode(COUNTS), np.float32(np.log(MEANS / COUNTS.mean()))[:, None]
    half = metrics.mean_tweedie_deviance(labels, np.exp(logits[:, 0]), power=power) / 2
    assert head.objective().losses(logits, labels).mean() == pytest.approx(half, rel=1e-4)
    assert head.loss(logits, labels).numpy().mean() == pytest.approx(half, rel=1e-4)


@pytest.mark.parametrize("name", HEADS)
def test_gradients_are_those_of_the_graphs_loss(name):
    head, step = HEADS[name](Spread.of(COUNTS)), 1e-6
    labels, scores = head.encode(COUNTS).astype(float), RANDOM.normal(size=(2000, 1))
    slopes = (head.loss(scores + step, labels) - head.loss(scores - step, labels)) / (2 * step)
    found = head.objective().gradients(scores, labels[:, None])[:, 0]
    assert found == pytest.approx(slopes.numpy(), abs=1e-4)


def test_a_few_refunds_leave_the_floor_at_zero_and_many_do_not():
    few, many = (Spread.of(np.append(COUNTS, [-40.0] * times)) for times in (3, 100))
    far_below = np.full((1, 3), -9, np.float32)
    assert HEADS["squared"](few).outputs(far_below)["low"] == 0
    assert HEADS["squared"](few).objective().zero < 0
    assert HEADS["poisson"](few).encode(np.array([-40.0])) == 0
    assert HEADS["squared"](many).outputs(far_below)["low"] < 0
    with pytest.raises(InputError, match="100 of 2,100 are below 0"):
        HEADS["poisson"](many)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "model", "of_mean"),
    [("absolute", "auto", np.log(2)), ("tweedie", "auto", 1), ("poisson", "linear", 1)],
)
def test_absolute_aims_at_the_median_and_the_others_at_the_mean(
    problem_named, tmp_path, loss, model, of_mean
):
    def waits(seed, rows):
        plain = problems.price_table(seed, rows)
        mean = 50 * np.exp(plain["size"] / 2)
        return {**plain, "y": np.random.default_rng(seed + 9).exponential(mean)}, mean

    features = problems.PRICE_FEATURES
    task = table_task(tmp_path, waits(0, 2500)[0], features, validation=waits(1, 500)[0])
    fit = trained(with_model(task, name=model, effort="quick"), tmp_path, loss=loss)
    unseen, mean = waits(2, 4000)
    scores = fit.scorer.score(problem_named("prices").sent(unseen))
    assert np.median(scores.prediction / mean) == pytest.approx(of_mean, abs=0.08)
    assert np.corrcoef(scores.prediction, mean)[0, 1] > 0.85
    assert 0.86 < ((scores.low <= unseen["y"]) & (unseen["y"] <= scores.high)).mean() < 0.94
