import datetime
import math

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from tests.modules.learners.made import serve, table_task
from tidegate.config import Config
from tidegate.modules import transform

ROWS = 400
random = np.random.default_rng(0)
MASS = random.normal(4000, 500, ROWS).astype(np.float32)
SKEWED = random.lognormal(0, 2, ROWS).astype(np.float32)
FIRST_DAY = datetime.date(2023, 1, 1)


def cycle(*values):
    return [values[row % len(values)] for row in range(ROWS)]


TABLE = {
    "Body Mass (g)": list(MASS),
    "a/b": list(SKEWED),
    "größe": cycle(1.0, 3.0, None, 0.0),
    "weight": [1e30, *MASS[1:]],
    "x>=3$values": cycle(7.0),
    "empty": cycle(None),
    "age": cycle(10.0, 18.0, 30.0, 70.0),
    "label": ["seen once", *cycle("Private", "two\nlines", "Zoë", None, "3", "true")[1:]],
    "country": cycle("NA", "DE", None),
    "job": cycle("a", "b"),
    "day": [str(FIRST_DAY + datetime.timedelta(row)) for row in range(ROWS)],
    "the class": cycle("10", "2", "two\nlines"),
}
FEATURES = {
    **dict.fromkeys(["Body Mass (g)", "a/b", "größe", "weight", "x>=3$values", "empty"], "number"),
    "age": {"type": "number", "buckets": [18, 65]},
    "ratio": {"type": "number", "expression": "`Body Mass (g)` / größe"},
    "label": "category",
    "country": "category",
    "job": {"type": "category", "hash": 5},
    "day": "date",
}
CROSSES = [["country", "age"], ["a/b", "day"]]


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    return table_task(folder, TABLE, FEATURES, label="the class", crosses=CROSSES)


def feature(task, name, matrix, sent):
    """One feature's column of a matrix. Ids count from the slot's first."""
    place = [slot.name for slot in task.encoding.slots].index(name)
    column = serve(task, **sent)[matrix][:, place]
    return column - task.encoding.first_ids[place] if matrix == "ids" else column


def test_classes_keep_their_spelling(task):
    assert task.classes == ("2", "10", "two\nlines")


def test_a_number_is_close_to_its_standard_score(task):
    scaled = feature(task, "Body Mass (g)", "numbers", {"Body Mass (g)": MASS})
    np.testing.assert_allclose(scaled, 4 * np.tanh(stats.zscore(MASS) / 4), atol=0.08)


def test_an_outlier_does_not_set_the_scale(task):
    scaled = feature(task, "weight", "numbers", {"weight": [1e30, *MASS[1:]]})
    assert scaled[0] == pytest.approx(4)
    assert scaled[1:].std() == pytest.approx(1, abs=0.1)


def test_ranks_follow_the_quantiles_of_a_skewed_column(task):
    ranks = feature(task, "a/b", "ranks", {"a/b": SKEWED})
    np.testing.assert_allclose(ranks, (stats.rankdata(SKEWED) - 1) / (ROWS - 1), atol=0.02)


def test_a_missing_number_is_imputed_and_flagged(task):
    sent = {"größe": [math.nan, 0.0]}
    assert list(feature(task, "größe", "missing", sent)) == [1, 0]
    scaled = feature(task, "größe", "numbers", sent)
    assert scaled[0] == 0 and scaled[1] < -0.5


def test_an_indicator_that_training_never_saw_stays_off(task):
    assert list(feature(task, "a/b", "missing", {"a/b": [math.nan]})) == [0]


def test_nothing_a_client_sends_gives_a_value_out_of_range(task):
    extremes = [3e38, -3e38, 1e37, math.nan, 1e-44, -0.0]
    numbers = [name for name, dtype in task.inputs().items() if dtype == tf.float32]
    days = ["0001-01-01", "9999-12-31", ""] * 2
    features = serve(task, **dict.fromkeys(numbers, extremes), job=[b"\xff"] * 6, day=days)
    assert np.all(np.abs(features["numbers"]) <= 4)
    assert np.all((features["ranks"] >= 0) & (features["ranks"] <= 1))
    ids = features["ids"] - task.encoding.first_ids
    assert np.all((ids >= 0) & (ids < [slot.size for slot in task.encoding.slots]))


def test_an_empty_request_is_answered(task):
    assert serve(task, job=[])["ids"].shape == (0, len(task.encoding.slots))


@pytest.mark.parametrize("name", ["x>=3$values", "empty"])
def test_a_column_that_never_varied_has_no_effect(task, name):
    assert list(feature(task, name, "numbers", {name: [7.0, -5.0, math.nan]})) == [0, 0, 0]


def test_an_expression_is_missing_where_it_is_not_finite(task):
    sent = {"Body Mass (g)": [3000.0, 9000.0, 0.0, 1.0], "größe": [1.0, 3.0, 0.0, 0.0]}
    assert list(feature(task, "ratio", "missing", sent)) == [0, 0, 1, 1]
    first, second, *_ = feature(task, "ratio", "numbers", sent)
    assert first == second != 0


def test_a_cut_starts_its_bucket(task):
    ids = feature(task, "age", "ids", {"age": [math.nan, 17.9, 18, 64, 65]})
    assert list(ids) == [0, 1, 2, 2, 3]


def test_each_known_value_has_its_own_id_and_the_rest_share_one(task):
    sent = ["Private", "two\nlines", "Zoë", "", "3", "true", "seen once", "never seen"]
    ids = feature(task, "label", "ids", {"label": sent})
    assert sorted(ids[:6]) == [1, 2, 3, 4, 5, 6]
    assert list(ids[6:]) == [0, 0]


def test_a_client_may_spell_a_value_as_the_file_did(task):
    stored = {" Private\t": "Private", "\u00a0Zoë": "Zoë", "3.0": "3", "TRUE": "true"}
    stored |= dict.fromkeys(["?", " NA ", "null", "N/A"], "")
    ids = feature(task, "label", "ids", {"label": [*stored, *stored.values()]})
    assert list(ids[: len(stored)]) == list(ids[len(stored) :])
    assert ids.all()


def test_na_stays_a_value_where_the_data_had_it(task):
    namibia, padded, blank, marked = feature(
        task, "country", "ids", {"country": ["NA", " NA", "", "?"]}
    )
    assert namibia == padded != blank == marked


def test_a_hash_uses_all_its_buckets(task):
    ids = feature(task, "job", "ids", {"job": [f"job {n}" for n in range(100)]})
    assert set(ids) == set(range(5))


def test_a_cross_changes_with_each_member(task):
    sent = {"country": ["DE", "DE", "DE", "NA"], "age": [20.0, 60.0, 70.0, 20.0]}
    ids = feature(task, "country x age", "ids", sent)
    assert ids[0] == ids[1] and len(set(ids)) == 3
    sent = {"a/b": [2.0, 2.01, 2.0, 0.01], "day": ["2023-01-01", "2023-01-20", "2023-02-01"] * 2}
    ids = feature(task, "a/b x day", "ids", {name: values[:4] for name, values in sent.items()})
    assert ids[0] == ids[1] and len(set(ids)) == 3


def test_a_date_gives_calendar_features(task):
    sent = {"day": ["2023-03-06", "13 March 2023", "2023-03-14"]}
    monday, next_monday, tuesday = feature(task, "day (weekday)", "numbers", sent)
    assert monday == next_monday < tuesday


def test_the_graph_hardly_grows_with_the_columns():
    def operations(columns):
        features = {f"c{n}": "number" if n % 2 else "category" for n in range(columns)}
        config = Config(name="t", data={"train": "t", "label": "y"}, features=features)
        with tf.Graph().as_default() as graph:
            inputs = {
                name: tf.compat.v1.placeholder(
                    tf.float32 if features.get(name) == "number" else tf.string, [None, 1]
                )
                for name in (*features, "y")
            }
            transform.preprocessing_fn(inputs, transform.Settings.of(config))
        return len(graph.get_operations()) - len(inputs)

    assert operations(300) == operations(16)


def test_settings_hold_only_what_transform_reads():
    def settings(**sections):
        base = {"name": "t", "data": {"train": "t", "label": "y"}, "features": FEATURES}
        return transform.Settings.of(Config(**base | sections))

    other_model = {"name": "dnn", "hidden_units": [3], "dropout": 0.5}
    assert settings(model=other_model, train={"epochs": 2}) == settings()
    assert settings(model={"crosses": CROSSES}) != settings()
    assert settings(features=FEATURES | {"job": "category"}) != settings()
