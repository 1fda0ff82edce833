"""No label that is learnt from covers a time that is tested on."""

import numpy as np
import pytest

from tidegate.config import Data
from tidegate.dataset.splits import Cut, Quantiles
from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.rows import Rows

DAY = 86_400


def snapshots(count, days):
    return np.repeat(1.7e9 + DAY * days * np.arange(count), 10)


@pytest.mark.parametrize(("count", "days"), [(3, 28), (12, 28), (9, 7), (11, 7), (40, 7), (200, 1)])
def test_splits_are_a_horizon_apart_and_lose_no_more(count, days):
    data = Data(train="t", time="at", split_by="at", horizon="28d")
    times = snapshots(count, days)
    index = Cut.by_rank(data, Quantiles.of(times)).assign(times)
    train, validation, held_out = (times[index == number] for number in range(3))
    assert validation.min() - train.max() == held_out.min() - validation.max() == 28 * DAY
    assert held_out.max() == times.max()


@pytest.mark.parametrize(("count", "days"), [(6, 28), (14, 7), (100, 7)])
def test_folds_are_a_horizon_apart(count, days):
    times = snapshots(count, days).astype(np.float32)
    rows = Rows({}, np.ones(len(times), np.float32), np.zeros(len(times), np.int32), times)
    data = TrainingRows(rows, None, None, "time").with_gaps(28 * DAY)
    assert len(data.folds) > 1 and len(data.rows) >= (1 if days == 28 else 2 / 3) * len(rows)
    for fold in data.folds:
        learnt, tested = (data.rows.groups[each(fold)] for each in (data.inside, data.outside))
        assert np.abs(np.subtract.outer(learnt, tested)).min() == pytest.approx(28 * DAY, abs=256)
