"""Which rows the gate compares two exports on, above all beside a refit."""

import collections
import datetime
import shutil

import numpy as np
import pytest
import tensorflow as tf

from tests.components.regions import COLUMNS, GOOD, NO_YES, REGION, WORSE, YES, X
from tests.evaluation.gate.exports import export, gate, table, yes_if
from tidegate import files
from tidegate.dataset.stored import StoredSplit
from tidegate.evaluation.gate.unseen_rows import EvalRows
from tidegate.records import seen_rows
from tidegate.records.backtest import Backtest, Period, Reading
from tidegate.records.dataset import TIME, DateSpan, Repeats
from tidegate.records.evaluation import Evaluation, Standing
from tidegate.records.manifest import EXTRAS_FOLDER, Manifest
from tidegate.scoring import Scorer

IDS = np.random.default_rng(1).integers(2**63, size=len(X), dtype=np.uint64)


def write_ids(examples, ids):
    for shard, own in enumerate(np.split(ids, [len(ids) // 3] * 2)):
        seen_rows.write_ids(examples, "eval", str(shard), own)


def with_ids(folder, rows=slice(None), x=X, id_columns=("x",), ids=IDS, **more):
    columns, ids = (
        {"x": x[rows], "region": REGION[rows], "answer": COLUMNS["answer"][rows]},
        ids[rows],
    )
    examples = table(folder, columns, {"x": "number"}, id_columns=id_columns, **more)
    write_ids(examples, ids)
    return examples


def as_refit(model, gated, learnt, id_columns=("x",)):
    """A version that serves `model`, with the scores that the gate left in the folder `gated`."""
    refit = str(shutil.copytree(model, gated / "refit"))
    files.copy_folder(str(gated / EXTRAS_FOLDER), f"{refit}/{EXTRAS_FOLDER}")
    seen_rows.SeenRows.of(id_columns, len(learnt), [learnt]).save(refit)
    return refit


@pytest.mark.parametrize("overlap", [0, 1])
def test_a_refit_is_scored_on_new_rows_and_its_measured_model_answers_for_the_old(
    overlap, good, worse, tmp_path, monkeypatch
):
    repeats = Repeats(rows=1, repeated=0, with_twin=0, copies=0, eval_in_train=overlap)
    old = np.arange(len(X)) % 4 > 0
    gate(with_ids(tmp_path / "then", np.flatnonzero(old)[::-1], repeats=repeats), good, tmp_path)
    refit = as_refit(worse, tmp_path, IDS[old])
    scored, score = collections.Counter(), Scorer.score

    def counted(model, columns):
        scored[model.folder] += len(columns["x"])
        return score(model, columns)

    monkeypatch.setattr(Scorer, "score", counted)
    result = gate(with_ids(tmp_path / "now"), good, tmp_path / "second", served=refit)
    assert scored == {good: len(X), refit: np.sum(~old)}
    right, fair = np.where(old, X > 0, X > 0.3) == YES, ~old if overlap else old | True
    assert result.compared == fair.sum() and result.served["accuracy"] == right[fair].mean()


def test_with_no_new_rows_a_worse_model_is_refused_beside_a_refit(good, worse, tmp_path):
    gate(examples := with_ids(tmp_path / "examples"), good, tmp_path)
    refit = as_refit(worse, tmp_path, IDS)

    result = gate(examples, worse, tmp_path / "second", served=refit, metric="accuracy")
    assert not result.passed and not result.warnings
    assert result.compared == len(X) and result.served["accuracy"] == GOOD


def test_a_stored_score_is_dropped_when_an_input_outside_the_row_ids_changes(good, worse, tmp_path):
    same, outside = np.arange(len(X)) % 4 > 0, ("region",)
    gate(with_ids(tmp_path / "then", x=np.where(same, X, -X), id_columns=outside), good, tmp_path)
    refit = as_refit(worse, tmp_path, IDS, outside)

    examples = with_ids(tmp_path / "now", id_columns=outside)
    result = gate(examples, good, tmp_path / "second", served=refit)
    assert result.compared == same.sum()
    assert result.served["accuracy"] == np.mean(((X > 0) == YES)[same])


def test_a_stored_score_is_kept_when_its_input_is_no_longer_a_feature(good, worse, tmp_path):
    gate(with_ids(tmp_path / "then", id_columns=("region",)), good, tmp_path)
    refit = as_refit(worse, tmp_path, IDS, ("region",))

    columns = {"x": COLUMNS["x as text"], "sign": COLUMNS["sign"], "answer": COLUMNS["answer"]}
    examples = table(tmp_path / "now", columns, {"sign": "number"}, id_columns=("region",))
    write_ids(examples, IDS)
    model = export(tmp_path / "m", {"sign": "number"}, NO_YES, lambda raw: yes_if(raw["sign"]))
    result = gate(examples, model, tmp_path / "second", served=refit)
    assert result.compared == len(X) and result.served["accuracy"] == GOOD


@pytest.mark.parametrize("is_served", [False, True])
def test_a_warm_start_has_learnt_what_the_refit_before_it_did(is_served, good, tmp_path):
    old = np.arange(len(X)) % 2 > 0
    gate(examples := with_ids(tmp_path / "examples"), good, tmp_path, warm_start=is_served)
    refit = as_refit(good, tmp_path, IDS[old])

    result = gate(examples, good, tmp_path / "second", served=refit, warm_start=not is_served)
    assert result.compared == np.sum(~old)


@pytest.mark.parametrize("own_eval", [None, "eval.csv"])
def test_a_refit_knows_the_groups_of_new_rows(own_eval, good, tmp_path):
    old = np.arange(len(X)) % 4 > 0
    gate(with_ids(tmp_path / "then", old, grouped=True), good, tmp_path)
    refit = as_refit(good, tmp_path, IDS[old])
    facts = {"refit": True, "config": {"data": {"eval": own_eval}}}
    Manifest.load(refit).model_copy(update=facts).save(refit)

    result = gate(with_ids(tmp_path / "now", grouped=True), good, tmp_path / "second", served=refit)
    assert result.compared == (len(X) if own_eval else old.sum())


def as_default_refit(model, gated, learnt):
    refit = as_refit(model, gated, learnt)
    Manifest.load(refit).model_copy(update={"refit": True}).save(refit)
    result = Evaluation.load(str(gated))
    Standing(metrics=result.metrics, split=result.split).save(refit)
    return refit


def customers(folder, ids, rows=slice(None), **more):
    keys = np.array([f"C{number}" for number in range(len(X))])
    columns = {"x": X[rows], "id": keys[rows], "answer": COLUMNS["answer"][rows]}
    examples = table(folder, columns, {"x": "number"}, key="id", **{"id_columns": ("x",), **more})
    write_ids(examples, ids[rows])
    return examples


@pytest.mark.parametrize("id_columns", [("x",), ("x", "renamed")])
def test_a_refit_knows_a_key_whose_row_has_changed(id_columns, good, tmp_path):
    old, changed = np.arange(len(X)) % 4 > 0, np.arange(len(X)) % 4 == 1
    gate(customers(tmp_path / "then", IDS, old), good, tmp_path)
    refit = as_default_refit(good, tmp_path, IDS[old])

    examples = customers(tmp_path / "now", IDS + changed.astype(np.uint64), id_columns=id_columns)
    result = gate(examples, good, tmp_path / "second", served=refit)
    assert result.compared == np.sum(~changed if id_columns == ("x",) else ~old)


def by_heart(raw):
    place = tf.argmin(tf.abs(raw["x"][:, tf.newaxis] - X), axis=1)
    return yes_if(tf.gather(np.where(YES, 9, -9).astype(np.float32), place))


@pytest.mark.parametrize(("changed", "compared"), [(600, 0), (300, 300), (30, None)])
def test_with_no_key_changed_rows_look_new(changed, compared, good, worse, tmp_path):
    """The refit knows them all. With few old rows gone, the others are taken to be new."""
    then = np.arange(len(X)) < (300 if compared is None else len(X))
    gate(with_ids(tmp_path / "then", then), good, tmp_path)
    model = export(tmp_path / "m", {"x": "number"}, NO_YES, by_heart)
    refit = as_default_refit(model, tmp_path, IDS[then])
    now = with_ids(tmp_path / "now", ids=IDS + (np.arange(len(X)) < changed))

    result = gate(now, good, tmp_path / "same", served=refit, metric="accuracy")
    assert result.passed == (compared is not None)
    assert result.compared == (len(X) if compared is None else compared)
    assert any("Set data.key" in each for each in result.warnings) == result.passed
    assert not gate(now, worse, tmp_path / "worse", served=refit, metric="accuracy").passed


@pytest.mark.parametrize("change", ["every row", "the columns", "the columns, with no key"])
def test_a_refit_that_knows_all_rows_is_judged_by_its_release(change, good, worse, tmp_path):
    def week(name, ids=IDS, **more):
        if change.endswith("no key"):
            return with_ids(tmp_path / name, **more)
        return customers(tmp_path / name, ids, **more)

    gate(week("then"), good, tmp_path)
    refit = as_default_refit(
        export(tmp_path / "m", {"x": "number"}, NO_YES, by_heart), tmp_path, IDS
    )
    now = week("now", IDS + 1) if change == "every row" else week("now", id_columns=("z",))

    assert gate(now, good, tmp_path / "same", served=refit, metric="accuracy").passed
    (reason,) = gate(now, worse, tmp_path / "worse", served=refit, metric="accuracy").reasons
    assert f"{GOOD:.4f} for the version in service when it was released" in reason


@pytest.mark.parametrize("columns", [("x",), ("z",)])
def test_if_all_ids_have_changed_a_refit_is_compared_on_newer_rows(columns, good, tmp_path):
    examples = with_ids(tmp_path / "then")
    gate(examples, good, tmp_path)
    refit = as_default_refit(good, tmp_path, IDS + 1)
    last, reading = datetime.datetime(1970, 1, 1, 0, 5), Reading(value=1, noise=0)
    period = Period(first=last, last=last, rows=1, loss=reading, ranking=None, levels={})
    Backtest(periods=(period,)).save(refit)

    now, times = with_ids(tmp_path / "now", id_columns=columns), np.arange(len(X), dtype=float)
    found = EvalRows(now, StoredSplit.of(now), times, IDS, False).new_to(Scorer(refit))
    assert found.mask.tolist() == (times > 300).tolist()
    assert ('("x", "z")' in (found.doubt or "")) == (columns == ("z",))


@pytest.mark.parametrize(("weeks_later", "compared"), [(1, "stored"), (4, "a horizon later")])
def test_a_refit_knows_labels_that_overlap_its_own(weeks_later, compared, good, tmp_path):
    """Six weekly snapshots with a horizon of three weeks. The refit knows two more by heart."""
    week, last = np.arange(len(X)) // 100, 1

    def snapshots(name, until):
        rows = week <= until
        columns = {"x": X, "answer": COLUMNS["answer"], TIME[0]: 7.0 * week, TIME[1]: 0.0 * week}
        span = DateSpan(column="as_of", first="1970-01-01", last="1970-03-01")
        more = {"id_columns": ("x",), "horizon": 21 * 86_400, "dates": span}
        columns = {name: values[rows] for name, values in columns.items()}
        examples = table(tmp_path / name, columns, {"x": "number"}, **more)
        write_ids(examples, IDS[rows])
        return examples

    def overlapping(raw):
        place = tf.argmin(tf.abs(raw["x"][:, tf.newaxis] - X), axis=1)
        known = np.where(week < last + 3, np.where(YES, 9, -9), 3 * X)
        return yes_if(tf.gather(known.astype(np.float32), place))

    gate(snapshots("then", last), good, tmp_path)
    model = export(tmp_path / "m", {"x": "number"}, NO_YES, overlapping)
    refit = as_default_refit(model, tmp_path, IDS[week <= last])

    now = snapshots("now", last + weeks_later)
    result = gate(now, good, tmp_path / "same", served=refit)
    rows = week <= last if compared == "stored" else week >= last + 3
    assert result.passed and result.compared == rows.sum()
    assert result.served["accuracy"] == pytest.approx(np.mean(((X > 0) == YES)[rows]))
    worse = export(tmp_path / "w", {"x": "number"}, NO_YES, lambda raw: yes_if(raw["x"] - 1))
    (reason,) = gate(now, worse, tmp_path / "worse", served=refit, metric="accuracy").reasons
    assert f"on the {rows.sum()} eval examples that neither learnt from" in reason


def test_the_models_are_compared_on_the_rows_that_neither_learnt_from(good, worse, tmp_path):
    examples = with_ids(tmp_path / "examples")
    seen = (X > 0) & (X <= 0.3)  # All on which the two differ.
    served = str(shutil.copytree(good, tmp_path / "served"))
    seen_rows.SeenRows.of(("x",), int(seen.sum()), [IDS[seen]]).save(served)

    result = gate(examples, worse, tmp_path, served=served, slices=["region"])
    right = (X > 0) == YES
    assert result.passed and result.compared == np.sum(~seen) and not result.warnings
    assert result.metrics["accuracy"] == WORSE and result.served["accuracy"] == right[~seen].mean()
    north = result.slices[0].slices[0]
    assert north.served["accuracy"] == right[~seen & (REGION == "north")].mean()
    assert north.differences["accuracy"] == 0
