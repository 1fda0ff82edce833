"""The ways to fit a model. Each is a file in modules/learners/, with a function `fit`."""

from typing import Final

from tidegate.seams import Entry

# By `model.name`. Any other name, and the user's own model, is a network that the Estimator fits.
LEARNERS: Final = {
    "estimator": Entry("estimator"),
    "tabm": Entry("tabm"),
    "trees": Entry("blend"),
    "auto": Entry("blend"),
}


def learner_of(model_name: str | None) -> Entry:
    return LEARNERS.get(model_name or "", LEARNERS["estimator"])
