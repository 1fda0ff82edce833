"""The jobs that run elsewhere, and the local runs that they are held against."""

import json
import os
import shutil
from pathlib import Path

import filelock
import numpy as np
from PIL import Image

from tests.integration.harness import Finished, tidegate

IMAGES = """\
name: stripes
data: {kind: images, train: train, eval: eval}
model: {name: "model.py:network", image_size: 8, classes: classes.txt}
train: {epochs: 8, batch_size: 16, learning_rate: 0.03}
gate: {min_accuracy: 0.9}
"""
MODEL = """\
import tensorflow as tf


def network(inputs, classes, training):
    pixels = tf.keras.layers.Flatten()(inputs)
    name = f"{{braces}}".strip("{}")
    return tf.keras.layers.Dense(classes, name=f"own_{name}")(pixels)
"""


def write_images(folder):
    """Noisy stripes that run one way or the other, and a model of the user's own."""
    random = np.random.default_rng(0)
    rows = np.tile([[40], [200]], (4, 8))
    for split, count in {"train": 60, "eval": 20}.items():
        for name, stripes in {"across": rows, "down": rows.T}.items():
            (folder / split / name).mkdir(parents=True)
            for number in range(count):
                noisy = stripes[..., None] + random.integers(-40, 40, (8, 8, 3))
                Image.fromarray(noisy.astype(np.uint8)).save(
                    folder / split / name / f"{number}.png"
                )
    (folder / "classes.txt").write_text("down\nacross\n")
    (folder / "model.py").write_text(MODEL)
    (folder / "job.yaml").write_text(IMAGES)
    return folder / "job.yaml"


def census_run(tmp_path_factory):
    """The root and the output of one run that started afresh, shared by all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "local-census"
    with filelock.FileLock(f"{root}.lock"):
        if not (saved := Path(f"{root}.json")).exists():
            done = tidegate("run", "census", "--root", root, "--json")
            shutil.copytree(root, f"{root}.untouched")
            saved.write_text(json.dumps(vars(done)))
    return root, Finished(**json.loads(saved.read_text()))


def local_census(tmp_path_factory):
    """That root as the run left it, and its result."""
    root, done = census_run(tmp_path_factory)
    return Path(f"{root}.untouched"), done.json
