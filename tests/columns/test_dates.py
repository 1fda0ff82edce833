"""The reader and the exported graph make the same of a date, and it is what its writer meant."""

import datetime
import random
import zoneinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import tensorflow as tf

from tidegate.columns.date import dates
from tidegate.columns.date.graph import DateGraph, calendar, to_iso
from tidegate.columns.graph import trimmed
from tidegate.records.dataset import NO_ZONE, Column

PLAIN = [
    *("2024-03-09", "2024/3/9", "2024-Mar-09", "20240309", "2024-03", "1969-12-31"),
    *("09.03.2024", "3/9/2024", "3/9/24", "09-03-71", "9. 3. 2024"),
    *("9 March 2024", "Sat, 9 Mar 2024", "March 9th, 2024", "09-Sept-24", "09MAR2024"),
    *("2024-03-09T17:05:00Z", "2024-03-09 07:05:00.25+02:00", "3/9/2024 5:05 PM"),
    *("3/9/2024, 12:30 am", "09.03.2024 23:59", "2024-03-09 12:00 UTC", "9999-12-31T23:59Z"),
    *("0001-01-01", "0069-12-31", "0000-01-01", "3/3/2024", "\xa02024-03-09\u2003", "10:61"),
    *("", "?", "soon", "2023-02-29", "2024-13-01", "31/31/2024", "9 Foo 2024", "2024-03-09 25:00"),
]
DAY, MINUTE, SECOND = "2024-03-19", "2024-03-19T17:05:00", "2024-03-19T17:05:07"
MEANT = {
    "Tue Mar 19 17:05:07 2024": SECOND,
    "Sat Mar  9 17:05:07 2024": "2024-03-09T17:05:07",
    "Tue Mar 19 17:05:07 EDT 2024": f"{SECOND}-04:00",
    "Tue Mar 19 17:05:07 +0000 2024": SECOND,
    "Tue Mar 19 2024 17:05:07 GMT+0100 (Central European Standard Time)": f"{SECOND}+01:00",
    "Tue, 19 Mar 2024 17:05:07 GMT": SECOND,
    "Tuesday, March 19, 2024 at 5:05 p.m.": MINUTE,
    "Mar 19, 2024, 5:05:07\u202fPM": SECOND,
    "2024-03-19 17:05:07 EST": f"{SECOND}-05:00",
    "2024-03-19 17:05:07 +0000 UTC": SECOND,
    "2024-03-19 17:05:07 UTC+5:30": f"{SECOND}+05:30",
    "2024-03-19T17:05:07+01:00[Europe/Paris]": f"{SECOND}+01:00",
    "03/19/2024 05:05:07 PM": SECOND,
    "Tue 03/19/2024": DAY,
    "17:05 03/19/2024": MINUTE,
    "2024-03-19 05:05 PM": MINUTE,
    "2024-03-19 5pm": "2024-03-19T17:00:00",
    "19/Mar/2024:17:05:07 +0000": SECOND,
    "19MAR2024:17:05:07": SECOND,
    "19-MAR-24 05.05.07.000000 PM": SECOND,
    "2024-03-19-17.05.07.000000": SECOND,
    "2024:03:19 17:05:07": SECOND,
    "20240319170507": SECOND,
    "202403191705": MINUTE,
    "20240319T170507Z": SECOND,
    "2024年03月19日": DAY,
    "2024年3月19日 17時05分": MINUTE,
    "2024년 3월 19일": DAY,
    "2024. 3. 19.": DAY,
    "2024 Mar 19": DAY,
    "19th of March 2024": DAY,
    **dict.fromkeys(
        ("Mar-24", "March 2024", "Mar '24", "03/2024", "2024/03", "2024M03", "2024年3月"),
        "2024-03-01",
    ),
    **dict.fromkeys(("2024Q2", "Q2 2024"), "2024-04-01"),
    **dict.fromkeys(("March 19", "2024", "17:05", "1 2 3", "10.0.0.1", "2020-21", "A1 2024"), None),
}


def expected(moment):
    days = (moment.date() - datetime.date(1970, 1, 1)).days
    return [moment.month, moment.day, moment.weekday(), moment.hour, days]


def read(texts, column):
    trim = pc.utf8_trim_whitespace(pa.array(texts))
    return dates.parse(trim, column.date_order, column).to_pylist()


def served(texts, column):
    return [iso.decode() for iso in to_iso(trimmed(tf.constant(texts)), column)[0].numpy()]


def to_the_hour(isos):
    return [f"{iso}T00"[:13] if iso else "" for iso in isos]


def test_the_calendar_is_pythons():
    start = datetime.datetime(1, 1, 1)
    moments = [start + datetime.timedelta(hours=5833 * n) for n in range(15_000)]
    texts = [moment.isoformat() for moment in moments]
    np.testing.assert_array_equal(calendar(tf.constant(texts)), list(map(expected, moments)))
    assert served(texts, Column(name="x", type="date")) == to_the_hour(texts)


def test_each_spelling_is_read_as_it_was_meant():
    column = Column(name="x", type="date", date_order="mdy")
    assert dict(zip(MEANT, read(list(MEANT), column), strict=True)) == MEANT
    assert served(list(MEANT), column) == to_the_hour(MEANT.values())
    assert dates.detect_order(pa.array(["Tue 03/19/2024"])) == "mdy"


def drawn_spellings(count):
    """Parts of dates in every order, so that most are near misses."""
    pick = random.Random(0).choice
    numbers = ["1", "03", "3", "09", "12", "13", "29", "31", "68", "69", "0001", "1999", "2024"]
    parts = [*numbers, *numbers, "Feb", "MARCH", "sept", "marc", "marzo", "1st", "9."]
    times = ["", "", "", "T17:05:00Z", " 5:05 pm", ", 12:30AM", " 24:00", " 7:60", " 7:05:00.5+02"]
    return [
        pick(["", "", "", "Sat ", "Sunday, "])
        + pick(["-", "/", ".", " ", ". ", ""]).join(pick(parts) for _ in range(pick([3, 3, 3, 2])))
        + pick(times)
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    "record",
    [
        {"date_order": "dmy", "zone": "America/New_York"},
        {"date_order": "mdy", "zone": "+05:30", "first_year": 1928},
        {"date_order": "ymd", "zone": NO_ZONE},
        {"zone": "UTC", "epoch": 1000},
        {},
    ],
)
def test_a_served_date_is_read_as_the_reader_reads_it_or_is_refused(record):
    column = Column(name="x", type="date", **record)
    counts = ["1710867907000", "-86400000", "1710867907", "1710867907000.5", "9" * 19]
    known = [*PLAIN, *MEANT, *counts]
    texts = [f" {text} " for text in (*known, *drawn_spellings(10_000))]
    stored = read(texts, column)
    wanted, found = to_the_hour(stored), served(texts, column)
    assert sum(map(bool, found)) > 300 and found[: len(known)] == wanted[: len(known)]
    assert not [
        t for t, one, other in zip(texts, found, wanted, strict=True) if one and one != other
    ]
    # The gate sends the model what the reader made of the text.
    assert served([iso or "" for iso in stored], column) == wanted


@pytest.mark.parametrize("name", ["America/New_York", "Australia/Adelaide", "Asia/Kolkata"])
def test_an_instant_is_read_on_the_recorded_zones_clock_whatever_its_offset(name):
    chance, zone = random.Random(0), zoneinfo.ZoneInfo(name)
    # Every half hour of a year, so both changes of the clocks too.
    instants = [
        datetime.datetime.fromtimestamp(1_704_067_200 + 1800 * n, zone) for n in range(17_568)
    ]
    others = [datetime.timezone(datetime.timedelta(minutes=m)) for m in (0, -480, 345)]
    texts = [each.astimezone(chance.choice(others)).isoformat() for each in instants]
    column, wanted = Column(name="x", type="date", zone=name), [i.isoformat() for i in instants]
    assert read(texts, column) == wanted
    assert served(texts, column) == to_the_hour(wanted)


@pytest.mark.parametrize(
    "sent", ["not a date", "2024-02-30", "13/06/2024 15:00", "2024-03-09T10:00+02:00"]
)
def test_the_graph_fails_on_a_date_that_it_cannot_read(sent):
    column = Column(name="at", type="date", zone=NO_ZONE, missing=("Never", "9999-12-31"))
    missing = ["", "NA", " never", "31 Dec 9999 23:59"]
    assert DateGraph().serve(tf.constant(missing), column).numpy().tolist() == [b""] * 4
    with pytest.raises(tf.errors.InvalidArgumentError) as error:
        DateGraph().serve(tf.constant(["2024-03-09", sent]), column)
    assert f"at: {sent} is not a date" in error.value.message
