import pickle

import numpy as np
import pytest
from pydantic import ValidationError

from tests.checks.job import ROWS, Job, every, fresh
from tests.components.made_up import people
from tidegate.checks import schemas
from tidegate.checks.drift import EVAL_DIFFERS
from tidegate.config import Drift
from tidegate.errors import InputError
from tidegate.records.findings import SERVED, DataRejected, Findings


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path, drift=Drift(shift="stop", min_rows_share=0))


@pytest.fixture
def served(job):
    job.push(people(ROWS, seed=0))
    return job


ANOMALIES = {
    "lost numbers": ("age", every(1, np.nan), ["lost all its values"]),
    "lost text": ("colour", every(1, None), ["lost all its values"]),
    "changed type": ("children", lambda v: v.astype(str), ["was a number", "now a category"]),
    "missing surge": ("age", every(4, np.nan), ["0% missing for", "25% missing now"]),
    "new class": ("label", every(1999, "maybe"), ['"maybe"', 'had "no", "yes"']),
    "label shares": ("label", every(3, "yes"), ['"yes" 2', '"no" 7']),
    "shifted numbers": ("age", lambda v: v + 15, ["median 4", "median 6"]),
    "zeroed": ("gain", every(1, 0), ["has become constant: always 0"]),
    "shifted categories": ("colour", every(2, "blue"), ['"blue" 1', '"blue" 5']),
    "respelt categories": ("country", np.vectorize(str.upper), ["new values", '"COUNTRY 0"']),
}


@pytest.mark.parametrize("kind", ANOMALIES)
def test_an_anomaly_stops_the_run_until_it_is_accepted(served, kind):
    column, change, phrases = ANOMALIES[kind]
    table, before = fresh(**{column: change}), served.file.read_text()

    stopped = served.check(table)
    assert stopped.problems
    assert all(problem.startswith(f'Column "{column}"') for problem in stopped.problems)
    message = str(pickle.loads(pickle.dumps(DataRejected(stopped))))
    assert all(phrase in message for phrase in [*phrases, "--accept-data-changes"]), message
    assert [info.path.step[0] for info in served.anomalies.anomaly_info.values()] == [column]
    assert served.file.read_text() == before

    accepted = served.push(table, accept=True)
    assert accepted.accepted
    assert {f"Accepted: {problem}" for problem in stopped.problems} <= set(accepted.warnings)
    assert served.check(table).problems == ()


@pytest.mark.parametrize(
    "kind", ["lost numbers", "changed type", "new class", "respelt categories"]
)
def test_the_schema_alone_stops_a_run_when_nothing_is_in_service(served, kind):
    served.served = None
    column, change, phrases = ANOMALIES[kind]
    (problem,) = served.check(fresh(**{column: change})).problems
    assert all(phrase in problem for phrase in phrases)


def test_the_schema_alone_limits_missing_values(served):
    served.served = None
    (problem,) = served.check(fresh(age=every(2, np.nan))).problems
    assert problem == 'Column "age" is 50% missing; the schema allows 25%.'


@pytest.mark.parametrize("size", [200, ROWS])
def test_any_number_column_times_100_is_caught(served, size):
    for column in ("age", "balance", "income", "gain", "children", "member", "score"):
        table = people(size, seed=2)
        (problem,) = served.check(table | {column: table[column] * 100}).problems
        assert problem.startswith(f'Column "{column}" has shifted')


@pytest.mark.parametrize("first", [200, pytest.param(20000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("later", [200, pytest.param(6000, marks=pytest.mark.slow)])
def test_fresh_samples_of_one_source_raise_at_most_one_alarm_in_20(job, first, later):
    job.push(people(first, seed=100, products=5000))
    alarms = [job.check(people(later, seed, products=5000)).problems for seed in range(20)]
    assert sum(map(bool, alarms)) <= 1, alarms


def test_a_change_of_unit_is_caught_in_a_handful_of_values(job):
    def sample(losses):
        return people(200, seed=0) | {"loss": np.append(losses, np.zeros(200 - len(losses)))}

    job.push(sample([1902, 1977, 1887, 625, 2415]))
    assert job.check(sample([2258, 2603, 2824, 3004, 2457])).problems == ()
    assert job.check(sample([190200, 148500, 184800, 160200, 241500])).problems


def test_an_alarm_takes_both_significance_and_size(job):
    def sample(size, shift):
        values = np.linspace(0, 1, size)[np.random.default_rng(size).permutation(size)]
        return {"x": values + 1 + shift, "label": np.resize(["a", "b"], size)}

    def shift_in(table, **rules):
        return job.check(table, **rules).columns[0].largest_shift(SERVED)

    job.push(sample(20000, 0))
    small, unsure = shift_in(sample(20000, 0.06)), shift_in(sample(40, 0.15))
    assert small.p_value < 1e-6 and small.distance == pytest.approx(0.06, abs=0.015)
    assert unsure.distance > 0.1 and unsure.p_value > 0.01
    assert not small.alarm and not unsure.alarm
    assert shift_in(sample(20000, 0.06), drift=Drift(columns={"x": 0.04})).alarm


@pytest.mark.parametrize(
    "settings",
    [
        {"columns": {"age": "0.5"}},
        {"columns": {"age": "off"}},
        {"min_distance": 0.5},
        {"enabled": 0},
    ],
)
def test_drift_settings_let_a_shift_through(served, settings):
    assert (
        served.check(fresh(age=lambda v: v + 15), drift=Drift(shift="stop", **settings)).problems
        == ()
    )


def test_a_column_that_is_switched_off_may_change_all_its_values(served):
    table = fresh(country=np.vectorize(str.upper))
    assert served.check(table, drift=Drift(columns={"country": "off"})).problems == ()


def test_mistakes_in_drift_settings_are_named(served):
    (warning,) = served.check(people(ROWS, 0), drift=Drift(columns={"agee": "off"})).warnings
    assert 'Did you mean "age"?' in warning
    with pytest.raises(ValidationError, match='"age" is set to 7'):
        Drift(columns={"age": "7"})


def test_a_rare_class_that_multiplies_is_a_shift(job):
    def sample(size, step):
        return {"x": np.ones(size), "label": every(step, "fraud")(np.full(size, "fine"))}

    job.push(sample(20000, 100))
    assert job.check(sample(20000, 80)).problems == ()
    assert '"fraud" 5.0%' in job.check(sample(20000, 20)).problems[0]
    assert '"fraud" 25%' in job.check(sample(200, 4)).problems[0]


def test_a_shift_spread_over_many_values_is_caught(job):
    def sample(low, seed):
        codes = np.random.default_rng(seed).integers(low, low + 300, 5000)
        return {"code": codes.astype(str), "label": np.resize(["a", "b"], 5000)}

    job.push(sample(100, seed=0))
    assert job.check(sample(100, seed=1)).problems == ()
    assert job.check(sample(200, seed=1)).problems


def test_a_sparse_column_that_empties_is_lost(job):
    sparse = np.where(np.arange(ROWS) % 40, np.nan, 1)
    job.push(fresh(rare=lambda _: sparse))
    (problem,) = job.check(fresh(rare=lambda _: sparse * np.nan)).problems
    assert "97.5% missing" in problem and "100% missing now" in problem


def test_fewer_missing_values_only_warn(served):
    findings = served.check(fresh(score=lambda _: np.random.default_rng(0).random(ROWS)))
    assert findings.problems == ()
    assert any("0% missing now" in warning for warning in findings.warnings)


def test_a_few_new_values_warn_once(served):
    table = fresh(colour=every(50, "mauve"))
    findings = served.check(table)
    assert findings.problems == () and findings.schema_change == "updated"
    assert findings.warnings[0].startswith('Column "colour" has a new value, in 40 of')
    assert served.check(table).warnings == ()


def test_dates_and_identifiers_may_move_but_not_go_missing(job):
    def week(number):
        serial = np.arange(ROWS) + number * ROWS
        return {
            "day": (np.datetime64("2024-01-01") + 7 * number + serial % 7).astype(str),
            "ticket": np.char.add("T", serial.astype(str)),
            "row": serial,
            "order_id": serial // 8,
            "label": np.resize(["a", "b"], ROWS),
        }

    first = job.push(week(0), dates=["day"])
    assert [column.exempt for column in first.columns] == ["date", *["identifier"] * 3, None]
    findings = job.check(week(1), dates=["day"])
    assert findings.problems == findings.warnings == ()
    assert job.check(
        week(1), dates=["day"], drift=Drift(shift="stop", columns={"row": 0.5})
    ).problems
    gaps = week(1) | {"day": every(6, None)(week(1)["day"])}
    assert "17% missing" in job.check(gaps, dates=["day"]).problems[0]


def test_train_against_eval_stops_a_first_run_and_acceptance_is_remembered(job):
    job.rules["history"] = str(job.file.parent / "history")
    train, shifted = people(ROWS, seed=0), fresh(income=lambda v: v * 100)
    (problem,) = job.check(train, shifted).problems
    assert problem.startswith('Column "income" differs between train and eval')
    assert not job.file.exists()

    job.push(train, held_out=shifted, accept=True)
    again = job.check(train, shifted)
    assert again.problems == () and again.warnings == (problem,)
    job.check(train, fresh())
    assert EVAL_DIFFERS not in job.file.read_text()
    assert job.check(train, shifted).problems == (problem,)


def test_an_eval_split_that_differs_by_design_only_warns(job):
    findings = job.check(people(ROWS, 0), fresh(age=lambda v: v + 30), held_out_by_design=True)
    assert findings.problems == () and len(findings.warnings) == 1


@pytest.mark.parametrize("size", [5, 12, 40])
def test_a_tiny_table_passes(job, size):
    job.push(people(size, seed=size))
    assert job.check(people(size, seed=size)).schema_change is None


def test_a_rare_class_in_one_split_only_passes(job):
    job.push(fresh(label=every(1000, "only train")), held_out=fresh(label=every(1000, "only eval")))


def test_one_image_of_each_class_passes(job):
    def photos(classes):
        sizes = np.random.default_rng(len(classes)).choice([333, 375, 500], (2, len(classes)))
        formats = np.full(len(classes), "JPEG")
        return {"height": sizes[0], "width": sizes[1], "format": formats, "label": classes}

    classes, images = np.char.add("n", np.arange(125).astype(str)), {"kind": "images"}
    job.push(photos(classes[:100]), held_out=photos(classes[100:]), fields=images)
    job.push(photos(classes), held_out=photos(classes), fields=images)
    thumbnails = photos(classes) | {"height": np.full(125, 64), "format": np.full(125, "PNG")}
    problems = job.check(thumbnails, thumbnails, fields=images).problems
    assert {problem.split('"')[1] for problem in problems} == {"height", "format"}


def test_a_change_to_the_listed_features_only_warns(served):
    table = people(ROWS, seed=0)
    table["größe"] = table.pop("age")
    findings = served.push(table)
    assert findings.warnings == (
        'Column "age" is no longer among the features.',
        'New to the schema: "größe".',
    )
    assert 'name: "größe"' in served.file.read_text()
    assert served.check(table).warnings == ()


def test_the_summary_describes_the_training_split(job):
    table = people(ROWS, seed=0)
    columns = {column.name: column for column in job.check(table, table).columns}
    score, colour = columns["score"], columns["colour"]
    assert score.missing == np.isnan(table["score"]).sum()
    assert score.mean == pytest.approx(np.nanmean(table["score"]))
    assert sum(score.histogram) == ROWS - score.missing
    assert colour.top[0] == ("red", (table["colour"] == "red").sum())
    assert columns["label"].role == "label"


def test_an_unchanged_schema_is_not_rewritten(served):
    written = served.file.stat().st_ino
    assert served.check(people(ROWS, seed=0)).schema_change is None
    assert served.file.stat().st_ino == written


@pytest.mark.parametrize(
    "rule", ["type: FLOAT float_domain { max: 100 }", "type: INT int_domain { max: 100 }"]
)
def test_a_range_of_the_users_own_holds_in_every_split(served, rule):
    served.edit("type: FLOAT", rule)
    table = fresh()
    assert served.check(table).problems == ()
    table["age"][-1] = 140
    (problem,) = served.check(table).problems
    assert problem.startswith('Column "age" breaks the schema') and "140" in problem
    served.push(table, accept=True)
    assert served.check(table).problems == ()


def test_the_user_can_tighten_and_loosen_the_schema(served):
    served.edit("min_domain_mass: 0.8", "min_domain_mass: 1")
    assert "mauve" in served.check(fresh(colour=every(1000, "mauve"))).problems[0]
    served.edit("min_fraction: 0.75", "min_fraction: 1")
    assert "the schema allows 0%" in served.check(fresh(age=every(1999, np.nan))).problems[0]
    served.edit('value: "yes"', 'value: ["yes", "maybe"]')
    assert served.check(fresh(label=every(1000, "maybe"))).problems == ()
    served.edit('name: "age"', 'name: "age" lifecycle_stage: DISABLED')
    assert served.check(fresh(age=every(1999, np.nan))).problems == ()


def test_a_rewrite_keeps_the_users_edits_and_comments(served):
    own = 'name: "age"   float_domain {min: 18}  # adults {only}'
    served.edit('name: "age"', own)
    served.edit('value: "blue"', 'value: "blue" value: "#fff}"  # from the brand book')
    served.file.write_text(served.file.read_text() + "# the end")
    served.push(fresh(colour=every(50, "mauve"), extra=lambda _: np.ones(ROWS)))
    text = served.file.read_text()
    assert own in text and "# from the brand book\n" in text and "# the end\n" in text
    features = {feature.name: feature for feature in schemas.read(str(served.file)).feature}
    assert features["colour"].string_domain.value == ["blue", "#fff}", "green", "red", "mauve"]
    assert "extra" in features


def test_a_schema_in_the_style_that_tfdv_infers_is_understood(job):
    job.file.write_text(
        'feature { name: "colour" type: BYTES domain: "colours" }\n'
        'string_domain { name: "colours" value: ["red", "green"] }\n'
        "dataset_constraints { min_examples_count: 5000 }\n"
    )
    new_value, too_few = job.check(fresh()).problems
    assert '"blue"' in new_value and "2000 examples" in too_few
    job.push(fresh(), accept=True)
    assert job.check(fresh()).problems == ()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'feature {\n  name: "a"\n  typo: FLOAT\n}', 'line 3: .*no field named "typo"'),
        (b'feature {\n  name: "a"\n', 'line 2: Expected "}"'),
        (b'#\nfeature { name: "gr\xf6\xdfe" }', "line 2: this is not UTF-8"),
        (b'feature { name: "a" } feature { name: "a" }', '"a" is described 2 times'),
    ],
)
def test_a_broken_schema_file_is_an_error_even_with_the_flag(job, content, expected):
    job.file.write_bytes(content)
    with pytest.raises(InputError, match=f"schema.pbtxt.*{expected}"):
        job.check(people(50, seed=0), accept=True)
    assert job.file.read_bytes() == content


def test_eval_data_needs_no_weights(job):
    train = people(ROWS, seed=0) | {"w": np.ones(ROWS)}
    held_out = people(ROWS, seed=1) | {"w": np.full(ROWS, np.nan)}
    assert job.check(train, held_out, fields={"weight": "w"}).problems == ()


def test_findings_are_stored_in_the_words_of_the_release(served, tmp_path):
    served.check(fresh()).save(str(tmp_path))
    stored = (tmp_path / Findings.FILE).read_text()
    assert '"compared_with_service": true' in stored and '"comparison": "service"' in stored
    assert Findings.load(str(tmp_path)).compared_with_served


@pytest.mark.parametrize("has_own_eval", [False, True])
def test_groups_that_are_held_out_at_random_differ_by_chance(job, has_own_eval):
    rules = {"held_out_by_design": True, "has_own_eval": has_own_eval}
    older = fresh(age=lambda v: v + 10)
    findings = job.check(people(ROWS, 0), older, fields={"grouped": True}, **rules)
    assert findings.problems == () and len(findings.warnings) == has_own_eval
