"""What other accounts can read of a root."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

from tests.pipeline.root.pushing import CONFIG, push, served, train
from tidegate import files, hashing
from tidegate.pipeline.root import Root, versions
from tidegate.records.dataset import Column
from tidegate.records.manifest import SCHEMA_FILE, STATISTICS_FILE, Manifest, lacks_private_part
from tidegate.releases.release import release

pytestmark = pytest.mark.usefixtures("root")


@pytest.fixture(params=[0o000, 0o022, 0o077])
def umask(request):
    usual = os.umask(request.param)
    yield request.param
    assert os.umask(usual) == request.param


def open_to_others(folder):
    """The files that the group or anyone else has any right to."""
    return {name for name in files.sizes(folder) if os.stat(f"{folder}/{name}").st_mode & 0o077}


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def as_an_earlier_release_left_it(root):
    for version in root.serving.versions():
        export = root.serving.path(version)
        files.copy_folder(root.serving.private(version), export)
        manifest = Manifest.load(export)
        listed = {"contents": manifest.contents | manifest.private, "private": {}}
        manifest.model_copy(update=listed).save(export)
    shutil.rmtree(root / "private")
    files.make_readable(root.path)


def test_only_exports_are_open_to_other_accounts(tmp_path, umask):
    root = Root.of(CONFIG, f"{tmp_path}/runs/job")
    push(root, "one")
    exported = {"serving/1/saved_model.pb", f"serving/1/{Manifest.FILE}"}
    assert open_to_others(root.path) - {"lock"} == exported
    assert [mode(root / name) for name in exported] == [0o644, 0o644]
    assert [mode(root / name) for name in ("serving", "serving/1/assets.extra")] == [0o755, 0o755]
    assert (mode(root.path), mode(tmp_path / "runs") & 0o111) == (0o711, 0o111)


def test_an_earlier_root_becomes_private_once_it_is_written_to(root):
    files.write(root.schema, "# Ada")
    push(root, "one")
    as_an_earlier_release_left_it(root)
    assert {"metadata.db", f"serving/1/{STATISTICS_FILE}"} < open_to_others(root.path)

    versions.clean(root)
    exported = {"serving/1/saved_model.pb", f"serving/1/{Manifest.FILE}"}
    assert open_to_others(root.path) - {"lock"} == exported and mode(root.path) == 0o711
    assert files.read(root / f"private/1/{SCHEMA_FILE}") == b"# Ada"
    assert served(root) == (1, "one") and root.serving.damaged_file(1) is None


@pytest.mark.parametrize("earlier", [False, True])
def test_a_rollback_keeps_the_private_part_private(root, earlier):
    push(root, "one"), push(root, "two")
    if earlier:
        as_an_earlier_release_left_it(root)
    versions.rollback(root)
    assert set(files.sizes(root / "serving/3")) == {"saved_model.pb", Manifest.FILE}
    digest = hashing.of_file(root / f"private/3/{STATISTICS_FILE}")
    assert Manifest.load(root / "serving/3").private == {STATISTICS_FILE: digest}


def test_a_folder_of_extras_is_private_and_survives_a_rollback(root, tmp_path):
    files.write(f"{tmp_path}/extras/eval_scores/0.npz", "scores")
    with root.for_writing("run"):
        release(*train(root, "one")[1], extras=f"{tmp_path}/extras")
        with root.serving.draft(1) as draft:
            root.serving.publish(draft)
    for version in (1, 2):
        assert os.listdir(f"{root.serving.path(version)}/assets.extra") == ["tidegate.json"]
        kept = f"{root.serving.private(version)}/assets.extra/eval_scores/0.npz"
        assert files.read(kept) == b"scores"


def test_a_rare_word_for_missing_is_private(root, tmp_path):
    column = Column(name="x", type="number", missing=("NEW",), rare_missing=("Ask Ada",))
    config = CONFIG.as_dict() | {"features": {"x": {"missing": ["Ask Ada", "NEW"]}}}
    config["related"] = {"t": {"columns": {"y": {"missing": ["Ada", "-1"]}}}}
    with root.for_writing("run"):
        _, arguments = train(root, "one", config=config)
        model = arguments[1]
        Manifest.load(model).model_copy(update={"columns": (column,)}).save(model)
        release(*arguments)
    push(root, "two", columns=["x"])
    versions.rollback(root, 1)
    for export in map(root.serving.path, (1, 3)):
        assert b"Ada" not in files.read(f"{export}/{Manifest.FILE}")
        assert (Manifest.load(export).columns, Manifest.load(export).config) == ((column,), config)
    files.copy_folder(root.serving.path(3), alone := f"{tmp_path}/elsewhere/serving/3")
    assert Manifest.load(alone).config["features"] == {"x": {"missing": ["NEW"]}}


def test_a_private_file_is_checked_and_goes_with_its_version(root):
    for weights in ("one", "two", "three"):
        push(root, weights)
    files.write(damaged := root / f"private/3/{STATISTICS_FILE}", "cut")
    assert root.serving.damaged_file(3) == damaged
    versions.clean(root, keep_versions=1)
    assert sorted(os.listdir(root / "private")) == ["2", "3"]


def test_the_users_own_files_in_a_root_keep_their_permissions(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "notes.txt").touch()
    files.make_readable(str(folder))
    push(Root.of(CONFIG, str(folder)), "one")
    assert mode(folder) & mode(folder / "notes.txt") & 0o044 == 0o044
    assert mode(folder / "runs") == 0o700


def test_a_serving_folder_elsewhere_gets_nothing_private(root, tmp_path):
    (outside := tmp_path / "models/job").mkdir(parents=True)
    Path(root / "serving").symlink_to(outside)
    push(root, "one")
    assert set(files.sizes(f"{tmp_path}/models")) == {
        "job/1/saved_model.pb",
        f"job/1/{Manifest.FILE}",
    }


@pytest.mark.skipif(os.geteuid() != 0, reason="Only the superuser can act as another account.")
def test_another_account_finds_the_version_in_service_and_nothing_else(umask):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        push(root := Root.of(CONFIG, f"{folder}/runs/job"), "one")
        names = files.sizes(root.path)
        assert not lacks_private_part(root.serving.path(1))
        os.seteuid(65534)
        try:
            theirs = Root.of(CONFIG, root.path)
            assert (versions.chosen(theirs), served(theirs)) == (1, (1, "one"))
            assert lacks_private_part(root.serving.path(1))
            readable = {
                name for name in names if os.access(root / name, os.R_OK, effective_ids=True)
            }
        finally:
            os.seteuid(0)
    assert readable - {"lock"} == {"serving/1/saved_model.pb", f"serving/1/{Manifest.FILE}"}
