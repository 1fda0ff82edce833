"""Measures the data check's false alarms and its catches on random samples of the census table.

For each size, pairs of disjoint samples are drawn. The first of a pair stands for the version in
service; the second is checked as it is, and then with each number column multiplied by 100.
"""

import argparse
import os
import tempfile
from collections import Counter
from collections.abc import Mapping
from importlib import resources

import numpy as np
import pandas as pd
import pyarrow as pa
import yaml

from tidegate.checks import schemas
from tidegate.checks.check import Evidence, check
from tidegate.checks.internals import Summarise
from tidegate.checks.review import Rules
from tidegate.columns.profiles import Statistics
from tidegate.records.dataset import Column, Dataset, Split


def census() -> tuple[pd.DataFrame, list[Column], str]:
    folder = resources.files("tidegate.data")
    preset = yaml.safe_load(folder.joinpath("census.yaml").read_text())
    data = preset["data"]
    table = pd.read_csv(
        str(folder / data["train"]), names=data["columns"], skipinitialspace=True, na_values="?"
    )
    table = table.astype(dict.fromkeys(table.select_dtypes("number"), float))
    label = data["label"]
    types = {name: "category" if table[name].dtype == object else "number" for name in table}
    return table, [Column(name=name, type=types[name]) for name in table if name != label], label


def summarised(table: pd.DataFrame) -> Statistics:
    arrays = {
        name: pa.array(
            [None if value is np.nan else [value] for value in values],
            pa.large_list(pa.large_binary() if values.dtype == object else pa.float32()),
        )
        for name, values in table.items()
    }
    summarise = Summarise()
    partial = summarise.add_input(
        summarise.create_accumulator(), pa.RecordBatch.from_pydict(arrays)
    )
    return Statistics.FromString(summarise.extract_output(partial))


def evidence(
    table: pd.DataFrame, columns: list[Column], label: str, served: Statistics | None
) -> Evidence:
    rows = len(table)
    parts: Mapping[Split, pd.DataFrame] = {
        "train": table[: rows * 72 // 100],
        "validation": table[rows * 72 // 100 : rows * 80 // 100],
        "eval": table[rows * 80 // 100 :],
    }
    counts = {split: Counter(part[label]) for split, part in parts.items()}
    dataset = Dataset(kind="table", label=label, columns=columns, counts=counts)
    splits = {split: summarised(part) for split, part in parts.items()}
    return Evidence(dataset, splits, schemas.infer(dataset, splits), served)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 500, 2000])
    parser.add_argument("--pairs", type=int, default=100)
    arguments = parser.parse_args()
    table, columns, label = census()
    numbers = [column.name for column in columns if column.type == "number"]

    print("| Rows | Pairs | False alarms | Columns times 100 | Not caught |")
    print("|---:|---:|---:|---:|---|")
    for rows in arguments.rows:
        false_alarms, missed = 0, Counter[str]()
        for seed in range(arguments.pairs):
            both = table.sample(2 * rows, random_state=seed)
            with tempfile.TemporaryDirectory() as folder:
                rules = Rules(schema_path=os.path.join(folder, "schema.pbtxt"))
                first = evidence(both[:rows], columns, label, None)
                second, served = both[rows:], first.splits["train"]
                clean = first, evidence(second, columns, label, served)
                false_alarms += any(check(each, rules)[0].problems for each in clean)
                # Columns are tested one by one, so a single check shows each one's fate.
                scaled = second.assign(**{name: second[name] * 100 for name in numbers})
                findings, _ = check(evidence(scaled, columns, label, served), rules)
            caught = {c.name for c in findings.columns if any(shift.alarm for shift in c.shifts)}
            missed.update(set(numbers) - caught)
        listed = ", ".join(f"`{name}` {count}" for name, count in sorted(missed.items())) or "0"
        tried = arguments.pairs * len(numbers)
        print(f"| {rows:,} | {arguments.pairs} | {false_alarms} | {tried} | {listed} |", flush=True)


if __name__ == "__main__":
    main()
