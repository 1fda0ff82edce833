"""The exported transformers' features, against those of Hugging Face's `transformers`.

python benchmarks/transformer_reference.py PHOTOS PYTHON

PYTHON is the interpreter of another environment, with torch and transformers. The export is sent
a few JPEGs from PHOTOS, and the reference is given the pixels that the export made of them.
Exits 1 if any feature differs by more than 0.001.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from tidegate.config import Model, Train
from tidegate.config.model import DINOV2, VIT_BASE
from tidegate.modules.estimator import loop, plan
from tidegate.modules.estimator.model_fn import EstimatorModel
from tidegate.modules.export import export
from tidegate.modules.images.task import ImageTask
from tidegate.records.dataset import Dataset

CASES = ((DINOV2, 224), (VIT_BASE, 224), (VIT_BASE, 160))
PHOTOS, ALLOWED = 4, 1e-3
REFERENCE = """
import sys, numpy as np, torch, transformers
for repository, file in zip(sys.argv[1::2], sys.argv[2::2]):
    pixels, features = torch.from_numpy(np.load(file)).permute(0, 3, 1, 2), []
    for precision in (torch.float32, torch.float64):
        model = transformers.AutoModel.from_pretrained(repository).eval().to(precision)
        options = {"interpolate_pos_encoding": True} if model.config.model_type == "vit" else {}
        with torch.no_grad():
            found = model(pixels.to(precision), output_hidden_states=True, **options)
            earlier = [model.layernorm(found.hidden_states[block]) for block in (3, 6, 9)]
        features.append(torch.stack([*earlier, found.last_hidden_state]).numpy())
    np.save(file, features)
print("transformers", transformers.__version__, "and torch", torch.__version__)
"""


def exported(repository: str, size: int, photos: list[bytes], folder: str) -> list[np.ndarray]:
    """The standardised pixels, the class token, and the four maps."""
    counts = {"train": {"a": 1, "b": 1}}
    dataset = Dataset(kind="images", label="label", columns=(), counts=counts, classes=("a", "b"))
    model = Model(name="vit", weights=repository, image_size=size)
    task = ImageTask(folder, dataset, None, model, Train(), folder)
    export(task, loop.predictor(EstimatorModel(task, plan.for_task(task)), None), folder)
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        loaded = tf.compat.v1.saved_model.load(session, ["serve"], folder)
        (patches,) = (op for op in graph.get_operations() if op.type == "Conv2D")
        names = ("class_token", "map", "map_1", "map_2", "map_3")
        wanted = [patches.inputs[0], *(f"model/transformer/{name}:0" for name in names)]
        image = loaded.signature_def["serving_default"].inputs["image"].name
        return list(session.run(wanted, {image: photos}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("python")
    arguments = parser.parse_args()
    paths = sorted(p for p in arguments.photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    photos = [path.read_bytes() for path in paths[:: len(paths) // PHOTOS + 1]]
    with tempfile.TemporaryDirectory() as work:
        ours, command = [], [arguments.python, "-c", REFERENCE]
        for number, (repository, size) in enumerate(CASES):
            pixels, *features = exported(repository, size, photos, f"{work}/export")
            np.save(f"{work}/{number}.npy", pixels)
            ours.append(features)
            command += [repository, f"{work}/{number}.npy"]
        subprocess.run(command, check=True)
        theirs = [np.load(f"{work}/{number}.npy") for number in range(len(CASES))]
    worst = 0.0
    for (repository, size), (token, *maps), references in zip(CASES, ours, theirs, strict=True):
        single, double = references
        patches = np.reshape(maps, single[:, :, 1:].shape)
        of_token = abs(token - single[-1, :, 0]).max()
        of_patches = abs(patches - single[:, :, 1:]).max()
        of_means = abs((patches - single[:, :, 1:]).mean(axis=2)).max()
        rounding = [abs(each - double[:, :, 1:]).max() for each in (patches, single[:, :, 1:])]
        print(f"{repository}, {size} px: class token {of_token:.1e}, patches {of_patches:.1e}")
        print(f"  means of the patches {of_means:.1e}")
        print("  against float64: these patches {:.1e}, its own {:.1e}".format(*rounding))
        worst = max(worst, of_token, of_patches)
    sys.exit(int(worst > ALLOWED))


if __name__ == "__main__":
    main()
