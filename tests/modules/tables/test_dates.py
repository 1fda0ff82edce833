import datetime

import numpy as np
import pytest
import tensorflow as tf

from tidegate.components.tables.parsing import dates as reader
from tidegate.modules.tables import dates

SPELLINGS = [
    *("2024-03-09", "2024/3/9", "2024-Mar-09", "20240309", "2024-03", "1969-12-31"),
    *("09.03.2024", "3/9/2024", "3/9/24", "09-03-71", "9. 3. 2024"),
    *("9 March 2024", "Sat, 9 Mar 2024", "March 9th, 2024", "09-Sept-24", "09MAR2024"),
    *("2024-03-09T17:05:00Z", "2024-03-09 07:05:00.25+02:00", "3/9/2024 5:05 PM"),
    *("3/9/2024, 12:30 am", "09.03.2024 23:59", "2024-03-09 12:00 UTC"),
    *("", "?", "soon", "2023-02-29", "2024-13-01", "31/31/2024", "9 Foo 2024", "2024-03-09 25:00"),
]


def expected(moment):
    days = (moment.date() - datetime.date(1970, 1, 1)).days
    return [moment.month, moment.day, moment.weekday(), moment.hour, days]


def test_the_calendar_is_pythons():
    start = datetime.datetime(1899, 1, 1)
    moments = [start + datetime.timedelta(hours=131 * n) for n in range(15_000)]
    found = dates.calendar(tf.constant([moment.isoformat() for moment in moments]))
    np.testing.assert_array_equal(found, [expected(moment) for moment in moments])


@pytest.mark.parametrize("order", ["dmy", "mdy", "ymd", None])
def test_a_served_date_is_read_as_the_reader_reads_it(order):
    found = dates.calendar(dates.to_iso(tf.constant([f" {text} " for text in SPELLINGS]), order))
    for text, features in zip(SPELLINGS, found.numpy(), strict=True):
        iso = reader.read(text, order)
        wanted = expected(datetime.datetime.fromisoformat(iso)) if iso else [np.nan] * 5
        np.testing.assert_array_equal(features, wanted, err_msg=text)
