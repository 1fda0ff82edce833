"""A forecast's scale, metrics and diagnostics."""

import numpy as np
import pytest

from tidegate.config.series import BASE, FLOOR, NAIVE, NAIVE_ERROR, SCALE, SERIES, STEP
from tidegate.records.dataset import Spread
from tidegate.targets.forecast import Forecast
from tidegate.targets.forecast.graph import HEADS
from tidegate.targets.forecast.metrics import ForecastLabels

ACTUAL = np.float32([10, 12, 9000, 8000, 0, -4])
INPUTS = {
    BASE: np.float32([11, 11, 8500, 8500, 1, -1]),
    SCALE: np.float32([2, 2, 500, 500, 1, 1]),
    FLOOR: np.float32([1, 1, 1, 1, 1, 0]),
    NAIVE: np.float32([1, -1, -2, 0, np.nan, np.nan]),
    NAIVE_ERROR: np.float32([1, 1, 2, 2, np.nan, np.nan]),
    STEP: np.float32([1, 2, 1, 2, 1, 1]),
}


def answered(predictions, loss="squared"):
    ends = np.float32(predictions)[:, None] + np.float32([0, -2, 2])
    outputs = HEADS[loss](Spread.of(abs(ACTUAL))).answers(ends, INPUTS)
    return Forecast().read_scores({name: each.numpy() for name, each in outputs.items()}, None)


@pytest.mark.parametrize("loss", HEADS)
def test_the_export_undoes_the_scaling_of_the_labels(loss):
    learnt = HEADS[loss](Spread.of(abs(ACTUAL))).learnt(ACTUAL, INPUTS).numpy()
    assert abs(learnt[:4]).max() < 1.1
    assert answered(learnt, loss).prediction[:5] == pytest.approx(ACTUAL[:5], rel=1e-5)


def test_only_a_series_that_has_been_negative_gets_a_negative_answer():
    assert list(answered(np.zeros(6)).low[4:]) == [0, -3]


def test_the_metrics_and_the_guess_to_beat_are_those_of_their_definitions():
    labels = ForecastLabels(0)
    answers = labels.mark(answered(np.zeros(6)), ACTUAL, None)
    found = labels.measure(answers)
    assert found["mase"] == pytest.approx(np.mean([1 / 2, 1 / 2, 500 / 1000, 500 / 1000]))
    assert found["wape"] == pytest.approx(1006 / 17026)
    naive = np.mean([3 / 2, 3 / 2, 1500 / 1000, 500 / 1000])
    assert labels.blind_guess("mase", answers) == (naive, "the seasonal naive forecast")

    names = np.array([b"a", b"a", b"b", b"b", b"c", b"d"], object)
    located = labels.located(answers, {SERIES: names}, 86_400.0 * INPUTS[STEP])
    drawn = labels.diagnose(located, None)["forecasts"]
    assert (drawn.series, drawn.ahead, drawn.best[0].name, drawn.worst[0].name) == (4, 2, "a", "b")
    assert drawn.total.actual == (9006, 8012)
    assert [step.naive_error for step in drawn.steps] == [1.5, 1]
