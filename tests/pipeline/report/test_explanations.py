import html
import re

import pytest

from tidegate.pipeline.report import environment
from tidegate.pipeline.report.explanations import Explained
from tidegate.records.evaluation import Evaluation
from tidegate.records.explanation import Attention, Effect, Explanation, Importance, Loss
from tidegate.targets import TARGETS

ODD = '"><b>$x^$'


def page(record, importance=None):
    explained = Explained(record, importance)
    evaluation = Evaluation(passed=True, metrics={"auc": 0.9})
    given = {"explained": explained, "evaluation": evaluation, "label": "y"}
    given["target"] = TARGETS["classification"]
    made = "".join(
        environment().get_template(f"{name}.html").render(given) for name, _ in explained.sections
    )
    assert "<b>" not in made
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", made)).split())


def losses(**values):
    columns = {name: Loss(value=v, interval=(v - 0.01, v + 0.01)) for name, v in values.items()}
    return Importance(metric="auc", rows=1000, columns=columns)


def test_importance_stands_beside_the_served_models():
    served = losses(gone=0.3, **{ODD: 0.05})
    text = page(Explanation(served=served), losses(**{ODD: 0.2}, new=0))
    assert f"{ODD} 0.2000 0.1900 to 0.2100 0.0500 new 0.0000 −0.0100 to 0.0100 –" in text
    assert "Only the version in service reads gone (0.3000)" in text


@pytest.mark.parametrize(
    ("axis", "points", "shown"),
    [
        ("numbers", ("1", "", "2", "1e9"), "Where it is missing: 0.7500"),
        ("dates", ("2024-01-01", "", "2024-01-02", "2024-05-01"), "Mar"),
        ("dates", ("2020-01-01", "", "2021-01-01", "9999-12-31"), "Where it is missing: 0.7500"),
        ("dates", ("9999-12-31", ""), "9999-12-31 0.2500 missing 0.7500"),
        ("numbers", ("0", "1"), "0 0.2500 1 0.7500"),
        ("values", (ODD, ""), f"{ODD} 0.2500 missing 0.7500"),
        ("words", (ODD, "fine"), f"{ODD} +0.2500 fine +0.7500"),
    ],
)
def test_each_kind_of_effect_is_drawn(axis, points, shown):
    answers = {ODD: (0.25, 0.75, 0.5, 0.5)[: len(points)]}
    effect = Effect(column=ODD, axis=axis, points=points, answers=answers)
    assert shown in page(Explanation(effects=(effect,)))


def test_attention_and_a_problem_are_shown():
    looked = Attention(actual=ODD, predicted="cat", picture="", change=0.5)
    assert f"is {ODD} called cat" in page(Explanation(attention=(looked,)))
    assert "because it rained." in page(Explanation(problem="it rained"))
