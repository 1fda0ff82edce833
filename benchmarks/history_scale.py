"""The CPU time and the peak memory of the History step, on Beam's local runner.

    python benchmarks/history_scale.py FOLDER [--events 10000000 100000000]

Each log is a CSV file of a year's orders in order of time, with 400 events for each customer.
Weekly snapshots then give a row for every ten events. The step makes 30 aggregates and a label.
"""

import argparse
import functools
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from timing import measure

_EVENTS_EACH, _BLOCK, _YEAR = 400, 1_000_000, 365 * 86_400
_WINDOWS = ["7d", "28d", "84d", "all"]
AGGREGATES = {
    **dict.fromkeys(["count()", "active_days()", "sum(amount)", "mean(amount)"], _WINDOWS),
    **dict.fromkeys(["mean_gap()", "max_gap()", "max(amount)", "sum(items)"], _WINDOWS[2:]),
    **dict.fromkeys(['share(shop == "web")', "mean(items)"], _WINDOWS[1:3]),
    **dict.fromkeys(["days_since_last()", "last(amount)"], "all"),
}


def write_log(path: Path, events: int) -> None:
    random, blocks = np.random.default_rng(0), -(-events // _BLOCK)
    with open(path, "wb") as file:
        for block in range(blocks):
            size = events // blocks
            seconds = np.sort(block + random.random(size)) * _YEAR / blocks + 1_704_067_200
            columns = {
                "customer": random.integers(events // _EVENTS_EACH, size=size),
                "at": seconds.astype("datetime64[s]"),
                "amount": random.lognormal(3, 1, size).round(2),
                "items": random.integers(1, 9, size),
                "shop": random.choice(["web", "town", "phone"], size),
            }
            csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=not block))


def step(log: str, folder: str) -> None:
    """What the component executes. Only TFX's launcher is left out."""
    import apache_beam as beam

    from tidegate.components import history
    from tidegate.config import loading
    from tidegate.dataset.history.settings import HistorySettings

    data = {"train": log, "entity": "customer", "time": "at", "predict": "count() == 0"}
    data |= {"horizon": "14d", "every": "7d", "active": "84d"}
    tree = {"name": "scale", "data": data, "related": {"orders": {"aggregates": AGGREGATES}}}
    pipelines = functools.partial(beam.Pipeline, argv=["--runner=FnApiRunner"])
    each = functools.partial(history.on_beam, pipelines, folder)
    made = HistorySettings.for_training(loading.from_tree(tree)).make(folder, each)
    print(f"{made.rows:,} rows of {len(made.columns)} columns", end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, nargs="+", default=[10_000_000, 100_000_000])
    parser.add_argument("--step", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.step:
        step(given.step, str(given.folder))
        return
    given.folder.mkdir(parents=True, exist_ok=True)
    for events in given.events:
        log, out = given.folder / "log.csv", given.folder / "rows"
        write_log(log, events)
        took = measure(sys.executable, __file__, out, "--step", log)
        cost = f"{took.cpu_seconds:.0f} CPU s, {took.megabytes:,.0f} MB"
        print(f"{events:,} events, {took.output}: {cost}", flush=True)
        log.unlink()
        shutil.rmtree(out)


if __name__ == "__main__":
    main()
