"""Moved data goes through by default, and broken data stops whatever `drift.shift` says."""

import shutil

import numpy as np
import pytest
from pydantic import ValidationError

from tests.checks.job import ROWS, Job, every, fresh, rows
from tests.components.made_up import people
from tidegate.checks.history import RUNS_KEPT, DataHistory
from tidegate.checks.label_faults import ClassAuc, SampleScores
from tidegate.config import Drift
from tidegate.records.dataset import DateSpan, Repeats
from tidegate.records.findings import DataRejected

WARN, STOP = Drift(), Drift(shift="stop")


def weekly(folder):
    return Job(folder, drift=WARN, history=str(folder / "history"), held_out_by_design=True)


def repeats(**counts):
    none = dict.fromkeys(("repeated", "with_twin", "copies", "eval_in_train"), 0)
    return {"repeats": Repeats(rows=ROWS, **none | counts)}


def scored(auc, size=1000, **more):
    return SampleScores(served={"eval": [ClassAuc("yes", auc, size // 4, size * 3 // 4)]}, **more)


def advice(findings):
    return str(DataRejected(findings)).rpartition("run again with ")[2]


@pytest.fixture(scope="module")
def first_week(tmp_path_factory):
    job = weekly(tmp_path_factory.mktemp("first"))
    job.push(people(ROWS, seed=0), fields=repeats(), sampled=SampleScores({"age": 0.1}))
    return job


@pytest.fixture
def job(first_week, tmp_path):
    shutil.copytree(first_week.file.parent, tmp_path, dirs_exist_ok=True)
    job = weekly(tmp_path)
    job.served = first_week.served
    return job


def test_a_season_and_a_trend_are_warnings_ranked_by_distance(job):
    moved = fresh(age=lambda v: v + 8, score=lambda v: v + 0.4, colour=every(4, "blue"))
    findings = job.check(moved)
    assert findings.problems == ()
    shifted = [warning.split('"')[1] for warning in findings.warnings if "has shifted" in warning]
    assert shifted == ["score", "colour", "age"]
    assert [column.name for column in findings.ranked_columns[:3]] == shifted
    assert len(job.check(moved, drift=STOP).problems) == 3


def test_a_median_temperature_that_goes_from_55_to_57_stops_only_with_shift_stop(tmp_path):
    def week(median):
        temperatures = np.random.default_rng(median).normal(median, 4, ROWS)
        return {"temp": temperatures, "label": np.resize(["a", "b"], ROWS)}

    job = weekly(tmp_path)
    job.push(week(55))
    assert "has shifted" in job.check(week(57), drift=STOP).problems[0]
    assert "has shifted" in job.push(week(57)).warnings[0]


BREAKAGES = {
    "cents": ("income", lambda v: v * 100, "other units"),
    "kilometres": ("age", lambda v: v * 1.609, "other units"),
    "celsius": ("age", lambda v: (v - 10) / 1.8, "other units"),
    "percent": ("score", lambda v: v * 100, "other units"),
    "signed": ("balance", lambda v: v / 1000, "other units"),
    "a part in other units": ("age", lambda v: every(10, v * 12)(v), "far outside"),
    "other sign": ("age", lambda v: -v, "other sign"),
    "stand-in": ("income", every(5, -1), "other sign"),
    "empty": ("score", every(1, np.nan), "lost all its values"),
    "half empty": ("age", every(2, np.nan), "50% missing"),
    "zero-filled": ("age", every(3, 0), "filled with zeros"),
    "constant number": ("children", every(1, 2), "always 2"),
    "constant category": ("colour", every(1, "red"), 'always "red"'),
    "one class": ("label", every(1, "no"), 'always "no"'),
    "respelt": ("colour", lambda v: np.where(v == "blue", "Blue", v), '"Blue"'),
    "renamed": ("colour", lambda v: np.where(v == "red", "R", v), 'new values ("R")'),
    "codes": ("country", np.vectorize(lambda name: name.replace("country ", "#")), "recoded"),
}


@pytest.mark.parametrize("newest_only", [False, True])
@pytest.mark.parametrize("kind", BREAKAGES)
def test_a_broken_column_stops_even_if_only_its_newest_rows_are(job, kind, newest_only):
    column, change, phrase = BREAKAGES[kind]
    broken = fresh(**{column: change})
    train = people(ROWS, seed=2) if newest_only else broken
    (problem,) = job.check(train, rows(broken, slice(600))).problems
    assert problem.startswith(f'Column "{column}"') and phrase in problem
    assert ("eval split" in problem) == newest_only


def test_a_fault_in_the_newest_rows_stops_with_shift_stop_too(job):
    newest = rows(fresh(income=lambda v: v * 100), slice(600))
    (problem,) = job.check(people(ROWS, seed=2), newest, drift=STOP).problems
    assert problem.startswith('Column "income" looks to be in other units in the eval split')


def dated(job, table):
    span = DateSpan(column="day", first="2024-01-01", last="2024-12-31")
    return job.check(table, span=span).problems


@pytest.mark.parametrize("kind", ["cents", "stand-in", "empty", "zero-filled", "respelt", "codes"])
def test_a_first_run_judges_its_newest_rows_by_the_older_ones(tmp_path, kind):
    column, change, phrase = BREAKAGES[kind]
    table = fresh()
    table[column][1600:] = change(table[column][1600:])
    (problem,) = dated(weekly(tmp_path), table)
    assert problem.startswith(f'Column "{column}"') and phrase in problem


@pytest.mark.parametrize("share", [0.03, 0.1, 0.3, 0.5])
@pytest.mark.parametrize("factor", [100, 0.01])
def test_prices_in_other_units_stop_a_first_run_however_many_rows_have_them(
    tmp_path, share, factor
):
    prices = np.random.default_rng(0).lognormal(3, 0.5, ROWS)
    prices[-round(share * ROWS) :] *= factor
    (problem,) = dated(weekly(tmp_path), fresh(price=lambda _: prices))
    assert problem.startswith('Column "price"')


def test_no_run_through_a_year_stops_for_its_seasons(tmp_path):
    random, days = np.random.default_rng(0), np.repeat(np.arange(420), 12)
    summer = -np.cos(2 * np.pi * days / 365)
    celsius = 11 + 13 * summer + random.normal(0, 3, 420)[days] + random.normal(0, 2, len(days))
    year = {
        "celsius": celsius.round(1),
        "fahrenheit": (celsius * 1.8 + 32).round(1),
        "price": random.lognormal(4.5 + 0.6 * summer, 0.3),
        "holiday": (days % 50 < 3).astype(float),
        "label": np.resize(["a", "b"], len(days)),
    }
    later = weekly(tmp_path)
    for start in range(0, 330, 28):
        window = rows(year, (start <= days) & (days < start + 84))
        (tmp_path / str(start)).mkdir()
        assert dated(weekly(tmp_path / str(start)), window) == dated(later, window) == ()


@pytest.mark.parametrize("size", [100, 400])
def test_fresh_samples_of_one_source_never_look_broken(tmp_path, size):
    job = weekly(tmp_path)
    for seed in range(8):
        job.push(people(size, seed))


def test_a_new_value_beside_the_old_ones_is_growth(job):
    assert job.check(fresh(colour=every(3, "mauve"))).problems == ()


def test_more_values_than_the_history_lists_are_not_new_ones(tmp_path):
    def week(seed):
        shops = np.random.default_rng(seed).integers(500, size=8000).astype(str)
        return {"shop": shops, "label": np.resize(["a", "b"], 8000)}

    job = Job(tmp_path, drift=WARN)
    job.push(week(0))
    job.push(week(1))


def test_the_history_says_how_far_a_column_may_move(tmp_path):
    def week(scale, rain=0.3):
        random = np.random.default_rng(round(scale * 100))
        return {
            "sales": random.uniform(1, 2, 500) * scale,
            "rain": np.where(random.random(500) < rain, random.random(500), 0),
            "label": np.resize(["a", "b"], 500),
        }

    def problems(name, earlier):
        (tmp_path / name).mkdir()
        job = weekly(tmp_path / name)
        for table in earlier:
            job.push(table)
        return [problem.split('"')[1] for problem in job.check(week(0.6, rain=0)).problems]

    assert problems("steady", [week(1.01), week(1.02), week(1)]) == ["sales", "rain"]
    assert problems("lively", [week(1.01), week(0.75, rain=0.05), week(1)]) == []


def test_a_seasonal_category_may_not_become_constant_throughout(tmp_path):
    def week(share):
        kinds = np.where(np.arange(500) % 100 < 100 * share, "group", "single")
        return {"kind": kinds, "label": np.resize(["a", "b"], 500)}

    job = weekly(tmp_path)
    for share in (0.15, 0.45):
        job.push(week(share))
    assert 'always "single"' in job.check(week(0)).problems[0]


def test_a_month_may_turn(tmp_path):
    def week(months):
        names = np.array(["", "Nov", "Dec", "Jan"])[np.resize(months, 500)]
        numbers = np.array([0, 11, 12, 1])[np.resize(months, 500)]
        return {"month": numbers, "sale_month": names, "label": np.resize(["a", "b", "b"], 500)}

    job = weekly(tmp_path)
    for months in ([1, 2], [2], [3]):
        job.push(week(months))


def test_values_that_change_places_stop_only_if_the_served_model_suffers(job):
    swapped = fresh(
        colour=np.vectorize({"red": "blue", "blue": "red", "green": "green"}.get, [object])
    )
    (problem,) = job.check(swapped, sampled=scored(0.65, auc_at_release=0.85)).problems
    assert problem.startswith('Column "colour" looks recoded')
    assert job.check(swapped, sampled=scored(0.84, auc_at_release=0.85)).problems == ()


def test_accept_covers_one_column_and_the_new_units_become_the_usual_ones(job):
    broken = fresh(age=lambda v: v * 12, income=lambda v: v * 100)
    stopped = job.check(broken)
    assert advice(stopped) == "--accept age --accept income or --accept-data-changes."
    (left,) = job.check(broken, accepted_columns=("age",)).problems
    assert left.startswith('Column "income"')

    assert job.push(broken, accepted_columns=("age", "income")).accepted
    assert job.check(broken).problems == ()
    assert len(job.check(people(ROWS, seed=3)).problems) == 2


def test_accepting_a_misspelt_column_says_so(job):
    findings = job.check(fresh(age=lambda v: v * 12), accepted_columns=("agee",))
    assert findings.problems and 'Did you mean "age"?' in findings.warnings[-1]


def test_a_column_that_is_switched_off_is_not_judged(job):
    settings = Drift(shift="warn", columns={"age": "off"})
    assert job.check(fresh(age=lambda v: v * 12), drift=settings).problems == ()


def test_a_first_run_judges_a_given_eval_file_by_train(tmp_path):
    job = Job(tmp_path, drift=WARN)
    assert job.check(people(ROWS, 0), fresh(age=lambda v: v + 8)).problems == ()
    assert "other units" in job.check(people(ROWS, 0), fresh(age=lambda v: v * 12)).problems[0]


@pytest.mark.parametrize("settings", [WARN, STOP])
class TestEveryConfig:
    def test_inverted_labels_stop_until_the_label_is_accepted_by_name(self, job, settings):
        inverted = {"sampled": scored(0.26), "drift": settings}
        stopped = job.check(fresh(), accept=True, **inverted)
        assert '"label" looks inverted' in stopped.problems[0] and "0.26" in stopped.problems[0]
        assert advice(stopped) == "--accept label."
        assert job.check(fresh(), accepted_columns=("label",), **inverted).problems == ()

    def test_a_score_below_chance_on_a_few_rows_proves_nothing(self, job, settings):
        assert job.check(fresh(), sampled=scored(0.35, size=40), drift=settings).problems == ()

    @pytest.mark.parametrize("name", ["refund", "age"])
    def test_a_new_leak_stops_until_it_is_accepted_by_name(self, job, settings, name):
        table = fresh(refund=lambda _: np.ones(ROWS))
        leaking = {"sampled": SampleScores({name: 0.9}, leaks=(name,)), "drift": settings}
        (problem,) = job.check(table, accept=True, **leaking).problems
        assert problem.startswith(f'Column "{name}" now gives "label" away')
        job.push(table, accepted_columns=(name,), **leaking)
        assert job.check(table, **leaking).problems == ()

    def test_a_telling_column_only_warns_on_a_first_run(self, tmp_path, settings):
        sampled = SampleScores({"age": 1}, leaks=("age",))
        findings = Job(tmp_path).push(fresh(), sampled=sampled, drift=settings)
        assert findings.warnings[0].startswith('Column "age" gives "label" away')

    def test_an_export_cut_short_stops_until_it_is_accepted(self, job, settings):
        (problem,) = job.check(people(300, seed=1), drift=settings).problems
        assert "cut short: 240 rows in the train split, where earlier runs had 1,600" in problem
        job.push(people(300, seed=1), drift=settings, accept=True)
        job.push(people(280, seed=2), drift=settings)

    def test_so_does_an_eval_file_cut_short(self, job, settings):
        short = {"held_out": people(60, seed=2), "drift": settings, "held_out_by_design": False}
        assert "60 rows in the eval split" in job.check(fresh(), **short).problems[0]

    def test_eval_rows_that_are_training_rows_stop_a_first_run(self, tmp_path, settings):
        job = Job(tmp_path, drift=settings)
        (problem,) = job.check(fresh(), fields=repeats(eval_in_train=400)).problems
        assert problem.startswith("400 of the 400 eval rows are also training rows")
        assert job.check(fresh(), fields=repeats(eval_in_train=40)).problems == ()
        coarse = repeats(eval_in_train=380, repeated=1700, with_twin=1880)
        assert job.check(fresh(), fields=coarse).problems == ()


@pytest.mark.parametrize("settings", [WARN, STOP])
def test_the_same_rows_twice_stop(job, settings):
    twice = repeats(repeated=400, with_twin=800, copies=400)
    (problem,) = job.check(fresh(), fields=twice, drift=settings).problems
    assert "the same rows twice: 400 of" in problem


@pytest.mark.parametrize("settings", [WARN, STOP])
def test_labels_that_the_served_model_can_only_guess_stop(job, settings):
    def problems(auc):
        return job.check(fresh(), sampled=scored(auc, auc_at_release=0.8), drift=settings).problems

    (problem,) = problems(0.51)
    assert problem.startswith('Column "label" no longer follows')
    assert problems(0.62) == ()


def test_a_weak_model_may_have_an_odd_week_while_the_columns_still_tell(job):
    def problems(best_leak_score):
        sampled = scored(0.52, auc_at_release=0.62, best_leak_score={"eval": best_leak_score})
        return job.check(fresh(), sampled=sampled).problems

    assert problems(best_leak_score=0.12) and not problems(best_leak_score=0.3)


def test_one_release_in_a_hard_week_does_not_hide_such_labels(job):
    for seed, auc in enumerate([0.8, 0.78], start=2):
        job.push(people(ROWS, seed), sampled=scored(auc, auc_at_release=auc))
    assert (
        "0.78 is usual" in job.check(fresh(), sampled=scored(0.5, auc_at_release=0.53)).problems[0]
    )


@pytest.mark.parametrize("left", [None, b"", b'{"runs": [{"label": 3'])
def test_without_a_history_the_served_models_data_stands_for_it(job, tmp_path, left):
    file = tmp_path / "history" / DataHistory.FILE
    file.unlink() if left is None else file.write_bytes(left)
    assert "other units" in job.check(fresh(age=lambda v: v * 12)).problems[0]
    assert "cut short" in job.check(people(300, seed=1)).problems[0]
    leak = {"leak_scores": {"age": 1}, "leaks": ("age",)}
    assert "now gives" in job.check(fresh(), sampled=scored(0.8, **leak)).problems[0]
    assert job.check(fresh(), sampled=scored(0.99, **leak)).problems == ()


def test_the_history_holds_only_the_last_runs_that_passed_on_new_data(job):
    def remembered():
        return DataHistory.load(job.rules["history"])

    job.check(fresh(age=lambda v: v * 12))
    job.push(people(ROWS, seed=0))
    (run,) = (history := remembered()).runs
    for number in range(20):
        history = history.including(
            run.model_copy(update={"splits": {"train": {}} if number % 2 else {}}), []
        )
    assert len(history.runs) == RUNS_KEPT


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"shift": "ignore"}, "'stop' or 'warn'"),
        ({"min_rows_share": 60}, "less than or equal to 1"),
    ],
)
def test_a_bad_value_is_named(settings, expected):
    with pytest.raises(ValidationError, match=expected):
        Drift(**settings)
