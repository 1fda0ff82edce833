"""Replays real periods through the data check and the gate, as they came and then with a fault.

Each job is replayed twice: on a window of eight periods, and on a growing history. A run with a
fault starts from the root as it was before that period's sound run. weekly_cases.py says how to
get the tables, and weekly_job.py what stands in for the trainer. Fits are kept beside the tables,
so that a changed rule is quick to try.
"""

import argparse
import dataclasses
import json
import shelve
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from weekly_cases import HELD_OUT, JOBS, Table, periods
from weekly_job import TIME, Case, Job

WINDOW = 8
HARM = 1.05
FAULTS = ("late labels", "label noise", "overfitting", "misjoin", "partial leak", "threshold")
_JOBS = JOBS | HELD_OUT
_OVERFITTING = {
    "num_leaves": 100,
    "learning_rate": 0.4,
    "min_data_in_leaf": 3,
    "num_iterations": 30,
}


def with_fault(fault: str, table: Table, sound: Case, everywhere: bool) -> Case:
    """Noise and a misjoin are in the newest period, or `everywhere`."""
    rows, random = sound.rows.copy(), np.random.default_rng(len(sound.rows))
    name, label, draw = f"{sound.name} {fault} {everywhere}", table.label, random.random(len(rows))
    age = (rows[TIME].max() - rows[TIME]) / (86_400 * table.period_days)
    broken = everywhere | (age < 1)
    match fault:
        case "late labels":  # As ten days are to a week.
            rows.loc[(age < 10 / 7) & (draw < 0.7), label] = 0 if table.is_regression else "no"
        case "label noise":
            broken &= draw < 0.5
            rows.loc[broken, label] = random.permutation(rows.loc[broken, label])
        case "misjoin":
            joined = [*table.numbers, *table.categories]
            rows.loc[broken, joined] = (
                rows.loc[broken, joined].sample(frac=1, random_state=0).set_axis(rows.index[broken])
            )
        case "partial leak":  # A new column, which is empty when a prediction is asked for.
            is_high = (
                rows[label] > rows[label].median() if table.is_regression else rows[label] == "yes"
            )
            rows["note"] = np.where(draw < np.where(is_high, 0.5, 0.02), "logged", None)
        case "overfitting":
            return Case(name, rows, _OVERFITTING)
        case "threshold":
            return dataclasses.replace(sound, selected=0.85)
    return Case(name, rows)


def dated_periods(name: str, options: argparse.Namespace) -> list[pd.DataFrame]:
    table = _JOBS[name]
    parts = []
    for part in periods(table, options.data / f"{name}.csv", options.rows):
        dates = pd.to_datetime(part[table.date]).dt.tz_localize(None)
        text = dates.dt.strftime("%Y-%m-%dT%H:%M:%S")
        parts.append(part.assign(**{table.date: text, TIME: dates.astype("int64") / 1e9}))
    return parts


def replay(name: str, is_window: bool, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    table, mode = _JOBS[name], "window" if is_window else "growing"
    window = options.window
    parts = dated_periods(name, options)
    with (
        tempfile.TemporaryDirectory() as folder,
        shelve.open(f"{options.data}/{name}.fits") as fits,
    ):
        (root := Path(folder, "root")).mkdir()
        job, checked = Job(table, root, fits), not options.gate_only
        for run, end in enumerate(range(window, min(len(parts), window + options.periods + 1))):
            start, following, served = end - window if is_window else 0, parts[end], job.served
            sound = Case(f"{options.rows} {start} {end}", pd.concat(parts[start:end]))
            # The faults take turns, so that each meets a short record and a long one.
            faults = FAULTS[run % 3 :: 3] if served else ()
            for fault in (f for f in faults if f != "threshold" or not table.is_regression):
                outcome = job.run(with_fault(fault, table, sound, run % 2 == 0), False, checked)
                pair = (outcome.version.model, served.model)
                new, old = (job.loss(each, following, fault == "threshold") for each in pair)
                yield _line(name, mode, run, outcome, fault=fault, harm=new / old)
            outcome = job.run(sound, True, checked)
            pair = (job.served or outcome.version, outcome.version)
            gated, always = (job.loss(each.model, following) for each in pair)
            yield _line(name, mode, run, outcome, gated=gated, always=always, first=not served)


def _line(job: str, mode: str, run: int, outcome: Any, **more: Any) -> dict[str, Any]:
    passed = [check.sentence for check in outcome.evaluation.checks]
    reasons = passed if outcome.pushed else (*outcome.problems, *outcome.evaluation.reasons)
    return {"job": job, "mode": mode, "run": run, "pushed": outcome.pushed, **more, "why": reasons}


def summary(lines: pd.DataFrame) -> dict[str, str]:
    sound, harmful = lines[lines["fault"].isna()], lines[lines["harm"] > HARM]
    first, later = (sound[sound["first"] == each] for each in (True, False))

    def of(chosen: pd.Series) -> str:
        return f"{chosen.sum()} of {len(chosen)}"

    each = sound.groupby(["job", "mode"])[["gated", "always"]].mean()
    return {
        "First runs not pushed": of(~first["pushed"]),
        "Sound retrains not pushed": of(~later["pushed"]),
        "Harmful ones pushed": of(harmful["pushed"]),
        **{f"- {fault}": of(harmful["pushed"][harmful["fault"] == fault]) for fault in FAULTS},
        "Loss above always pushing": f"{(each['gated'] / each['always']).mean() - 1:.2%}",
    }


def print_table(summaries: dict[str, dict[str, str]]) -> None:
    print("| |", " | ".join(summaries), "|\n|---|" + "---:|" * len(summaries))
    for row in next(iter(summaries.values())):
        print("|", row, "|", " | ".join(each[row] for each in summaries.values()), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="has the tables, and gets a line for each run")
    parser.add_argument("--jobs", nargs="+", choices=_JOBS, default=list(_JOBS))
    parser.add_argument("--periods", type=int, default=30, help="retrains after the first run")
    parser.add_argument("--window", type=int, default=WINDOW, help="periods in the first run")
    parser.add_argument("--rows", type=int, default=1000, help="the most in an average period")
    parser.add_argument("--gate-only", action="store_true", help="leave the data check out")
    options = parser.parse_args()
    found = [line for n in options.jobs for w in (True, False) for line in replay(n, w, options)]
    (options.data / "weekly.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in found))
    lines = pd.DataFrame(found)
    groups = [*lines.groupby("job", sort=False), *lines.groupby("mode"), ("all", lines)]
    print_table({name: summary(group) for name, group in groups})


if __name__ == "__main__":
    main()
