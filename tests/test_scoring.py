import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit

from tests.evaluation.gate.exports import export, yes_if
from tidegate.scoring import Scorer, blaming_the_export

X = np.linspace(-3, 3, 1500, dtype=np.float32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "1"
    return export(path, {"x": "number"}, ("no", "yes"), lambda raw: yes_if(raw["x"]))


def test_a_scorer_travels_unloaded_and_its_threads_load_it_once(folder):
    loader = tf.compat.v1.saved_model
    with mock.patch.object(loader, "load", wraps=loader.load) as load:
        with closing(pickle.loads(pickle.dumps(Scorer(folder)))) as scorer:
            assert not load.called
            with ThreadPoolExecutor(4) as pool:
                scores = list(pool.map(scorer.score, [{"x": X}] * 4))
        assert load.call_count == 1
    assert all(each.probabilities[:, 1] == pytest.approx(expit(X), abs=1e-6) for each in scores)


def test_many_rows_come_back_in_their_order(folder):
    with closing(Scorer(folder)) as scorer:
        names, numbers = scorer.explained_outputs({"x": X, "unread": np.zeros((len(X), 4))})
    assert names == ["yes"] and numbers[:, 0] == pytest.approx(expit(X), abs=1e-6)


def test_a_lack_of_memory_is_not_blamed_on_the_export():
    with pytest.raises(tf.errors.ResourceExhaustedError), blaming_the_export():
        raise tf.errors.ResourceExhaustedError(None, None, "OOM")
