"""The example notebook in a real kernel, and then every other way to the model that it pushed."""

import html
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import psutil
import pytest
from nbclient import NotebookClient

import tidegate
from tests.integration import harness
from tests.pipeline.serve.running import ask, server
from tidegate.api import worker
from tidegate.records.manifest import Manifest

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tidegate.DataWarning")]

NOTEBOOK = Path(__file__).parents[2] / "examples/notebook.ipynb"
BEFORE = """\
import gc, logging, os, signal, sys
import pandas

def state():
    streams = sys.stdout, sys.stderr, os.fstat(1).st_ino, os.fstat(2).st_ino
    logs = list(logging.root.handlers), logging.root.level, logging.getLoggerClass()
    signals = [signal.getsignal(number) for number in signal.Signals]
    return streams, logs, signals, dict(os.environ), os.getcwd(), gc.get_threshold()

before = state()
"""
AFTER = """\
assert state() == before
pd.to_pickle((config, result, scores, health, later), "kept.pickle")
"""


class Executed:
    def __init__(self, folder):
        self.folder, self.root = folder, folder / "runs/income"
        notebook = nbformat.read(NOTEBOOK, 4)
        first, last = map(nbformat.v4.new_code_cell, (BEFORE, AFTER))
        notebook.cells = [first, *notebook.cells, last]
        NotebookClient(notebook, resources={"metadata": {"path": str(folder)}}).execute()
        nbformat.write(notebook, folder / "executed.ipynb")
        self.cells = notebook.cells
        kept = pd.read_pickle(folder / "kept.pickle")
        self.config, self.result, self.scores, self.health, self.later = kept
        # For the commands, which read the copy of the DataFrame that the run left in its root.
        tree = self.config.as_dict()
        tree["data"]["train"] = str(self.root / "frames" / tree["data"]["train"])
        (folder / "job.yaml").write_text(json.dumps(tree))
        self.job = folder / "job.yaml", "--root", self.root

    def shown(self, call):
        (cell,) = (cell for cell in self.cells if call in cell.source)
        return [output["data"]["text/html"] for output in cell.outputs]


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    return Executed(tmp_path_factory.mktemp("notebook"))


def test_it_goes_from_a_frame_to_a_model_its_reasons_and_a_monitor_result(notebook):
    result, health = notebook.result, notebook.health
    assert (result.status, result.version) == ("pushed", 1)
    assert result.metrics["auc"] > 0.9
    assert set(notebook.scores.reason_1.dropna()) <= set(notebook.config.features)
    # Older people are harder to tell apart, by about as much as chance explains.
    assert health.status in ("drifted", "degraded")
    assert (health.rows, health.labelled) == ((notebook.later.age > 40).sum(), 0)
    assert "age" in [moved.column for moved in health.drift]


def test_it_shows_the_steps_and_then_the_report(notebook):
    for call, result in [
        ("tidegate.run(", notebook.result),
        ("tidegate.monitor(", notebook.health),
    ]:
        steps, report = notebook.shown(call)
        assert steps.count("✓") == len(result.seconds) - 1
        page = html.unescape(re.search('srcdoc="([^"]*)"', report)[1])
        # The commands that it names are spelt otherwise, and all stand before the first heading.
        assert page.endswith(Path(result.report).read_text().partition("<h2>")[2])
        assert f'data-status="{result.status}"' in page


def test_the_commands_and_the_api_see_the_same_runs(notebook):
    by_command = harness.tidegate("run", *notebook.job, "--json").json
    by_call = tidegate.run(notebook.config, root=notebook.root).model_dump(mode="json")
    assert (by_call["status"], by_call["metrics"]) == ("unchanged", notebook.result.metrics)
    for result in (by_command, by_call):
        del result["run"], result["seconds"], result["reasons"]
    assert by_call == by_command

    listed = harness.tidegate("runs", *notebook.job, "--json").json["runs"]
    history = tidegate.runs(notebook.config, root=notebook.root)
    assert history.status.tolist() == [run["status"] for run in listed]
    assert history.auc[0] == listed[0]["metrics"]["auc"]
    assert listed[1]["estimated"] == notebook.health.estimated


def test_the_api_the_command_and_the_server_give_the_same_answers(notebook):
    rows = notebook.later[:500].drop(columns="income")
    by_call = tidegate.predict(notebook.config, rows, root=notebook.root)
    assert by_call.index.equals(rows.index)

    rows.to_csv(source := notebook.folder / "new.csv", index=False)
    config, *options = notebook.job
    harness.forked("predict", config, source, "--out", out := source.with_stem("out"), *options)
    by_command = pd.read_csv(out).set_index(rows.index)
    pd.testing.assert_frame_equal(by_call, by_command, check_dtype=False, atol=1e-6)

    instances = rows[list(notebook.config.features)].fillna("").to_dict("records")
    with server(config, notebook.root) as port:
        status, answer = ask(port, "/v1/models/income:predict", {"instances": instances})
    assert status == 200, answer
    by_server = pd.DataFrame(answer["predictions"])
    assert by_server.label.tolist() == by_call.prediction.tolist()
    expected = by_call.filter(like="probability_")
    np.testing.assert_allclose(by_server.probabilities.tolist(), expected, atol=1e-6)


def test_predict_keeps_its_process_for_every_thread_and_follows_the_version(notebook, tmp_path):
    root = shutil.copytree(notebook.root, tmp_path / "root")

    def predict(start=0):
        return tidegate.predict(notebook.config, notebook.later[start : start + 1], root=root)

    first = predict()
    (kept,) = (psutil.Process(each.worker._process.pid) for each in worker._PERSISTENT.values())
    with ThreadPoolExecutor(5) as pool:
        answers = pd.concat(pool.map(predict, range(5)))
    np.testing.assert_allclose(answers.confidence, notebook.scores.confidence, atol=1e-6)

    second = shutil.copytree(root / "serving/1", root / "serving/2")
    Manifest.load(second).model_copy(update={"model_digest": "another"}).save(second)
    assert (first.attrs["version"], predict().attrs["version"]) == (1, 2)
    assert tidegate.rollback(notebook.config, root=root).version == 3
    assert (predict().attrs["version"], kept.is_running()) == (3, True)
