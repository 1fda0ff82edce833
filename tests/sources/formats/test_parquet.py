"""Parquet keeps its types, runs no code, and may lie in folders that are columns."""

import datetime
import decimal
import pickle
import struct
import subprocess
import sys
import uuid

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.sources.bench import as_csv, check, people, prepare, to_score, write
from tidegate.config import Data
from tidegate.dataset import sample
from tidegate.defaults import column_roles
from tidegate.errors import InputError

ID = uuid.UUID(int=0xFFEE << 100)
NOON = datetime.datetime(2024, 3, 9, 12)


def stored(folder, column, **options):
    path = folder / "table.parquet"
    parquet.write_table(pa.table({"x": column, "n": range(len(column))}), path, **options)
    return path


@pytest.mark.parametrize(
    ("value", "held_as", "type_", "expected"),
    [
        (4006381333931.0, pa.float64(), "category", "4006381333931"),
        (2**63 + 1, pa.uint64(), "category", str(2**63 + 1)),
        (1.234, pa.float64(), "number", 1.234),
        (0.1, pa.float32(), "number", 0.1),
        (float("nan"), pa.float64(), "number", None),
        (-7, pa.int8(), "number", -7),
        (decimal.Decimal("1.250"), pa.decimal128(9, 3), "number", 1.25),
        (datetime.timedelta(seconds=97.5), pa.duration("ns"), "number", 97.5),
        (datetime.time(0, 2), pa.time32("ms"), "number", 120),
        (datetime.time(0, 2), pa.time64("us"), "number", 120),
        (True, pa.bool_(), "category", "true"),
        (ID.bytes, pa.binary(16), "category", str(ID)),
        ("Zoë".encode(), pa.binary(), "category", "Zoë"),
        (b"\xff", pa.binary(), "category", "\\xff"),
        ("a", pa.large_string(), "category", "a"),
        ("a", pa.dictionary(pa.int32(), pa.string()), "category", "a"),
        (NOON.date(), pa.date32(), "date", "2024-03-09"),
        (NOON, pa.timestamp("ms"), "date", "2024-03-09T12:00:00"),
        (NOON, pa.timestamp("us", "UTC"), "date", "2024-03-09T12:00:00"),
        (NOON, pa.timestamp("us", "Asia/Tokyo"), "date", "2024-03-09T21:00:00+09:00"),
        (None, pa.null(), "number", None),
    ],
)
def test_each_type_is_read_as_what_it_is(value, held_as, type_, expected, tmp_path):
    path = stored(tmp_path, pa.array([value, None], held_as))
    # Settings for text have no say over a typed column.
    assert to_score(path, {"x": type_}, decimal=",")["x"] == [expected, None]


def test_a_key_that_pandas_made_a_float_keeps_its_digits(tmp_path):
    path = stored(tmp_path, [4006381333931.0, None])
    assert to_score(path, {"n": "number"}, key="x")["x"] == ["4006381333931", ""]


def test_sparks_end_of_time_does_not_wrap_round(tmp_path):
    column = pa.array([datetime.datetime(9999, 12, 31)], pa.timestamp("us"))
    path = stored(tmp_path, column, use_deprecated_int96_timestamps=True)
    assert to_score(path, {"x": "date"})["x"] == ["9999-12-31"]


@pytest.mark.parametrize(
    ("make", "type_", "reason"),
    [
        (lambda n: datetime.timedelta(seconds=n * 97), "number", "in seconds"),
        (lambda n: n % 3, "number", ""),
        (lambda n: str(n % 3), "category", "codes"),
        (lambda n: [n % 3], None, "list<"),
        (lambda n: {"a": n % 3}, None, "struct<a: int64>: flatten"),
    ],
)
def test_the_type_has_a_say_in_the_role(make, type_, reason, tmp_path):
    data = Data(train=str(stored(tmp_path, list(map(make, range(60))))))
    role = column_roles.roles(sample.draw(data), data)["x"]
    assert role.type == type_ and reason in role.reason


class _Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickled_type_is_refused_and_not_run(tmp_path):
    extension = {
        "ARROW:extension:name": "arrow.py_extension_type",
        "ARROW:extension:metadata": pickle.dumps(_Touch(tmp_path / "ran"), protocol=0),
    }
    schema = pa.schema([pa.field("x", pa.int64(), metadata=extension), ("y", pa.int64())])
    parquet.write_table(pa.table([[1, 2], [0, 1]], schema=schema), tmp_path / "table.parquet")
    # In a process of its own, since Beam has loaded the hotfix in this one.
    script = "from tidegate.pipeline.cli.commands import main; main()"
    command = [sys.executable, "-c", script, "init", "table.parquet", "--label", "y"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert not (tmp_path / "ran").exists()
    assert done.returncode == 2 and "pickled" in done.stderr


@pytest.fixture
def partitioned(tmp_path):
    folder = tmp_path / "seed=1" / "table"
    frame = pd.DataFrame(
        {"n": range(60), "region": ["a/b", "c", "c"] * 20, "churn": ["y", "n"] * 30}
    )
    for (region, churn), part in frame.groupby(["region", "churn"]):
        (leaf := folder / f"region={region.replace('/', '%2F')}" / f"churn={churn}").mkdir(
            parents=True
        )
        part[["n"]].to_parquet(leaf / "part.parquet", index=False)
    (folder / "_temporary").mkdir()
    frame.to_parquet(folder / "_temporary" / "part.parquet")
    return folder


def test_folders_are_columns_and_unfinished_work_is_no_data(partitioned):
    assert check(partitioned, {"region": "category"}).labels == {"n": 30, "y": 30}
    found = to_score(partitioned, {"n": "number", "region": "category"})
    assert dict(zip(*found.values(), strict=True)) == dict(enumerate(["a/b", "c", "c"] * 20))


def test_a_folder_that_the_source_spells_out_is_a_column_only_if_asked_for(partitioned):
    assert list(sample.draw(Data(train=str(partitioned / "region=c"))).columns) == ["n", "churn"]
    assert set(to_score(partitioned / "region=c", {"region": "category"})["region"]) == {"c"}


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.PeriodIndex(["2024-03", None], freq="M"), "2024-03"),
        (pd.PeriodIndex(["2024-03-09", None], freq="D"), "2024-03-09"),
        (pd.PeriodIndex(["2024Q1", None], freq="Q"), "2024Q1"),
        (pd.IntervalIndex.from_tuples([(0.5, 2), None]), "(0.5, 2.0]"),
    ],
)
def test_the_types_of_pandas_are_read_as_it_spells_them(column, expected, tmp_path):
    pd.DataFrame({"x": column, "n": 1}).to_parquet(path := tmp_path / "table.parquet")
    assert to_score(path, {"x": "category"})["x"] == [expected, None]


def test_an_interval_is_a_duration(tmp_path):
    column = pa.array([struct.pack("<3I", 1, 2, 500), None], pa.binary(12))
    content = stored(tmp_path, column).read_bytes()
    # Arrow cannot write one, so its converted type, 21, is put after the name in the footer.
    marked = content.replace(b"\x18\x01x\x00", b"\x18\x01x\x25\x2a\x00", 1)
    length = struct.pack("<I", struct.unpack("<I", content[-8:-4])[0] + 2)
    path = write(tmp_path, marked[:-8] + length + b"PAR1")
    assert to_score(path, {"x": "number"})["x"] == [32 * 86_400 + 0.5, None]


@pytest.mark.parametrize(
    ("type_", "most"),
    [(pa.date32(), 2**31 - 1), (pa.timestamp("us", "Etc/GMT-1"), 2**63 - 1)],
)
def test_an_infinite_date_is_refused_by_name_unless_it_means_missing(type_, most, tmp_path):
    path = stored(tmp_path, pa.array([0, most, -most], type_))
    with pytest.raises(InputError, match='row 2, column "x": "infinity" is not a date'):
        to_score(path, {"x": "date"})
    first, *others = to_score(path, {"x": "date"}, missing=["infinity", "-infinity"])["x"]
    assert first.startswith("1970-01-01") and others == [None, None]


@pytest.mark.parametrize("empty", ["parquet", "header", "nothing"])
def test_a_part_without_rows_changes_nothing(empty, tmp_path):
    rows = [{**row, "day": "{2}/{1}/{0}".format(*row["day"].split("-"))} for row in people()]
    types, whole = {"pay": "number"}, write(tmp_path, as_csv(rows))
    first = write(tmp_path, as_csv(rows).partition("\n")[0] * (empty == "header"), "t/part-00000")
    if empty == "parquet":
        pd.DataFrame(rows)[:0].to_parquet(first, index=False)
    write(tmp_path, as_csv(rows), "t/part-00001")
    splits, plan = prepare(tmp_path / "t", types, split_by="day")
    assert (splits, plan) == prepare(whole, types, split_by="day")
    assert to_score(tmp_path / "t", types) == to_score(whole, types)


def test_any_other_file_without_rows_is_named(tmp_path):
    write(tmp_path, as_csv(people()), "week-1.csv")
    empty = write(tmp_path, as_csv(people()).partition("\n")[0], "week-2.csv")
    assert f"There are no rows in {empty}." in check(tmp_path).warnings


@pytest.mark.parametrize("within", ["", "*/*/*.parquet", "**/*.parquet", "region=c"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "a Delta"),
        ("metadata/v1.metadata.json", "an Iceberg"),
        (".hoodie/hoodie.properties", "a Hudi"),
    ],
)
def test_a_table_that_keeps_its_old_rows_is_refused_as_what_it_is(log, kind, within, partitioned):
    write(partitioned, '{"add": {"path": "part.parquet"}}', log)
    with pytest.raises(InputError, match=f"{partitioned} is {kind} table"):
        check(partitioned / within)
