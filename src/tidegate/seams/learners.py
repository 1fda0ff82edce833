"""The ways to fit a model. Each is a file in modules/learners/, with a function `fit`."""

from typing import Final

from tidegate.seams import Entry

# By data kind and `model.name`. Any other, and the user's own, is a network for the Estimator.
LEARNERS: Final = {
    ("table", "tabm"): Entry("tabm"),
    ("table", "trees"): Entry("blend"),
    ("table", "auto"): Entry("blend"),
    ("images", "auto"): Entry("probe"),
}


def learner_of(model_name: str | None, kind: str) -> Entry:
    return LEARNERS.get((kind, model_name or ""), Entry("estimator"))
