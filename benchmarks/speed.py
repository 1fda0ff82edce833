"""Times whole `tidegate run` processes on census, beside stock TFX and at larger sizes.

    python benchmarks/speed.py [--only stock rows columns] [--keep FOLDER]

Run nothing else meanwhile. The larger tables are made from the census rows: repeated with a new
`fnlwgt`, so that copies differ, or widened with shuffled copies of the feature columns.
"""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from tidegate.pipeline import config_file

CENSUS = config_file.load("census")
TIDEGATE = Path(sys.executable).with_name("tidegate")
STOCK = Path(__file__).with_name("stock") / "census_pipeline.py"
# Copies of a row invite memorising, and shuffled columns are noise. Only the cost is of interest.
NO_FLOOR = "gate.min_accuracy=0"


@dataclasses.dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float
    output: str


Case = tuple[str, Measured]


def measure(*command: object) -> Measured:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        environment = {**os.environ, "NO_GCE_CHECK": "true"}
        process = subprocess.Popen(
            [*map(str, command)], stdout=output, stderr=errors, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read()[-3000:]}")
        return Measured(seconds, usage.ru_maxrss / 1024, output.read())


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


def show(name: str, measured: Measured, cold: Measured) -> None:
    detail = ""
    if measured.output.startswith("{"):
        result = json.loads(measured.output)
        ran = {k: v for k, v in result["seconds"].items() if k not in (*result["cached"], "total")}
        steps = ", ".join(
            f"{step} {seconds:.1f}" for step, seconds in ran.items() if seconds >= 0.3
        )
        detail = f"{result['metrics']['accuracy']:.4f} | {steps}"
    print(
        f"| {name} | {measured.seconds:.1f} | {measured.seconds / cold.seconds:.2f} "
        f"| {measured.megabytes:,.0f} | {detail or '|'} |",
        flush=True,
    )


def main() -> None:
    groups = {group.__name__: group for group in (reruns, stock, rows, columns)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="*", choices=groups, default=list(groups))
    parser.add_argument("--keep", type=Path, help="a new folder to leave the runs in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=not arguments.keep)
        print("| Run | Seconds | Times the first | Peak MB | Accuracy | Seconds by step |")
        print("|---|---:|---:|---:|---:|---|")
        show("Census, cold", cold := run(folder / "census"), cold)
        for group in arguments.only:
            for name, measured in groups[group](folder):
                show(name, measured, cold)


if __name__ == "__main__":
    main()
