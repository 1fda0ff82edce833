"""Replays real periods through the whole pipeline, as they came and then broken.

Each table gets the config that `init` writes for its first window, and every run goes without a
flag. A broken run starts from a copy of the root as it was before that period's valid run.
weekly_cases.py says how to get the tables.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, roc_auc_score
from weekly_cases import BREAKAGES, TABLES, Table, broken, periods

from tidegate.config import loading
from tidegate.defaults import init
from tidegate.pipeline import process
from tidegate.pipeline.job import Job
from tidegate.pipeline.result import Result
from tidegate.pipeline.root import Root
from tidegate.pipeline.runner import local

WINDOW = 4


def run(folder: Path, root: str, rows: pd.DataFrame, settings: Sequence[str]) -> Result:
    rows.to_csv(folder / "data.csv", index=False)
    # A new column reaches a model only once its user has listed it.
    added = ["features.note=category"] if "note" in rows else []
    config = loading.load(str(folder / "job.yaml"), [*settings, *added])
    process.set_environment(config, str(folder / root))
    return local.run(Job(config, Root.of(config, str(folder / root))))


def scores_on(export: str, rows: pd.DataFrame, label: str) -> dict[str, float]:
    """Through the export's serving signature, as a client would get its answers."""
    from tidegate.scoring import Scorer

    model = Scorer(export)
    columns = {
        column.name: rows[column.name].to_numpy(np.float32)
        if column.type == "number"
        else rows[column.name].fillna("").astype(str).to_numpy(object)
        for column in model.manifest.columns
    }
    scores, yes, actual = model.score(columns), model.manifest.classes.index("yes"), rows[label]
    model.close()
    return {
        "auc": float(roc_auc_score(actual == "yes", scores.probabilities[:, yes])),
        "accuracy": float(accuracy_score(actual == "yes", scores.predicted == yes)),
    }


def replay(
    table: Table, file: Path, folder: Path, options: argparse.Namespace
) -> Iterator[dict[str, Any]]:
    parts = periods(table, file, options.rows)
    pd.concat(parts[:WINDOW]).to_csv(folder / "data.csv", index=False)
    job = folder / "job.yaml"
    job.write_text(init.draft_config(str(folder / "data.csv"), label=table.label, out=job).text)
    # The kinds take turns, so that each meets a short history and a long one.
    cases = [(kind, turn) for turn in range(options.turns) for kind in BREAKAGES]
    for period in range(options.periods + 1):
        window, following = parts[period : period + WINDOW], parts[period + WINDOW]
        for index, (kind, turn) in enumerate(cases):
            if 1 + index * options.periods // len(cases) != period:
                continue
            rows, cause, what = broken(table, window, kind, turn)
            shutil.copytree(folder / "root", folder / "copy")
            result = run(folder, "copy", rows, options.set)
            shutil.rmtree(folder / "copy")
            early = result.status == "stopped" and "Trainer" not in result.seconds
            caught = early and cause in "\n".join(result.reasons)
            yield _line(result, period, kind=kind, what=what, caught=caught)
        result = run(folder, "root", pd.concat(window), options.set)
        pushed = result.export if result.status == "pushed" else None
        next_auc = pushed and scores_on(pushed, following, table.label)["auc"]
        yield _line(result, period, next_auc=next_auc)


def _line(result: Result, period: int, **more: Any) -> dict[str, Any]:
    told = result.model_dump(include={"status", "reasons", "examples", "seconds"})
    return {"period": period, **more, "auc": result.metrics.get("auc"), **told}


def load_quietly(log: TextIO) -> None:
    """Imports TFX, and from here on sends what it prints to the log."""
    os.dup2(log.fileno(), 2)
    with process.heavy_imports():
        os.environ["NO_GCE_CHECK"] = "true"
        import tidegate.pipeline.dag  # noqa: F401


def record(name: str, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder, open(options.data / f"{name}.jsonl", "w") as out:
        with open(options.data / f"{name}.log", "w") as log:
            load_quietly(log)
        for line in replay(TABLES[name], options.data / f"{name}.csv", Path(folder), options):
            print(json.dumps(line), file=out, flush=True)


def summary(file: Path) -> dict[str, str]:
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    valid = [line for line in lines if "kind" not in line]
    injected = [line for line in lines if "kind" in line]
    scored = [(line["auc"], line["next_auc"]) for line in valid if line["next_auc"]]
    gate, following = np.array(scored).T

    def ended(runs: list[dict[str, Any]], *statuses: str) -> str:
        return f"{sum(line['status'] in statuses for line in runs)} of {len(runs)}"

    for line in lines:
        if not line.get("caught", line["status"] in ("pushed", "refused")):
            said = [line.get("kind", "valid"), line.get("what", ""), line["status"]]
            print(file.stem, line["period"], *said, *line["reasons"][:1])
    return {
        "Valid retrains that stopped or failed": ended(valid[1:], "stopped", "failed"),
        "Valid retrains that the gate refused": ended(valid[1:], "refused"),
        "Broken runs stopped before training, naming the cause": (
            f"{sum(line['caught'] for line in injected)} of {len(injected)}"
        ),
        "Broken runs pushed": ended(injected, "pushed"),
        "The gate's AUC, mean over the pushed models": f"{gate.mean():.3f}",
        "Their AUC on the next period": f"{following.mean():.3f}",
        "Mean gap in a single period": f"{np.abs(gate - following).mean():.3f}",
    }


def print_table(summaries: dict[str, dict[str, str]]) -> None:
    print("| |", " | ".join(summaries), "|\n|---|" + "---:|" * len(summaries))
    for row in next(iter(summaries.values())):
        print("|", row, "|", " | ".join(each[row] for each in summaries.values()), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="has the tables, and gets a line for each run")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--periods", type=int, default=20, help="retrains after the first run")
    parser.add_argument("--turns", type=int, default=3, help="periods for each kind of breakage")
    parser.add_argument("--rows", type=int, default=1500, help="the most in an average period")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options, started = parser.parse_args(), time.monotonic()
    with ProcessPoolExecutor(len(options.tables), multiprocessing.get_context("spawn")) as pool:
        list(pool.map(record, options.tables, [options] * len(options.tables)))

    print_table({name: summary(options.data / f"{name}.jsonl") for name in options.tables})
    print(f"{time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
