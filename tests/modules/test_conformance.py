"""What every learner must do, from its task to its export. A new one takes a line in CASES.

Each case is fitted once, and all checks share that fit.
"""

import dataclasses
import functools
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics
from tensorflow.core.protobuf import saved_model_pb2

from tests.modules import problems
from tests.modules.learners.made import table_task, trained, with_model

FEW_STEPS = {"max_steps": 100}
CANNED = {"max_steps": 200, "learning_rate": 0.01}


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    problem: str
    model: str
    effort: str | None = None
    train: dict = dataclasses.field(default_factory=dict)
    limit: float | None = None
    """In place of the problem's."""
    is_quick: bool = False


CASES = [
    Case("xor", "wide_deep", is_quick=True),
    Case("xor", "tabm", is_quick=True),
    Case("xor", "auto", "quick"),
    Case("xor", "canned_wide_deep", train=CANNED, limit=0.93),
    *(Case("prices", model) for model in ("wide_deep", "canned_wide_deep", "tabm", "auto")),
    *(Case("reviews", model, train=FEW_STEPS) for model in ("wide_deep", "tabm")),
    *(Case("reviews", model, "quick") for model in ("trees", "auto")),
    Case("tints", "auto"),
    Case("glows", "auto"),
]


def for_each(problem=None, *models, quick=None):
    """Of the cases, or those of one problem. `quick` names the models that `make test` runs."""

    def marks(case):
        return () if case.is_quick and (quick is None or case.model in quick) else pytest.mark.slow

    chosen = [
        pytest.param(case, id=f"{case.problem}-{case.model}", marks=marks(case))
        for case in CASES
        if problem in (None, case.problem) and (not models or case.model in models)
    ]
    return pytest.mark.parametrize("case", chosen)


@pytest.fixture
def problem(case, problem_named):
    return problem_named(case.problem)


@pytest.fixture(scope="module")
def fit_once(problem_named, tmp_path_factory):
    @functools.cache
    def fit(case):
        effort = {"effort": case.effort} if case.effort else {}
        task = with_model(problem_named(case.problem).task, name=case.model, **effort)
        return trained(task, tmp_path_factory.mktemp(case.model), **case.train)

    return fit


@pytest.fixture
def fit(case, fit_once):
    return fit_once(case)


def answers(fit, columns):
    """The export's outputs that are numbers, side by side."""
    scores = fit.scorer.score(columns)
    if fit.task.classes:
        return scores.probabilities
    return np.column_stack([scores.prediction, scores.low, scores.high])


def score(fit, problem, split):
    found = answers(fit, problem.sent(split))
    if problem.metric == "rmse":
        return metrics.mean_squared_error(split["y"], found[:, 0]) ** 0.5
    if problem.metric == "auc":
        return metrics.roc_auc_score(split["y"], found[:, 1])
    return metrics.accuracy_score(split["y"], np.take(fit.task.classes, found.argmax(axis=1)))


@for_each()
def test_it_learns(case, problem, fit):
    found, limit = score(fit, problem, problem.unseen), case.limit or problem.limit
    assert found < limit if problem.metric == "rmse" else found > limit
    assert fit.scorer.manifest.task == problem.task.dataset.task
    assert not fit.record.warnings


@for_each()
def test_the_export_scores_what_training_measured(problem, fit):
    measured = fit.metrics[problem.metric]
    if fit.record.blend or fit.record.probe:
        # Those learnt from the validation split too, and were measured in folds.
        tolerance = 0.3 if fit.record.probe and problem.metric == "rmse" else 0.05
        expected = pytest.approx(measured * problem.luck, rel=tolerance)
        assert score(fit, problem, problem.unseen) == expected
    else:
        assert score(fit, problem, problem.validation) == pytest.approx(measured, rel=1e-4)


@for_each()
def test_an_answer_does_not_depend_on_its_batch(problem, fit):
    sent = problem.sent(problem.unseen)
    alone = answers(fit, {name: values[7:8] for name, values in sent.items()})
    assert alone[0] == pytest.approx(answers(fit, sent)[7], rel=1e-5, abs=1e-5)


@for_each()
def test_the_export_runs_no_python(fit):
    saved = saved_model_pb2.SavedModel.FromString(Path(fit.export, "saved_model.pb").read_bytes())
    ops = saved.meta_graphs[0].meta_info_def.stripped_op_list.op
    assert ops and not [op.name for op in ops if "PyFunc" in op.name]


@for_each("xor")
def test_missing_and_unknown_values_are_answered(fit):
    numbers = np.float32([np.nan, 3e38, -3e38])
    odd = {"x": numbers, "noise": numbers, "colour": np.array(["", "teal", b"\xff"], object)}
    assert answers(fit, odd).sum(axis=1) == pytest.approx(1)


@for_each("reviews")
def test_any_text_is_answered_and_leaves_its_neighbours_alone(problem, fit):
    usual = problem.sent(problem.unseen)["review"]
    odd = np.array(["", b"\xff\xfe", "never seen", "very good " * 100_000, usual[7]], object)
    found, expected = (answers(fit, {"review": texts}) for texts in (odd, usual))
    assert np.isfinite(found).all() and found[-1] == pytest.approx(expected[7], abs=1e-5)


@for_each("prices")
def test_its_intervals_follow_the_noise(problem, fit):
    scores = fit.scorer.score(problem.sent(problem.unseen))
    problems.assert_intervals_follow_the_noise(problem.unseen, scores)


@for_each("glows")
def test_intervals_from_few_examples_hold_most_values(problem, fit):
    _, low, high = answers(fit, problem.sent(problem.unseen)).T
    assert np.mean((low <= problem.unseen["y"]) & (problem.unseen["y"] <= high)) >= 0.7


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """The same table with new values, and with its features and classes in another order."""
    new = ["teal"] * 2 + ["pink"] * 2 + ["grey"] * 2
    grown = {**problems.XOR_TRAIN, "colour": new + problems.XOR_TRAIN["colour"][6:]}
    features = dict(reversed(problems.XOR_FEATURES.items()))
    task = table_task(tmp_path_factory.mktemp("later"), grown, features)
    task.dataset = task.dataset.model_copy(update={"classes": ("yes", "no")})
    return task


@for_each("xor", "wide_deep", "tabm", quick=["wide_deep"])
def test_a_warm_start_survives_new_values_and_a_new_order(case, problem, fit, later, tmp_path):
    before = problem.task.encoding.id_names()
    assert before != later.encoding.id_names()[: len(before)]
    task, sent = with_model(later, name=case.model), problem.sent(problem.unseen)
    warm = trained(task, tmp_path, fit.export, max_steps=1, learning_rate=1e-9)
    np.testing.assert_allclose(answers(warm, sent)[:, ::-1], answers(fit, sent), atol=1e-4)
