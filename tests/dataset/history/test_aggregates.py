"""Aggregates and labels against a plain loop, from files to the made table."""

import operator
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.dataset.history import logs
from tidegate.config import aggregates
from tidegate.config.aggregates import Aggregate
from tidegate.dataset.history import making

DAY = pd.Timedelta(days=1)
WINDOWS = ["12h", "2d", "1w", "1", "3", "all"]


def gaps(events):
    return events["at"].dt.floor("D").drop_duplicates().diff().dropna() / DAY


def last(column):
    return next(iter(column.dropna()[::-1]), None)


LOOPS = {
    "count()": lambda events, now: len(events),
    "active_days()": lambda events, now: events["at"].dt.date.nunique(),
    "days_since_last()": lambda events, now: (now - events["at"].max()) / DAY,
    "days_since_first()": lambda events, now: (now - events["at"].min()) / DAY,
    "mean_gap()": lambda events, now: gaps(events).mean(),
    "max_gap()": lambda events, now: gaps(events).max(),
    "sum(amount)": lambda events, now: events.amount.sum(),
    "mean(amount)": lambda events, now: events.amount.mean(),
    "min(amount)": lambda events, now: events.amount.min(),
    "max(amount)": lambda events, now: events.amount.max(),
    "last(amount)": lambda events, now: last(events.amount),
    "last(shop)": lambda events, now: last(events.shop),
    'share(shop == "web")': lambda events, now: (events.shop == "web").mean(),
}

# Few distinct times, so that events often fall on a row's time and on a window's edge.
times = st.integers(0, 40).map(lambda step: logs.START + step * pd.Timedelta(hours=6))
amounts = st.none() | st.integers(-(10**6), 10**6).map(lambda cents: cents / 100)
event = st.tuples(st.sampled_from("abc"), times, amounts, st.sampled_from(["web", "town", None]))
events = st.lists(event, min_size=1, max_size=40)
rows = st.lists(st.tuples(st.sampled_from("abcd"), times), min_size=1, max_size=5)
few = settings(max_examples=12, deadline=None, derandomize=True)


def as_frame(listed):
    frame = pd.DataFrame(listed, columns=["who", "at", "amount", "shop"])
    return frame.astype({"amount": float})


def features(listed, asked, delay=None):
    table = {"source": "log", "time": "at", "delay": delay, "features": {"shop": "category"}}
    related = {"log": table | {"aggregates": dict.fromkeys(LOOPS, WINDOWS)}}
    data = {"train": "rows", "entity": "who", "time": "now", "label": "y"}
    frames = {"log": as_frame(listed), "rows": pd.DataFrame(asked, columns=["who", "now"])}
    with tempfile.TemporaryDirectory() as folder:
        return logs.for_input(logs.config(Path(folder), data, related, **frames))[0]


def test_every_function_has_a_loop():
    assert {Aggregate.parse(text).function for text in LOOPS} == set(aggregates._WORDS)


@few
@given(events, rows, st.sampled_from([None, "18h"]))
def test_every_aggregate_equals_a_loop(listed, asked, delay):
    made, log = features(listed, asked, delay), as_frame(listed).sort_values("at", kind="stable")
    for (who, now), (_, found) in zip(asked, made.iterrows(), strict=True):
        until = now - pd.Timedelta(delay or 0)
        past = log[(log.who == who) & (log["at"] < until)]
        for window in WINDOWS:
            if window.isdigit():
                inside = past.tail(int(window))
            else:
                inside = (
                    past if window == "all" else past[past["at"] >= until - pd.Timedelta(window)]
                )
            for text, loop in LOOPS.items():
                value, expected = (
                    found[Aggregate.parse(text).name("log", window)],
                    loop(inside, now),
                )
                if pd.isna(expected):
                    assert pd.isna(value), (text, window)
                elif isinstance(expected, str):
                    assert value == expected, (text, window)
                else:
                    assert value == pytest.approx(expected, rel=1e-6, abs=1e-6), (text, window)


@few
@given(events, events, events, times, st.randoms())
def test_events_at_or_after_a_rows_time_change_none_of_its_features(past, one, other, now, random):
    known = [("a", now - DAY, 0.1, "web"), *(each for each in past if each[1] < now)]

    def with_future(future):
        listed = list(known)
        for who, at, *cells in future:
            listed.insert(random.randint(0, len(listed)), (who, max(at, now), *cells))
        return features(listed, [(who, now) for who in "abc"])

    without = with_future([])
    for future in (one, other):
        pd.testing.assert_frame_equal(with_future(future), without, check_exact=True)


@pytest.mark.parametrize(
    "function", ["count()", "sum(amount)", "mean(amount)", "min(amount)", "max(amount)"]
)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(listed=events, compared=st.sampled_from([None, ("==", operator.eq), (">", operator.gt)]))
def test_every_snapshot_and_label_equals_a_loop(function, listed, compared):
    ends = [("a", logs.START, 1.0, None), ("a", logs.START + 4 * DAY, 1.0, None)]
    ends += [("a", logs.START + 5 * DAY, 2.0, None), ("b", logs.START + 12 * DAY, 1.0, None)]
    log = as_frame([*listed, *ends])
    predict = f"{function} {compared[0]} 1" if compared else function
    data = {"train": "log", "entity": "who", "time": "at", "predict": predict}
    data |= {"horizon": "2d", "every": "1d", "active": "3d"}
    with tempfile.TemporaryDirectory() as folder:
        made, _ = logs.for_training(config := logs.config(Path(folder), data, log=log))

    expected = {}
    # After a fifth of the log, and up to a horizon before its last day, which may not be whole.
    whole = 13 if (log["at"] == log["at"].dt.floor("D")).all() else 12
    for now in pd.date_range(logs.START + 3 * DAY, logs.START + (whole - 2) * DAY):
        for who in log[(log["at"] >= now - 3 * DAY) & (log["at"] < now)].who:
            ahead = log[(log.who == who) & (log["at"] >= now) & (log["at"] < now + 2 * DAY)]
            value = LOOPS[function](ahead, now)
            if compared or not np.isnan(value):
                label = str(compared[1](value, 1)).lower() if compared else value
                expected[who, f"{now:%Y-%m-%d}"] = label
    found = made.set_index(["who", "at"])[config.data.label]
    assert len(found) == len(expected)
    assert found.to_dict() == pytest.approx(expected)


def test_small_partitions_files_and_chunks_give_the_same_table(tmp_path):
    data = {"train": "log", "entity": "customer", "time": "at", "predict": "sum(amount)"}
    data |= {"horizon": "14d", "every": "7d", "active": "28d"}
    own = {"orders": {"aggregates": {"last(amount)": "all", "mean(amount)": ["3", "28d"]}}}
    config = logs.config(tmp_path, data, own, log=logs.orders())
    whole, _ = logs.for_training(config)
    with (
        mock.patch.object(making, "_PARTITION_ROWS", 500),
        mock.patch("tidegate.dataset.history.rows.CHUNK_ROWS", 100),
        mock.patch("tidegate.dataset.history.partitions._SPILL_BYTES", 30_000),
        mock.patch("tidegate.sources.table_files.BLOCK_BYTES", 20_000),
        mock.patch("tidegate.sources.table_files.SPAN_BYTES", 80_000),
    ):
        divided, _ = logs.for_training(config)
    whole, divided = (each.set_index(["customer", "at"]).sort_index() for each in (whole, divided))
    pd.testing.assert_frame_equal(divided, whole, check_exact=True)
