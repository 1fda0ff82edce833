"""A wild label stops a run until it is corrected, or accepted once."""

import numpy as np

from tests.checks.job import Job
from tidegate.records.dataset import WildLabel


def test_it_stops_the_run_until_it_is_accepted_and_then_only_warns(tmp_path):
    job, random = Job(tmp_path, history=str(tmp_path)), np.random.default_rng(0)
    table = {"size": random.normal(size=500), "label": random.normal(100, 10, 500)}
    table["label"][450] = 999_999_999
    wild = WildLabel(place="rows.csv, line 452", value=999_999_999, rows=1, rest=(60, 130))
    fields = {"task": "regression", "wild_labels": (wild,)}
    stopped = job.check(table, fields=fields)
    assert stopped.problems == (wild.sentence,) and stopped.accept_with[0] == ("--accept", "label")
    job.push(table, fields=fields, accepted_columns=("label",))
    assert wild.sentence in job.push(table, fields=fields).warnings
