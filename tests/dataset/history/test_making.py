"""Which rows are made, how tables are matched, and what bad input is told."""

import pandas as pd
import pytest

from tests.dataset.history import logs
from tidegate.config import loading
from tidegate.errors import InputError

ORDERS = logs.orders()
CHURN = {"train": "orders", "entity": "customer", "time": "at", "predict": "count() == 0"}
CHURN |= {"horizon": "14d", "every": "7d", "active": "28d"}
OWN = {"orders": {"aggregates": {"count()": ["14d"]}}}
GIVEN = {"train": "rows", "entity": "customer", "time": "now", "label": "y"}
ROWS = pd.DataFrame({"customer": [7, 3, 999], "now": "2024-08-28", "town": list("bab"), "y": 1})
EVENTS = {"orders": {"source": "orders", "time": "at", **OWN["orders"]}}
COUNT = "orders: count, last 14 days"


def test_a_later_run_makes_the_same_rows_again_and_more(tmp_path):
    early, late = (
        logs.for_training(logs.config(tmp_path, CHURN, OWN, orders=ORDERS[ORDERS["at"] < end]))[0]
        for end in ("2024-08-01", "2024-08-11")
    )
    assert (early["at"].max(), late["at"].max()) == ("2024-07-15", "2024-07-22")
    assert len(early.merge(late)) == len(early)


def test_predict_has_each_active_entity_as_of_the_last_day_or_a_given_time(tmp_path):
    config = logs.config(tmp_path, CHURN, OWN, orders=ORDERS)
    for at, now in ((None, "2024-08-28"), ("2024-05-01", "2024-05-01")):
        age = (pd.Timestamp(now) - ORDERS["at"]).dt.total_seconds() / 86_400
        made, _ = logs.for_input(config, at=at)
        active = set(ORDERS.customer[age.between(0, 28)])
        assert list(made.customer) == [str(n) for n in ORDERS.customer.unique() if n in active]
        assert (set(made["at"]), made[COUNT].sum()) == ({now}, age.between(0, 14).sum())


def test_a_monitor_gets_the_newest_labels_and_todays_rows(tmp_path):
    config = logs.config(tmp_path, CHURN, OWN, orders=ORDERS)
    made, _ = logs.for_input(config, "monitor")
    labelled = made[config.data.label].notna().groupby(made["at"]).mean()
    assert labelled.to_dict() == {"2024-08-12": 1, "2024-08-28": 0}


def test_tables_with_other_keys_are_joined_and_the_rows_keep_their_order(tmp_path):
    people = pd.DataFrame({"id": [3.0, 7.0], "born": ["2024-08-18", "2024-09-01"], "age": [30, 70]})
    related = {
        **EVENTS,
        "towns": {"source": "towns", "by": "town", "features": {"size": "category"}},
        "people": {"source": "people", "by": "id", "features": {"born": "date", "age": "number"}},
    }
    towns = pd.DataFrame({"town": ["a", "b"], "size": ["small", "large"]})
    frames = {"rows": ROWS, "orders": ORDERS, "people": people, "towns": towns}
    made, _ = logs.for_input(logs.config(tmp_path, GIVEN, related, **frames))
    recent = ORDERS[ORDERS["at"] >= "2024-08-14"].customer
    assert list(made[COUNT]) == [(recent == each).sum() for each in ROWS.customer]
    assert list(made["towns: size"]) == ["large", "small", "large"]
    assert list(made["people: age"].fillna(0)) == [70, 30, 0]
    # A date that is still to come could be the outcome itself.
    assert list(made["people: days since born"].fillna(0)) == [0, 10, 0]


def test_events_in_another_zone_are_compared_as_instants(tmp_path):
    rows = ROWS[:1].assign(now="2024-08-28T12:00:00Z")
    times = ["2024-08-28T13:00:00+02:00", "2024-08-28T11:30:00-02:00", "2024-08-28T13:30:00+02:00"]
    orders = pd.DataFrame({"customer": 7, "at": times})
    made, _ = logs.for_input(logs.config(tmp_path, GIVEN, EVENTS, rows=rows, orders=orders))
    assert list(made[COUNT]) == [2]


def test_rows_whose_outcome_cannot_be_known_are_left_out(tmp_path):
    rows = pd.DataFrame({"customer": 7, "now": pd.date_range("2024-08-10", periods=9), "y": 1})
    rows.loc[7:, "y"] = None
    config = logs.config(tmp_path, GIVEN | {"horizon": "14d"}, EVENTS, rows=rows, orders=ORDERS)
    table, made = logs.for_training(config)
    assert table.now.max() == "2024-08-14"
    assert "Left out the rows after 2024-08-14" in made.warnings[0]
    rows.loc[2, "y"] = None
    with pytest.raises(InputError, match="a row of 2024-08-12 has no label"):
        logs.for_training(logs.config(tmp_path, GIVEN | {"horizon": "14d"}, EVENTS, rows=rows))


def test_the_served_models_columns_are_made_too(tmp_path):
    earlier = {"orders": {"aggregates": {"sum(amount)": ["7d"], "sum(gone)": ["7d"]}}}
    served = logs.config(tmp_path, CHURN, earlier, orders=ORDERS)
    table, _ = logs.for_training(logs.config(tmp_path, CHURN, OWN), served)
    assert table[COUNT].any() and table["orders: total amount, last 7 days"].any()


JOINED = {"people": {"source": "people", "features": {"age": "number"}}}
PEOPLE = pd.DataFrame({"customer": range(150), "age": 40})


@pytest.mark.parametrize(
    ("data", "frames", "message"),
    [
        (
            {},
            {"people": PEOPLE.assign(customer=[f"C{n}" for n in range(150)])},
            r'none of its keys.*"\d+".*"C\d+"',
        ),
        (
            {},
            {"people": pd.concat([PEOPLE, PEOPLE[7:8]])},
            '2 rows have the key "7".*\n.*people.time',
        ),
        (
            {},
            {"people": PEOPLE.rename(columns={"customer": "id"})},
            'no column "customer".*\n.*people.by',
        ),
        (
            {},
            {"orders": ORDERS.assign(at=ORDERS["at"].mask(ORDERS.index == 5))},
            'line 7, column "at": the time is missing',
        ),
        ({"time": "att"}, {}, 'no column "att". Did you mean "at".*\n.*data.time'),
        ({"horizon": "84d"}, {}, r"too little history for a horizon of 84 days.* about \d+ days"),
        (
            {"predict": "sum(amonut)"},
            {},
            'no column "amonut". Did you mean "amount".*\n.*data.predict',
        ),
    ],
)
def test_bad_input_is_told_what_to_do(tmp_path, data, frames, message):
    frames = {"orders": ORDERS, "people": PEOPLE} | frames
    with pytest.raises(InputError, match=message):
        logs.for_training(logs.config(tmp_path, CHURN | data, OWN | JOINED, **frames))


def problems(folder, orders, **settings):
    related = {"orders": EVENTS["orders"] | settings}
    return logs.for_input(logs.config(folder, GIVEN, related, rows=ROWS, orders=orders))[1].problems


def test_a_stale_or_cut_table_is_a_problem_and_a_sound_one_is_not(tmp_path):
    stale, is_late = ORDERS[ORDERS["at"] < "2024-08-20"], ORDERS["at"] >= "2024-08-10"
    assert "looks stale: its last event is of 2024-08-19" in problems(tmp_path, stale)["orders"]
    assert (
        "looks cut short"
        in problems(tmp_path, ORDERS[~is_late | (ORDERS.index % 8 == 0)])["orders"]
    )
    assert not problems(tmp_path, ORDERS)
    assert not problems(tmp_path, ORDERS[::200])
    assert not problems(tmp_path, stale, delay="8d")
    assert not problems(tmp_path, stale, max_silence="10d")


@pytest.mark.parametrize(("since", "warns"), [("2024-08-07", True), ("2024-07-31", False)])
def test_an_input_of_only_the_newest_events_is_warned_of(tmp_path, since, warns):
    orders = ORDERS[ORDERS["at"] >= since]
    orders = orders.assign(customer=orders.customer.mask(orders.index == orders.index[5]))
    _, made = logs.for_input(logs.config(tmp_path, CHURN, OWN, orders=orders))
    assert made.warnings[0] == 'Skipped 1 row of the input with no "customer".'
    late = f"orders begins on {since}, and the model looks back 28 days from 2024-08-28"
    assert any(late in each for each in made.warnings) == warns


def test_one_event_far_in_the_future_does_not_make_everyone_churn(tmp_path):
    orders = pd.concat([ORDERS, ORDERS[-1:].assign(at=pd.Timestamp("2025-08-27"))])
    _, made = logs.for_training(logs.config(tmp_path, CHURN, OWN, orders=orders))
    assert "correct any times that are too late" in made.problems["orders"]
    assert "no events for 364 days from 2024-08-28" in made.warnings[0]


def test_snapshots_far_apart_keep_their_days_and_gain_the_newest_monday(tmp_path):
    def times(end):
        config = logs.config(tmp_path, CHURN | {"every": "28d"}, OWN, orders=ORDERS[:end])
        return sorted(set(logs.for_training(config)[0]["at"]))

    early, late = (times((ORDERS["at"] < day).sum()) for day in ("2024-08-14", "2024-08-21"))
    assert early[-3:] == ["2024-06-10", "2024-07-08", "2024-07-29"]
    assert late[-3:] == ["2024-06-10", "2024-07-08", "2024-08-05"]


def test_with_no_events_a_mean_differs_from_no_number(tmp_path):
    config = logs.config(tmp_path, CHURN | {"predict": "mean(amount) != -1"}, OWN, orders=ORDERS)
    stays_away = logs.config(tmp_path, CHURN, OWN)
    differs, is_away = (logs.for_training(c)[0][c.data.label] for c in (config, stays_away))
    assert (differs != is_away).all()


@pytest.mark.parametrize(
    ("period", "frequency", "named_by"),
    [("1mo", "M", "end"), ("1mo", "M", "start"), ("1w", "W", "end"), ("1d", "D", "start")],
)
def test_a_forecast_counts_the_events_up_to_its_origin_and_no_later_one(
    tmp_path, period, frequency, named_by
):
    periods = pd.period_range("2021-01-01", periods=30, freq=frequency)
    sales = pd.DataFrame({"customer": 7, "t": periods.to_timestamp(how=named_by).date, "y": 5})
    days = pd.date_range(periods[0].start_time, periods[-1].end_time)
    data = {"train": "sales", "entity": "customer", "time": "t", "label": "y", "forecast": 2}
    related = {"log": {"source": "log", "time": "at", "aggregates": {"count()": ["all"]}}}
    for later in (0, 40):
        log = pd.DataFrame({"customer": 7, "at": pd.date_range(days[0], periods=len(days) + later)})
        config = logs.config(tmp_path, data, related, sales=sales, log=log)
        rows, made = logs.for_input(loading.with_settings(config, {"series.period": period}))
        assert list(rows["log: count"]) == [len(days)] * 2 and not made.problems


@pytest.mark.parametrize(
    ("trained_on", "given", "read"),
    [
        ("28/08/2024", "05/08/2024", "2024-08-05"),
        ("28/08/2024", "08/25/2024", "2024-08-25"),
        ("2024-08-28T12:00:00+02:00", "2024-08-05T12:00:00Z", "2024-08-05 14:00"),
        ("2024-08-28T12:00:00+02:00", "2024-08-05T12:00:00", "2024-08-05 12:00"),
    ],
)
def test_the_times_of_an_input_are_read_as_in_training(tmp_path, trained_on, given, read):
    orders = pd.DataFrame({"customer": 7, "at": ["2024-08-04T08:00:00Z"]})
    related = {"orders": EVENTS["orders"] | {"aggregates": {"days_since_last()": ["all"]}}}
    config = logs.config(tmp_path, GIVEN, related, rows=ROWS.assign(now=trained_on), orders=orders)
    time = logs.for_training(config)[1].time
    config = logs.config(tmp_path, GIVEN, related, rows=ROWS[:1].assign(now=given))
    (row,) = logs.for_input(config, time=time)[0].to_dict("records")
    assert pd.Timestamp(row["now"]).tz_localize(None) == pd.Timestamp(read)
    ordered = pd.Timestamp("2024-08-04 10:00" if time.zone else "2024-08-04 08:00")
    days = (pd.Timestamp(read) - ordered) / pd.Timedelta("1d")
    assert row["orders: days since the last"] == pytest.approx(days)


def test_a_time_to_predict_for_is_moved_into_the_zone_of_the_events(tmp_path):
    orders = ORDERS.assign(at=ORDERS["at"].dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    config = logs.config(tmp_path, CHURN, OWN, orders=orders)
    time = logs.for_training(config)[1].time
    made, _ = logs.for_input(config, at="2024-05-01T02:00:00+02:00", time=time)
    assert set(made["at"]) == {"2024-05-01"}
