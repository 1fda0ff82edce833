import numpy as np
import pytest
from scipy.special import expit

from tests.modules.learners.made import training_rows
from tidegate.modules.learners.members import Member
from tidegate.modules.learners.weights import choose_temperature, choose_weights

ROWS = 5000
RANDOM = np.random.default_rng(0)
_TRUTH = 2 * RANDOM.normal(size=ROWS)
DATA = training_rows(RANDOM.random(ROWS) < expit(_TRUTH), [np.zeros(ROWS)])
TRUTH = _TRUTH[DATA.held_out, np.newaxis]
ERROR, NOISE = RANDOM.normal(size=(2, ROWS, 1))


def test_members_are_mixed_so_that_their_errors_cancel():
    members = [Member(TRUTH + 3 * ERROR), Member(TRUTH - ERROR), Member(3 * NOISE)]
    assert choose_weights(DATA, members) == pytest.approx([0.25, 0.75, 0], abs=0.03)


def test_a_member_that_adds_next_to_nothing_is_left_out():
    members = [Member(TRUTH + 0.02 * ERROR), Member(TRUTH - 0.02 * ERROR)]
    assert sorted(choose_weights(DATA, members)) == [0, 1]


def test_members_that_would_make_the_export_too_large_are_left_out(monkeypatch):
    monkeypatch.setattr(Member, "leaves", 500_000)
    assert sorted(choose_weights(DATA, [Member(TRUTH + ERROR), Member(TRUTH - ERROR)])) == [
        0,
        1,
    ]


@pytest.mark.parametrize("boldness", [0.7, 1.5])
def test_the_temperature_undoes_a_wrong_confidence(boldness):
    assert choose_temperature(DATA, boldness * TRUTH) == pytest.approx(boldness, rel=0.06)


def test_true_probabilities_are_left_alone():
    assert choose_temperature(DATA, TRUTH) == 1
