"""Writes small public image sets as class folders, for benchmarks/image_auto.py.

python benchmarks/image_sets.py OUT [--tiny FOLDER] [--train 300] [--eval 200]

Each goes to OUT/<set>/train/<class>/ and OUT/<set>/val/<class>/. `fashion` is from the package's
eval shard, and `digits` from scikit-learn. FOLDER has train/<class>/ of Tiny ImageNet.
"""

import argparse
import io
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from tidegate.config.loading import PRESETS
from tidegate.sources.images import folders

Labelled = list[tuple[str, bytes]]


def found_in(source: Path) -> Labelled:
    return [(str(item.label), item.content) for item in folders.find(str(source)).items()]


def digits() -> Labelled:
    found, bunch = [], load_digits()
    for levels, digit in zip(bunch.images, bunch.target, strict=True):
        Image.fromarray((levels * 255 / 16).astype(np.uint8)).save(png := io.BytesIO(), "PNG")
        found.append((str(digit), png.getvalue()))
    return found


def write(images: Labelled, folder: Path, train: int, held_out: int) -> None:
    order = np.random.default_rng(0).permutation(len(images))
    for place, number in enumerate(order[: held_out + train]):
        label, content = images[number]
        suffix = "png" if content.startswith(b"\x89PNG") else "jpg"
        path = folder / ("val" if place < held_out else "train") / label / f"{number}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--tiny", type=Path)
    parser.add_argument("--train", type=int, default=300)
    parser.add_argument("--eval", type=int, default=200)
    arguments = parser.parse_args()
    sets = {"fashion": found_in(PRESETS / "fashion/eval-*"), "digits": digits()}
    if arguments.tiny:
        sets["tiny"] = found_in(arguments.tiny / "train")
    for name, images in sets.items():
        write(images, arguments.out / name, arguments.train, arguments.eval)


if __name__ == "__main__":
    main()
