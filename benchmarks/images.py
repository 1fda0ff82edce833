"""Whether the image networks learn: accuracy through `tidegate run`, each against its target.

python benchmarks/images.py TINY PHOTOS [--only CASE]... [--keep FOLDER]

TINY has train/<class>/ and val/<class>/: ten classes of Tiny ImageNet. PHOTOS has full-size
ImageNet photos as <synset>/<file>, and synsets.txt, which lists all 1,000 classes in order.
"""

import argparse
import csv
import dataclasses
import functools
import json
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

TIDEGATE = Path(sys.executable).with_name("tidegate")
FEW = 100


@dataclasses.dataclass(frozen=True)
class Folders:
    tiny: Path
    photos: Path
    work: Path


@dataclasses.dataclass(frozen=True)
class Figure:
    name: str
    value: float
    target: float


def tidegate(work: Path, *arguments: object) -> str:
    command = [str(part) for part in (TIDEGATE, *arguments)]
    done = subprocess.run(command, cwd=work, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def run(work: Path, config: dict[str, Any] | None = None) -> dict[str, float]:
    """The gate's metrics, which are those of the exported model."""
    if config:
        (work / "job.yaml").write_text(yaml.safe_dump(config))
    return dict(json.loads(tidegate(work, "run", "job.yaml", "--json"))["metrics"])


def from_scratch(name: str, size: int, epochs: int, target: float, at: Folders) -> list[Figure]:
    data = {"kind": "images", "train": str(at.tiny / "train"), "eval": str(at.tiny / "val")}
    model = {"name": name, "image_size": size}
    metrics = run(at.work, {"data": data, "model": model, "train": {"epochs": epochs}})
    return [Figure(f"{name}, {size} px, {epochs} epochs", metrics["accuracy"], target)]


def fine_tuned(at: Folders) -> list[Figure]:
    for folder in (at.tiny / "train").iterdir():
        copy = at.work / "few" / folder.name
        copy.mkdir(parents=True)
        for image in sorted(folder.iterdir())[:FEW]:
            shutil.copy(image, copy)
    flags = "--eval", at.tiny / "val", "--set", "model.name=resnet18", "--out", "job.yaml"
    tidegate(at.work, "init", "few", *flags)
    return [Figure(f"resnet18's head, {FEW} images a class", run(at.work)["accuracy"], 0.78)]


def pretrained(at: Folders) -> list[Figure]:
    synsets = at.photos / "synsets.txt"
    config = {
        "data": {"kind": "images", "train": str(at.photos), "eval": str(at.photos)},
        "model": {"name": "resnet18", "weights": "timm/resnet18.a1_in1k", "classes": str(synsets)},
        "train": {"epochs": 0},
    }
    metrics = run(at.work, config)
    tidegate(at.work, "predict", "job.yaml", at.photos, "--out", "predictions.csv")
    with open(at.work / "predictions.csv", newline="") as file:
        right = [Path(row["file"]).parent.name == row["prediction"] for row in csv.DictReader(file)]
    return [
        Figure("resnet18 as published, top-1", metrics["accuracy"], 100 / 125),
        Figure("resnet18 as published, top-5", metrics["top5"], 116 / 125),
        Figure("resnet18 as published, predict", sum(right) / len(right), 100 / 125),
    ]


CASES: dict[str, Callable[[Folders], list[Figure]]] = {
    "cnn": functools.partial(from_scratch, "cnn", 32, 5, 0.38),
    "alexnet": functools.partial(from_scratch, "alexnet", 64, 2, 0.30),
    "darknet53": functools.partial(from_scratch, "darknet53", 32, 2, 0.30),
    "fine-tuned": fine_tuned,
    "pretrained": pretrained,
}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tiny", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", choices=CASES, action="append")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs")
    arguments = parser.parse_args()

    missed = False
    print(f"{'Case':38}{'Accuracy':>9}{'Target':>8}{'CPU s':>7}")
    with tempfile.TemporaryDirectory() as temporary:
        for case in arguments.only or CASES:
            work = Path(arguments.keep or temporary).resolve() / case
            work.mkdir(parents=True)
            start = cpu_seconds()
            folders = Folders(arguments.tiny.resolve(), arguments.photos.resolve(), work)
            for figure in CASES[case](folders):
                missed |= (short := figure.value < figure.target)
                print(
                    f"{figure.name:38}{figure.value:9.3f}{figure.target:8.3f}"
                    f"{cpu_seconds() - start:7.0f}{'  missed' * short}",
                    flush=True,
                )
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
