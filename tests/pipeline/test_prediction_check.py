"""`predict` on broken input, with an export that has no importances, as old versions have none."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tidegate
from tests.components import made_up
from tests.integration.harness import tidegate as command
from tests.pipeline.test_prediction import DATA, export
from tidegate.errors import InputError
from tidegate.pipeline.prediction import CheckSettings, predict
from tidegate.records.manifest import STATISTICS_FILE


def sales(rows, seed):
    random = np.random.default_rng(seed)
    week = random.integers(52, size=rows)
    table = {
        "price": random.lognormal(3, 0.4, rows),
        "temp": 55 - 22 * np.cos(2 * np.pi * week / 52) + random.normal(0, 5, rows),
        "fuel": np.random.default_rng(0).uniform(3, 4, 52)[week],
        "holiday": (week % 13 == 0).astype(float),
        "weight": random.uniform(1, 2, rows),
        "noise": random.uniform(1, 2, rows),
        "shop": random.choice(np.array(["north", "south"], object), rows),
        "review": made_up.reviews(rows, seed),
    }
    return pd.DataFrame(table | {"label": random.choice(["no", "yes"], rows), "week": week})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    def chance(inputs):
        numbers = {name: each for name, each in inputs.items() if each.dtype == tf.float32}
        known = {name: tf.where(tf.math.is_nan(v), 0.0, v) for name, v in numbers.items()}
        price, weather = (20 - known["price"]) / 8, (known["temp"] - 55) / 15
        of_week = known["fuel"] - 3.5 + 2 * known["holiday"]
        shop = tf.where(tf.equal(inputs["shop"], "north"), 1.0, -1.0)
        return tf.sigmoid(price + weather + of_week + shop + known["weight"] / 100)

    trained = {name: v.to_numpy() for name, v in sales(4000, seed=0).drop(columns="week").items()}
    columns = made_up.dataset({"train": trained}).columns
    folder = tmp_path_factory.mktemp("root") / "serving/1"
    inputs = {c.name: tf.float32 if c.type == "number" else tf.string for c in columns}
    described = {"kind": "table", "classes": ("no", "yes"), "columns": columns, "run": 1}
    export(folder, inputs, chance, tensors={name: name for name in inputs}, **described)
    (folder / STATISTICS_FILE).write_bytes(made_up.statistics(trained).SerializeToString())
    return folder


@pytest.fixture
def score(model, tmp_path):
    def score(rows, **asked):
        rows.to_csv(tmp_path / "in.csv", index=False)
        paths = str(tmp_path / "in.csv"), str(tmp_path / "out.csv")
        done = predict(
            str(model),
            DATA,
            *paths,
            key=None,
            verbatim=False,
            check_settings=CheckSettings(**asked),
        )
        assert len(pd.read_csv(tmp_path / "out.csv")) == len(rows)
        return done.warnings

    return score


ROWS = sales(600, seed=1)
FAULTS = {
    "cents": {"price": ROWS.price * 100},
    "hundreds": {"price": ROWS.price / 100},
    "pounds": {"price": ROWS.price * 2.2},
    "cents in the last rows": {"price": ROWS.price.mask(ROWS.index > 500, ROWS.price * 100)},
    "celsius": {"temp": (ROWS.temp - 32) / 1.8},
    "empty": {"price": np.nan},
    "zeros": {"temp": 0},
    "stand-in": {"temp": ROWS.temp.mask(ROWS.index % 4 == 0, -9999)},
    "recoded": {"shop": ROWS.shop.str[0]},
    "a slight column in grams": {"weight": ROWS.weight * 1000},
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_that_changes_the_answers_leaves_no_file_until_it_is_accepted(
    score, tmp_path, kind
):
    (name,), rows = FAULTS[kind], ROWS.assign(**FAULTS[kind])
    with pytest.raises(InputError, match=rf'(?s)^Column "{name}".* with --accept {name}\.$'):
        score(rows)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
    (warning,) = score(rows, accept=[name])
    assert warning.startswith(f'Accepted: Column "{name}"')


def test_a_fault_at_the_end_of_a_long_file_is_found(score):
    rows = sales(12_000, seed=2).assign(review="")
    rows.loc[10_500:, "price"] *= 100
    with pytest.raises(InputError, match=r"with --accept price\.$"):
        score(rows)


@pytest.mark.parametrize(
    "fault", [{"noise": ROWS.noise * 100}, {"weight": ROWS.weight * 3}, {"review": None}]
)
def test_a_fault_that_does_not_matter_warns_unless_strict(score, fault):
    (name,), rows = fault, ROWS.assign(**fault)
    assert score(rows)[0].startswith(f'Column "{name}"')
    with pytest.raises(InputError, match=rf'(?s)Column "{name}".*--strict'):
        score(rows, strict=True)


def test_each_column_that_matters_must_be_accepted(score):
    rows = ROWS.assign(**FAULTS["celsius"], **FAULTS["recoded"], noise=np.nan)
    with pytest.raises(InputError, match=r"with --accept shop\.$"):
        score(rows, accept=["temp"])
    assert len(score(rows, accept=["temp", "shop"])) == 4
    with pytest.raises(InputError, match=r'no column "tmep"\. Did you mean "temp"'):
        score(rows, accept=["tmep"])


def test_no_week_of_the_year_is_broken_nor_one_shop_nor_a_few_rows(score):
    year = sales(12_000, seed=3)
    weeks = [year[year.week == week] for week in (0, 1, 7, 13, 26, 40)]
    for rows in (*weeks, ROWS[ROWS.shop == "north"], ROWS[:1], ROWS[:12]):
        assert score(rows, strict=True) == ()


def test_the_command_exits_2_and_leaves_an_earlier_file_as_it_was(model, tmp_path):
    (tmp_path / "job.yaml").write_text("data: {train: nowhere.csv, label: label}")
    ROWS.assign(**FAULTS["cents"]).to_csv(tmp_path / "in.csv", index=False)
    (out := tmp_path / "out.csv").write_text("earlier")
    line = "predict", "job.yaml", "in.csv", "--out", out, "--root", model.parents[1]
    assert "--accept price" in command(*line, cwd=tmp_path, expect=2).stderr
    assert out.read_text() == "earlier"
    command(*line, "--accept", "price", "--accept", "temp", cwd=tmp_path)
    assert len(pd.read_csv(out)) == len(ROWS)


def test_the_api_takes_accept(model):
    config, root = {"data": {"train": "nowhere.csv", "label": "label"}}, model.parents[1]
    rows = ROWS.assign(**FAULTS["cents"])
    with pytest.raises(InputError, match='Column "price"'):
        tidegate.predict(config, rows, root=root)
    with pytest.warns(tidegate.DataWarning, match="Accepted"):
        assert len(tidegate.predict(config, rows, root=root, accept="price")) == len(rows)
