"""Forecasts the sets that forecast_peers.py wrote, and scores them beside the peers' forecasts.

    python benchmarks/forecasts.py FOLDER SET ...
    python benchmarks/forecasts.py FOLDER --speed 3000

MASE divides each error by its series' mean seasonal naive error over all of its past. `--speed`
times `init` and `run` on so many made-up weekly series of three years.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from timing import TIDEGATE, Measured, measure

MODELS = ("naive", "mlforecast", "AutoETS", "prediction")


def trained(folder: Path, *flags: object) -> list[Measured]:
    shutil.rmtree(folder / "root", ignore_errors=True)
    (config := folder / "job.yaml").unlink(missing_ok=True)
    return [
        measure(TIDEGATE, "init", folder / "past.csv", *flags, "--out", config),
        measure(TIDEGATE, "run", config, "--root", folder / "root"),
    ]


def score(folder: Path) -> str:
    facts, out = json.loads((folder / "set.json").read_text()), folder / "forecasts.csv"
    flags = "--label", "y", "--entity", "unique_id", "--time", "ds", "--forecast", facts["steps"]
    seconds = sum(each.cpu_seconds for each in trained(folder, *flags))
    job = folder / "job.yaml", folder / "past.csv", "--root", folder / "root"
    measure(TIDEGATE, "predict", *job, "--out", out)

    season, past = facts["season"], pd.read_csv(folder / "past.csv").groupby("unique_id").y
    rows = pd.read_csv(folder / "future.csv").merge(pd.read_csv(out), "left", validate="1:1")
    last = past.apply(lambda y: y.to_numpy()[-season:])
    steps = rows.sort_values("ds").groupby("unique_id").cumcount()[rows.index]
    rows["naive"] = [last[n][step % season] for n, step in zip(rows.unique_id, steps, strict=True)]
    scale = rows.unique_id.map(past.apply(lambda y: y.diff(season).abs().mean()))
    mase = (f"{(abs(rows[each] - rows.y) / scale).mean(skipna=False):.3f}" for each in MODELS)
    covered = rows.y.between(rows.low, rows.high)
    size = pd.qcut(rows.unique_id.map(past.mean()), 3, labels=False)
    shares = covered.mean(), covered[size == 0].mean(), covered[size == 2].mean()
    cells = folder.name, past.ngroups, *mase, *(f"{each:.1%}" for each in shares), f"{seconds:.0f}"
    return "| " + " | ".join(map(str, cells)) + " |"


def speed(folder: Path, series: int) -> str:
    random, weeks = np.random.default_rng(0), pd.date_range("2021-01-04", periods=156, freq="7D")
    shape = series, len(weeks)
    season = np.sin(2 * np.pi * (np.arange(len(weeks)) / 52 + random.random((series, 1))))
    promoted = random.random(shape) < 0.1
    drift = random.normal(0, 0.02, shape).cumsum(axis=1)
    means = np.exp(random.normal(3, 1.5, (series, 1)) + 0.3 * season + 0.4 * promoted + drift)
    numbers = np.arange(series).repeat(len(weeks))
    table = {"store": numbers // 100, "item": numbers % 100, "week": np.tile(weeks, series)}
    table |= {"promoted": promoted.ravel(), "units": random.poisson(means).ravel()}
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(table).to_csv(folder / "past.csv", index=False)
    flags = "--label", "units", "--entity", "store", "--entity", "item", "--time", "week"
    init, run = trained(folder, *flags, "--forecast", 8)
    seconds, megabytes = init.cpu_seconds + run.cpu_seconds, max(init.megabytes, run.megabytes)
    return f"{run.output}\n{series:,} series: {seconds:.0f} CPU seconds, {megabytes:,.0f} MB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--speed", type=int)
    given = parser.parse_args()
    if given.speed:
        print(speed(given.folder / "speed", given.speed))
    if given.sets:
        print("| Set | Series | Naive | mlforecast | AutoETS | Ours | Held | Small | Large | s |")
    for name in given.sets:
        print(score(given.folder / name), flush=True)
