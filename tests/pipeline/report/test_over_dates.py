"""The backtest and the monitor's inputs are drawn over the data's dates."""

import datetime

import pytest

from tests.pipeline.report.browser import chromium
from tidegate.config import Config
from tidegate.pipeline import report
from tidegate.pipeline.report import monitor
from tidegate.pipeline.result import MonitorResult, Outputs, Result
from tidegate.pipeline.root import history
from tidegate.records.backtest import Backtest, Level, Period, Reading
from tidegate.records.dataset import Dataset, DateSpan
from tidegate.records.monitoring import Expectation, Figures

CONFIG = Config(name="job", data={"train": "rows.csv", "label": "late"})
CLASS = "<i>$late$</i>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


def saved(folder, page):
    (path := folder / "report.html").write_text(page)
    return path


def week(number):
    first = datetime.datetime(2019, 3, 4) + datetime.timedelta(weeks=number)
    return first, first + datetime.timedelta(days=6)


def period(number):
    (first, last), is_broken, wobble = week(number), number == 9, (number * 7 % 5 - 2) / 100
    rate = Reading(value=0.06 if is_broken else 0.2 + wobble, noise=0.01)
    return Period(
        first=first,
        last=last,
        rows=1000,
        loss=Reading(value=0.45 + wobble, noise=0.01),
        ranking=Reading(value=0.75 - wobble, noise=0.015),
        levels={CLASS: Level(actual=rate, expected=0.21, noise=0.01, is_rate=True)},
        source="run" if number > 5 else "backtest",
        kept_back=is_broken,
    )


def backtest_page(folder):
    Backtest(periods=tuple(map(period, range(10)))).save(str(folder))
    Dataset(kind="table", label="late", columns=(), counts={}).save(str(folder))
    outputs = Outputs(evaluation=str(folder), examples=str(folder))
    return report.render(Result(status="refused"), outputs, CONFIG, None)


def judged(run, number):
    first, last = (end.isoformat() for end in week(number))
    figures = Figures(
        input="rows.csv",
        dates=DateSpan(column="day", first=first, last=last),
        rows=900,
        labelled=800,
        at_release={"auc": 0.76},
        limits={"auc": 0.7},
        calibration={CLASS: Expectation(actual=0.2 + number / 100, expected=0.21)},
    )
    metrics, today = {"auc": 0.75 - number / 300}, datetime.datetime(2031, 8, 1)
    return history.Period(run, today, 1 + number // 6, "healthy", metrics, figures)


def monitor_page():
    periods = [judged(run, number) for run, number in enumerate([0, 1, 7, 2, 3, 9, 8], 2)]
    return monitor.render(MonitorResult(status="stopped", version=2), None, periods, CONFIG)


@pytest.mark.parametrize("width", [1280, 360])
def test_the_backtest_marks_the_period_that_was_kept_back(browser, tmp_path, width):
    browser.open(saved(tmp_path, backtest_page(tmp_path)), width)
    assert browser.texts("#backtest h3") == ["Log loss in nats", "AUC", f"Share of “{CLASS}”"]
    assert browser.texts("#backtest tbody th")[0] == "2019-05-06 to 2019-05-12 kept back"
    assert all("Apr" in plot and "2019" in plot for plot in browser.texts("#backtest [role=img]"))


def test_a_backlog_is_drawn_in_the_order_of_its_dates_and_not_of_its_runs(browser, tmp_path):
    browser.open(saved(tmp_path, monitor_page()))
    assert browser.texts("#history tbody th") == ["7", "8", "4", "6", "5", "3", "2"]
    plots = browser.texts("#history [role=img]")
    assert len(plots) == 4 and all("Apr" in plot and "Aug" not in plot for plot in plots)
