"""What a user's own model is given by name, and the examples that use it."""

import math
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

from tests.modules.learners.made import serve, table_task, trained, with_model
from tidegate.errors import InputError
from tidegate.modules.learners.feature_columns import FeatureColumns, for_own_model

EXAMPLES = Path(__file__).parents[3] / "examples"
FEATURES = {
    "age": {"type": "number", "buckets": [30, 50]},
    "hours_per_week": "number",
    "weight": "number",
    "first day": "date",
    "occupation": "category",
    "价格": {"type": "category", "hash": 7},
    "note": "text",
}


def table(seed, rows):
    random = np.random.default_rng(seed)
    age, hours, weight = random.uniform(20, 60, (3, rows))
    job = random.integers(0, 3, rows)
    return {
        "age": age.tolist(),
        "hours_per_week": hours.tolist(),
        "weight": weight.tolist(),
        "first day": [f"2024-03-{day:02}" for day in random.integers(1, 29, rows)],
        "occupation": [f"job {number}" for number in job],
        "价格": ["x"] * rows,
        "note": ["no remarks"] * rows,
        "y": np.where(hours + 15 * job > 55, "yes", "no").tolist(),
    }


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder, crosses = tmp_path_factory.mktemp("named"), [["age", "occupation"]]
    return table_task(folder, table(0, 400), FEATURES, crosses=crosses, cross_buckets=50)


def test_each_feature_is_there_by_its_name(task):
    hours = np.array(table(0, 400)["hours_per_week"])
    sent = {"hours_per_week": [hours.mean() + hours.std(), math.nan], "age": [25, 55]}
    packed = serve(task, occupation=["job 1", "never seen"], **sent)
    given = for_own_model({name: tf.constant(m) for name, m in packed.items()}, task.encoding)
    columns = given["columns"]
    widths = {name: tensor.shape[1] for name, tensor in columns.items()}
    assert widths == {
        **dict.fromkeys([*FEATURES, "age x occupation"], 1),
        "first day": 5,
        "note": 7,
    }
    np.testing.assert_allclose(columns["hours_per_week"], [[4 * np.tanh(1 / 4)], [0]], atol=0.01)
    assert columns["occupation"][0] in (1, 2, 3) and columns["occupation"][1] == 0
    assert given["sizes"] == {
        "age": 4,
        "occupation": 4,
        "价格": 7,
        "note": 2,
        "age x occupation": 50,
    }

    available = given["feature_columns"]
    buckets = tf.feature_column.indicator_column(available.categorical["age"])
    one_hot = tf.keras.layers.DenseFeatures([buckets])(available.features)
    np.testing.assert_array_equal(one_hot, [[0, 1, 0, 0], [0, 0, 0, 1]])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["own_columns.py:inference", "own_estimator.py:estimator"])
def test_the_examples_learn_whatever_the_columns_are_called(task, tmp_path, name):
    own = with_model(task, name=f"{EXAMPLES}/{name}")
    unseen = table(1, 300)
    sent = {c: np.array(unseen[c], t.as_numpy_dtype) for c, t in own.inputs().items()}
    chances = trained(own, tmp_path, max_steps=150).scorer.score(sent).probabilities[:, 1]
    assert roc_auc_score(unseen["y"], chances) > 0.97

    # A warm start must find the variables whose rows follow a vocabulary.
    shapes = tf.train.list_variables(str(tmp_path / "export/variables/variables"))
    of_occupation = [name for name, _ in shapes if "/occupation" in name]
    keys = FeatureColumns(own.encoding).row_names()
    assert of_occupation and all(any(key in name for key in keys) for name in of_occupation)


def test_what_is_no_estimator_is_refused_with_its_line(task, tmp_path):
    (tmp_path / "mine.py").write_text("\ndef build(columns, given): return columns.deep")
    with pytest.raises(InputError, match=r"line 2: build returns list. Return an Estimator"):
        with_model(task, name=f"{tmp_path}/mine.py:build").canned()
