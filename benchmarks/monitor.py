"""Watches models through real periods: as they came, broken, and with only their mix moved.

weekly_cases.py says how to get the tables. Each gets the config that `init` writes.
"""

import argparse
import contextlib
import itertools
import json
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import monitor_steps
import numpy as np
import pandas as pd
import weekly
from weekly_cases import BREAKAGES, TABLES, Table, broken, periods

from tidegate.config import loading
from tidegate.defaults import init
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.root import Root
from tidegate.pipeline.runner import local
from tidegate.records.monitoring import Monitoring

Line = dict[str, Any]

_STATIONARY_ROWS = 6000


class Service:
    """One job and its root."""

    def __init__(self, folder: Path, table: Table, rows: pd.DataFrame, sets: list[str]) -> None:
        folder.mkdir(parents=True)
        rows.to_csv(folder / "data.csv", index=False)
        job = folder / "job.yaml"
        job.write_text(init.draft_config(str(folder / "data.csv"), label=table.label, out=job).text)
        self.folder, self.label, self.config = folder, table.label, loading.load(str(job), sets)
        self.root = Root.of(self.config, str(folder / "root"))
        self.sizes: list[int] = []

    def release(self, rows: pd.DataFrame) -> None:
        rows.to_csv(self.folder / "data.csv", index=False)
        flags = Flags(accept_data_changes=True, skip_comparison=True)
        result = local.run(Job(self.config, self.root, flags))
        print(result.status, *result.reasons, flush=True)
        self.export = result.export

    def monitor(self, rows: pd.DataFrame) -> Monitoring:
        rows.to_csv(path := self.folder / "input.csv", index=False)
        return monitor_steps.judge(Job(self.config, self.root, input=str(path)), self.sizes[-8:])

    def unlabelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.drop(columns=self.label)

    def held(self, result: Monitoring, everyone: pd.DataFrame) -> bool:
        """By scikit-learn, on all the rows that the input was drawn from."""
        truth = weekly.scores_on(self.export, everyone, self.label)
        gate = self.config.gate
        drops = (result.figures.at_release[name] - truth[name] for name in (gate.metric, "auc"))
        return all(drop <= gate.max_regression for drop in drops)


def in_time(table: Table, file: Path, folder: Path, options: argparse.Namespace) -> Iterator[Line]:
    """A release every few periods. `monitor` sees at most half of a period's rows."""
    whole = periods(table, file, most_rows=10**9)
    share = min(0.5, options.rows / np.mean([len(part) for part in whole]))
    seen = [part.sample(frac=share, random_state=1).sort_index() for part in whole]
    learnt, first = periods(table, file, options.rows), weekly.WINDOW
    service = Service(folder, table, pd.concat(learnt[:first]), options.set)
    # Not before there are three inputs that a short one could be compared with.
    cases = [(kind, turn) for turn in range(options.turns) for kind in BREAKAGES]
    due = np.linspace(first + 3, first + options.periods - 1, len(cases)).round()
    for period in range(first, first + options.periods):
        if (period - first) % options.every == 0:
            service.release(pd.concat(learnt[period - first : period]))
        rows = seen[period]
        for kind, turn in (case for case, at in zip(cases, due, strict=True) if at == period):
            yield _injected(service, table, rows, kind, turn) | {"period": period}
        without = service.monitor(service.unlabelled(rows))
        labelled = service.monitor(rows)
        service.sizes.append(len(rows))
        known = {"period": period, "held": service.held(labelled, whole[period])}
        yield _line(labelled, "labelled", **known)
        yield _line(without, "unlabelled", accuracy=labelled.metrics["accuracy"], **known)


def _injected(service: Service, table: Table, rows: pd.DataFrame, kind: str, turn: int) -> Line:
    """Without labels, which is harder, unless they are what is broken."""
    rows, cause, what = broken(table, [rows], kind, turn)
    of_label = cause == f'"{table.label}"'
    result = service.monitor(rows if of_label else service.unlabelled(rows))
    said = cause in "\n".join([*result.reasons, *result.warnings])
    reported = result.status == "degraded" if of_label else said
    line = _line(result, "injected", kind=kind, what=what, reported=reported)
    if BREAKAGES[kind].column != "label":
        line["called_broken"] = any(
            f'"{c.column}"' == cause and c.broken for c in result.figures.drift
        )
    return line


def stationary(
    table: Table, file: Path, folder: Path, options: argparse.Namespace
) -> Iterator[Line]:
    """Rows of all dates are shuffled, so the label follows from the columns as it did."""
    rows = pd.read_csv(file).drop(columns=table.date).sample(frac=1, random_state=0)
    learnt, pool = rows[:_STATIONARY_ROWS], rows[_STATIONARY_ROWS:]
    service, random = Service(folder, table, learnt, options.set), np.random.default_rng(0)
    service.release(learnt)
    columns = [*table.numbers, *table.categories]
    for period in range(options.periods):
        same = pool.sample(options.rows, random_state=random)
        yield _line(service.monitor(same), "same", period=period)
        column = columns[period % len(columns)]
        weights = _tilt(pool[column], 1 if period % 2 else -1, random)
        mixed = pool.sample(options.rows, weights=weights, random_state=random)
        result = service.monitor(service.unlabelled(mixed))
        accuracy = weekly.scores_on(service.export, mixed, table.label)["accuracy"]
        yield _line(result, "mixed", period=period, what=column, accuracy=accuracy)


def _tilt(column: pd.Series, side: int, random: np.random.Generator) -> pd.Series:
    """One end of a column is 55 times as likely as the other. Categories stand in any order."""
    if column.dtype == object:
        column = column.map({value: random.random() for value in column.unique()})
    return np.exp(4 * side * column.rank(pct=True).fillna(0.5))


def _line(result: Monitoring, case: str, **more: Any) -> Line:
    verdict = result.model_dump(include={"status", "reasons", "metrics"})
    return {"case": case, **more, **verdict, **result.figures.model_dump()}


def summary(results: Iterable[Path]) -> dict[str, str]:
    lines = [json.loads(line) for file in results for line in file.read_text().splitlines()]

    def cases(case: str, **wanted: object) -> list[Line]:
        return [line for line in lines if line["case"] == case and wanted.items() <= line.items()]

    def share(case: str, where: Line | None = None, **counted: object) -> str:
        among = cases(case, **(where or {}))
        return f"{sum(counted.items() <= line.items() for line in among)} of {len(among)}"

    def off_by(case: str, figures: str) -> str:
        pairs = ((line[figures], line["accuracy"]) for line in cases(case) if line["estimated"])
        return f"{np.mean([abs(said['accuracy'] - truth) for said, truth in pairs]):.3f}"

    covered = [
        low <= line["accuracy"] <= high
        for line in cases("mixed")
        if line["estimated"]
        for low, high in [line["estimated_intervals"]["accuracy"]]
    ]
    judged = [line["called_broken"] for line in lines if "called_broken" in line]
    suspect = [any(column["broken"] for column in line["drift"]) for line in cases("labelled")]
    held, fell, degraded = {"held": True}, {"held": False}, {"status": "degraded"}
    return {
        "Quality held, with labels: degraded": share("labelled", held, **degraded),
        "Quality held, without labels: degraded": share("unlabelled", held, **degraded),
        "Quality fell, with labels: degraded": share("labelled", fell, **degraded),
        "Valid, without labels: stopped": share("unlabelled", status="stopped"),
        "Valid, with a column said to look broken": f"{sum(suspect)} of {len(suspect)}",
        "Valid, without labels: error of the estimate": off_by("unlabelled", "estimated"),
        "Breakages reported": share("injected", reported=True),
        "Broken columns called broken, not only moved": f"{sum(judged)} of {len(judged)}",
        "Nothing moved: degraded": share("same", **degraded),
        "Nothing moved: drifted": share("same", status="drifted"),
        "Mix moved: stopped": share("mixed", status="stopped"),
        "Mix moved: error of the estimate": off_by("mixed", "estimated"),
        "Mix moved: error of the figure at release": off_by("mixed", "at_release"),
        "Mix moved: the truth is in the interval": f"{sum(covered)} of {len(covered)}",
    }


REPLAYS = {"in_time": in_time, "stationary": stationary}


def record(name: str, part: str, options: argparse.Namespace) -> None:
    work = options.data / f"monitor-{name}-{part}"
    shutil.rmtree(work, ignore_errors=True)
    with open(f"{work}.jsonl", "w") as out, open(f"{work}.log", "w") as log:
        weekly.load_quietly(log)
        with contextlib.redirect_stdout(log):
            for line in REPLAYS[part](TABLES[name], options.data / f"{name}.csv", work, options):
                print(json.dumps(line), file=out, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="has the tables, and gets the roots and results")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--periods", type=int, default=20)
    parser.add_argument("--every", type=int, default=10, help="periods between two releases")
    parser.add_argument("--turns", type=int, default=1, help="periods for each kind of breakage")
    parser.add_argument("--rows", type=int, default=1500, help="the most in an average period")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--parts", nargs="*", choices=REPLAYS, default=list(REPLAYS))
    options, started = parser.parse_args(), time.monotonic()
    for name, part in itertools.product(options.tables, options.parts):
        record(name, part, options)
    results = {name: options.data.glob(f"monitor-{name}-*.jsonl") for name in options.tables}
    weekly.print_table({name: summary(found) for name, found in results.items()})
    print(f"{time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
