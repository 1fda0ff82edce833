import os
import re
import shutil
from pathlib import Path

import pytest

from tidegate import files
from tidegate.config import Config
from tidegate.errors import InputError
from tidegate.pipeline.root import digests


def config(folder, **sections):
    data = {"train": str(folder / "data"), "label": "y"}
    return Config.model_validate({"name": "job", "data": data, **sections})


def data_digest(folder):
    return digests.of_data(digests.data_files(config(folder)), str(folder / "memo.json"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_NS", 0)
    (tmp_path / "job/data").mkdir(parents=True)
    (tmp_path / "job/data/a.csv").write_text("x,y\n1,no\n")
    (tmp_path / "job/data/b.csv").write_text("x,y\n2,yes\n")
    return tmp_path / "job"


def test_one_changed_byte_is_noticed_though_size_and_time_are_kept(folder):
    before, file = data_digest(folder), folder / "data/a.csv"
    stat = file.stat()
    while file.stat().st_ctime_ns == stat.st_ctime_ns:  # Until the file system's clock ticks.
        file.write_text("x,y\n7,no\n")
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert data_digest(folder) != before


def test_touching_or_moving_the_data_changes_nothing(folder, tmp_path):
    before = data_digest(folder)
    (folder / "data/a.csv").touch()
    moved = shutil.copytree(folder, tmp_path / "elsewhere")
    assert data_digest(folder) == data_digest(moved) == before
    assert digests.of_settings(config(folder)) == digests.of_settings(config(moved))


def test_a_file_moved_to_another_class_folder_is_a_change(folder):
    before = data_digest(folder)
    os.renames(folder / "data/b.csv", folder / "data/cats/b.csv")
    assert data_digest(folder) != before


def test_unchanged_files_are_not_read_again(folder, monkeypatch):
    before = data_digest(folder)
    monkeypatch.delattr(digests.hashing, "of_file")
    assert data_digest(folder) == before


def test_a_missing_file_is_named_with_its_neighbour(folder):
    with pytest.raises(InputError, match=r'no file .*aa\.csv\. Did you mean "a\.csv"'):
        digests.existing("data.train", str(folder / "data/aa.csv"))


def test_an_own_model_covers_the_files_that_it_imports(folder):
    (folder / "net.py").write_text("import os\nfrom blocks import block\n")
    own = config(folder, model={"name": f"{folder}/net.py:inference"})
    seen = []
    for name, text in [("blocks.py", "block = 1"), ("other.py", ""), ("blocks.py", "block = 2")]:
        (folder / name).write_text(text)
        seen.append(digests.of_model_files(own))
    assert seen[0] == seen[1] != seen[2]


def test_a_step_is_keyed_on_the_code_that_it_imports_and_no_other(tmp_path, monkeypatch):
    package = shutil.copytree(digests._PACKAGE, tmp_path / "tidegate")
    monkeypatch.setattr(digests, "_PACKAGE", package)
    modules = ["components.example_gen", "modules.transform", "modules.trainer"]

    def changed_by(file):
        before = [digests.of_code(f"tidegate.{module}") for module in modules]
        everything = digests.of_all_code()
        (package / file).write_text((package / file).read_text() + "EDITED = True\n")
        assert digests.of_all_code() != everything
        after = [digests.of_code(f"tidegate.{module}") for module in modules]
        return [module for module, a, b in zip(modules, before, after, strict=True) if a != b]

    assert changed_by("modules/learners/wide_deep.py") == ["modules.trainer"]
    assert changed_by("dataset/writing.py") == ["components.example_gen"]
    assert changed_by("files.py") == modules
    assert changed_by("pipeline/display.py") == []
    assert changed_by("api/frames.py") == []


@pytest.mark.parametrize("library", ["tensorflow_transform", "tensorflow_data_validation", "keras"])
def test_an_upgraded_library_is_a_change(library, tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_versions", digests._versions.__wrapped__)
    before = digests.of_code("tidegate.files")
    files.write(f"{tmp_path}/{library}-99.dist-info/METADATA", f"Name: {library}\nVersion: 99\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert digests.of_code("tidegate.files") != before


@pytest.mark.parametrize("content", ["", '{"a', "[]", "\xff"])
def test_a_damaged_memo_is_rebuilt(folder, content):
    before, whole = data_digest(folder), (folder / "memo.json").read_text()
    (folder / "memo.json").write_text(content, "latin-1")
    assert data_digest(folder) == before
    assert (folder / "memo.json").read_text() == whole


def test_each_entry_of_a_list_counts_and_a_missing_one_is_named(folder):
    def digest(train):
        sources = digests.data_files(config(folder, data={"train": train, "label": "y"}))
        return digests.of_data(sources, str(folder / "memo.json"))

    a, b = (str(folder / f"data/{name}.csv") for name in "ab")
    both = digest([a, b])
    assert digest(a) == digest([a]) != both
    files.write(b, "x,y\n3,yes\n")
    assert digest([a, b]) != both
    with pytest.raises(InputError, match=r"data\.train, entry 2: there is no file"):
        digest([a, f"{b}x"])


def reached(folder, sources, package=""):
    """Writes the sources, and names those that the first one leads to."""
    for name, text in sources.items():
        files.write(str(folder / name), text)
    found = digests.closure(folder / next(iter(sources)), folder, package)
    return {str(path.relative_to(folder)) for path in found[1:]}


def test_relative_imports_are_followed(tmp_path):
    imported = {
        "blocks/__init__.py": "from . import dense",
        "blocks/dense.py": "from .parts.norm import layer",
        "blocks/parts/norm.py": "from ..sizes import WIDTH\nfrom .... import nothing",
        "blocks/sizes.py": "",
    }
    others = {"dense.py": "", "blocks/unused.py": ""}
    assert reached(tmp_path, {"net.py": "from . import blocks"} | imported | others) == set(
        imported
    )


def test_imports_inside_functions_are_followed_but_for_that_of_the_api(tmp_path):
    step = {"shop/step.py": "def run():\n    from shop.kinds.tables import ingest"}
    loaded = {
        "shop/__init__.py": "def __getattr__(name):\n    from shop import api",
        "shop/kinds/tables/__init__.py": "",
        "shop/kinds/tables/ingest.py": "from shop import shared",
        "shop/shared.py": "",
    }
    others = {"shop/kinds/tables/survey.py": "", "shop/api/__init__.py": ""}
    assert reached(tmp_path, step | loaded | others, "shop") == set(loaded)


def test_the_shortcut_for_our_own_imports_finds_all_that_parsing_does():
    base = digests._PACKAGE.parent
    for path in map(Path, files.walk(str(digests._PACKAGE))):
        if path.suffix == ".py":
            parsed = digests._imported_files(path.read_bytes(), path, base, "tidegate")
            assert set(digests._own_imports(path, base)) >= set(parsed), path


def test_no_module_hides_from_the_digests_behind_a_name_in_a_string():
    sources = (path for path in files.walk(str(digests._PACKAGE)) if path.endswith(".py"))
    assert [
        path for path in sources if re.search(b"import_module|__import__", files.read(path))
    ] == []
