"""`init` tells regression from classification, and free text from categories and identifiers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.defaults.test_tables import init
from tidegate.config import loading
from tidegate.dataset.survey import survey
from tidegate.defaults import column_roles
from tidegate.errors import InputError
from tidegate.targets.leaks import regression_leak

ROWS = 2000
RANDOM = np.random.default_rng(0)
CAUSE, NOISE = RANDOM.normal(size=(2, ROWS))
SIZE = CAUSE + 0.5 * RANDOM.normal(size=ROWS)


def levels(count):
    return (pd.Series(SIZE).rank().to_numpy().astype(int) - 1) * count // ROWS


def coded(codes):
    """Classes that the cause tells apart, numbered in no order."""
    return np.random.default_rng(1).permutation(np.array(codes))[levels(len(codes))]


def drafted(folder, name, label, overrides=(), **columns):
    table = pd.DataFrame({"cause": CAUSE, "noise": NOISE, **columns, name: label})
    return init(folder, table.to_csv(index=False), label=name, overrides=overrides)


REGRESSIONS = {
    "measurement": ("y", SIZE),
    "whole minutes": ("y", np.round(20 * np.exp(SIZE) - 15).astype(int)),
    "money": ("y", [f"${1e5 * np.exp(size):,.0f}" for size in SIZE]),
    "amounts": ("y", [f"{np.exp(size) + 1:.1f}{'KM'[int(size > 1)]}" for size in SIZE]),
    "spans of time": ("y", pd.to_timedelta(np.round(9 * np.exp(SIZE)), "h")),
    "a count": ("y", RANDOM.poisson(np.exp(0.5 * CAUSE - 0.5))),
    "a small count, by its name": ("num_children", levels(4)),
    "a few prices, by their name": ("price", np.array([9, 19, 49, 99])[levels(4)]),
    "half stars": ("rating", 1 + levels(9) / 2),
    "an even percentile": ("y", levels(100)),
    "years": ("y", 1990 + levels(30)),
    "years that each have their own causes": ("y", coded(range(1990, 2013))),
    "years that nothing explains": ("y", RANDOM.integers(1960, 2020, ROWS)),
    "whole numbers as pandas writes them": ("y", levels(40) * 1.0),
}
CLASSES = {
    "a flag": ("count", levels(2)),
    "stars": ("rating", 1 + levels(5)),
    "sentiment": ("y", levels(3) - 1),
    "digits": ("y", coded(range(10))),
    "numbered letters": ("y", coded(range(1, 27))),
    "a hundred classes": ("y", coded(range(100))),
    "classes that nothing explains": ("y", RANDOM.integers(0, 40, ROWS)),
    "statuses": ("y", coded([200, 201, 204, 301, 302, 304, 400, 401, 403, 404, 500, 503])),
    "industries": ("y", coded(range(111, 999, 23))),
    "padded codes": ("y", [f"{level:03d}" for level in levels(30)]),
    "codes by their name": ("zip_code", 10001 + levels(30)),
    "levels with a word": ("y", np.array(["1", "2", "3+"])[levels(3)]),
}


@pytest.mark.parametrize("case", REGRESSIONS)
def test_amounts_are_taken_for_a_regression(tmp_path, case):
    draft, config = drafted(tmp_path, *REGRESSIONS[case])
    assert (config.data.task, config.gate.metric) == ("regression", "rmse")
    assert list(config.features) == ["cause", "noise"]
    assert "for a number" in draft.warnings[0] and "--task classification" in draft.warnings[0]


@pytest.mark.parametrize("case", CLASSES)
def test_numbered_classes_stay_classes(tmp_path, case):
    draft, config = drafted(tmp_path, *CLASSES[case])
    assert config.data.task == "classification"
    is_said = any("--task regression" in warning for warning in draft.warnings)
    assert is_said == (case not in ("a flag", "levels with a word"))


@pytest.mark.parametrize(
    ("label", "setting", "task"),
    [
        (levels(5), "data.task=regression", "regression"),
        (levels(5), "gate.metric=mae", "regression"),
        (levels(30), "data.task=classification", "classification"),
        (levels(30), "gate.min_accuracy=0.1", "classification"),
    ],
)
def test_a_setting_outranks_the_guess(tmp_path, label, setting, task):
    draft, config = drafted(tmp_path, "y", label, [setting])
    assert config.data.task == task
    assert not any("--task" in warning for warning in draft.warnings)


def test_what_was_made_from_a_regression_label_is_set_aside(tmp_path):
    price = np.round(100 * np.exp(SIZE), 2)
    made = {"with_tax": np.round(price * 1.2, 2), "band": pd.qcut(price, 4, list("abcd"))}
    yesterday = price * np.exp(0.05 * RANDOM.normal(size=ROWS))
    draft, config = drafted(tmp_path, "price", price, yesterday=yesterday, **made)
    assert list(config.features) == ["cause", "noise", "yesterday"]
    assert any('follows "yesterday" almost exactly' in warning for warning in draft.warnings)
    assert f"its mean is {price.mean():,.7g}" in draft.text


def test_a_total_beside_its_parts_is_remarked_on(tmp_path):
    casual, registered = RANDOM.poisson(30, (2, ROWS))
    draft, _ = drafted(tmp_path, "total", casual + registered, casual=casual, registered=registered)
    assert any('sum of "casual", "registered".' in warning for warning in draft.warnings)


def test_honest_causes_of_a_regression_label_are_no_leaks():
    plan, is_open = levels(3), NOISE > -1
    assert not regression_leak(pa.array(plan.astype(str)), 100.0 * plan + NOISE).gives_away
    assert not regression_leak(pa.array(is_open * 1.0), is_open * np.exp(SIZE)).gives_away
    claim = np.where(SIZE > 1, np.exp(NOISE), 0)
    assert not regression_leak(pa.array(CAUSE), claim).gives_away
    assert regression_leak(pa.array((claim > 0) * 1.0), claim).gives_away
    assert regression_leak(pa.array(NOISE), SIZE).strength < 0.1


def phrases(words, least, most, between=" "):
    random, listed = np.random.default_rng(2), words.split()
    sizes = random.integers(least, most + 1, 400)
    return [between.join(random.choice(listed, size)) for size in sizes]


ENGLISH = "the parcel came late and broken but support was kind quick red blue shoe hat big old new"
TEXTS = {
    "English": phrases(ENGLISH, 4, 20),
    "Russian": phrases("посылка пришла поздно и сломана но поддержка добрая", 4, 9),
    "Arabic": phrases("وصل الطرد متأخرا ومكسورا لكن الدعم كان لطيفا", 4, 9),
    "Hindi": phrases("पार्सल देर से आया और टूटा हुआ था लेकिन", 4, 9),
    "Korean": phrases("배송이 늦고 상자가 깨졌지만 직원은 친절했어요", 4, 9),
    "Chinese": phrases("包裹 来得 很晚 而且 坏了 但是 客服 很好", 3, 9, ""),
    "Japanese": phrases("荷物が 遅れて 壊れて いました でも サポートは 親切", 3, 9, ""),
    "Thai": phrases("พัสดุ มาช้า และ แตก แต่ ฝ่ายบริการ ดีมาก", 3, 9, ""),
    "queries": phrases(ENGLISH, 2, 2),
    "tags": phrases(ENGLISH, 2, 5, "|"),
    "mostly a stand-in": ["no comment"] * 1500 + phrases(ENGLISH, 4, 20),
    "each text five times": phrases(ENGLISH, 8, 20) * 5,
    "a handful": phrases(ENGLISH, 4, 20)[:12],
}
NOT_TEXTS = {
    "long names of levels": phrases(ENGLISH, 3, 6)[:30] * 20,
    "numbered forms": [f"Order no. {n} of the shop" for n in range(400)],
    "identifiers in parts": [f"INV 2024 {n:05d}" for n in range(400)],
    "hashes": [f"{n * 0x9E3779B97F4A7C15:032x}" for n in range(1, 400)],
    "addresses": [f"{name}@example.org" for name in phrases(ENGLISH, 3, 3, ".")],
    "Chinese names": phrases("王 李 张 刘 陈 伟 芳 娜 敏 静 强 磊", 2, 3, ""),
}


@pytest.mark.parametrize("case", [*TEXTS, *NOT_TEXTS])
def test_free_text_is_told_in_any_script(case):
    column = pa.array((TEXTS | NOT_TEXTS)[case])
    assert (column_roles.role_of("x", column, len(column)).type == "text") == (case in TEXTS)


@pytest.mark.parametrize("values", [TEXTS["Chinese"], NOT_TEXTS["addresses"]])
def test_a_table_of_text_alone(tmp_path, values):
    table = pd.DataFrame({"id": range(400), "body": values, "spam": levels(2)[:400]})
    _, config = init(tmp_path, table.to_csv(index=False), label=None)
    assert (config.data.label, config.data.key) == ("spam", "id")
    assert {name: feature.type for name, feature in config.features.items()} == {"body": "text"}


def test_a_column_of_image_files_is_pointed_out(tmp_path):
    photos = [f"shots/day one {n}.JPG" for n in range(ROWS)]
    draft, config = drafted(tmp_path, "y", levels(2), photo=photos)
    assert config.data.key == "photo"
    assert sum("--image photo" in warning for warning in draft.warnings) == 1
    with pytest.raises(InputError, match="--image photo"):
        init(tmp_path, pd.DataFrame({"photo": photos, "y": levels(2)}).to_csv(index=False), "y")


def test_a_row_of_totals_is_refused(tmp_path):
    price = np.round(100 * np.exp(SIZE), 2)
    price[-1] = round(price[:-1].sum(), 2)
    with pytest.raises(InputError, match=f"one row has {price[-1]}, which is the sum"):
        drafted(tmp_path, "price", price)
    by_chance = np.zeros(ROWS)
    by_chance[:4] = 1, 2, 3, 6
    assert drafted(tmp_path, "price", by_chance)[1].data.task == "regression"


@pytest.mark.parametrize("name", ["regression", "text"])
def test_the_examples_read_their_data(name):
    found = survey(loading.load(str(Path(__file__).parents[2] / "examples" / f"{name}.yaml")))
    ranges = {"regression": (32_561, 17, 90), "text": (4284, 1990, 2012)}
    assert (found.spread.size, found.spread.minimum, found.spread.maximum) == ranges[name]
