"""What a cold run of `auto` costs and gains, beside a plain LightGBM script.

    peers/bin/python benchmarks/speed_tables.py FOLDER
    python benchmarks/auto.py FOLDER [small long wide] [--busy] [--rows 0.1 1 10] [--set KEY=VALUE]

Run nothing else meanwhile. `init` writes the config, and is not counted. The log loss is that of
the served model on test.csv, which no run reads. With `--busy`, each case runs once more beside
two processes that only spin. `--rows` takes the start of the training file, or repeats it with new
values in its first column. Copies invite memorising, so only their cost is of interest.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from timing import TIDEGATE, Measured, measure, step_seconds

SCRIPT = Path(__file__).with_name("lightgbm_script.py")
LABEL, TABLES = "label", ("small", "long", "wide")


def resized(source: Path, times: float, target: Path) -> Path:
    if times == 1:
        return source
    table = pd.read_csv(source, dtype=str, keep_default_na=False)
    rows, first = table.head(round(len(table) * times)), table.columns.drop(LABEL)[0]
    for copy in range(max(1, round(times))):
        # Equal rows would stay in one split, and be counted once where rows are sampled.
        own = rows.assign(**{first: np.roll(rows[first], copy)})
        own.to_csv(target, index=False, header=not copy, mode="a")
    return target


def log_loss(config: Path, root: Path, test: Path) -> float:
    measure(TIDEGATE, "predict", config, test, "--root", root, "--out", out := f"{root}.csv")
    scores, actual = pd.read_csv(out), "probability_" + pd.read_csv(test, dtype=str)[LABEL]
    chances = scores.to_numpy()[np.arange(len(actual)), scores.columns.get_indexer(actual)]
    return float(-np.log(chances.astype(float).clip(1e-15)).mean())


@contextlib.contextmanager
def two_busy_processes() -> Iterator[None]:
    spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        yield
    finally:
        for process in spinning:
            process.kill()
            process.wait()


def described(run: Measured) -> str:
    return f"{run.cpu_seconds:.1f} CPU s, {run.seconds:.1f} s, {run.megabytes:,.0f} MB"


def compare(train: Path, test: Path, scratch: Path, settings: list[str], busy: bool) -> None:
    config, overrides = scratch / "config.yaml", [p for each in settings for p in ("--set", each)]
    measure(TIDEGATE, "init", train, "--label", LABEL, "--out", config, *overrides)
    script = json.loads(measure(sys.executable, SCRIPT, train, test).output)
    print(f"  Script: {script['cpu_seconds']:.1f} CPU s, log loss {script['log_loss']:.4f}")
    run = measure(TIDEGATE, "run", config, "--root", scratch / "idle", "--json")
    print(f"  Run: {described(run)}\n    {step_seconds(run)}", flush=True)
    loss = log_loss(config, scratch / "idle", test)
    print(
        f"    {run.cpu_seconds / script['cpu_seconds']:.1f} times the script's CPU; "
        f"log loss {loss:.4f}, {loss / script['log_loss'] - 1:+.1%}",
        flush=True,
    )
    if busy:
        with two_busy_processes():
            crowded = measure(TIDEGATE, "run", config, "--root", scratch / "busy", "--json")
        more = crowded.cpu_seconds / run.cpu_seconds - 1
        print(f"  Beside two busy processes: {described(crowded)}; {more:+.0%} CPU", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--busy", action="store_true")
    parser.add_argument("--rows", nargs="+", type=float, default=[1], metavar="TIMES")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    for name in arguments.tables:
        for times in arguments.rows:
            print(f"{name}, {times:g} times the rows", flush=True)
            folder = arguments.folder.resolve() / name
            with tempfile.TemporaryDirectory() as scratch:
                train = resized(folder / "train.csv", times, Path(scratch, "train.csv"))
                compare(train, folder / "test.csv", Path(scratch), arguments.set, arguments.busy)


if __name__ == "__main__":
    main()
