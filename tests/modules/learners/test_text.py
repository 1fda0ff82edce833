"""Text through each kind of table model, from Transform to the export."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.modules.learners.made import exported, serve, table_task, with_model
from tidegate.modules.rows import Rows
from tidegate.records.encoding import FLOATS, IDS

pytestmark = pytest.mark.slow

FILLER = ["the", "parcel", "came", "on", "monday", "и", "коробка", "包", "裹", "was", "it"]
PRAISE, BLAME = ["good", "great", "отлично", "好"], ["poor", "awful", "плохо", "差"]


def reviews(seed, rows):
    """One word decides, and "not" before it turns it round. One label in twenty is wrong."""
    random = np.random.default_rng(seed)
    is_praise, is_turned, is_wrong = random.random((3, rows)) < [[0.5], [0.25], [0.05]]
    texts = []
    for praise, turned in zip(is_praise, is_turned, strict=True):
        verdict = "not" if turned else "very", random.choice(PRAISE if praise else BLAME)
        texts.append(" ".join([*random.choice(FILLER, 4), *verdict, *random.choice(FILLER, 3)]))
    labels = np.where(is_praise ^ is_turned ^ is_wrong, "yes", "no")
    return {"review": [None, *texts[1:]], "y": labels.tolist()}


UNSEEN = reviews(2, 500)
SENT = np.array([text or "" for text in UNSEEN["review"]], object)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder, features = tmp_path_factory.mktemp("text"), {"review": "text"}
    return table_task(folder, reviews(0, 700), features, validation=UNSEEN)


def test_a_client_s_string_gives_the_features_that_training_had(task):
    stored = Rows.concat(task.rows("validation"))
    served = serve(task, review=SENT.tolist())
    for name in (*FLOATS, IDS):
        # The cache shuffles its rows.
        columns = np.sort(served[name], axis=0), np.sort(stored.features[name], axis=0)
        np.testing.assert_allclose(*columns, atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [{"name": name} for name in ("wide_deep", "tabm")]
    + [{"name": name, "effort": "quick"} for name in ("trees", "auto")],
    ids=lambda model: model["name"],
)
def test_a_table_of_nothing_but_text_is_learnt(task, tmp_path, model):
    export = exported(with_model(task, **model), tmp_path, max_steps=100)
    chances = export.score({"review": SENT}).probabilities[:, 1]
    assert roc_auc_score(UNSEEN["y"], chances) > 0.9
    odd = np.array(["", b"\xff\xfe", "never seen", "very good " * 100_000, SENT[7]], object)
    answers = export.score({"review": odd}).probabilities[:, 1]
    assert np.isfinite(answers).all() and answers[-1] == pytest.approx(chances[7], abs=1e-5)
