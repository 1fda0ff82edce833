"""Successive runs of the data check, on made-up tables."""

import numpy as np

from tests.components import made_up
from tests.components.made_up import people
from tidegate.checks import schemas
from tidegate.checks.check import Evidence, check
from tidegate.checks.label_faults import SampleScores
from tidegate.checks.review import Rules

ROWS = 2000


class Job:
    """A schema file, a served model and a history, as successive runs leave them."""

    def __init__(self, folder, **rules):
        self.rules = rules
        self.file = folder / "schema.pbtxt"
        self.served = None

    def check(self, table, held_out=None, dates=(), fields=None, sampled=None, span=None, **rules):
        more = rules.pop("dated", None), rules.pop("corrected", ())
        if held_out is None:
            cut = len(table["label"]) * 4 // 5
            table, held_out = rows(table, slice(cut)), rows(table, slice(cut, None))
        splits = {"train": table, "eval": held_out}
        dataset = made_up.dataset(splits, dates, **(fields or {}))
        dataset = dataset.model_copy(update={"dates": span})
        self.statistics = {split: made_up.statistics(part) for split, part in splits.items()}
        inferred = schemas.infer(dataset, self.statistics)
        evidence = Evidence(
            dataset, self.statistics, inferred, self.served, sampled or SampleScores(), *more
        )
        settings = Rules(schema_path=str(self.file), **self.rules | rules)
        findings, self.anomalies = check(evidence, settings)
        return findings

    def push(self, table, **options):
        findings = self.check(table, **options)
        assert findings.problems == ()
        self.served = self.statistics["train"]
        return findings

    def edit(self, old, new):
        assert old in self.file.read_text()
        self.file.write_text(self.file.read_text().replace(old, new, 1))


def rows(table, which):
    return {name: values[which] for name, values in table.items()}


def fresh(**changes):
    table = people(ROWS, seed=1)
    return table | {name: change(table.get(name)) for name, change in changes.items()}


def every(step, value):
    return lambda values: np.where(np.arange(len(values)) % step, values, value)
