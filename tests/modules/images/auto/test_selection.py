import dataclasses

import numpy as np
import pytest
from scipy import special

from tidegate.modules.images.auto import review, selection
from tidegate.modules.images.auto.backbone import DEPTHS
from tidegate.modules.images.auto.ridge import calibrate
from tidegate.modules.images.auto.stored import ImageLabels
from tidegate.targets.classification.graph import SURE, label_error_probabilities
from tidegate.targets.objectives import CrossEntropy

LABELS = np.arange(300) % 3
IMAGES = ImageLabels(LABELS, np.ones(300, "float32"), np.arange(300))


@dataclasses.dataclass(eq=False)
class Made:
    """Both a backbone and its features, of which only those of several depths know anything."""

    name: str
    gigaflops: float
    telling: np.ndarray

    backbone = property(lambda self: self)

    def parts(self, depths):
        return ["noise"] if depths == DEPTHS[0] else ["noise", "telling"]

    def width(self, part):
        return 3

    def read(self, parts, rows):
        both = {"noise": np.random.default_rng(9).normal(size=(300, 3)), "telling": self.telling}
        return np.hstack([both[part][rows] for part in parts]).astype("float32")


def noisy(strength, seed):
    return strength * np.eye(3)[LABELS] + np.random.default_rng(seed).normal(size=(300, 3))


@pytest.mark.parametrize(
    ("cheap", "dear", "expected"),
    [
        (noisy(2, 0), noisy(2.001, 0), "cheap, 3 depths"),
        (noisy(0, 0), noisy(2, 1), "dear, 3 depths"),
        (noisy(2, 0), noisy(2, 1), "cheap, 3 depths + dear, 3 depths"),
    ],
)
def test_a_dearer_model_must_earn_its_cost(cheap, dear, expected):
    tried = selection.trials(
        [Made("dear", 9, dear), Made("cheap", 1, cheap)], CrossEntropy(3), IMAGES
    )
    assert selection.choose(tried).feature_set.name == expected


def drawn(sharpness, classes=5, rows=4000):
    random = np.random.default_rng(0)
    logits = random.normal(0, sharpness, (rows, classes))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("classes", [2, 5])
def test_calibration_finds_the_true_probabilities(classes):
    (logits, labels), objective = drawn(2, classes), CrossEntropy(classes)
    scores = objective.from_logits(logits) / 7
    found = calibrate(objective, scores, labels, np.ones(4000), np.zeros(objective.outputs))
    assert abs(objective.predictions(found(scores)) - special.softmax(logits, 1)).max() < 0.05


def test_swapped_labels_are_suspected_and_hard_images_are_not():
    logits, labels = drawn(8)
    probabilities = special.softmax(logits, 1)
    assert (probabilities.argmax(axis=1) != labels).sum() > 300
    assert (label_error_probabilities(probabilities, labels) > SURE).sum() < 3
    labels[:200] = (labels[:200] + np.arange(200) % 4 + 1) % 5
    (listed,) = np.nonzero(label_error_probabilities(probabilities, labels) > SURE)
    assert len(listed) > 120
    assert np.mean(listed < 200) > 0.9


@pytest.mark.parametrize("shared", [0, 12], ids=["varied", "all alike"])
def test_a_near_copy_stands_out(shared):
    random = np.random.default_rng(0)
    images = (
        (random.random((30, 24, 24, 1)) + shared * random.random((24, 24, 1))) * 200 / (1 + shared)
    )
    images[27] = np.round(images[13] * 0.8 + 30)
    images[28] = images[5] = 7
    sketches = np.array([review.sketch_of(np.tile(image, 3)) for image in images])
    assert review.find_near_copies(sketches[20:], [sketches[:10], sketches[10:20]]) == [(7, 13)]
