import collections

import numpy as np
import pytest

from tests.dataset.test_image_writing import ingest  # noqa: F401
from tests.sources.images import made
from tidegate.config import Config, Data
from tidegate.dataset import image_ingestion
from tidegate.dataset.new_data import open_input
from tidegate.dataset.survey import survey
from tidegate.errors import InputError
from tidegate.records.dataset import GROUP, REMAINDER, SPLITS
from tidegate.records.manifest import Manifest
from tidegate.sources.images import label_table

COLUMNS = {"image": "path", "label": "animal"}


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """Class folders, and beside them a table of the same images."""
    root = tmp_path_factory.mktemp("pets")
    made.folder(root / "pictures", {"cat": 30, "dog": 30})
    rows = [
        f"{path.relative_to(root)},{path.parent.name},p{n % 20},{n % 3},2024-01-{n // 2 + 1:02},"
        f"{1e9 + 1e4 * n + 0.5},id{n}"
        for n, path in enumerate(sorted(root.glob("pictures/*/*")))
    ]
    (root / "all.csv").write_text(
        "\n".join(["path,animal,patient,trust,day,price,id", *rows[::-1]])
    )
    return root


def table(pets, name, *rows):
    (pets / name).write_text("\n".join(["path,animal", *rows]) + "\n")
    return Data(kind="images", train=str(pets / name), **COLUMNS)


def numbers(ingested, split):
    return [int(name[-8:-4]) for name in ingested.values(split, "file")]


def test_a_table_gives_the_examples_that_folders_do(ingest, pets):  # noqa: F811
    folders, listed = ingest(pets / "pictures"), ingest(pets / "all.csv", **COLUMNS)
    assert listed.dataset == folders.dataset
    for split in SPLITS:
        for key in ("image", "label"):
            assert listed.values(split, key) == folders.values(split, key)
    assert listed.values("eval", "patient") == [b"p%d" % (n % 20) for n in numbers(listed, "eval")]
    assert "patient" not in listed.read("train")[0]


def test_groups_stay_whole_and_rows_keep_their_weights_and_numeric_labels(ingest, pets):  # noqa: F811
    settings = {"label": "price", "task": "regression", "split_by": "patient", "weight": "trust"}
    listed = ingest(pets / "all.csv", image="path", validation_share=0.2, **settings)
    patients = [{n % 20 for n in numbers(listed, split)} for split in SPLITS]
    assert all(patients)
    assert sum(map(len, patients)) == 20
    learnt = np.array(numbers(listed, "train"))
    assert listed.values("train", "weight") == list(learnt % 3)
    assert set(collections.Counter(listed.values("train", GROUP)).values()) == {3}
    assert listed.dataset.grouped
    assert listed.dataset.spread.mean == pytest.approx(np.mean(1e9 + 1e4 * learnt + 0.5), abs=1e-3)
    exact = np.add(listed.values("eval", "label"), listed.values("eval", REMAINDER))
    assert list(exact) == [1e9 + 1e4 * n + 0.5 for n in numbers(listed, "eval")]


def test_the_newest_images_are_held_out(ingest, pets):  # noqa: F811
    listed = ingest(pets / "all.csv", split_by="day", **COLUMNS)
    assert sorted(numbers(listed, "eval")) == list(range(48, 60))
    assert listed.dataset.dates.last.startswith("2024-01-30")


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("pictures/gone.png,cat", r"bad.csv, line 4: there is no file .*pictures/gone.png"),
        (",cat", "line 4: the cell that names the image is empty"),
        ("pictures,cat", "line 4: .*pictures cannot be read"),
        ("all.csv,cat", r"line 4 \(all.csv\): this is not an image"),
        ("pictures/cat/0001.png,", 'line 4, column "animal": .*missing'),
    ],
)
def test_a_bad_row_is_named(pets, row, said):
    data = table(pets, "bad.csv", "pictures/cat/0000.png,cat", r".\pictures\dog\0030.png,dog", row)
    with pytest.raises(InputError, match=f"(?s)^[^\n]*{said}.*max_bad_rows to 1 "):
        survey(Config(name="pets", data=data))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"image": "paht"}, 'no column "paht". Did you mean "path"'),
        ({"label": None}, "data.label is missing"),
        ({"image": None, "task": "regression"}, "each image needs a number"),
    ],
)
def test_wrong_settings_are_named(pets, settings, said):
    data = Data(kind="images", train=str(pets / "all.csv"), **COLUMNS | settings)
    with pytest.raises(InputError, match=said):
        survey(Config(name="pets", data=data))


def test_bare_ids_lead_to_their_folder(pets):
    data = table(pets, "ids.csv", "0000,cat", "0001,dog")
    with pytest.raises(InputError, match=r'Set data.image_path to "pictures/cat/{}.png"'):
        image_ingestion.listed(data)
    found = label_table.image_files(data.model_copy(update={"image_path": "pictures/cat/{}.png"}))
    assert found == {"data.image": [f"{pets}/pictures/cat/000{n}.png" for n in (0, 1)]}


def test_a_table_means_the_folder_of_its_own_name(tmp_path):
    made.folder(tmp_path, {"a_train": 1})
    made.folder(tmp_path, {"test": 1})
    assert label_table.guess_pattern(f"{tmp_path}/test.csv", ["0000.png"]) == "test/{}"


def test_predict_takes_a_table_or_a_folder(pets):
    data = Data(kind="images", train="unread.csv", key="id", **COLUMNS)
    model = Manifest(kind="images", tensors={})
    opened = open_input(str(pets / "all.csv"), data, model, None, ["patient"])
    _, last = opened.batches
    assert (opened.heading, last.names[-1].as_py()) == ("id", "id0")
    assert last.kept["patient"].to_pylist() == [f"p{n % 20}" for n in range(27, -1, -1)]
    assert last.values["image"][-1] == (pets / "pictures/cat/0000.png").read_bytes()
    assert open_input(str(pets), data, model, None).heading == "file"
