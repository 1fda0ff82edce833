"""How often the rules for broken columns take a season for a fault, and how often they miss one.

It calls the rules on the columns of real periods, and trains nothing. weekly_cases.py says how to
get the tables.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from tensorflow_metadata.proto.v0.schema_pb2 import Schema
from weekly import print_table
from weekly_cases import BREAKAGES, TABLES, Table, periods

from tidegate.checks import column_faults
from tidegate.checks.history import DataHistory, PastRun
from tidegate.checks.review import Review, Rules
from tidegate.columns.profiles import Profile
from tidegate.columns.summary import Profiler
from tidegate.config import Drift
from tidegate.records.dataset import Column, Dataset, DateSpan, Split

WINDOW = 4

Outcome = tuple[str, list[str]]
"""The line of the result that a case counts in, and what was found broken in it."""


class Replay:
    def __init__(self, table: Table, parts: list[pd.DataFrame]) -> None:
        self.table, self.parts = table, parts
        self.columns = [
            Column(name=name, type="category" if values.dtype == object else "number")
            for name, values in parts[0].drop(columns=[table.date, table.label]).items()
        ]

    def profiles(self, rows: pd.DataFrame, only: str | None) -> dict[str, Profile]:
        chosen = [column for column in self.columns if only in (None, column.name)]
        types = {c.name: pa.float64() if c.type == "number" else pa.string() for c in chosen}
        profiler = Profiler(chosen)
        profiler.add(pa.RecordBatch.from_pandas(rows, pa.schema(types), preserve_index=False))
        return profiler.profiles()

    def as_run(self, rows: pd.DataFrame, by_date: bool, only: str | None = None) -> PastRun:
        ordered = rows if by_date else rows.sample(frac=1, random_state=0)
        first, second = (round(share * len(rows)) for share in (0.72, 0.8))
        cuts: dict[Split, pd.DataFrame] = {
            "train": ordered[:first],
            "validation": ordered[first:second],
            "eval": ordered[second:],
        }
        splits = {
            split: {name: found.outline() for name, found in self.profiles(part, only).items()}
            for split, part in cuts.items()
        }
        return PastRun(label=self.table.label, splits=splits)

    def broken(self, rows: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
        for kind, breakage in BREAKAGES.items():
            for name in getattr(self.table, breakage.column) if breakage.column != "label" else ():
                yield kind, name, breakage.apply(rows, name)

    def in_input(self, rows: pd.DataFrame, past: PastRun, only: str | None = None) -> list[str]:
        history, found = DataHistory(runs=(past,)), self.profiles(rows, only)
        faults = (
            column_faults.input_fault(
                c, found[c.name].outline(), history.column(c.name), exempt=False
            )
            for c in self.columns
            if c.name in found
        )
        return list(filter(None, faults))

    def in_run(self, rows: pd.DataFrame, history: DataHistory, only: str | None) -> list[str]:
        train = self.profiles(rows[: round(0.72 * len(rows))], only)
        dataset = Dataset(
            kind="table",
            label=self.table.label,
            columns=tuple(column for column in self.columns if column.name in train),
            counts={},
            dates=DateSpan(column=self.table.date, first="", last=""),
        )
        drift = Drift(columns={self.table.label: "off"})
        rules = Rules(schema_path="", drift=drift, held_out_by_design=True)
        review, today = Review(Schema()), self.as_run(rows, True, only)
        column_faults.check(review, dataset, train, (), today, history, rules)
        return [problem.sentence for problem in review.problems]

    def inputs(self) -> Iterator[Outcome]:
        """A model of 4 or 12 periods meets each of the next six, whole and by its first day."""
        for length in (WINDOW, 3 * WINDOW):
            for end in range(length, len(self.parts) - 6, 3):
                trained = pd.concat(self.parts[end - length : end])
                for by_date in (True, False):
                    past = self.as_run(trained, by_date)
                    cut = f"split {'by date' if by_date else 'at random'}"
                    for rows in self.parts[end : end + 6]:
                        day = rows[self.table.date].str[:10]
                        yield f"Sound periods, {cut}", self.in_input(rows, past)
                        if len(first_day := rows[day == day.min()]) >= 10:
                            yield f"Sound days, {cut}", self.in_input(first_day, past)
                    for kind, name, rows in self.broken(self.parts[end]) if by_date else ():
                        yield f"Input: {kind}", self.in_input(rows, past, name)

    def runs(self) -> Iterator[Outcome]:
        """Each window is a first run, a second, and a later one. Faults are in its last period."""
        history = DataHistory()
        for end in range(WINDOW, len(self.parts) + 1):
            *older, newest = self.parts[end - WINDOW : end]
            sound = pd.concat([*older, newest])
            pasts = {"first": DataHistory()}
            if history.runs:
                pasts |= {"second": DataHistory(runs=history.runs[-1:]), "later": history}
            for which, past in pasts.items():
                yield f"Sound {which} runs", self.in_run(sound, past, None)
                for kind, name, rows in self.broken(newest) if end % 3 == 0 else ():
                    if which != "second":
                        found = self.in_run(pd.concat([*older, rows]), past, name)
                        yield f"{which.capitalize()} run: {kind}", found
            history = history.including(self.as_run(sound, by_date=True), [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="has the tables")
    parser.add_argument("--verbose", action="store_true", help="print each false alarm")
    options, summaries = parser.parse_args(), {}
    for name, table in TABLES.items():
        replay = Replay(table, periods(table, options.data / f"{name}.csv", most_rows=1500))
        alarms = defaultdict(list)
        for line, found in (*replay.inputs(), *replay.runs()):
            alarms[line].append(bool(found))
            for said in found if options.verbose and line.startswith("Sound") else ():
                print(name, line, said, sep=": ")
        summaries[name] = {line: f"{np.sum(a)} of {len(a)}" for line, a in sorted(alarms.items())}
    print_table(summaries)


if __name__ == "__main__":
    main()
