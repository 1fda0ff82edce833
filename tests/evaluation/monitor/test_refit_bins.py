import numpy as np
import pytest

from tidegate.evaluation.monitor.status import bins_for_a_refit


@pytest.mark.parametrize(
    ("edges", "starts"),
    [
        ([0.009, 0.010, 0.012, 0.014, 0.018, 0.022, 0.031, 0.062, 0.614], [0, 8, 9]),
        (np.linspace(100, 900, 9), list(range(10))),
        (range(1, 200), list(range(200))),
        ([0.5], [0, 1]),
        ([], [0]),
    ],
)
def test_only_the_bins_in_which_answers_crowd_are_merged(edges, starts):
    assert bins_for_a_refit(edges) == starts
