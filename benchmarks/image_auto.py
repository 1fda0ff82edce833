"""`auto` for images against logistic regressions on the same frozen features, and its suspects.

python benchmarks/image_auto.py SET... --features FOLDER [--effort normal] [--named]

A SET has train/<class>/ and val/<class>/, as benchmarks/image_sets.py writes them. Features are
computed once and kept in FOLDER, and `auto`'s own code chooses among them as it does in a run.
With --named, `tidegate run` also trains the one network that suits such images without `auto`.
"""

import argparse
import dataclasses
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from images import run
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from tidegate.config import Model
from tidegate.modules.images import pixels
from tidegate.modules.images.auto import selection
from tidegate.modules.images.auto.backbone import DEPTHS, Backbone, Part
from tidegate.modules.images.auto.selection import FeatureSet, ScoredProbe
from tidegate.modules.images.auto.stored import ImageLabels
from tidegate.modules.images.weights import PORTFOLIO, weights_of
from tidegate.targets.classification.graph import SURE, label_error_probabilities
from tidegate.targets.objectives import CrossEntropy

VIEW, BATCH = pixels.View(224, interpolation="bicubic"), 16
SWAPPED, SWAPS = 0.05, 3


@dataclasses.dataclass(eq=False)
class Kept:
    backbone: Backbone
    parts: dict[Part, np.ndarray]

    def read(self, parts: Sequence[Part], rows: np.ndarray) -> np.ndarray:
        return np.hstack([self.parts[part][rows] for part in parts])


def features(backbone: Backbone, images: list[Path], file: Path) -> Kept:
    if not file.exists():
        contents = [path.read_bytes() for path in images]
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            encoded = tf.compat.v1.placeholder(tf.string, [None])
            squares = tf.map_fn(lambda e: VIEW.centre(pixels.decode_stored(e)), encoded, tf.uint8)
            made = backbone.features(squares, backbone.all_parts, session)
            starts = range(0, len(images), BATCH)
            rows = [session.run(made, {encoded: contents[at : at + BATCH]}) for at in starts]
        np.save(file, np.concatenate(rows))
    ends = np.cumsum([backbone.width(part) for part in backbone.all_parts])
    parts = np.split(np.load(file), ends[:-1], axis=1)
    return Kept(backbone, dict(zip(backbone.all_parts, parts, strict=True)))


def auto(
    kept: list[Kept], objective: CrossEntropy, labels: np.ndarray
) -> tuple[ScoredProbe, ImageLabels]:
    images = ImageLabels(labels, np.ones(len(labels), np.float32), np.arange(len(labels)))
    return selection.choose(selection.trials(kept, objective, images)), images


def probes(kept: list[Kept], labels: np.ndarray, train: int) -> Iterator[tuple[float, float, str]]:
    """For each backbone, and all together, at each depth: accuracy in 5 folds, and on val."""
    for together, depths in itertools.product([*([each] for each in kept), kept], DEPTHS):
        feature_set = FeatureSet(tuple((each, depths) for each in together))
        scaler = StandardScaler().fit(feature_set.read(np.arange(train)))
        rows = scaler.transform(feature_set.read(np.arange(len(labels))))
        # The same model, faster: the weights lie in the span of the training rows.
        rows = rows @ np.linalg.qr(rows[:train].T)[0]
        search = GridSearchCV(LogisticRegression(max_iter=500), {"C": [0.001, 0.01, 0.1, 1]})
        search.fit(rows[:train], labels[:train])
        yield search.best_score_, search.score(rows[train:], labels[train:]), feature_set.name


def named(folder: Path, sample: Path) -> float:
    with Image.open(sample) as image:
        is_tiny_and_grey, side = image.mode == "L" and min(image.size) <= 48, min(image.size)
    small = {"name": "cnn", "image_size": max(side, 16)}
    pretrained = {"name": "resnet18", "weights": PORTFOLIO["quick"][0]}
    config = {
        "data": {"kind": "images", "train": str(folder / "train"), "eval": str(folder / "val")},
        "model": small if is_tiny_and_grey else pretrained,
    }
    with tempfile.TemporaryDirectory() as work:
        return run(Path(work), config)["accuracy"]


def listed_when_swapped(kept: list[Kept], objective: CrossEntropy, labels: np.ndarray) -> str:
    listed = right = swapped = 0
    for random in map(np.random.default_rng, range(SWAPS)):
        noisy = labels.copy()
        rows = random.choice(len(labels), round(SWAPPED * len(labels)), replace=False)
        noisy[rows] = (
            noisy[rows] + random.integers(1, objective.classes, len(rows))
        ) % objective.classes
        held_out = objective.predictions(auto(kept, objective, noisy)[0].logits)
        is_listed = label_error_probabilities(held_out, noisy) > SURE
        listed, right, swapped = (
            listed + is_listed.sum(),
            right + is_listed[rows].sum(),
            swapped + len(rows),
        )
    return f"{listed} listed, of which {right} are among the {swapped} swapped"


def report(folder: Path, arguments: argparse.Namespace) -> None:
    train, held_out = (sorted((folder / split).glob("*/*")) for split in ("train", "val"))
    classes, labels = np.unique(
        [path.parent.name for path in train + held_out], return_inverse=True
    )
    objective, learnt, tested = CrossEntropy(len(classes)), *np.split(labels, [len(train)])
    kept = []
    for weights in weights_of(Model(name="auto", effort=arguments.effort)):
        backbone = Backbone(weights, VIEW.size)
        file = arguments.features / f"{folder.name}-{backbone.name}.npy"
        kept.append(features(backbone, train + held_out, file))

    print(f"{folder.name}: {len(train)} images to learn from, {len(held_out)} to test on")
    for among in (kept[:count] for count in sorted({1, min(2, len(kept)), len(kept)})):
        chosen, images = auto(among, objective, learnt)
        linear = chosen.feature_set.ridge(objective, images).fitted(chosen.penalty)
        rows = chosen.feature_set.read(np.arange(len(train), len(labels)))
        chances = objective.predictions(chosen.calibration((rows - linear.mean) @ linear.kernel))
        print(
            f"  auto, of {len(among)}: {np.mean(chances.argmax(axis=1) == tested):.3f} at a mean "
            f"confidence of {chances.max(axis=1).mean():.3f} ({chosen.feature_set.name})"
        )
    slips = label_error_probabilities(objective.predictions(chosen.logits), learnt)
    print(f"  suspects among the labels as given: {np.sum(slips > SURE)}")
    found = list(probes(kept, labels, len(train)))
    print("  probe that folds choose: {1:.3f} ({2})".format(*max(found, key=lambda p: p[0])))
    print("  best probe in hindsight: {1:.3f} ({2})".format(*max(found, key=lambda p: p[1])))
    print(f"  suspects: {listed_when_swapped(kept, objective, learnt)}", flush=True)
    if arguments.named:
        print(f"  named network: {named(folder, train[0]):.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--features", type=Path, required=True)
    parser.add_argument("--effort", choices=PORTFOLIO, default="normal")
    parser.add_argument("--named", action="store_true")
    arguments = parser.parse_args()
    arguments.features.mkdir(parents=True, exist_ok=True)
    for folder in arguments.sets:
        report(folder.resolve(), arguments)


if __name__ == "__main__":
    main()
