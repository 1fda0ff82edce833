"""Replays real periods through the monitor's rules, as they came and then with a fault.

A job retrains after each period, on a window or on a growing history, and the version in service is
judged on the next. weekly_cases.py says how to get the tables, and weekly_job.py what stands in for
the trainer.
"""

import argparse
import dataclasses
import shelve
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import weekly
from weekly_cases import JOBS, Table
from weekly_job import Case, Job, Run, Version, stored

from tidegate import files
from tidegate.checks.inputs import check_input
from tidegate.columns.profiles import Profile
from tidegate.columns.summary import Profiler
from tidegate.config import Drift, Gate
from tidegate.evaluation.monitor import measuring, past, status
from tidegate.evaluation.monitor.quality import Quality
from tidegate.records.dataset import Column
from tidegate.records.findings import Findings
from tidegate.records.manifest import STATISTICS_FILE
from tidegate.records.monitoring import Histogram, Monitoring

_DRAWS = 10


class Watched:
    """What `monitor` does with a version, short of reading files and loading an export."""

    def __init__(self, run: Run, served: Version, root: Path) -> None:
        self.run, self.served, self.root = run, served, str(root)
        described = {"task": run.dataset.task, "columns": run.dataset.columns}
        self.manifest = run.manifest.model_copy(update=described)
        self.manifest.save(self.root)
        files.write(str(root / STATISTICS_FILE), served.statistics.SerializeToString())

    def checked(self, found: dict[str, Profile]) -> Findings:
        return check_input(self.root, found, Drift(), self.root, self.run.table.label)

    def judged(self, rows: pd.DataFrame, findings: Findings, labelled: bool = True) -> Monitoring:
        run, release, target = self.run, self.served.reference, self.run.target
        gate, scores = Gate().for_task(target.task), run.scores(self.served.model, rows)
        measures = measuring.Measures(len(rows), len(rows) * labelled)
        if labelled:
            answers = run.labels.mark(scores, stored(rows[run.table.label]), self.manifest)
            measures = dataclasses.replace(
                measures,
                measured=Quality.measured(answers, run.labels),
                released_errors=measuring.released_errors(run.labels, answers, release),
            )
        elif target.estimated:
            again = run.scores(self.served.model, pd.concat([rows] * _DRAWS))
            drawn = target.sample_labels(again, self.manifest, release, np.random.default_rng(0))
            answers, names = run.labels.mark(again, drawn, self.manifest), target.estimated
            estimated = Quality.estimated(answers, run.labels, len(rows), [*names, gate.metric])
            measures = dataclasses.replace(measures, estimated=estimated)
        said = target.scalar_predictions(scores, self.manifest, release)
        now = Histogram.of(said, release.predictions.edges)
        version = status.Version(self.manifest, release, past.usual_periods(self.served.record), {})
        measures = dataclasses.replace(measures, predictions=now)
        return status.decide(gate, Drift(), version, measures, findings)


def profiled(rows: pd.DataFrame, columns: list[Column]) -> dict[str, Profile]:
    profiler = Profiler(columns)
    arrays = [
        pa.array(
            rows[c.name], pa.float64() if c.type == "number" else pa.string(), from_pandas=True
        )
        for c in columns
    ]
    profiler.add(pa.record_batch(arrays, [column.name for column in columns]))
    return profiler.profiles()


def label_faults(table: Table, rows: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """In a regression, a positive is a label above the median, and a lost one reads 0."""
    random, label = np.random.default_rng(0), rows[table.label]
    is_positive = label > label.median() if table.is_regression else label == "yes"
    lost = is_positive & (random.random(len(rows)) < 0.7)
    yield "lost", label.mask(lost, 0 if table.is_regression else "no")
    shuffled, half = label.copy(), random.random(len(rows)) < 0.5
    shuffled[half] = random.permutation(label[half])
    yield "shuffled", shuffled


def column_faults(values: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    if values.dtype != object:
        yield "moved", values + values.std()
        yield "broken", values * 100
        return
    second = values.value_counts().index[:2][-1]
    yield "moved", values.mask(np.random.default_rng(0).random(len(values)) < 0.4, second)
    yield "broken", values.str.swapcase()


def cases(watched: Watched, rows: pd.DataFrame, turn: int) -> Iterator[tuple[str, Any]]:
    table, columns = watched.run.table, watched.run.dataset.described_columns
    findings = watched.checked(found := profiled(rows, columns))
    seen = watched.judged(rows, findings)
    yield from (("untouched", seen.status), ("why", seen.reasons))
    features = {name: profile for name, profile in found.items() if name != table.label}
    blind = watched.judged(rows, watched.checked(features), labelled=False)
    yield from (("unlabelled", blind.status), ("why unlabelled", blind.reasons))
    if estimated := blind.figures.estimated:
        yield "error", abs(estimated["accuracy"] - seen.metrics["accuracy"])
    for fault, label in label_faults(table, rows):
        yield fault, watched.judged(rows.assign(**{table.label: label}), findings).status
    names = [*table.numbers, *table.categories]
    column = next(each for each in columns if each.name == names[turn % len(names)])
    for fault, values in column_faults(rows[column.name]):
        after = watched.checked(found | profiled(values.to_frame(), [column]))
        yield fault, any(any(c.severity()) for c in after.columns if c.name == column.name)


def replay(name: str, mode: str, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    table, parts = JOBS[name], weekly.dated_periods(name, options)
    with tempfile.TemporaryDirectory() as root, shelve.open(f"{options.data}/{name}.fits") as fits:
        job = Job(table, Path(root), fits)
        job.measures_drift = True
        for end in range(weekly.WINDOW, min(len(parts), weekly.WINDOW + options.periods)):
            start = end - weekly.WINDOW if mode == "window" else 0
            case = Case(f"{options.rows} {start} {end}", pd.concat(parts[start:end]))
            job.run(case, keep=True, check_data=True)
            if job.served:
                watched = Watched(Run(table, case, fits), job.served, Path(root))
                found = dict(cases(watched, parts[end], end))
                yield {"job": name, "mode": mode, "period": end, **found}


def summary(lines: pd.DataFrame) -> dict[str, str]:
    def of(chosen: pd.Series) -> str:
        return f"{chosen.sum()} of {len(chosen)}"

    error = lines.get("error", pd.Series(dtype=float)).mean()
    return {
        "Untouched: not `healthy`": of(lines["untouched"] != "healthy"),
        "Untouched: `degraded`": of(lines["untouched"] == "degraded"),
        "Untouched, without labels: not `healthy`": of(lines["unlabelled"] != "healthy"),
        "70% of the positives lost: `degraded`": of(lines["lost"] == "degraded"),
        "Half of the labels shuffled: `degraded`": of(lines["shuffled"] == "degraded"),
        "One column moved: named": of(lines["moved"]),
        "One column broken: named": of(lines["broken"]),
        "Mean error of the estimated accuracy": "" if np.isnan(error) else f"{error:.3f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="has the tables, and gets a line for each period")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--periods", type=int, default=30)
    parser.add_argument("--rows", type=int, default=1000, help="the most in an average period")
    options, modes = parser.parse_args(), ("window", "growing")
    found = []
    for name in options.jobs:
        found.append(pd.DataFrame(line for mode in modes for line in replay(name, mode, options)))
        found[-1].to_json(options.data / f"monitor {name}.jsonl", orient="records", lines=True)
    lines = pd.concat(found)
    groups = [*lines.groupby("job", sort=False), *lines.groupby("mode"), ("all", lines)]
    weekly.print_table({name: summary(group) for name, group in groups})


if __name__ == "__main__":
    main()
