"""Pushing, rolling back and cleaning, on folders that only look like models."""

import contextlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.pipeline.root.pushing import CONFIG, ORIGIN, push, served
from tidegate import files
from tidegate.errors import InputError, RootBusyError
from tidegate.pipeline.root import Marker, Root, versions
from tidegate.records.evaluation import Check, Evaluation
from tidegate.records.manifest import Manifest
from tidegate.releases import smoke_test

SEED = CONFIG.train.seed


def test_versions_count_up_in_numeric_order_and_carry_their_lineage(root):
    assert [push(root, f"model {n}").version for n in range(11)] == list(range(1, 12))
    assert served(root) == (11, "model 10")
    assert (root.serving.manifest(11).run, root.serving.manifest(11).data_digest) == (
        11,
        "model 10",
    )


def test_the_same_model_is_not_pushed_twice_and_a_held_one_not_at_all(root):
    push(root, "A")
    assert push(root, "A").status == "unchanged"
    assert push(root, "B", push=False).status == "held"
    assert os.listdir(root.serving.folder) == ["1"]


@pytest.mark.parametrize("kind", ["new_rows", "floor"])
def test_a_run_that_was_kept_back_for_its_rows_is_not_promoted(root, kind):
    entry = root.history.begin("run", outputs={"evaluation": "judged"})
    checks = [Check(kind=kind, passed=False, sentence="It failed.")]
    Evaluation(passed=False, metrics={}, checks=checks).save(root / "judged")
    stop = pytest.raises(InputError, match=r"kept back for its newest rows.*--skip-comparison")
    with stop if kind == "new_rows" else contextlib.nullcontext():
        versions.require_sound_rows(root, entry)


def test_a_model_that_fails_its_trial_stays_out(root):
    push(root, "A")
    with pytest.raises(smoke_test.BrokenExportError):
        push(root, "broken")
    assert os.listdir(root.serving.folder) == ["1"]


def test_a_version_that_no_run_made_is_not_replaced_unasked(root):
    files.write(f"{root.serving.path(7)}/saved_model.pb", "theirs")
    assert push(root, "A").status == "refused"
    assert push(root, "A", skip_comparison=True).version == 8


def test_with_one_version_there_is_no_other_to_name(root):
    push(root, "A")
    with pytest.raises(InputError, match=r"no earlier model.*Versions kept: 1\.$"):
        versions.rollback(root)


def test_rollbacks_walk_back_and_never_return_to_a_withdrawn_model(root):
    for weights in "ABC":
        push(root, weights)
    versions.rollback(root)
    assert served(root) == (4, "B")
    versions.rollback(root)
    assert served(root) == (5, "A")
    with pytest.raises(InputError, match=r"no earlier model.*--to"):
        versions.rollback(root)

    push(root, "D")
    assert [push(root, weights).status for weights in "BC"] == ["unchanged", "unchanged"]
    versions.rollback(root, to=3)
    assert served(root) == (7, "C")


@pytest.mark.parametrize(("to", "message"), [(9, "Versions kept: 1, 2"), (2, "in service already")])
def test_a_rollback_to_nowhere(root, to, message):
    push(root, "A")
    push(root, "B")
    with pytest.raises(InputError, match=message):
        versions.rollback(root, to)


def test_clean_keeps_what_is_served_held_newest_or_the_way_back(root):
    for weights in "ABC":
        push(root, weights)
    push(root, "D", push=False)
    push(root, "C")
    push(root, "C")
    files.write(root / "artifacts/Transform/transform_graph/99/half", "left by a killed step")
    files.write(root / "artifacts/notes.txt", "the user's own")

    assert versions.clean(root).versions == []
    assert sorted(os.listdir(root / "artifacts/Trainer/model")) == ["3", "4", "6"]
    assert not files.walk(root / "artifacts/Transform")
    assert files.is_file(root / "artifacts/notes.txt")

    assert versions.clean(root, keep_versions=1).versions == [1]
    versions.rollback(root)
    assert served(root) == (4, "B")


HOLD = """
import sys
from tidegate.config import loading
from tidegate.pipeline.root import Root
with Root.of(loading.load("census"), sys.argv[1]).for_writing("run"):
    print("held", flush=True)
    sys.stdin.read()
"""


def test_the_holder_of_a_root_is_named_and_a_dead_one_blocks_nobody(root):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, root.path], **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"
        with pytest.raises(RootBusyError, match=f"`tidegate run`, process {holder.pid} on "):
            versions.clean(root)
        holder.kill()
    assert versions.clean(root).folders == 0


def test_cleaning_a_copy_leaves_the_original_alone(root, tmp_path):
    for weights in "AB":
        push(root, weights)
    copy = Root.of(CONFIG, str(shutil.copytree(root.path, tmp_path / "copy")))
    assert versions.clean(copy).folders == 3
    assert sorted(os.listdir(root / "artifacts/Trainer/model")) == ["1", "2"]


def test_a_root_from_a_later_release_is_refused(root):
    Marker(format=2, location=root.path).save(root.path)
    with pytest.raises(InputError, match="Upgrade tidegate"):
        Root.of(CONFIG, root.path)


def test_a_model_trained_again_is_the_same_model_wherever_its_data_lies(root):
    push(root, "A")
    moved = CONFIG.as_dict() | {"data": {"train": "y.csv", "label": "y"}, "train": {"seed": SEED}}
    again = push(root, "A, saved again", data="A", config=moved | {"gate": {"min_accuracy": 0.1}})
    assert again.reasons == ("This model is already in service.",)


@pytest.mark.parametrize(
    "change",
    [
        {"data": "other"},
        {"config": CONFIG.as_dict() | {"train": {"seed": SEED + 1}}},
        {"origin": ORIGIN.model_copy(update={"model_files": "edited"})},
        {"origin": ORIGIN.model_copy(update={"code": "upgraded"})},
        {"origin": ORIGIN.model_copy(update={"started_from": "A"})},
    ],
)
def test_a_model_made_from_anything_else_is_new(root, change):
    push(root, "A")
    assert push(root, "A2", **{"data": "A"} | change).version == 2


def test_a_withdrawn_model_stays_out_when_it_is_trained_again_even_by_other_code(root):
    push(root, "A")
    push(root, "B")
    versions.rollback(root)
    for origin in (ORIGIN, ORIGIN.model_copy(update={"code": "upgraded"})):
        assert "rolled back" in push(root, "B2", data="B", origin=origin).reasons[0]
    assert push(root, "B2", data="C").version == 4


def test_a_model_that_an_earlier_release_withdrew_stays_out(root):
    for weights in "AB":
        push(root, weights, origin=None)
    versions.rollback(root)
    as_released = {"withdrawn": (root.serving.manifest(2).model_digest,), "contents": {}}
    root.serving.manifest(3).model_copy(update=as_released).save(root.serving.path(3))

    assert push(root, "B2", data="B").status == "unchanged"
    push(root, "C")
    versions.clean(root, keep_versions=1)
    assert root.serving.versions() == [3, 4]
    assert push(root, "B2", data="B").status == "unchanged"


def test_beams_arguments_reach_no_version(root):
    push(root, "A", config=CONFIG.as_dict() | {"beam": {"args": ["--s3_secret_access_key=p4ss"]}})
    stored = files.read(f"{root.serving.path(1)}/{Manifest.FILE}")
    assert b"p4ss" not in stored
    assert json.loads(stored)["config"]["name"] == "job"
