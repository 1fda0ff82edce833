"""A weekly job with a growing history, whose models are the true chances and whose weeks differ."""

import dataclasses

import numpy as np
import pytest
from scipy import special
from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

from tests.components import made_up
from tests.evaluation.gate.simulated import answers, classes_of
from tidegate.config.gate import Gate
from tidegate.dataset import shards
from tidegate.evaluation.backtest import periods
from tidegate.evaluation.backtest.kept_back import KeptBack, within
from tidegate.evaluation.backtest.rolling import CUTOFFS, BacktestRows, Rolling
from tidegate.evaluation.gate import comparison, new_rows, verdict
from tidegate.evaluation.gate.comparison import Served
from tidegate.evaluation.gate.new_rows import Timeline
from tidegate.records.backtest import Backtest
from tidegate.records.dataset import GAP, TIME, DateSpan, split_folder
from tidegate.targets.regression.metrics import RegressionLabels

DAY, WEEK, PER_WEEK, WEEKS = 86_400, 7 * 86_400, 700, 24
RANDOM = np.random.default_rng(0)
TIMES = np.repeat(np.arange(7 * WEEKS) * float(DAY), PER_WEEK // 7)
X = RANDOM.normal(size=len(TIMES))
CHANCE = special.expit(1.5 * X - 1)
SWING = np.repeat(RANDOM.normal(0, 0.15, WEEKS), PER_WEEK)
TRUE = (RANDOM.random(len(X)) < special.expit(1.5 * X - 1 + SWING)).astype(np.int32)
DRAW = RANDOM.random(len(X))
LABELS = classes_of(TRUE, ("no", "yes"), "yes")


def lost(start, end=WEEKS):
    """The labels, less 70% of the positives between those weeks."""
    return TRUE * ~((start * WEEK <= TIMES) & (end * WEEK > TIMES) & (DRAW < 0.7))


class Job:
    def __init__(self, folder):
        self.folder, self.served_until, self.backtests = str(folder), None, 0

    def run(self, weeks, labels=TRUE, accept=False, push=True, export=0, gate=None):
        """Another `export` of the same rows has another digest."""
        rows, digest = slice(weeks * PER_WEEK), f"{weeks} {labels.sum()} {export}"
        earlier = Backtest.carried(self.folder).before("y", digest)
        self.found = KeptBack()
        if earlier.kept_back:
            spelt = np.array([b"no", b"yes"], object)[labels[rows]]
            self.found = KeptBack.of(earlier.kept_back, [(TIMES[rows], spelt)])
        held = np.arange((weeks - 4) * PER_WEEK, weeks * PER_WEEK)
        held = held[~within(self.found.unchecked, TIMES[held])]
        given = answers(LABELS, labels[held], np.float32([1 - CHANCE, CHANCE]).T[held])

        def read():
            self.backtests += 1
            return BacktestRows(X[rows, None], [], labels[rows], TIMES[rows], (weeks - 4) * WEEK)

        gate, served, to_judge = gate or Gate(), None, None
        if self.served_until and not accept:
            unseen = TIMES[held] >= self.served_until * WEEK
            served = Served(given, comparison.fair_rows(gate, LABELS, given, unseen), None, True)
            to_judge = new_rows.rows_to_judge(gate, LABELS, given, unseen)
        revised = self.found.revised
        timeline = Timeline(earlier, digest, TIMES[held], read, revised, accept, to_judge)
        result = verdict.decide(gate, LABELS, given, served, timeline=timeline, split="date")
        result.backtest.carry_on(self.folder, result.passed and push)
        self.served_until = weeks if result.passed and push else self.served_until
        return result

    @property
    def record(self):
        return Backtest.load(self.folder)


@pytest.fixture
def job(tmp_path):
    made = Job(tmp_path)
    assert made.run(16).passed
    return made


def test_a_first_run_makes_the_backtest_and_each_later_one_adds_its_week(job):
    seeded = job.record.periods
    assert len(seeded) == CUTOFFS + 1 and {period.rows for period in seeded[:-1]} == {PER_WEEK}
    assert seeded[-1].end == 16 * WEEK - DAY
    assert all(job.run(weeks).passed for weeks in range(17, 23))
    assert job.backtests == 1 and len(job.record.periods) == 12
    last, week = job.record.periods[-1], slice(21 * PER_WEEK, 22 * PER_WEEK)
    assert (last.source, last.start, last.rows) == ("run", 21 * WEEK, PER_WEEK)
    assert last.levels["yes"].actual.value == pytest.approx(TRUE[week].mean(), abs=1e-3)
    assert last.levels["yes"].expected == pytest.approx(CHANCE[week].mean(), abs=1e-3)


def test_a_second_run_on_the_same_data_leaves_the_record_as_it_was(job):
    job.run(17)
    before = job.record
    assert job.run(17).passed and job.record == before


def test_late_labels_are_kept_back_for_as_long_as_they_are_late(job):
    reason = job.run(17, lost(17 - 10 / 7)).reasons[0]
    assert "In the 700 new rows (1970-04-23 to 1970-04-29)" in reason and "may be late" in reason
    for weeks in (18, 19):
        assert "so they do arrive late" in job.run(weeks, lost(weeks - 10 / 7)).reasons[-1]
    assert job.run(20).passed and not job.record.kept_back and not job.found.unchecked


@pytest.mark.parametrize("export", [0, 1])
def test_a_second_try_judges_the_same_rows_after_earlier_labels_have_arrived(job, export):
    job.run(17, lost(16))
    first = job.run(18, lost(17.3))
    again = job.run(18, lost(17.3), export=export)
    assert not first.passed and not again.passed and "In the 700 new rows" in again.reasons[0]


def test_a_run_that_is_repeated_has_the_same_limits_although_the_record_is_full(job):
    for weeks in range(17, 22):
        job.run(weeks)
    first = job.run(22, lost(21))
    assert not first.passed and job.run(22, lost(21)).reasons == first.reasons


def test_a_real_change_that_was_held_can_be_promoted(job):
    job.run(17, lost(16))
    held = job.run(18, lost(16), push=False)
    assert held.passed and job.run(18, lost(16)).warnings == held.warnings
    released = job.record
    assert job.run(18, lost(16)).passed and job.record == released and not released.kept_back


def test_promoting_an_older_run_does_not_clear_the_week_after_it(job):
    assert job.run(17, push=False).passed and not job.run(18, lost(17, 18)).passed
    assert job.run(17).passed and job.run(19, lost(17, 18)).passed
    assert [period.start for period in job.found.unchecked] == [17 * WEEK]


@pytest.mark.parametrize("gate", [Gate(metric="auc"), Gate(min_examples=2000)])
def test_new_rows_are_judged_even_if_the_models_cannot_be_compared_on_them(job, gate):
    result = job.run(17, TRUE * (TIMES < 16 * WEEK), gate=gate)
    assert result.compared == 0 and "Labels may be late" in result.reasons[0]


def test_labels_are_seen_to_arrive_between_the_splits(job, tmp_path):
    job.run(17, lost(16))
    table = {"label": np.array(["no", "yes"], object)[TRUE]}
    table |= dict(zip(TIME, np.divmod(TIMES, DAY), strict=True))
    weeks = {"train": 14, "validation": 15, GAP: 16, "eval": 17}
    splits = {
        name: {column: values[week == TIMES // WEEK] for column, values in table.items()}
        for name, week in weeks.items()
    }
    gap, folder = splits.pop(GAP), str(tmp_path / "examples")
    dataset = made_up.write_examples(folder, splits)
    records = RecordBatchToExamplesEncoder().encode(made_up.batch(gap))
    shards.write(f"{split_folder(folder, GAP)}/0", records)
    span = DateSpan(column="when", first="1970-01-01T00:00:00", last="1970-05-06T00:00:00")
    dataset.model_copy(update={"dates": span, "columns": (), "gap": {"no": 1}}).save(folder)
    assert KeptBack.read(folder, job.record.kept_back).revised == tuple(job.record.kept_back) != ()


def test_late_labels_keep_back_a_first_model_too(tmp_path):
    job = Job(tmp_path)
    assert "may be late" in job.run(16, lost(16 - 10 / 7)).reasons[0]
    assert not job.run(16, lost(16 - 10 / 7)).passed
    assert job.run(16).passed and len(job.record.usual) == CUTOFFS + 1


def test_a_real_change_goes_through_in_its_second_period(job):
    assert not job.run(17, lost(16)).passed
    assert "the change is taken to be real" in job.run(18, lost(16)).warnings[0]
    assert not job.record.kept_back
    assert all(job.run(weeks, lost(16)).checks[1].passed for weeks in (19, 20, 21))


def test_a_broken_week_that_stays_broken_is_left_out_and_widens_no_limit(job):
    assert not job.run(17, lost(16, 17)).passed
    result = job.run(18, lost(16, 17))
    assert result.passed and result.size == 3 * PER_WEEK
    assert [period.start for period in job.found.unchecked] == [16 * WEEK]
    assert not job.run(19, lost(16, 17) * lost(18)).passed


def test_a_person_can_accept_a_change_at_once(job):
    result = job.run(17, lost(16), accept=True)
    assert result.checks[1:] == () and result.warnings[0].startswith("Accepted: In the 700 new")
    assert not result.backtest.kept_back


def test_shuffled_labels_keep_their_rate_and_are_kept_back(job):
    week, shuffled = slice(16 * PER_WEEK, 17 * PER_WEEK), TRUE.copy()
    shuffled[week] = np.roll(TRUE[week], 1)
    (reason,) = job.run(17, shuffled).reasons
    assert "no longer follows from the columns" in reason


@pytest.mark.parametrize("has_changed", [True, False])
def test_a_candidate_may_lose_by_what_the_refit_gained_from_a_real_change(job, has_changed):
    """From week 14 on, a column that meant nothing decides much. Only the served refit knows."""
    other = np.random.default_rng(1).normal(size=len(X))
    chance = special.expit(1.5 * X - 1 + 3 * other * (TIMES >= 14 * WEEK))
    actual, end = (chance > DRAW).astype(np.int32), 18 * PER_WEEK
    held = slice(14 * PER_WEEK, end)
    new, old = (
        answers(LABELS, actual[held], np.float32([1 - p, p]).T[held]) for p in (CHANCE, chance)
    )
    if not has_changed:  # It always did, so the candidate is just worse.
        actual = (special.expit(1.5 * X - 1 + 3 * other) > DRAW).astype(np.int32)
    rows = BacktestRows(np.c_[X, other][:end], [], actual[:end], TIMES[:end], 14 * WEEK)
    served = Served(old, TIMES[held] >= 17 * WEEK, same_recipe=True)
    found = new_rows.lead_of(served, Timeline(times=TIMES[held], rows=lambda: rows), LABELS)
    assert (found["log_loss"].value > 0.05) == has_changed
    alone, with_lead = (
        comparison.compare(Gate(), LABELS, new, each, job.record.usual, "date").checks[0].threshold
        for each in (served, dataclasses.replace(served, lead=found))
    )
    assert (with_lead > 1.05 * alone) == has_changed


def test_a_date_far_in_the_future_does_not_end_a_period():
    given = answers(LABELS, TRUE[:700], np.float32([1 - CHANCE, CHANCE]).T[:700])
    assert periods.measure(LABELS, given, np.append(TIMES[:699], 4e9)).end == 6 * DAY


def test_a_damaged_record_or_another_label_starts_afresh(job, tmp_path):
    assert not job.record.before("other", "").periods
    (tmp_path / Backtest.FILE).write_text("{")
    assert job.run(17).passed and job.backtests == 2 and len(job.record.periods) == CUTOFFS + 1


@pytest.mark.parametrize(("horizon", "rmse"), [(0, 0), (2 * WEEK, 10)])
def test_a_cutoff_learns_only_labels_that_were_known_by_then(horizon, rmse):
    """The label steps up by 10 two weeks before the last period. The feature is the time."""
    actual = 10.0 * (TIMES > 21 * WEEK)
    rows = BacktestRows(np.float32(TIMES[:, None]), [], actual, TIMES, 20 * WEEK, horizon)
    found = Rolling(rows, RegressionLabels(0)).periods(np.inf)
    assert found[-1].loss.value == pytest.approx(rmse, abs=1)
    assert found[-3].loss.value > 9  # No model saw the step coming.


def test_many_classes_and_few_dates_make_what_periods_they_can():
    names = tuple(f"class {n}" for n in range(30))
    actual = np.minimum(abs(X * 8).astype(np.int32), 29)
    months = TIMES // (5 * WEEK) * 5 * WEEK
    rows = BacktestRows(np.float32(X[:, None]), [], actual, months, months[-1])
    found = Rolling(rows, classes_of(actual, names)).periods(np.inf)
    assert [period.start for period in found] == np.unique(months)[1:].tolist()
    assert all(period.ranking.value > 0.8 and len(period.levels) == 10 for period in found)
    one_day = dataclasses.replace(rows, times=0 * months, eval_from=0)
    assert Rolling(one_day, classes_of(actual, names)).periods(np.inf) == []
