"""Times whole `tidegate run` processes on census, beside stock TFX and at larger sizes.

    python benchmarks/speed.py [--only reruns stock rows columns] [--rounds 3] [--keep FOLDER]

Run nothing else meanwhile. The cases take turns, so that a slow spell of the machine falls on all
alike, and each figure is the median round's. Stock TFX and the larger tables run once.

The larger tables are made from the census rows: repeated with a new `fnlwgt`, so that copies
differ, or widened with shuffled copies of the feature columns.
"""

import argparse
import collections
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from timing import TIDEGATE, Measured, measure

from tidegate.config import loading

CENSUS = loading.load("census")
STOCK = Path(__file__).with_name("stock") / "census_pipeline.py"
# Copies of a row invite memorising, and shuffled columns are noise. Only the cost is of interest.
NO_FLOOR = "gate.min_accuracy=0"
COLD = "Census, cold"

Case = tuple[str, Measured]


def run(root: Path, *settings: str) -> Measured:
    overrides = [part for setting in settings for part in ("--set", setting)]
    return measure(TIDEGATE, "run", "census", "--root", root, "--json", *overrides)


def people(split: str) -> pd.DataFrame:
    table = pd.read_csv(
        getattr(CENSUS.data, split), names=CENSUS.data.columns, skipinitialspace=True, comment="|"
    )
    return table.assign(income_bracket=table.income_bracket.str.rstrip("."))


def reruns(folder: Path) -> Iterator[Case]:
    yield "Nothing changed", run(folder / "census")
    yield "A threshold changed", run(folder / "census", "gate.min_accuracy=0.8")
    yield "A training setting changed", run(folder / "census", "train.seed=1")


def stock(folder: Path) -> Iterator[Case]:
    for split in ("train", "eval"):
        (folder / "clean" / split).mkdir(parents=True)
        people(split).to_csv(folder / "clean" / split / "people.csv", index=False)
    for name in ("Stock TFX, cold", "Stock TFX, nothing changed"):
        yield name, measure(sys.executable, STOCK, folder / "clean", folder / "stock")


def rows(folder: Path) -> Iterator[Case]:
    table = people("train")
    for times in (10, 100):
        with open(path := folder / f"rows{times}.csv", "w") as file:
            for copy in range(times):
                table.assign(fnlwgt=table.fnlwgt + copy).to_csv(file, index=False, header=False)
        yield (
            f"{times * len(table):,} rows",
            run(folder / path.stem, f"data.train={path}", NO_FLOOR),
        )


def columns(folder: Path) -> Iterator[Case]:
    names, random = list(CENSUS.features), np.random.default_rng(0)
    copies = {f"extra{n}": names[n % len(names)] for n in range(300 - len(CENSUS.data.columns))}
    settings = [f"features.{new}={CENSUS.features[old].type}" for new, old in copies.items()]
    for split in ("train", "eval"):
        table = people(split)
        extra = pd.DataFrame({new: random.permutation(table[old]) for new, old in copies.items()})
        table.join(extra).to_csv(path := folder / f"wide-{split}.csv", index=False)
        settings.append(f"data.{split}={path}")
    yield "300 columns", run(folder / "wide", *settings, "data.columns=null", NO_FLOOR)


def median(rounds: list[Measured]) -> Measured:
    return sorted(rounds, key=lambda measured: measured.seconds)[len(rounds) // 2]


def line(name: str, rounds: list[Measured], cold: Measured) -> str:
    middle, accuracy, steps = median(rounds), "", ""
    if middle.output.startswith("{"):
        result = json.loads(middle.output)
        ran = {k: v for k, v in result["seconds"].items() if k not in (*result["cached"], "total")}
        steps = ", ".join(f"{step} {took:.1f}" for step, took in ran.items() if took >= 0.3)
        accuracy = f"{result['metrics']['accuracy']:.4f}"
    each = ", ".join(f"{measured.seconds:.1f}" for measured in rounds)
    return (
        f"| {name} | {middle.seconds:.1f} | {each} | {middle.seconds / cold.seconds:.2f} "
        f"| {middle.megabytes:,.0f} | {accuracy} | {steps} |"
    )


def main() -> None:
    groups = {group.__name__: group for group in (reruns, stock, rows, columns)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="*", choices=groups, default=list(groups))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a new folder for the last census run's root")
    arguments = parser.parse_args()

    results: dict[str, list[Measured]] = collections.defaultdict(list)

    def record(name: str, measured: Measured) -> None:
        results[name].append(measured)
        print(f"{name}: {measured.seconds:.1f} s", file=sys.stderr)

    for turn in range(arguments.rounds):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if turn == 0:
                run(folder / "unmeasured")  # Brings the libraries into the disk cache.
            record(COLD, run(folder / "census"))
            for group in (name for name in arguments.only if turn == 0 or name == "reruns"):
                for case in groups[group](folder):
                    record(*case)
            if arguments.keep and turn == arguments.rounds - 1:
                shutil.move(folder / "census", arguments.keep)

    print("| Run | Seconds | Each round | Times the first | Peak MB | Accuracy | Seconds by step |")
    print("|---|---:|---|---:|---:|---:|---|")
    for name, rounds in results.items():
        print(line(name, rounds, median(results[COLD])))


if __name__ == "__main__":
    main()
