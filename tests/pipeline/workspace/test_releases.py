"""Pushing, rolling back and cleaning, on folders that only look like models."""

import os
import shutil
import subprocess
import sys

import pytest

from tidegate import files
from tidegate.components.publishing import smoke_test
from tidegate.components.publishing.release import ReleaseRequest, release
from tidegate.config import Config
from tidegate.errors import InputError, RootBusyError
from tidegate.pipeline.result import Result
from tidegate.pipeline.workspace import releases
from tidegate.pipeline.workspace.root import Marker, Root
from tidegate.records.manifest import Manifest

CONFIG = Config.model_validate({"name": "job", "data": {"train": "x.csv", "label": "y"}})


def load(export):
    """Stands in for the C loader, which takes a second. tests/released has the real one."""
    Manifest.load(export)
    if files.read(f"{export}/saved_model.pb") == b"broken":
        raise smoke_test.BrokenExportError("It does not load.")


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(smoke_test, "check", load)
    root = Root.of(CONFIG, str(tmp_path / "root"))
    with root.held("run"):
        return root


def push(root, weights, **request):
    """What a run does from its Trainer on, if the gate passes the model."""
    entry = root.history.begin("run")
    outputs = {"model": f"artifacts/Trainer/model/{entry.number}"}
    model = root / outputs["model"]
    files.write(f"{model}/saved_model.pb", weights)
    files.write(statistics := f"{root.path}/../statistics.pb", "statistics")
    Manifest(kind="table", classes=("a", "b"), tensors={}).save(model)
    asked = ReleaseRequest(
        serving=root.serving.folder, run=entry.number, data_digest="d", config={}, **request
    )
    outcome = release(asked, model, statistics, root.serving.current())
    result = Result(status=outcome.status)
    root.history.save(entry.model_copy(update={"outputs": outputs, "result": result}))
    return outcome


def served(root):
    version = root.serving.current()
    return version, files.read(f"{root.serving.path(version)}/saved_model.pb").decode()


def test_versions_count_up_in_numeric_order_and_carry_their_lineage(root):
    assert [push(root, f"model {n}").version for n in range(11)] == list(range(1, 12))
    assert served(root) == (11, "model 10")
    assert (root.serving.manifest(11).run, root.serving.manifest(11).data_digest) == (11, "d")


def test_the_same_model_is_not_pushed_twice_and_a_held_one_not_at_all(root):
    push(root, "A")
    assert push(root, "A").status == "unchanged"
    assert push(root, "B", push=False).status == "held"
    assert os.listdir(root.serving.folder) == ["1"]


def test_a_model_that_fails_its_trial_stays_out(root):
    push(root, "A")
    with pytest.raises(smoke_test.BrokenExportError):
        push(root, "broken")
    assert os.listdir(root.serving.folder) == ["1"]


def test_a_version_that_no_run_made_is_not_replaced_unasked(root):
    files.write(f"{root.serving.path(7)}/saved_model.pb", "theirs")
    assert push(root, "A").status == "refused"
    assert push(root, "A", skip_comparison=True).version == 8


def test_rollbacks_walk_back_and_never_return_to_a_withdrawn_model(root):
    for weights in "ABC":
        push(root, weights)
    releases.rollback(root)
    assert served(root) == (4, "B")
    releases.rollback(root)
    assert served(root) == (5, "A")
    with pytest.raises(InputError, match="no earlier model"):
        releases.rollback(root)

    push(root, "D")
    assert [push(root, weights).status for weights in "BC"] == ["unchanged", "unchanged"]
    releases.rollback(root, to=3)
    assert served(root) == (7, "C")


@pytest.mark.parametrize(("to", "message"), [(9, "Versions kept: 1, 2"), (2, "in service already")])
def test_a_rollback_to_nowhere(root, to, message):
    push(root, "A")
    push(root, "B")
    with pytest.raises(InputError, match=message):
        releases.rollback(root, to)


def test_clean_keeps_what_is_served_held_newest_or_the_way_back(root):
    for weights in "ABC":
        push(root, weights)
    push(root, "D", push=False)
    push(root, "C")
    push(root, "C")
    files.write(root / "artifacts/Transform/transform_graph/99/half", "left by a killed step")
    files.write(root / "artifacts/notes.txt", "the user's own")

    assert releases.clean(root).versions == []
    assert sorted(os.listdir(root / "artifacts/Trainer/model")) == ["3", "4", "6"]
    assert not files.walk(root / "artifacts/Transform")
    assert files.is_file(root / "artifacts/notes.txt")

    assert releases.clean(root, keep_versions=1).versions == [1]
    releases.rollback(root)
    assert served(root) == (4, "B")


HOLD = """
import sys
from tidegate.config import loading
from tidegate.pipeline.workspace.root import Root
with Root.of(loading.load("census"), sys.argv[1]).held("run"):
    print("held", flush=True)
    sys.stdin.read()
"""


def test_the_holder_of_a_root_is_named_and_a_dead_one_blocks_nobody(root):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, root.path], **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"
        with pytest.raises(RootBusyError, match=f"`tidegate run`, process {holder.pid} on "):
            releases.clean(root)
        holder.kill()
    assert releases.clean(root).folders == 0


def test_cleaning_a_copy_leaves_the_original_alone(root, tmp_path):
    for weights in "AB":
        push(root, weights)
    copy = Root.of(CONFIG, str(shutil.copytree(root.path, tmp_path / "copy")))
    assert releases.clean(copy).folders == 1
    assert sorted(os.listdir(root / "artifacts/Trainer/model")) == ["1", "2"]


def test_a_root_from_a_later_release_is_refused(root):
    Marker(format=2, location=root.path).save(root.path)
    with pytest.raises(InputError, match="Upgrade tidegate"):
        Root.of(CONFIG, root.path)
