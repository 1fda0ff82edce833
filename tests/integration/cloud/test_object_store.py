"""Data and root in a bucket, which a loopback emulator stands in for."""

import csv
import json
import os

import pytest

from tests.cloud import storage
from tests.integration.harness import forked, run
from tests.integration.small_job import BETTER, write_job
from tidegate.releases import smoke_test

pytestmark = pytest.mark.slow

ROOT = "gs://bucket/root"


def test_two_runs_and_a_rollback_touch_no_disk_but_for_the_metadata(tmp_path):
    config, work = write_job(tmp_path), tmp_path / "work"
    work.mkdir()
    sets = [
        "data.train=gs://bucket/data/train*.csv",
        "data.eval=gs://bucket/data/held out",
        f"metadata.sqlite={work / 'metadata.db'}",
    ]
    with storage.running() as store:
        store.put("data/train.csv", (tmp_path / "train.csv").read_bytes())
        store.put("data/held out/eval.csv", (tmp_path / "eval.csv").read_bytes())
        (tmp_path / "train.csv").unlink()
        (tmp_path / "eval.csv").unlink()
        options = {"env": store.environment(), "cwd": work}

        first = run(config, ROOT, sets=sets, **options)
        assert (first["status"], first["export"]) == ("pushed", f"{ROOT}/serving/1")
        assert first["examples"]["eval"] == 1000
        assert first["examples"]["train"] + first["examples"]["validation"] == 1500
        assert (
            f"{first['metrics']['accuracy']:.4f}".encode()
            in store.objects["root/runs/1/report.html"]
        )

        second = run(config, ROOT, sets=[*sets, *BETTER], **options)
        assert (second["status"], second["version"]) == ("pushed", 2)
        assert second["metrics"]["accuracy"] > first["metrics"]["accuracy"] + 0.1
        # The report sets the new model beside the one that was in service.
        assert (
            f"{first['metrics']['accuracy']:.4f}".encode()
            in store.objects["root/runs/2/report.html"]
        )

        forked("rollback", config, "--root", ROOT, sets=sets, **options)

        paths = ("gs://bucket/data/held out", "--out", "gs://bucket/out.csv", "--root", ROOT)
        forked("predict", config, *paths, sets=sets, **options)

    labels, predicted = (
        [row[column] for row in csv.DictReader(store.objects[name].decode().splitlines())]
        for name, column in (("data/held out/eval.csv", "label"), ("out.csv", "prediction"))
    )
    right = sum(label == guess for label, guess in zip(labels, predicted, strict=True))
    assert right / 1000 == pytest.approx(first["metrics"]["accuracy"])

    def version(number):
        prefix = f"root/serving/{number}/"
        names = [name for name in store.written if name.startswith(prefix)]
        assert names[-1] == f"{prefix}saved_model.pb"
        return {name.removeprefix(prefix): store.objects[name] for name in names}

    old, new, restored = map(version, (1, 2, 3))
    assert json.loads(restored["assets.extra/tidegate.json"])["restores"] == 1
    weights = "variables/variables.data-00000-of-00001"
    assert restored[weights] == old[weights] != new[weights]
    assert sorted(os.listdir(work)) in (["metadata.db"], ["metadata.db", "metadata.db.lock"])

    for name, content in restored.items():
        (tmp_path / "served" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "served" / name).write_bytes(content)
    smoke_test.check(str(tmp_path / "served"))
