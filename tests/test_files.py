import os

import pytest

from tidegate import files


@pytest.fixture
def tree(tmp_path):
    for name in ["a.csv", "b.txt", "sub/c.csv", ".DS_Store", ".git/d.csv", "odd [1]/e.csv"]:
        files.write(str(tmp_path / name), name)
    return tmp_path


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a.csv", ["a.csv"]),
        ("", ["a.csv", "b.txt", "odd [1]/e.csv", "sub/c.csv"]),
        ("*.csv", ["a.csv"]),
        ("s*", ["sub/c.csv"]),
        ("odd [1]", ["odd [1]/e.csv"]),
        ("odd [1]/*.csv", ["odd [1]/e.csv"]),
        (".git", [".git/d.csv"]),
        ("nothing*", []),
    ],
)
def test_a_file_a_folder_or_a_glob(tree, source, expected):
    assert files.expand(str(tree / source)) == [str(tree / name) for name in expected]


def test_a_failed_write_keeps_the_old_content_and_leaves_no_draft(tmp_path, monkeypatch):
    path = str(tmp_path / "schema.pbtxt")
    files.write(path, "old")

    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", full)
    with pytest.raises(OSError, match="No space"):
        files.write(path, "new")
    assert files.read(path) == b"old"
    assert os.listdir(tmp_path) == ["schema.pbtxt"]


def test_what_systems_leave_is_no_data_unless_it_is_named(tmp_path):
    for name in ("cats/a.jpg", "cats/@eaDir/a.jpg", "$RECYCLE.BIN/b.jpg", "_temporary/0/c.jpg"):
        files.write(str(tmp_path / name), "")
    for source in ("", "*", "**/*.jpg"):
        assert files.expand(f"{tmp_path}/{source}") == [f"{tmp_path}/cats/a.jpg"]
    for source in ("_temporary", "_temporary/*"):
        assert files.expand(f"{tmp_path}/{source}") == [f"{tmp_path}/_temporary/0/c.jpg"]
