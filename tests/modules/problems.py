"""Small problems whose truth is known. conftest.py makes each once, for all tests that need it."""

import collections
import dataclasses
import io
import os

import numpy as np
import tensorflow as tf
from PIL import Image

from tests.modules.images import made
from tests.modules.learners.made import table_task
from tidegate.config import Model, Train
from tidegate.dataset import shards
from tidegate.modules.images.task import AutoTask
from tidegate.modules.task import Task
from tidegate.records.dataset import NO_CLASS, Dataset, Spread, pixels_folder

XOR_FEATURES = {"x": "number", "noise": "number", "colour": "category"}
PRICE_FEATURES = {"size": "number", "risk": "number", "town": "category"}
BILLION = 1e9
PRICE_NOISE = BILLION * np.sqrt((2.5**2 + 0.5**2) / 2)
COLOURS = ("red", "green", "blue")

_FILLER = ["the", "parcel", "came", "on", "monday", "и", "коробка", "包", "裹", "was", "it"]
_PRAISE, _BLAME = ["good", "great", "отлично", "好"], ["poor", "awful", "плохо", "差"]


@dataclasses.dataclass(frozen=True)
class Problem:
    """Each split maps a column's name to its values. The label is `y`."""

    task: Task
    validation: dict
    unseen: dict
    metric: str
    limit: float
    """What a model must beat on the unseen examples."""
    luck: float = 1.0
    """The true model's score on the unseen examples, over that on the others."""

    def sent(self, split):
        """A split's columns as a client sends them."""
        return {
            name: np.array([cell or "" for cell in split[name]], object)
            if dtype == tf.string
            else np.array(split[name], np.float32)
            for name, dtype in self.task.inputs().items()
        }


def xor_table(seed, rows):
    """The class is an exclusive or, which no sum of each feature's effect can follow."""
    random = np.random.default_rng(seed)
    x, colour = random.normal(size=rows), random.choice(COLOURS, rows)
    return {
        "x": list(x),
        "noise": [None if n > 1 else n for n in random.normal(size=rows)],
        "colour": list(colour),
        "w": list(random.uniform(1, 2, rows)),
        "y": list(np.where((x > 0) ^ (colour == "red"), "yes", "no")),
    }


XOR_TRAIN = xor_table(0, 400)


def xor(folder):
    stored = xor_table(1, 50)
    stored["y"][0] = "a class that training lacks"
    task = table_task(folder, XOR_TRAIN, XOR_FEATURES, validation=stored, weight="w")
    known = {name: values[1:] for name, values in stored.items()}
    return Problem(task, known, xor_table(2, 500), "accuracy", 0.95)


def price_table(seed, rows):
    """Risk says nothing of the mean, but the noise is five times as large where it is above 0."""
    random = np.random.default_rng(seed)
    (size, risk), town = random.normal(size=(2, rows)), random.integers(0, 6, rows)
    mean = 30 + 4 * size + town % 2
    noise = np.where(risk > 0, 2.5, 0.5) * random.normal(size=rows)
    towns = [f"town {number}" for number in town]
    return {"size": size, "risk": risk, "town": towns, "y": BILLION * (mean + noise)}


def prices(folder):
    def noise(*tables):
        odd = [int(town[-1]) % 2 for table in tables for town in table["town"]]
        return np.std(np.concatenate([t["y"] / BILLION - 4 * t["size"] for t in tables]) - odd)

    train, validation, unseen = map(price_table, range(3), (1500, 2000, 4000))
    task = table_task(folder, train, PRICE_FEATURES, validation=validation)
    luck = noise(unseen) / noise(train, validation)
    return Problem(task, validation, unseen, "rmse", 1.1 * PRICE_NOISE, luck)


def assert_intervals_follow_the_noise(unseen, scores):
    """For prices."""
    covered = (scores.low <= unseen["y"]) & (unseen["y"] <= scores.high)
    width, is_risky = scores.high - scores.low, unseen["risk"] > 0
    assert 0.87 < covered.mean() < 0.93
    # One width for all would cover four in five of the risky rows, and all of the others.
    assert covered[is_risky].mean() > 0.82 and covered[~is_risky].mean() < 0.99
    assert width[is_risky].mean() > 2 * width[~is_risky].mean()


def review_table(seed, rows):
    """One word decides, and "not" before it turns it round. One label in twenty is wrong."""
    random = np.random.default_rng(seed)
    is_praise, is_turned, is_wrong = random.random((3, rows)) < [[0.5], [0.25], [0.05]]
    texts = []
    for praise, turned in zip(is_praise, is_turned, strict=True):
        verdict = "not" if turned else "very", random.choice(_PRAISE if praise else _BLAME)
        texts.append(" ".join([*random.choice(_FILLER, 4), *verdict, *random.choice(_FILLER, 3)]))
    labels = np.where(is_praise ^ is_turned ^ is_wrong, "yes", "no")
    return {"review": [None, *texts[1:]], "y": labels.tolist()}


def reviews(folder):
    unseen = review_table(2, 500)
    task = table_task(folder, review_table(0, 700), {"review": "text"}, validation=unseen)
    return Problem(task, unseen, unseen, "auc", 0.9)


def picture(number, side=16):
    """Noise, tinted with the colour of its class by as much as its `glow`."""
    pixels = np.random.default_rng(number).integers(0, 60, (16, 16, 3), np.uint8)
    pixels[..., number % 3] += glow(number)
    image = Image.fromarray(pixels).resize((side, side), Image.Resampling.NEAREST)
    image.save(png := io.BytesIO(), "PNG", compress_level=0)
    return png.getvalue()


def glow(number):
    return 90 + number * 37 % 100


def tints(folder):
    return _of_pictures(folder, lambda number: COLOURS[number % 3], "accuracy", 0.99)


def glows(folder):
    limit = 0.6 * np.std(1000 * glow(np.arange(200, 230)))
    return _of_pictures(folder, lambda number: 1000.0 * glow(number), "rmse", limit)


def _of_pictures(folder, label, metric, limit):
    train, validation, unseen = (
        {"image": list(map(picture, numbers)), "y": list(map(label, numbers))}
        for numbers in (range(100), range(100, 120), range(200, 230))
    )
    has_classes, splits = metric != "rmse", {"train": train, "validation": validation}
    for name, split in splits.items():
        examples = map(_example, split["image"], split["y"])
        shards.write(os.path.join(pixels_folder(str(folder), name), "0"), examples)
    dataset = Dataset(
        kind="images",
        label="label",
        columns=(),
        task="classification" if has_classes else "regression",
        counts={
            name: collections.Counter(y if has_classes else NO_CLASS for y in split["y"])
            for name, split in splits.items()
        },
        classes=COLOURS if has_classes else None,
        spread=None if has_classes else Spread.of(np.array(train["y"])),
    )
    made.transformer(folder / "weights")
    model = Model(name="auto", weights=str(folder / "weights"), image_size=16)
    task = AutoTask(str(folder), dataset, None, model, Train(), str(folder / "scratch"))
    return Problem(task, validation, unseen, metric, limit)


def _example(image, label):
    example = tf.train.Example()
    shards.add_pixels(example, image)
    if isinstance(label, str):
        example.features.feature["label"].bytes_list.value.append(label.encode())
    else:
        example.features.feature["label"].float_list.value.append(label)
    return example.SerializeToString()
