"""Where the user's own steps go, and the mistakes that are found without running them."""

import pytest

from tidegate.config import loading
from tidegate.errors import InputError
from tidegate.pipeline import steps


@pytest.fixture
def plan(tmp_path):
    def of(source, *functions, command="run"):
        (tmp_path / "mine.py").write_text(source)
        named = [f"{tmp_path}/mine.py:{function}" for function in functions]
        tree = {"name": "job", "data": {"train": "t.csv", "label": "y"}, "steps": named}
        return " ".join(step.id for step in steps.of(loading.from_tree(tree), command))

    return of


SOURCE = """\
def audit(statistics, schema, notes: tfx.dsl.OutputArtifact[Schema]): ...
def compare(notes, model, limit=3): ...
def sign_off(run, blessing: OutputArtifact[ModelBlessing]): ...
def fairness(blessing): ...
def tell(pushed_model, settings): ...
"""
ALL = ("tell", "audit", "compare", "sign_off", "fairness")


def test_each_follows_the_last_step_that_it_reads(plan):
    assert plan(SOURCE, *ALL) == (
        "Baseline ExampleGen StatisticsGen Schema Audit DataCheck Transform Trainer Compare "
        "Evaluator SignOff Fairness Pusher Tell"
    )


def test_promote_passes_through_them_all_and_finds_what_they_read(plan):
    assert plan(SOURCE, *ALL, command="promote") == (
        "Baseline ImportExamples ImportStatistics ImportModel ImportSchema Audit Compare "
        "Evaluator SignOff Fairness Pusher Tell"
    )


@pytest.mark.parametrize(
    ("source", "functions", "message"),
    [
        ("\ndef mine(modle): ...", ["mine"], 'mine.py, line 2: .*Did you mean "model"'),
        ("def mine(tuning): ...", ["mine"], 'reads "tuning", which no step makes'),
        ("def mine(): ...", ["mien"], 'no function "mien". Did you mean "mine"'),
        ("def mine(): ...", ["mine", "mine"], "already a step Mine"),
        ("def trainer(): ...", ["trainer"], "already a step Trainer"),
        ("def größe(): ...", ["größe"], "cannot name a step"),
        ("x = 1\ndef mine(:", ["mine"], "mine.py, line 2: invalid syntax"),
    ],
)
def test_a_mistake_names_its_file_and_line(plan, source, functions, message):
    with pytest.raises(InputError, match=message):
        plan(source, *functions)
