"""With no settings, each kind of value gets the role and the reading that its writer meant."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.sources import bench
from tidegate.config import Data, Feature
from tidegate.config.features import columns
from tidegate.dataset import row_ids
from tidegate.dataset.ingestion import TableIngestion
from tidegate.errors import InputError
from tidegate.scoring import Feed
from tidegate.sources import table_files
from tidegate.sources.formats.layout import Span
from tidegate.sources.reader import ColumnRequest, Table
from tidegate.targets.classification import labels

ROWS = 300
CHANCE = np.random.default_rng(0)
SECONDS = np.sort(CHANCE.integers(0, 300 * 86_400, ROWS))
WHEN = pd.Timestamp("2024-01-01") + pd.to_timedelta(SECONDS, unit="s")
INSTANTS = WHEN.tz_localize("UTC")
MINUTES = CHANCE.integers(12, 600, ROWS)


class Trained:
    """What a model records of a table, and how it then reads this one or another."""

    def __init__(self, folder, table, features=None, ending="csv"):
        self.folder = folder
        self.path = self.write(table | {"churn": np.arange(ROWS) % 2}, f"train.{ending}")
        self.data = Data(train=self.path, label="churn")
        listed = {name: Feature.model_validate(each) for name, each in (features or {}).items()}
        self.features = listed or bench.inferred_features(self.data)
        self.columns = TableIngestion.prepare(self.data, columns(self.features)).columns

    def write(self, table, name):
        path = str(self.folder / name)
        getattr(pd.DataFrame(table), f"to_{name.split('.')[1]}")(path, index=False)
        return path

    def read(self, table=None, ending="csv"):
        path = self.write(table, f"new.{ending}") if table else self.path
        found = bench.batches(path, self.data, self.columns, None)
        return pa.Table.from_batches(found).to_pydict()


def iso(moments):
    return [each.isoformat().removesuffix("T00:00:00") for each in moments]


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        *(
            (WHEN.strftime(form), WHEN)
            for form in ("%m/%d/%Y %I:%M:%S %p", "%a %b %d %H:%M:%S %Y", "%Y%m%d%H%M%S")
        ),
        (WHEN.strftime("%d/%b/%Y:%H:%M:%S +0000"), WHEN),
        (WHEN.strftime("%Y-%m-%d %I:%M %p"), WHEN.floor("min")),
        (WHEN.strftime("%Y-%m-%d %H:%M:%S EST"), WHEN.tz_localize("-05:00")),
        (WHEN.strftime("%Y年%m月%d日"), WHEN.floor("D")),
        (WHEN.strftime("%b-%y"), WHEN.to_period("M").to_timestamp()),
        *((WHEN.asi8 // tick, WHEN) for tick in (10**9, 10**6, 10**3)),
    ],
)
def test_dates_are_recognised(cells, meant, tmp_path):
    assert Trained(tmp_path, {"created_at": cells}).read() == {"created_at": iso(meant)}


def test_large_numbers_are_no_dates_without_a_sign_of_it(tmp_path):
    table = {"revenue": WHEN.asi8 // 10**9, "cpu_time": CHANCE.lognormal(20, 2, ROWS).round()}
    table |= dict.fromkeys(["elapsed_time", "sales_to_date"], WHEN.asi8 // 10**9)
    table |= {"market_cap": (1000 + MINUTES) * 10**9, "lease": (1000 + MINUTES) * 86_400}
    assert {each.type for each in Trained(tmp_path, table).columns} == {"number"}


@pytest.mark.parametrize(("name", "is_date"), [("created_at", True), ("account", False)])
def test_counts_that_no_feature_reads_can_split_by_date(name, is_date, tmp_path):
    trained = Trained(tmp_path, {name: WHEN.asi8 // 10**9, "x": MINUTES}, {"x": "number"})
    data = trained.data.model_copy(update={"split_by": name})
    assert TableIngestion.prepare(data, trained.columns).cuts_by_date == is_date


def test_a_count_in_another_unit_is_refused(tmp_path):
    trained = Trained(tmp_path, {"created_at": WHEN.asi8 // 10**6})
    with pytest.raises(InputError, match="is not a date"):
        trained.read({"created_at": WHEN.asi8 // 10**9})


@pytest.mark.parametrize(
    ("name", "first", "years"),
    [
        *(("x", -85, 60), ("dob", -93, 5), ("expiry", 0, 30), ("x", -9, 12)),
        *(("payoff", -5, 35), ("attended", -75, 60)),
    ],
)
def test_years_of_two_digits(name, first, years, tmp_path):
    start = pd.Timestamp(datetime.date.today().year + first, 1, 1)
    days = start + pd.to_timedelta(CHANCE.integers(0, years * 365, ROWS), unit="D")
    assert Trained(tmp_path, {name: days.strftime("%d/%m/%y")}).read() == {name: iso(days)}


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("zone", ["America/New_York", "Europe/London", "+05:30", "UTC"])
def test_the_same_instants_are_read_alike_in_any_zone(zone, ending, tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 2000)  # The first block is all winter.
    trained = Trained(tmp_path, {"at": INSTANTS.tz_convert(zone)}, ending=ending)
    wanted = {"at": [each.removesuffix("+00:00") for each in iso(INSTANTS.tz_convert(zone))]}
    assert trained.columns[0].zone == zone and trained.read() == wanted
    for other in ("UTC", "Asia/Tokyo"):
        assert trained.read({"at": INSTANTS.tz_convert(other)}, "parquet") == wanted


def test_times_of_many_zones_are_read_in_utc_unless_a_setting_keeps_their_clocks(tmp_path):
    local = [each.tz_convert(["+02:00", "-07:00"][n % 2]) for n, each in enumerate(INSTANTS)]
    assert Trained(tmp_path, {"at": iso(local)}).read() == {"at": iso(WHEN)}
    own = Trained(tmp_path, {"at": iso(local)}, {"at": {"type": "date", "zone": "local"}})
    assert own.read() == {"at": iso(local)}


def test_an_offset_is_refused_if_the_training_data_had_none_and_no_setting_gives_its_zone(tmp_path):
    new = {"at": ["2024-07-01T12:00:00+02:00"]}
    with pytest.raises(InputError, match=r"(?s)has an offset.*features\.at\.zone"):
        Trained(tmp_path, {"at": WHEN}).read(new)
    told = Trained(tmp_path, {"at": WHEN}, {"at": {"type": "date", "zone": "Europe/London"}})
    assert told.read(new) == {"at": ["2024-07-01T11:00:00+01:00"]}


def test_a_served_model_of_another_zone_is_told_each_stored_times_offset():
    stored = np.array([b"", b"2024-03-09", b"2024-03-09T17:05:00", b"2024-07-09T17:05:00+01:00"])
    assert Feed("at", "at", "to_instant").convert(stored).tolist() == [
        *(b"", b"2024-03-09T00:00:00Z", b"2024-03-09T17:05:00Z", b"2024-07-09T17:05:00+01:00")
    ]


@pytest.mark.parametrize(
    "cells",
    [
        WHEN.strftime("%a %b %d %H:%M:%S %Y"),
        WHEN.asi8 // 10**6,
        (WHEN - pd.DateOffset(years=70)).strftime("%d/%m/%y"),
        iso(each.tz_convert(f"+0{n % 3}:00") for n, each in enumerate(INSTANTS)),
    ],
)
def test_a_row_has_one_id_whether_or_not_its_date_is_read(cells, tmp_path):
    trained = Trained(tmp_path, {"birth_date": cells})
    assert trained.columns[0].type == "date"
    ids = []
    for read in (trained.columns, ()):
        table = Table.open(trained.path, trained.data, ColumnRequest(read, label="churn"))
        ids.append([row_ids.of_rows(table, rows).tolist() for rows in table.read(Span())])
    assert ids[0] == ids[1]


@pytest.mark.parametrize(
    ("spell", "unit"),
    [
        ("{:02}:{:02}".format, 60),
        ("{}:{:02}:00".format, 60),
        ("{}h {}m".format, 60),
        ("{} hrs {} mins".format, 60),
        ("PT{}H{}M".format, 60),
        (lambda h, m: f"{datetime.time(h, m):%-I:%M %p}", 60),
        ("{}:{:02}.0".format, 1),
    ],
)
def test_times_of_day_and_durations_are_seconds(spell, unit, tmp_path):
    trained = Trained(tmp_path, {"x": [spell(*divmod(each, 60)) for each in MINUTES]})
    assert trained.read() == {"x": list(unit * MINUTES)}


def test_a_clock_among_plain_numbers_is_no_number(tmp_path):
    with pytest.raises(InputError, match='"12:30" is not a number'):
        Trained(tmp_path, {"x": MINUTES}).read({"x": ["12:30"]})


def test_a_boolean_is_one_however_its_source_writes_it(tmp_path):
    truths = MINUTES > 300
    spelt, digits = Trained(tmp_path, {"x": truths}), {"x": truths.astype(int)}
    assert spelt.read(digits) == spelt.read() == {"x": [str(each).lower() for each in truths]}
    assert Trained(tmp_path, digits).read({"x": truths}) == {"x": list(truths.astype(float))}
    assert [labels.known_class(each, ("False", "True")) for each in "10"] == ["True", "False"]
    assert [labels.known_class(each, ("0", "1")) for each in ("TRUE", "false")] == ["1", "0"]


def test_a_far_value_that_repeats_is_missing_and_sodium_is_not(tmp_path):
    warmth = np.where(MINUTES < 70, np.nan, CHANCE.normal(18, 8, ROWS).round(1))
    elements = CHANCE.choice(["Na", "K", "Ca"], ROWS)
    found = Trained(tmp_path, {"warmth": np.nan_to_num(warmth, nan=-200), "x": elements}).read()
    np.testing.assert_array_equal(np.array(found["warmth"], float), warmth)
    assert found["x"] == list(elements)


@pytest.mark.parametrize("levels", [("MALE", "FEMALE"), ("CA", "NY")])
def test_na_is_missing_in_a_table_whose_numbers_have_it(levels, tmp_path):
    cells = CHANCE.choice([*levels, "NA"], ROWS)
    assert Trained(tmp_path, {"x": cells, "mass": MINUTES}).read()["x"] == list(cells)
    found = Trained(tmp_path, {"x": cells, "mass": ["NA", *MINUTES[1:]]}).read()
    assert found["x"] == [None if each == "NA" else each for each in cells]


def test_stray_words_are_named_at_once_or_are_listed_as_missing(tmp_path):
    rating = CHANCE.uniform(1, 5, ROWS).round(1).astype(object)
    rating[::15], rating[100], rating[200] = "NEW", "Opening soon", "Closed"
    trained = Trained(tmp_path, {"rating": rating})
    assert trained.features["rating"].missing == ("Closed", "NEW", "Opening soon")
    assert trained.columns[0].missing == ("NEW",)
    assert trained.columns[0].rare_missing == ("Closed", "Opening soon")
    assert trained.read()["rating"] == [None if isinstance(r, str) else r for r in rating]
    with pytest.raises(InputError, match=r'"Closed", "NEW".* "Opening soon"'):
        bench.check(trained.path, {"rating": "number"})


@pytest.mark.parametrize(
    ("cells", "feature", "is_wide"),
    [
        (WHEN.asi8 // 10**9, "number", True),
        (WHEN.asi8 // 10**9, {"type": "number", "precision": "float32"}, False),
        (51.5 + MINUTES / 1e6, "number", True),
        (SECONDS / 100 + 5e4, "number", False),
        (SECONDS / 100 + 5e4, {"expression": "x + 1"}, True),
        (CHANCE.lognormal(18, 1, ROWS).round(), "number", False),
        (CHANCE.normal(0, 1, ROWS), "number", False),
        (MINUTES + 2000, "number", False),
    ],
)
def test_only_what_float32_would_blur_keeps_64_bits(cells, feature, is_wide, tmp_path):
    (column,) = Trained(tmp_path, {"x": cells}, {"x": feature}).columns
    assert (column.centre is not None) == is_wide
    if is_wide:
        assert abs(column.centre - np.median(cells)) <= np.ptp(cells)


@pytest.mark.parametrize(("low", "high", "apart"), [(0, 45, 100), (200, 300, 1), (-90, -60, -158)])
def test_a_real_value_that_stands_apart_stays(low, high, apart, tmp_path):
    cells = np.where(MINUTES < 70, apart, np.random.default_rng(0).integers(low, high, ROWS))
    assert Trained(tmp_path, {"x": cells}).read() == {"x": list(cells)}


def test_seats_are_no_durations(tmp_path):
    seats = [f"{n % 40}{'DH'[n % 3 % 2]}" for n in range(ROWS)]
    assert Trained(tmp_path, {"x": seats}).read() == {"x": seats}


@pytest.mark.parametrize(("start", "feature"), [(None, "number"), (7, {"expression": "x + 1"})])
def test_a_column_that_is_large_only_later_keeps_64_bits(start, feature, tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 1000)
    cells = [start] * 100 + list(WHEN.asi8[100:] // 10**9)
    trained = Trained(tmp_path, {"x": cells, "note": ["a" * 20] * ROWS}, {"x": feature})
    assert trained.columns[0].centre is not None
