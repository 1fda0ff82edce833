"""Times whole `tidegate run` processes on census: cold, run again, and beside stock TFX.

    python benchmarks/speed.py [--only reruns stock stock_rerun] [--rounds 3] [--keep FOLDER]

Run nothing else meanwhile. The cases take turns, so that a slow spell of the machine falls on all
alike, and each figure is the median round's. Stock TFX runs once, so `--only stock --rounds 1`
times one cold run of each. benchmarks/auto.py has larger tables.
"""

import argparse
import collections
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from timing import TIDEGATE, Measured, measure, step_seconds

from tidegate.config import loading

CENSUS = loading.load("census")
STOCK = Path(__file__).with_name("stock") / "census_pipeline.py"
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
    yield "Stock TFX, cold", _run_stock(folder)


def stock_rerun(folder: Path) -> Iterator[Case]:
    if not (folder / "stock").exists():
        yield from stock(folder)
    yield "Stock TFX, nothing changed", _run_stock(folder)


def _run_stock(folder: Path) -> Measured:
    for split in () if (folder / "clean").exists() else ("train", "eval"):
        (folder / "clean" / split).mkdir(parents=True)
        people(split).to_csv(folder / "clean" / split / "people.csv", index=False)
    return measure(sys.executable, STOCK, folder / "clean", folder / "stock")


def median(rounds: list[Measured]) -> Measured:
    return sorted(rounds, key=lambda measured: measured.seconds)[len(rounds) // 2]


def line(name: str, rounds: list[Measured], cold: Measured) -> str:
    middle, accuracy, steps = median(rounds), "", ""
    if middle.output.startswith("{"):
        accuracy = f"{json.loads(middle.output)['metrics']['accuracy']:.4f}"
        steps = step_seconds(middle)
    each = ", ".join(f"{measured.seconds:.1f}" for measured in rounds)
    return (
        f"| {name} | {middle.seconds:.1f} | {each} | {middle.seconds / cold.seconds:.2f} "
        f"| {middle.cpu_seconds:.1f} | {middle.megabytes:,.0f} | {accuracy} | {steps} |"
    )


def main() -> None:
    groups = {group.__name__: group for group in (reruns, stock, stock_rerun)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="*", choices=groups, default=list(groups))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a new folder for the last census run's root")
    arguments = parser.parse_args()

    results: dict[str, list[Measured]] = collections.defaultdict(list)

    def record(name: str, measured: Measured) -> None:
        results[name].append(measured)
        print(f"{name}: {measured.seconds:.1f} s", file=sys.stderr)

    # Brings the libraries into the disk cache.
    measure(sys.executable, "-c", "import tidegate.pipeline.dag, matplotlib.figure")
    for turn in range(arguments.rounds):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            record(COLD, run(folder / "census"))
            for name in groups:
                if name in arguments.only and (turn == 0 or name == "reruns"):
                    for case in groups[name](folder):
                        record(*case)
            if arguments.keep and turn == arguments.rounds - 1:
                shutil.move(folder / "census", arguments.keep)

    print("| Run | Seconds | Each round | Times the first | CPU s | Peak MB | Accuracy | By step |")
    print("|---|---:|---|---:|---:|---:|---:|---|")
    for name, rounds in results.items():
        print(line(name, rounds, median(results[COLD])))


if __name__ == "__main__":
    main()
