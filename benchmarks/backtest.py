"""The share of a run's CPU time that the backtest takes: in a first run, and in the next.

It runs the whole pipeline on the config that `init` writes. weekly_cases.py says how to get the
tables.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import timing
from weekly_cases import JOBS, periods


def timed_run(log: Path) -> None:
    """`tidegate`, which also writes how many CPU seconds went into the record of periods."""
    from tidegate.evaluation.gate import new_rows
    from tidegate.pipeline.cli.commands import main

    judge = new_rows.judge

    def timed(*arguments):
        start = time.process_time()
        found = judge(*arguments)
        log.write_text(str(time.process_time() - start))
        return found

    new_rows.judge = timed
    main()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="has the tables")
    parser.add_argument("--job", choices=JOBS, default="flights")
    parser.add_argument("--periods", type=int, default=16, help="in the first run")
    parser.add_argument("--rows", type=int, default=1000, help="the most in an average period")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    table = JOBS[options.job]
    parts = periods(table, options.data / f"{options.job}.csv", options.rows)
    sets = [word for setting in options.set for word in ("--set", setting)]
    with tempfile.TemporaryDirectory() as folder:
        data, job, root, log = (Path(folder, n) for n in ("data.csv", "job.yaml", "root", "log"))
        for name, end in (("First run", options.periods), ("Next run", options.periods + 1)):
            (rows := pd.concat(parts[:end])).to_csv(data, index=False)
            if not job.exists():
                timing.measure(timing.TIDEGATE, "init", data, "--label", table.label, "--out", job)
            run = timing.measure(sys.executable, __file__, log, "run", job, "--root", root, *sets)
            spent = float(log.read_text())
            print(
                f"{name}, {len(rows):,} rows: {run.cpu_seconds:.1f} CPU s, {run.megabytes:.0f} MB. "
                f"The backtest's {spent:.2f} s added {spent / (run.cpu_seconds - spent):.1%}."
            )


if __name__ == "__main__":
    if sys.argv[2:3] == ["run"]:
        timed_run(Path(sys.argv.pop(1)))
    else:
        main()
