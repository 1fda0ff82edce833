"""A root with a damaged or lost file, or one whose last command died."""

import os
import shutil
from pathlib import Path

import ml_metadata
import pytest
from ml_metadata.proto import metadata_store_pb2 as proto

from tests.pipeline.root.pushing import CONFIG, push, served, train
from tidegate import files
from tidegate.errors import InputError
from tidegate.pipeline.root import Marker, Root, versions
from tidegate.pipeline.root.history import History
from tidegate.records.manifest import Manifest
from tidegate.releases.release import release


@pytest.fixture
def used(root):
    push(root, "AAAA")
    push(root, "BBBB")
    return Root.of(CONFIG, root.path)


def cut(path):
    os.truncate(path, os.path.getsize(path) // 2)


def history(root):
    return [(e.command, e.result.status, e.result.version) for e in root.history.entries()]


def record_an_artifact(root, folder):
    store = ml_metadata.MetadataStore(root.history.connection)
    kind = store.put_artifact_type(proto.ArtifactType(name="Model"))
    store.put_artifacts([proto.Artifact(type_id=kind, uri=root / folder, state="LIVE")])
    return store


@pytest.mark.parametrize("name", ["saved_model.pb", Manifest.FILE])
def test_a_damaged_version_is_not_rolled_back_to(used, name):
    cut(path := used / f"serving/1/{name}")
    for to in (None, 1):
        with pytest.raises(InputError, match=f"(?s){path} is damaged.*--to"):
            versions.rollback(used, to)
    assert served(used) == (2, "BBBB")


def test_a_version_without_digests_is_loaded_before_it_is_rolled_back_to(used):
    used.serving.manifest(1).model_copy(update={"contents": {}}).save(used / "serving/1")
    Path(used / "serving/1/saved_model.pb").write_text("broken")
    with pytest.raises(InputError, match="serving/1 does not load"):
        versions.rollback(used)
    assert served(used) == (2, "BBBB")


@pytest.mark.parametrize(
    ("damage", "name"),
    [(cut, "saved_model.pb"), (os.remove, "saved_model.pb"), (cut, Manifest.FILE)],
)
@pytest.mark.parametrize("cure", ["rollback", "replace"])
def test_a_damaged_version_in_service_is_named_and_each_cure_works(used, damage, name, cure):
    before = used.serving.state()
    damage(path := used / f"serving/2/{name}")
    assert used.serving.state() != before
    with pytest.raises(InputError, match=f"Version 2 is in service, and {path} is damaged"):
        used.serving.require_whole()
    assert path in push(used, "BBBB").reasons[0]

    if cure == "rollback":
        versions.rollback(used)
        assert served(used) == (3, "AAAA")
    assert push(used, "BBBB", skip_comparison=cure == "replace").status == "pushed"
    used.serving.require_whole()


def test_a_pusher_that_is_tried_again_says_that_it_pushed(used):
    _, arguments = train(used, "C")
    first, second = release(*arguments), release(*arguments)
    assert (first.status, first.version) == (second.status, second.version) == ("pushed", 3)


def test_the_history_catches_up_with_a_run_that_died_after_its_push(used):
    died_before, _ = train(used, "C")
    died_after, arguments = train(used, "C")
    release(*arguments)
    assert used.reconciled(died_before) == died_before
    assert used.reconciled(died_after).result.status == "pushed"
    listed = used.entries()
    with used.for_writing("run"):
        assert used.history.entries() == listed
    assert history(used)[2:] == [("run", "failed", None), ("run", "pushed", 3)]


def test_rollbacks_succeed_without_the_history_which_catches_up(used, monkeypatch):
    def full(self, entry):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(History, "save", full)
        for to, version in [(None, 3), (2, 4)]:
            restored = versions.rollback(used, to)
            assert restored.version == version
            assert "No space left" in restored.warnings[0]
    push(used, "C")
    assert history(used)[2:] == [
        ("rollback", "pushed", 3),
        ("rollback", "pushed", 4),
        ("run", "pushed", 5),
    ]


def test_a_damaged_store_is_named_and_its_loss_overwrites_nothing(used):
    cut(store := used / "metadata.db")
    with pytest.raises(InputError, match=f"{store} is damaged.*delete it"):
        push(used, "C")
    assert store in versions.rollback(used, to=1).warnings[0]

    os.remove(store)
    push(fresh := Root.of(CONFIG, used.path), "C")
    reports = {path.parent.name: path.read_text() for path in Path(used.path).glob("runs/*/*")}
    assert reports == {"1": "AAAA", "2": "BBBB", "4": "C"}
    executions = ml_metadata.MetadataStore(fresh.history.connection).get_executions()
    assert max(execution.id for execution in executions) >= 2


@pytest.mark.parametrize("damage", [cut, os.remove])
def test_the_marker_is_rebuilt_even_in_a_copy(used, tmp_path, damage):
    record_an_artifact(used, "artifacts/Trainer/model/2")
    copy = shutil.copytree(used.path, str(tmp_path / "copy"))
    damage(f"{copy}/{Marker.FILE}")
    root = Root.of(CONFIG, copy)
    assert versions.rollback(root).warnings == ()
    assert Marker.load(copy).location == copy
    (artifact,) = ml_metadata.MetadataStore(root.history.connection).get_artifacts()
    assert artifact.uri == f"{copy}/artifacts/Trainer/model/2"


@pytest.mark.parametrize("damage", [cut, os.remove])
def test_a_damaged_artifact_leaves_the_cache_and_cannot_be_promoted(used, damage):
    push(used, "CCCC", push=False)
    store = record_an_artifact(used, "artifacts/Trainer/model/3")
    Path(used / "artifacts/Trainer/model/3/notes.txt").write_text("An added file is no damage.")
    used.repair()
    assert versions.held_run(used, 3).fingerprint

    damage(path := used / "artifacts/Trainer/model/3/saved_model.pb")
    used.repair()
    assert [artifact.state for artifact in store.get_artifacts()] == [proto.Artifact.DELETED]
    assert [entry.fingerprint for entry in used.history.entries()] == ["AAAA", "BBBB", None]
    with pytest.raises(InputError, match=f"{path}. Run the pipeline again"):
        versions.held_run(used, 3)


def test_a_folder_of_checkpoints_is_not_taken_for_an_execution(used):
    files.write(used / "artifacts/Trainer/resume/1234567890123456/checkpoint", "")
    used.repair()
    assert len(ml_metadata.MetadataStore(used.history.connection).get_executions()) <= 2
