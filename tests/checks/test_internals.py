import numpy as np
import pytest

from tests.components import made_up
from tidegate.checks.internals import Summarise
from tidegate.columns.profiles import Statistics, profiles


def test_tfdvs_generators_still_count_merge_and_leave_the_histograms_to_us():
    summarise = Summarise()
    halves = [made_up.people(300, seed) for seed in (0, 1)]
    partials = [
        summarise.add_input(summarise.create_accumulator(), made_up.batch(half)) for half in halves
    ]
    serialized = summarise.extract_output(summarise.merge_accumulators(partials))
    found = profiles(Statistics.FromString(serialized))
    scores, colours = (np.concatenate([h[name] for h in halves]) for name in ("score", "colour"))

    assert found["score"].missing == np.isnan(scores).sum()
    assert found["score"].stats.mean == pytest.approx(np.nanmean(scores))
    assert len(found["score"].stats.histograms) == 2
    assert found["colour"].counts == {c: (colours == c).sum() for c in ("red", "green", "blue")}
