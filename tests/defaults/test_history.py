"""What `init` and `check` make of a log of events, and what a later run inherits."""

import contextlib
import sqlite3
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.dataset.history import logs
from tidegate import defaults
from tidegate.config import loading
from tidegate.defaults import related_tables
from tidegate.errors import InputError
from tidegate.pipeline import commands
from tidegate.pipeline.job import Job
from tidegate.pipeline.root import Root

CHURN = ["data.entity=customer", "data.time=at", "data.predict=count() == 0", "data.horizon=14d"]
ORDERS = logs.orders(customers=300)


def init(folder, data, overrides, **options):
    out = folder / "job.yaml"
    commands.init(str(folder / data), out, force=True, overrides=overrides, **options)
    return loading.load(str(out))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    week = ORDERS["at"].dt.isocalendar().week
    ORDERS.assign(week=week, pence=ORDERS.amount * 100).to_csv(folder / "orders.csv", index=False)
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(300), "D")
    people = pd.DataFrame({"customer": range(300), "joined": joined, "plan": ["a", "b"] * 150})
    people.to_csv(folder / "people.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def churn(folder):
    return init(folder, "orders.csv", CHURN, related=[str(folder / "people.csv")])


def test_init_writes_snapshots_aggregates_and_joins(churn):
    data, made = churn.data, churn.made_columns
    assert (data.every, data.active, data.split_by, data.positive) == ("7d", "42d", "at", "true")
    assert {"people: plan", "people: days since joined"} < made.keys()
    assert any(name.startswith(("orders: count, last", "orders: active days")) for name in made)
    # A copy of another column, the date again, and what only grows with the age of the log.
    assert not [name for name in made if "pence" in name or name.endswith(" week")]
    assert made.keys().isdisjoint({"orders: count", "orders: days since the first"})


def test_a_window_of_so_many_events_is_written_as_a_number(tmp_path):
    ORDERS.to_csv(tmp_path / "orders.csv", index=False)
    own = "related.orders.aggregates={mean(amount): [3, 28d, all]}"
    config = init(tmp_path, "orders.csv", [*CHURN, own])
    assert "  mean(amount): [3, 28d, all]\n" in (tmp_path / "job.yaml").read_text()
    assert config.related["orders"].aggregates == {"mean(amount)": ("3", "28d", "all")}


def test_a_bare_config_gets_what_init_writes(churn, folder):
    tree = {"name": "job", "related": {"people": {"source": str(folder / "people.csv")}}}
    bare = loading.from_tree(tree, [f"data.train={folder}/orders.csv", *CHURN])
    resolved = Job(bare, Root.of(bare, str(folder / "root"))).with_kind().resolved().config
    assert (resolved.related, resolved.data.every) == (churn.related, churn.data.every)
    assert resolved.features.keys() == churn.made_columns.keys()


def test_check_surveys_the_whole_made_table(churn):
    found, (table, _) = commands.check(churn), logs.for_training(churn)
    assert found.labels == table[churn.data.label].value_counts().to_dict()
    assert [column.name for column in found.columns] == list(churn.made_columns)


def test_a_model_keeps_its_own_aggregates_and_reads_todays_files(churn):
    edits = ["related.people.source=/new.csv", "related.orders.aggregates={count(): 1d}"]
    today = loading.from_tree(churn.as_dict(), [*edits, "data.horizon=7d"])
    scoring = defaults.completed(today, churn.without_secrets())
    assert (scoring.made_columns, scoring.data.label) == (churn.made_columns, churn.data.label)
    assert scoring.related["people"].source == "/new.csv"


@pytest.mark.parametrize(
    "edits",
    [
        ["data.predict=sum(amount)", "data.positive=null", "data.task=null", "gate.metric=mae"],
        [
            "related.orders.aggregates={count(): 1d}",
            "features.x=number",
            "model.crosses=[[x, 'orders: count, last day']]",
        ],
        ["features.later=number"],
    ],
)
def test_a_config_that_was_edited_for_the_next_run_still_serves_the_last(churn, edits):
    trained = loading.with_settings(churn, {"features": churn.with_made_features()})
    scoring = defaults.completed(loading.from_tree(churn.as_dict(), edits), trained.as_dict())
    assert (scoring.features, scoring.data.predict) == (trained.features, churn.data.predict)
    assert (scoring.data.task, scoring.gate.metric) == ("classification", "log_loss")


@pytest.mark.parametrize(
    "setting",
    [
        "gate.baseline=pence",
        "gate.slices=[pence]",
        "costs={false_positive: 1, false_negative: pence}",
    ],
)
def test_a_column_of_the_events_is_none_of_the_rows(churn, setting, tmp_path):
    config = loading.from_tree(churn.as_dict(), [setting])
    with pytest.raises(InputError, match='"pence" is in the data, but not in the rows that data'):
        Job(config, Root.of(config, str(tmp_path))).resolved()


def test_given_rows_keep_their_own_features_and_dated_events_in_a_database_wait_a_day(folder):
    random = np.random.default_rng(0)
    now = logs.START + pd.to_timedelta(random.integers(24 * 30, 24 * 200, 900), "h")
    rows = pd.DataFrame({"customer": random.integers(300, size=900), "now": now})
    rows["y"] = rows.customer.map(ORDERS.customer.value_counts()).gt(20) ^ (rows.index % 9 == 0)
    rows.assign(x=random.normal(size=900)).to_csv(folder / "rows.csv", index=False)
    with contextlib.closing(sqlite3.connect(folder / "shop.db")) as database:
        ORDERS.assign(at=ORDERS["at"].dt.strftime("%Y-%m-%d")).to_sql("t", database, index=False)
    sets = ["data.entity=customer", "data.time=now", "related.sales.query=select * from t"]
    config = init(
        folder, "rows.csv", sets, label="y", related=[f"sales=sqlite:///{folder}/shop.db"]
    )
    sales = config.related["sales"]
    assert (sales.time, sales.delay, sales.source) == ("at", "1d", f"sqlite:///{folder}/shop.db")
    assert (set(config.features), config.data.split_by) == ({"now", "x"}, "now")
    assert len(commands.check(config).columns) == 2 + len(config.made_columns) > 2


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.predict=cuont()", "is not an outcome"),
        ("data.horizon=null", "predict needs data.horizon"),
        ("data.label=y", "predict makes the label"),
        ("data.task=regression", "does not suit regression"),
        ("related.orders.aggregates={sum(): 7d}", r"as sum\(column\)"),
        ("related.orders.aggregates={count(): week}", "is not a window"),
        ("related.people.delay=1d", "Name their `time`"),
    ],
)
def test_a_bad_setting_is_explained(churn, setting, message):
    with pytest.raises(InputError, match=message):
        loading.from_tree(churn.as_dict(), [setting])


def test_an_amount_is_a_regression_and_its_snapshots_are_no_series_to_forecast(folder):
    config = init(folder, "orders.csv", [*CHURN, "data.predict=sum(amount)"])
    assert (config.gate.metric, config.data.label) == ("rmse", "sum(amount), next 14 days")
    assert commands.check(config).spread.minimum == 0


def test_the_newest_given_rows_need_no_label(folder):
    weeks = pd.date_range("2024-02-05", "2024-08-26", freq="7D")
    rows = pd.MultiIndex.from_product([range(300), weeks], names=["customer", "now"]).to_frame()
    spent = rows.customer.map(ORDERS.groupby("customer").amount.sum()).fillna(0)
    rows["y"] = (spent + np.arange(len(rows)) % 7).mask(rows.now > "2024-08-14")
    rows.to_csv(folder / "weeks.csv", index=False)
    sets = ["data.entity=customer", "data.time=now", "data.horizon=14d"]
    config = init(folder, "weeks.csv", sets, label="y", related=[str(folder / "orders.csv")])
    assert not config.features and config.data.unlabelled == "stop"
    assert commands.check(config).rows["train"] == rows.y.count()


def test_a_related_copy_of_the_label_is_not_aggregated_within_a_horizon(tmp_path):
    weeks = pd.date_range("2024-02-05", "2024-06-24", freq="7D")
    rows = pd.MultiIndex.from_product([range(60), weeks], names=["customer", "now"]).to_frame()
    rows.assign(y=rows.customer % 2, x=np.arange(len(rows)) % 5).to_csv(
        path := tmp_path / "rows.csv", index=False
    )
    sets, options = ["data.entity=customer", "data.time=now"], {"related": [f"past={path}"]}
    known, late = (
        init(tmp_path, "rows.csv", [*sets, *more], label="y", **options).related["past"].read
        for more in ([], ["data.horizon=14d"])
    )
    assert "y" in known and "y" not in late


def test_a_joined_date_that_moves_with_later_events_is_left_out(tmp_path):
    orders = logs.orders(customers=60)
    orders.to_csv(tmp_path / "orders.csv", index=False)
    people = orders.groupby("customer").agg(last_order=("at", "max"))
    people.assign(joined=logs.START - pd.to_timedelta(people.index, "D")).to_csv(
        path := tmp_path / "people.csv"
    )
    out, options = tmp_path / "job.yaml", {"overrides": CHURN, "related": [str(path)]}
    warnings = commands.init(str(tmp_path / "orders.csv"), out, force=True, **options)
    assert list(loading.load(str(out)).related["people"].features) == ["joined"]
    assert any('"last_order" of people is after' in each for each in warnings)

    people.to_csv(path)
    assert init(tmp_path, "orders.csv", **options).related["people"].features == {}

    people[::3].to_csv(path)  # As a table of cancellations is.
    with pytest.raises(InputError, match=r"may tell the future.\n.*related.people.time"):
        init(tmp_path, "orders.csv", **options)


def test_no_aggregate_is_named_after_a_value_of_under_five_events():
    shops = pa.chunked_array([["web"] * 20 + ["town"] * 5 + ["Ann's"] * 4])
    assert list(related_tables._commonest(shops)) == ["web", "town"]


def test_an_output_cannot_replace_a_table_that_is_newer_than_the_version(churn, folder):
    (visits := folder / "visits.csv").write_text("customer\n1\n")
    today = loading.from_tree(churn.as_dict(), [f"related.visits.source={visits}"])
    manifest = SimpleNamespace(config=churn.without_secrets())
    root = Root.of(today, str(folder / "root"))
    with pytest.raises(InputError, match=r"related\.visits\.source"):
        commands._for_input(root, manifest, churn.data.train, str(visits), None)
