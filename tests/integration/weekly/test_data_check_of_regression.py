"""Regression and free text, from `init` to a broken week that somebody is told of."""

import numpy as np
import pandas as pd
import pytest

from tests.components.made_up import reviews
from tests.integration.harness import run, tidegate
from tests.pipeline.test_notifications import web  # noqa: F401

pytestmark = pytest.mark.slow


def orders(seed, rows=1200):
    random = np.random.default_rng(seed)
    size = random.normal(size=rows)
    minutes = np.round(40 + 9 * size + random.normal(0, 4, rows))
    return pd.DataFrame({"size": size, "review": reviews(rows, seed), "minutes": minutes})


def test_labels_that_are_misaligned_stop_the_next_run(tmp_path, web):  # noqa: F811
    table, job, root = tmp_path / "orders.csv", tmp_path / "job.yaml", tmp_path / "root"
    address, requests = web
    orders(seed=0).to_csv(table, index=False)
    tidegate("init", table, "--label", "minutes", "--out", job, sets=["model.name=linear"])
    assert "review: text" in job.read_text()
    job.write_text(
        f"{job.read_text()}notify:\n  urls: ['json://{address}/hook']\n  on: [stopped]\n"
    )
    assert run(job, root)["metrics"]["r2"] > 0.7

    week = orders(seed=1)
    week.assign(minutes=np.roll(week.minutes, 1)).to_csv(table, index=False)
    (reason,) = run(job, root, expect=2)["reasons"]
    assert "high values from low ones" in reason and "Are the rows misaligned?" in reason
    ((_, _, notice),) = requests
    assert "Are the rows misaligned?" in notice["message"]
    assert not [p for p in root.rglob("*") if p.is_file() and b"/hook" in p.read_bytes()]
