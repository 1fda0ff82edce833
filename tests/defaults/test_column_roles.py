"""The role of each column, and columns that give the label away."""

import random
from unittest.mock import ANY

import numpy as np
import pyarrow as pa
import pytest
from sklearn import datasets

from tests.sources.bench import check, inferred_features, write
from tidegate.columns.number.numbers import parse_either_way
from tidegate.columns.values import without_markers
from tidegate.config import Config, Data
from tidegate.dataset import sample
from tidegate.defaults import column_roles, table_label
from tidegate.defaults.inference import Inference
from tidegate.errors import InputError
from tidegate.sources import table_files
from tidegate.targets.leaks import class_leak

ROWS = 200


def among(*values):
    return lambda n, rng: rng.choice(values)


def amount(n, rng):
    return f"{rng.uniform(0, 99):.2f}"


def but(make, every, other):
    return lambda n, rng: other.format(n) if n % every == 7 else make(n, rng)


@pytest.mark.parametrize(
    ("name", "make", "kind"),
    [
        ("x", amount, "number"),
        ("x", among("0", "1", "NA"), "number"),
        ("x", among("1,5", "1.234,5"), "number"),
        ("x", among("$5", "$1,200"), "number"),
        ("paid", lambda n, rng: str(n * 1000 + rng.randrange(999)), "number"),
        ("x", but(amount, 200, "forty"), "number"),
        ("x", but(amount, 10, "-"), "number"),
        ("x", among("a", "b", "c d e f"), "category"),
        ("x", among("0", "1", "2", "3+"), "category"),
        ("x", among("yes", ""), "category"),
        ("x", but(lambda n, rng: str(n % 30), 15, "{}B"), "category"),
        ("x", among("00501", "90210"), "code"),
        ("x", but(among("00501", "90210"), 200, "K1A 0B1"), "code"),
        ("ZipCode", among("10001", "90210"), "code"),
        ("store_id", among("1", "2", "3"), "code"),
        ("x", among("2024-03-09", "2023-01-01 10:00"), "date"),
        ("x", among("3/19/2024", "3/9/2024"), "date"),
        ("x", among("20240309", "20231231"), "date"),
        ("x", lambda n, rng: str(n + 500), "identifier"),
        ("customerID", lambda n, rng: str(n * 977), "identifier"),
        ("x", lambda n, rng: f"{rng.getrandbits(64):x}", "identifier"),
        ("x", among("7"), "constant"),
        ("x", among("", "NA"), "constant"),
        ("x", lambda n, rng: f"call back about order {n}", "other"),
        ("x", lambda n, rng: f"T{rng.randrange(400)}", "other"),
    ],
)
def test_roles(name, make, kind):
    rng = random.Random(0)
    text = pa.array([make(n, rng) for n in range(ROWS)])
    assert column_roles.role_of(name, text, ROWS).kind == kind


def version(n, rng):
    return f"{1 + n % 2}.{1 + n % 12}.{10 + n % 7}"


def takings(n, rng):
    return "-" if n % 5 < 3 else f"${rng.uniform(1, 900):.1f}{'KM'[n % 2]}"


@pytest.mark.parametrize(
    ("name", "make", "type_", "settings", "warns"),
    [
        ("x", among("012.3", "045.10", "045.1", "310.0"), "category", {"verbatim": True}, False),
        ("icd_code", among("250", "250.0", "401.9"), "category", {"verbatim": True}, False),
        ("x", among("012.3", "045.1", "310.0"), "number", {}, False),
        ("x", version, "category", {}, False),
        ("app version", among("15.2.10", "16.1.11"), "category", {}, False),
        ("x", among("15.2.10", "3.1.11"), "date", {"date_order": "dmy"}, False),
        ("x", among("NA", "EU", "APAC"), "category", {"not_missing": ["NA"]}, True),
        ("x", among("NA", "red", "blue"), "category", {}, False),
        ("x", among("NA", "TRUE", "FALSE"), "category", {}, False),
        ("x", takings, "number", {"missing": ["-"], "suffixes": ANY}, False),
        ("x", lambda n, rng: f"{n % 50} kg", "number", {"suffixes": {"kg": 1}}, False),
        ("x", lambda n, rng: f"{n % 50} {['kg', 'lb'][n % 3 > 0]}", None, {}, False),
        ("seat", lambda n, rng: f"{n % 30}{'AB'[n % 7 > 3]}", "category", {}, False),
        ("x", but(amount, 10, "-999"), "number", {"missing": ["-999"]}, True),
        ("x", but(amount, 10, "9999"), "number", {"missing": ["9999"]}, True),
        ("x", but(amount, 70, "9999"), "number", {}, True),
        ("x", but(amount, 10, "-200"), "number", {"missing": ["-200"]}, True),
        ("x", but(amount, 10, "-1"), "number", {}, False),
        ("x", but(lambda n, rng: str(1950 + n % 60), 10, "0"), "number", {}, False),
        ("x", but(among("2024-03-09"), 20, "TBD"), "date", {"missing": ["TBD"]}, True),
        ("x", among("-99", "-80", "-120", "50"), "number", {}, False),
        (
            "x",
            but(among("2024-03-09"), 10, "0000-00-00"),
            "date",
            {"missing": ["0000-00-00"]},
            True,
        ),
        ("x", but(among("2024-03-09"), 10, "9999-12-31"), "date", {}, True),
        ("x", among("1.250", "0,5"), "number", {"decimal": ","}, False),
        ("x", among("1.250", "0.5"), "number", {}, False),
    ],
)
def test_what_was_decided_is_a_setting_that_reads_the_column(
    name, make, type_, settings, warns, tmp_path
):
    rng = random.Random(0)
    cells = [make(n, rng) for n in range(ROWS)]
    role = column_roles.role_of(name, pa.array(cells), ROWS)
    assert (role.type, role.settings, bool(role.warning)) == (type_, settings, warns)
    if type_:
        rows = "".join(f"{n};{cell};{n % 2}\n" for n, cell in enumerate(cells))
        path = write(tmp_path, f"n;x;churn\n{rows}")
        assert (
            check(path, {"x": {"type": type_, **role.settings}}, separator=";").rows["train"]
            == ROWS
        )


@pytest.mark.parametrize(
    ("classes", "is_class"), [("EU,APAC", True), ("YES,NO", False), ("LEGAL,NOT LEGAL", False)]
)
def test_na_is_a_class_only_among_abbreviations(classes, is_class, tmp_path):
    path = write(tmp_path, "x,y\n" + "".join(f"1,{y}\n" for y in f"NA,{classes}".split(",")))
    found = Inference.of(Config(name="test", data=Data(train=path, label="y")))
    table_label.choose(found, table_label.draw(found))
    assert found.config.data.label_not_missing == (("NA",) if is_class else None)
    assert len(found.warnings) == is_class


def test_a_column_that_only_later_files_have_is_named_with_its_cure(tmp_path):
    write(tmp_path, "x,y\n1,a\n2,b\n", "1.csv")
    write(tmp_path, "X,new,y\n1,0.5,a\n2,1.5,b\n", "2.csv")
    data = Data(train=str(tmp_path), label="y")
    found = column_roles.roles(sample.draw(data), data)
    assert list(found) == ["x", "new"]
    assert "1.csv does not have it" in found["new"].reason and "optional" in found["new"].reason


def test_features_leave_out_columns_with_another_job_or_that_eval_lacks(tmp_path):
    rows = "".join(f"{n},{n % 7},{n % 5},{n % 3},{n % 4},{n % 2}\n" for n in range(50))
    train = write(tmp_path, f"k,w,g,x,late,y\n{rows}")
    held_out = write(tmp_path, "k,x,y\n1,2,0\n", "eval.csv")
    data = Data(train=train, eval=held_out, label="Y", key="k", weight="w", split_by="g")
    assert list(inferred_features(data)) == ["x"]


def test_a_table_with_nothing_to_learn_from(tmp_path):
    with pytest.raises(InputError, match=r'(?s)no column to learn from.*"x": it is always "1"'):
        inferred_features(Data(train=write(tmp_path, "x,y\n1,a\n1,b\n"), label="y"))


def test_the_sample_is_bounded_even_and_blind_to_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "_MAX_ROWS", 500)
    path = write(tmp_path, "x,y\n" + "".join(f"{n},a\n" for n in range(10_000)))
    drawn = sample.draw(Data(train=path))
    chosen = drawn.columns["x"].cast(pa.int64()).to_numpy()
    assert drawn.rows == 10_000
    assert 250 <= len(chosen) <= 500
    assert chosen.mean() == pytest.approx(5000, rel=0.1)
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 3000)
    assert sample.draw(Data(train=path)).columns == drawn.columns


@pytest.mark.parametrize("share", [0.5, 0.03])
def test_leaks(share):
    rng = np.random.RandomState(0)
    classes = np.sort(rng.random(1000) < share).astype(int)

    def leak(values, type_):
        text = without_markers(pa.array(map(str, values)))
        return class_leak(parse_either_way(text) if type_ == "number" else text, classes).gives_away

    assert leak(np.where(classes, "closed", "open"), "category")
    assert leak(classes * 10 + rng.random(1000), "number")
    assert leak(np.where(classes, "2024-03-09", ""), "date")
    assert not leak(rng.randint(0, 3, 1000), "category")
    assert not leak(range(1000), "category")
    assert not leak(classes * 2 + rng.normal(size=1000), "number")


def test_a_strong_honest_feature_is_no_leak():
    measures, species = datasets.load_iris(return_X_y=True)
    assert not any(class_leak(pa.array(m), species).gives_away for m in measures.T)
