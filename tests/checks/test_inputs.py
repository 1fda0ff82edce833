"""The check of rows that are to be scored, and the checks of free text."""

import numpy as np
import pyarrow as pa
import pytest

from tests.checks.job import Job, rows
from tests.components import made_up
from tests.components.made_up import people, reviews
from tidegate.checks.inputs import check_input
from tidegate.columns.profiles import profiles
from tidegate.columns.summary import Profiler
from tidegate.config import Drift
from tidegate.records.manifest import STATISTICS_FILE, Manifest


def table(size, seed):
    random = np.random.default_rng(seed)
    degrees = 55 + 22 * np.sin(random.uniform(0, 2 * np.pi, size)) + random.normal(0, 5, size)
    return people(size, seed) | {"degrees": degrees, "review": reviews(size, seed)}


TRAINED = table(3000, seed=0)
COLUMNS = made_up.dataset({"train": TRAINED}).columns


def profiled(given):
    profiler = Profiler(COLUMNS)
    arrays = {
        c.name: pa.array(
            given[c.name], None if c.type == "number" else pa.string(), from_pandas=True
        )
        for c in COLUMNS
    }
    for batch in pa.table(arrays).to_batches(700):
        profiler.add(batch)
    return profiler.profiles()


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version")
    Manifest(kind="table", columns=COLUMNS, tensors={}).save(str(folder))
    (folder / STATISTICS_FILE).write_bytes(made_up.statistics(TRAINED).SerializeToString())
    return str(folder)


def test_streamed_profiles_are_those_of_tfdv():
    streamed, whole = profiled(TRAINED), profiles(made_up.statistics(TRAINED))
    assert streamed["colour"] == whole["colour"]
    assert streamed["product"] == whole["product"]
    for name in ("score", "gain"):
        ours, theirs = streamed[name].stats, whole[name].stats
        assert streamed[name].present == whole[name].present
        for figure in ("mean", "std_dev", "min", "max", "num_zeros"):
            assert getattr(ours, figure) == pytest.approx(getattr(theirs, figure), rel=1e-4)
    lengths = [len(text) for text in TRAINED["review"] if text]
    assert streamed["review"].present == len(lengths)
    assert streamed["review"].lengths.value_at(0.5) == pytest.approx(np.median(lengths), rel=0.05)


@pytest.mark.parametrize("size", [1, 9, 12, 40, 300, 5000])
def test_sound_rows_are_not_broken_and_have_not_moved(version, size):
    for seed in range(1, 4):
        findings = check_input(version, profiled(table(size, seed)), Drift())
        assert findings.problems == ()
        assert not [s for column in findings.columns for s in column.shifts if s.alarm]


def test_a_cold_week_has_moved_and_is_not_broken(version):
    year = table(5000, seed=1)
    findings = check_input(version, profiled(rows(year, year["degrees"] < 36)), Drift())
    assert findings.problems == ()
    assert findings.ranked_columns[0].name == "degrees"


def each(change):
    return lambda texts: np.array([text and change(text) for text in texts], object)


FAULTS = [
    ("degrees", lambda f: (f - 32) / 1.8, "looks to be in other units"),
    ("age", lambda years: years * 12, "looks to be in other units"),
    ("age", lambda years: years * np.nan, "has lost all its values"),
    ("country", each(lambda name: f"new {name}"), "looks recoded"),
    ("colour", lambda c: np.where(np.arange(len(c)) % 2, c, "mauve"), "the model never saw"),
    ("review", each(lambda text: None), "has lost all its values"),
    ("review", each(lambda text: "REDACTED"), 'has become constant: always "REDACTED"'),
    ("review", each(lambda text: text[:60]), "many texts end at 60 characters"),
    ("review", each(lambda text: text * 5), "has texts of another length"),
    ("review", each(lambda text: text.replace("w", "ш")), "another language or encoding"),
]


@pytest.mark.parametrize(("name", "change", "said"), FAULTS)
def test_a_broken_column_is_named(version, name, change, said):
    given = table(500, seed=1)
    found = profiled(given | {name: change(given[name])})
    (problem,) = check_input(version, found, Drift()).problems
    assert f'"{name}"' in problem and said in problem
    assert check_input(version, found, Drift(columns={name: "off"})).problems == ()


def test_labels_that_are_not_in_yet_are_no_fault(version):
    given = table(1000, seed=1)
    given["label"][100:] = None
    findings = check_input(version, profiles(made_up.statistics(given)), Drift(), None, "label")
    assert findings.problems == ()
    label = next(column for column in findings.columns if column.role == "label")
    assert label.rows == 100 and not any(shift.alarm for shift in label.shifts)


def test_a_run_watches_the_length_and_the_words_of_text(tmp_path):
    job = Job(tmp_path, drift=Drift(shift="warn"), held_out_by_design=True)
    job.push(table(1500, seed=0))
    assert "natural_language_domain" in job.file.read_text()
    assert not any(
        text and text.encode() in job.served.SerializeToString() for text in TRAINED["review"][:50]
    )
    given = table(1500, seed=1)
    assert not [said for said in job.check(given).warnings if "review" in said]

    topical = each(
        lambda text: " ".join(w + "x" * (i % 3 == 0) for i, w in enumerate(text.split()))
    )
    findings = job.check(given | {"review": topical(given["review"])})
    assert findings.problems == ()
    assert any("review" in said and "unknown words" in said for said in findings.warnings)
    (problem,) = job.check(given | {"review": each(lambda t: t[:60])(given["review"])}).problems
    assert "looks cut short" in problem
