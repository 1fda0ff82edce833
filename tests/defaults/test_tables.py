"""`init` for tables: the config that it writes."""

import csv
import datetime
import random
import sqlite3

import pandas as pd
import pytest
import yaml

from tests.sources.bench import as_csv, write
from tidegate.config import loading
from tidegate.dataset.survey import survey
from tidegate.defaults.init import draft_config
from tidegate.errors import InputError


def customers(rare=0.3, **columns):
    rng = random.Random(0)
    rows = []
    for n in range(400):
        churn = "yes" if rng.random() < rare else "no"
        row = {"age": str(rng.randint(18, 80)), "plan": rng.choice("abc"), "pay": str(rng.random())}
        rows.append({**row, **{k: make(n, churn) for k, make in columns.items()}, "churn": churn})
    return rows


def init(folder, content, label="churn", ignore=(), columns=None, **options):
    out = folder / "conf" / "job.yaml"
    source = write(folder, content)
    draft = draft_config(
        source, label=label, eval_source=None, ignore=ignore, columns=columns, out=out, **options
    )
    config = loading.load(write(out.parent, draft.text, out.name))
    assert config.data.train == source
    return draft, config


def test_each_column_gets_its_role_and_a_reason(tmp_path):
    rows = customers(
        id=lambda n, _: f"C{n:04}",
        zip=lambda n, _: f"0{2130 + n % 5}",
        joined=lambda n, _: f"2024-03-{1 + n % 28:02}",
        country=lambda n, _: "US",
        remark=lambda n, _: f"rang about bill {n}",
        closed=lambda n, churn: str(churn == "yes"),
    )
    draft, config = init(tmp_path, as_csv(rows), label="Churn", ignore=["Pay"])
    assert {name: feature.type for name, feature in config.features.items()} == {
        "age": "number",
        "plan": "category",
        "zip": "category",
        "joined": "date",
    }
    assert (config.data.label, config.data.key, config.gate.metric) == ("churn", "id", "log_loss")
    assert "train: ../people.csv" in draft.text
    for reason in (
        "pay: it is in data.ignore",
        'country: it is always "US"',
        "remark: it may be free text",
    ):
        assert f"# {reason}" in draft.text
    assert config.data.ignore == ("pay",)
    (warning,) = draft.warnings
    assert warning.startswith('"closed" alone')


def test_the_dialect_is_not_fixed_in_the_config(tmp_path):
    rows = customers()
    clean, _ = init(tmp_path, as_csv(rows))
    spell = {"pay": lambda text: text.replace(".", ",")}
    assert init(tmp_path, as_csv(rows, spell=spell, delimiter=";").encode("utf-16"))[0] == clean


def test_any_name_survives_yaml(tmp_path):
    names = [
        "no",
        "null",
        "~",
        "007",
        "1e3",
        "a: b",
        "a #b",
        "- x",
        "{x}",
        "*y",
        "größe",
        'q"',
        "<<",
    ]
    names += ["two\nlines", "a\u2028b", "back\\slash", "\x1b[31m", "a, b", "y" * 300]
    rows = customers(
        **dict.fromkeys(names, lambda n, _: str(n % 3)), **{"c\n: d": lambda *_: "\n#"}
    )
    content = as_csv(rows, header=False, quoting=csv.QUOTE_ALL)
    draft, config = init(tmp_path, content, columns=list(rows[0]))
    assert list(config.features) == list(yaml.safe_load(draft.text)["features"])
    assert list(config.features) == ["age", "plan", "pay", *names]
    assert survey(config).rows["train"] == 400


def test_a_rare_class(tmp_path):
    _, config = init(tmp_path, as_csv(customers(rare=0.05)))
    assert (config.data.positive, config.gate.metric) == ("yes", "log_loss")
    assert config.train.threshold == "auto"


def test_several_rare_classes(tmp_path):
    rows = customers(kind=lambda n, _: {0: "b", 1: "c"}.get(n % 30, "a"))
    _, config = init(tmp_path, as_csv(rows), label="kind")
    assert (config.gate.metric, config.train.class_weights) == ("log_loss", "balanced")


@pytest.mark.parametrize(("extra", "label"), [("other", "churn"), ("Target", "Target")])
def test_an_obvious_label_is_taken_and_said(extra, label, tmp_path):
    rows = customers(**{extra: lambda n, _: str(n % 2)})
    draft, config = init(tmp_path, as_csv(rows), label=None)
    assert config.data.label == label
    assert f'Took "{label}"' in draft.warnings[0]


def test_without_an_obvious_label_it_asks(tmp_path):
    rows = [dict(reversed(row.items())) for row in customers()]
    with pytest.raises(InputError, match=r'--label\), such as "churn", "plan"'):
        init(tmp_path, as_csv(rows), label=None)


@pytest.mark.parametrize("label", [None, "churn"])
def test_without_a_header_it_asks_for_names(label, tmp_path):
    with pytest.raises(InputError, match="--columns"):
        init(tmp_path, as_csv(customers(), header=False), label=label)


def test_an_unknown_column_to_ignore(tmp_path):
    with pytest.raises(InputError, match=r'no column "plann"\. Did you mean "plan"'):
        init(tmp_path, as_csv(customers()), ignore=["plann"])


def test_a_placeholder_among_numbers_is_taken_as_missing(tmp_path):
    draft, config = init(tmp_path, as_csv(customers(x=lambda n, _: str(n / 7) if n % 5 else "-")))
    assert survey(config).columns[-1].missing == 80
    assert 'Took "-"' in draft.warnings[0]


def test_dates_that_need_a_setting_are_set_aside(tmp_path):
    draft, config = init(tmp_path, as_csv(customers(day=lambda n, _: f"{1 + n % 12}/3/2024")))
    assert "day" not in config.features
    assert "data.date_order" in draft.warnings[0]


def test_a_bad_row_stops_it_unless_allowed(tmp_path):
    content = as_csv(customers()) + "forty,a,1,no\n"
    with pytest.raises(InputError, match=r'(?s)line 402, column "age".*--max-bad-rows'):
        init(tmp_path, content)
    assert survey(init(tmp_path, content, max_bad_rows=1)[1]).rows["train"] == 400


def test_it_writes_what_a_weekly_job_needs(tmp_path):
    _, config = init(tmp_path, as_csv(customers()))
    assert (config.model.name, config.drift.shift) == ("auto", "warn")
    assert (config.gate.confidence, config.gate.min_examples) == (0.99, 40)


def day(number):
    return str(datetime.date(2024, 1, 1) + datetime.timedelta(number))


@pytest.mark.parametrize(
    ("name", "number", "options", "split_by"),
    [
        ("ordered", lambda n: n // 10, {}, "ordered"),
        ("ordered", lambda n: n // 10, {"overrides": ["data.split_by=null"]}, None),
        ("joined", lambda n: n // 10, {}, None),
        ("ordered", lambda n: n * 17 % 40, {}, "ordered"),
        ("joined", lambda n: n * 17 % 40, {"split_by": "Joined"}, "joined"),
    ],
)
def test_a_log_is_split_by_its_date(name, number, options, split_by, tmp_path):
    rows = customers(**{name: lambda n, _: day(number(n))})
    overrides = ["model.name=dnn", *options.get("overrides", [])]
    _, config = init(tmp_path, as_csv(rows), **options | {"overrides": overrides})
    assert (config.data.split_by, config.train.refit) == (split_by, bool(split_by))
    assert config.features[name].type == "date"


def test_a_blend_is_refitted_where_eval_is_cut_from_a_small_table(tmp_path, monkeypatch):
    def refits(folder, *overrides):
        (tmp_path / folder).mkdir()
        return init(tmp_path / folder, as_csv(customers()), overrides=overrides)[1].train.refit

    (given := tmp_path / "eval.csv").write_text(as_csv(customers()))
    assert refits("cut") and not refits("given", f"data.eval={given}")
    monkeypatch.setattr("tidegate.defaults.tables._ROWS_TO_REFIT", 10)
    assert not refits("large")


def test_groups_to_split_by_are_no_feature(tmp_path):
    content = as_csv(customers(shop=lambda n, _: f"s{n % 40}"))
    _, config = init(tmp_path, content, split_by="shop")
    assert config.data.split_by == "shop"
    assert "shop" not in config.features
    with pytest.raises(InputError, match=r'--split-by: .* "shops"\. Did you mean "shop"'):
        init(tmp_path, content, split_by="shops")


def test_a_misspelt_time_is_blamed_on_its_own_flag(tmp_path):
    content = as_csv(customers(seen=lambda n, _: day(n % 300)))
    with pytest.raises(InputError, match=r'--time: .* "seem"\. Did you mean "seen"'):
        init(tmp_path, content, overrides=["data.time=seem"])


def test_a_leak_is_set_aside_unless_it_is_all_there_is(tmp_path):
    rows = customers(left=lambda n, churn: day(n) if churn == "yes" and n % 10 else "")
    draft, config = init(tmp_path, as_csv(rows))
    assert list(config.features) == ["age", "plan", "pay"]
    assert '"left" alone all but decides' in draft.warnings[0]
    assert list(init(tmp_path, as_csv(rows), ignore=["age", "plan", "pay"])[1].features) == ["left"]


def test_a_setting_is_used_for_reading_and_written(tmp_path):
    content = as_csv(customers(город=lambda n, _: ["Тверь", "Омск"][n % 2])).encode("cp1251")
    _, config = init(tmp_path, content, overrides=["data.encoding=cp1251"])
    assert config.data.encoding == "cp1251"
    assert "город" in config.features


def test_a_setting_takes_the_place_of_a_guess_and_the_comments_stay(tmp_path):
    overrides = ["features.age=category", "features.plan.hash=9", "features.pay=null", "name=job2"]
    overrides += ["gate.floors.f1=0.5", "gate.metric=f1", "train.seed=3", "drift.shift=stop"]
    draft, config = init(tmp_path, as_csv(customers(c=lambda *_: "x")), overrides=overrides)
    found = {name: feature.as_dict() for name, feature in config.features.items()}
    assert found == {"age": {"type": "category"}, "plan": {"type": "category", "hash": 9}}
    assert (config.gate.floors, config.gate.metric) == ({"f1": 0.5}, "f1")
    assert (config.name, config.train.seed, config.drift.shift) == ("job2", 3, "stop")
    assert '# c: it is always "x"' in draft.text


@pytest.mark.parametrize("override", ["data.encodng=x", "gate.metric=best", "data.window=28"])
def test_a_bad_setting_is_named(override, tmp_path):
    with pytest.raises(InputError, match=override.partition("=")[0]):
        init(tmp_path, as_csv(customers()), overrides=[override])


def test_a_database_is_named_in_the_config_and_not_its_fetched_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(customers()).astype({"age": int}).to_sql("t", sqlite3.connect("shop.db"))
    query, out = "select age, plan, churn\nfrom t -- all: of them", tmp_path / "conf" / "job.yaml"
    draft = draft_config("sqlite:///shop.db", out=out, overrides=[f"data.query={query}"])
    config = loading.load(write(out.parent, draft.text, out.name))
    assert (config.data.train, config.data.query) == (f"sqlite:///{tmp_path}/shop.db", query)
    assert list(config.features) == ["age", "plan"]


def test_a_decimal_mark_is_fixed_only_if_every_file_has_it(tmp_path):
    rows = customers(x=lambda n, _: f"{n * 37 % 101 / 8 + 1}")
    train = as_csv(rows, spell={"x": lambda text: text.replace(".", ",")}, delimiter=";")
    assert init(tmp_path, train)[1].features["x"].decimal == ","
    held_out = write(tmp_path, as_csv(rows), "eval.csv")
    draft = draft_config(write(tmp_path, train), eval_source=held_out, out=tmp_path / "job.yaml")
    assert yaml.safe_load(draft.text)["features"]["x"] == "number"


@pytest.mark.parametrize(
    ("data", "files", "name"),
    [
        ("Shop orders 2024-05.csv", {}, "Shop_orders"),
        ("train.csv", {}, "churn"),
        ("orders.csv", {"runs/orders/root.json": ""}, "orders"),
        # A job that exists keeps its root, and no job takes that of another.
        ("orders.csv", {"runs/tidegate/root.json": ""}, "tidegate"),
        ("orders.csv", {"tidegate.yaml": "data: {train: old.csv}"}, "tidegate"),
        ("orders.csv", {"tidegate.yaml": "name: 2024"}, "2024"),
        ("orders.csv", {"tidegate.yaml": "{broken"}, "tidegate"),
        ("orders.csv", {"orders.yaml": ""}, "tidegate"),
        ("census.csv", {}, "tidegate"),
    ],
)
def test_a_new_job_is_named_after_its_data(data, files, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path, content in (files | {data: as_csv(customers())}).items():
        write((tmp_path / path).parent, content, (tmp_path / path).name)
    out = tmp_path / "tidegate.yaml"
    out.write_text(draft_config(data, label="churn", out=out).text)
    assert loading.load(str(out)).name == name


def test_the_split_by_date_is_told_once_and_its_dates_are_left_to_the_run(tmp_path):
    draft, config = init(tmp_path, as_csv(customers(ordered=lambda n, _: day(n // 4))))
    (told,) = draft.warnings
    assert told.startswith('Took the rows for a log by "ordered"')
    assert "validation from" in survey(config).warnings[0]
