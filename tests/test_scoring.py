import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit

from tests.evaluation.gate.exports import export, yes_if
from tidegate import threads
from tidegate.scoring import Scorer, blaming_the_export, internals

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


def test_a_batch_is_shared_among_the_cores_and_converted_to_the_inputs_type(folder):
    with mock.patch.object(threads, "CORES", 3), closing(Scorer(folder)) as scorer:
        for values in (np.tile(X, 5).astype(np.float64), X[:1], X[:0]):
            found = scorer.score({"x": values}).probabilities[:, 1]
            assert found == pytest.approx(expit(values), abs=1e-6)


def with_old_variable(x):
    old = tf.compat.v1.Variable(0.0, use_resource=False, collections=[])
    return x + old.initializer.outputs[0]


def with_old_branches(x):
    return tf.raw_ops.Merge(inputs=list(tf.raw_ops.Switch(data=x, pred=True))).output


@pytest.mark.parametrize("unchanged", [with_old_variable, with_old_branches])
def test_a_model_may_have_the_ops_of_tensorflow_1(tmp_path, unchanged):
    types, classes = {"x": "number"}, ("no", "yes")
    folder = export(tmp_path / "1", types, classes, lambda raw: yes_if(unchanged(raw["x"])))
    with closing(Scorer(folder)) as scorer:
        assert scorer.score({"x": X}).probabilities[:, 1] == pytest.approx(expit(X), abs=1e-6)


def test_tensorflow_still_prepares_a_callable():
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        fed = tf.compat.v1.placeholder(tf.int64, [None])
        double = internals.prepared(session, [fed.name], [(2 * fed).name])
        assert double(np.array([1, 2]))[0].tolist() == [2, 4]


@pytest.mark.slow
def test_a_scorer_that_is_left_open_prints_no_error_at_exit(folder):
    script = (
        "import sys, numpy; from tidegate.scoring import Scorer;"
        "numpy.outlives_tensorflow = scorer = Scorer(sys.argv[1]); scorer.score({'x': [0]})"
    )
    done = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True)
    assert done.returncode == 0 and "Exception ignored" not in done.stderr


def test_a_lack_of_memory_is_not_blamed_on_the_export():
    with pytest.raises(tf.errors.ResourceExhaustedError), blaming_the_export():
        raise tf.errors.ResourceExhaustedError(None, None, "OOM")
