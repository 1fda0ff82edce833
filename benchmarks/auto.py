"""What `model.name: auto` costs on census: in training, with noise, at scale, and in serving.

    python benchmarks/auto.py FOLDER [--only census noise rows]

Run nothing else meanwhile. The noise is shuffled copies of the features. The long table is the
census rows a hundred times over, which invites memorising, so only its cost is of interest.
"""

import argparse
import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import speed
from speed import NO_FLOOR, Case

AUTO = "model.name=auto"
_BATCH, _SINGLE_ROWS = 256, 300


def census(folder: Path) -> Iterator[Case]:
    yield "Census, wide_deep", speed.run(folder / "wide_deep")
    yield "Census, auto", speed.run(folder / "auto", AUTO)
    print(serving(folder / "auto/serving/1", speed.people("eval")), flush=True)


def noise(folder: Path) -> Iterator[Case]:
    names, random = list(speed.CENSUS.features), np.random.default_rng(0)
    copies = {f"noise{n}": names[n % len(names)] for n in range(285)}
    settings = [f"features.{new}={speed.CENSUS.features[old].type}" for new, old in copies.items()]
    for split in ("train", "eval"):
        table = speed.people(split)
        extra = pd.DataFrame({new: random.permutation(table[old]) for new, old in copies.items()})
        table.join(extra).to_csv(path := folder / f"{split}.csv", index=False)
        settings.append(f"data.{split}={path}")
    yield "285 columns of noise", speed.run(folder / "root", AUTO, *settings, "data.columns=null")


def rows(folder: Path) -> Iterator[Case]:
    table, times = speed.people("train"), 100
    with open(path := folder / "rows.csv", "w") as file:
        for copy in range(times):
            table.assign(fnlwgt=table.fnlwgt + copy).to_csv(file, index=False, header=False)
    run = speed.run(folder / "root", AUTO, f"data.train={path}", NO_FLOOR)
    yield f"{times * len(table):,} rows", run


def serving(export: Path, table: pd.DataFrame) -> str:
    """The export's size, its rate in batches, and the median time of one row."""
    from tidegate.scoring import Scorer

    model = Scorer(str(export))
    columns = {
        name: np.array(cells, np.float32)
        if column.type == "number"
        else cells.fillna("").astype(str).to_numpy(object)
        for column in model.manifest.columns
        for name, cells in table[[column.name]].items()
    }

    def seconds(start: int, size: int) -> float:
        batch = {name: cells[start : start + size] for name, cells in columns.items()}
        began = time.perf_counter()
        model.score(batch)
        return time.perf_counter() - began

    latency = np.median([seconds(row, 1) for row in range(_SINGLE_ROWS)])
    began = time.process_time()
    for start in range(0, len(table), _BATCH):
        seconds(start, _BATCH)
    rate = len(table) / (time.process_time() - began)
    size = sum(file.stat().st_size for file in export.rglob("*"))
    return f"{size / 1e6:.1f} MB, {rate:,.0f} rows a CPU second, one row in {latency * 1e3:.1f} ms"


def main() -> None:
    groups = {group.__name__: group for group in (census, noise, rows)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="*", choices=groups, default=list(groups))
    arguments = parser.parse_args()
    for group in arguments.only:
        shutil.rmtree(folder := arguments.folder.resolve() / group, ignore_errors=True)
        folder.mkdir(parents=True)
        for name, run in groups[group](folder):
            metrics = json.loads(run.output)["metrics"]
            print(
                f"{name}: {run.seconds:.0f} s, {run.cpu_seconds:.0f} CPU s, "
                f"{run.megabytes:,.0f} MB, accuracy {metrics['accuracy']:.4f}, "
                f"AUC {metrics['auc']:.4f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
