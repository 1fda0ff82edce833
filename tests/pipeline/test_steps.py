from tidegate.config import Config, loading
from tidegate.pipeline import steps


def test_a_threshold_that_is_inferred_brings_the_decider_into_the_evaluators_turn():
    given = Config(name="job", data={"train": "rows.csv", "label": "y"})
    resolved = loading.with_settings(given, {"train.threshold": "auto"})
    turns = [list(steps.with_inferred([step], given, resolved, "run")) for step in steps.of(given)]
    assert [step for turn in turns for step in turn] == steps.of(resolved)
    assert [steps.STEPS["Decider"], steps.STEPS["Evaluator"]] in turns
    assert list(steps.with_inferred(steps.of(given), given, given, "run")) == steps.of(given)
