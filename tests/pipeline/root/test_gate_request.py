"""What the gate is told of the served model, and of the root's earlier periods."""

import datetime

import pytest

from tests.pipeline.root.pushing import CONFIG, ORIGIN, push
from tidegate.config import loading
from tidegate.evaluation.gate.evaluating import GateRequest
from tidegate.pipeline import parameters
from tidegate.pipeline.job import Flags, Job
from tidegate.records.backtest import Backtest, Period, Reading


def period(day, kept_back):
    date, loss = datetime.datetime(2024, 1, day), Reading(value=0.5, noise=0.01)
    return Period(
        first=date, last=date, rows=99, loss=loss, ranking=None, levels={}, kept_back=kept_back
    )


def request(root, settings=None, origin=ORIGIN, **flags):
    config = loading.with_settings(CONFIG, settings or {})
    job = Job(config, root, Flags(**flags), data_digest="today", origin=origin)
    return GateRequest.model_validate_json(parameters.evaluator(job)["request"])


@pytest.mark.parametrize(
    ("settings", "flags", "is_kept"),
    [
        ({}, {}, True),
        ({}, {"skip_comparison": True}, True),
        ({}, {"accept": ("x",)}, True),
        ({"features": {"x": "number"}}, {}, True),
        ({"features": {"x": "number"}}, {"skip_comparison": True}, False),
        ({}, {"accept": ("y",)}, False),
        ({}, {"accept_data_changes": True}, False),
        ({"data.split_by": "shipped"}, {}, False),
    ],
)
def test_the_usual_periods_are_dropped_when_the_job_has_changed(root, settings, flags, is_kept):
    push(root, "A")
    usual, broken = period(1, False), period(2, True)
    Backtest(label="y", periods=(usual, broken)).save(root.data_history)
    periods = request(root, settings, **flags).earlier.periods
    assert periods == ((usual, broken) if is_kept else (broken,))


def test_an_edit_to_the_users_own_model_is_a_new_recipe(root):
    push(root, "A")
    assert request(root).same_recipe
    assert not request(root, origin=ORIGIN.model_copy(update={"model_files": "new"})).same_recipe
