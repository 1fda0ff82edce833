"""`check` reads through the same code as `run`, so classes and refusals are tested here."""

import pytest

from tests.sources.images import made
from tidegate.config import Config
from tidegate.dataset import survey as surveying
from tidegate.errors import InputError

SYNSETS = "n01 tench, Tinca\nn02 crane\nn03 crane\n"


def survey(train, classes=None, trains=False, **data):
    """Unless it `trains`, nothing is cut, so that a handful of images is enough."""
    config = {
        "name": "test",
        "data": {"kind": "images", "train": str(train)} | {k: str(v) for k, v in data.items()},
        "model": {"name": "resnet18", "weights": "a/b", "classes": classes and str(classes)},
        "train": {"epochs": int(trains)},
    }
    return surveying.survey(Config.model_validate(config))


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    return made.folder(tmp_path_factory.mktemp("pets"), {"cat": 25, "dog": 35})


def test_it_counts_the_files_as_given(pets, tmp_path):
    held_out = made.folder(tmp_path, {"cat": 2, "dog": 1}, first_seed=100, height=50)
    found = survey(pets, trains=True, eval=held_out)
    assert (found.rows, found.labels) == ({"train": 60, "eval": 3}, {"cat": 25, "dog": 35})
    assert [(c.name, c.distinct, c.mean) for c in found.columns] == [
        ("height", 1, 24),
        ("width", 1, 32),
        ("format", 1, None),
    ]
    assert found.warnings == ()


@pytest.mark.parametrize(
    ("keys", "labels", "listed", "expected"),
    [
        (made.FLAT, [0, 2, 2], None, {"0": 1, "2": 2}),
        (made.CONVERTER, [1, 1000, 1000], None, {"1": 1, "1000": 2}),
        (made.FLAT, [0, 2, 2], SYNSETS, {"n01": 1, "n03": 2}),
        (made.CONVERTER, [1, 3, 3], SYNSETS, {"n01": 1, "n03": 2}),
        (
            made.FLAT,
            [0, 1, 1],
            "\ufeffice cream\r\nhot dog\r\n\r\n",
            {"ice cream": 1, "hot dog": 2},
        ),
        (made.FLAT, [10, 30, 30], "10\n20\n30\n", {"10": 1, "30": 2}),
        (made.FLAT, [b"n02"], SYNSETS, {"n02": 1}),
    ],
)
def test_records_labels_become_classes(tmp_path, keys, labels, listed, expected):
    classes = listed and made.put(tmp_path / "classes.txt", listed.encode())
    shard = made.shard(tmp_path / "shard", made.records(labels, keys))
    assert survey(shard, classes).labels == expected


@pytest.mark.parametrize(
    ("name", "listed", "expected"),
    [
        ("n02", SYNSETS, "n02"),
        ("2", SYNSETS, "n03"),
        ("cat", "cat a small animal\ndog a larger one\n", "cat"),
        ("A4 paper", "A4 paper\nA3 card\n", "A4 paper"),
        ("007", None, "7"),
    ],
)
def test_folders_names_become_classes(tmp_path, name, listed, expected):
    classes = listed and made.put(tmp_path / "classes.txt", listed.encode())
    assert survey(made.folder(tmp_path / "photos", {name: 1}), classes).labels == {expected: 1}


@pytest.mark.parametrize(
    ("keys", "label", "classes", "message"),
    [
        (made.FLAT, 3, 3, "label 3 is out of range: the model has 3 classes, 0 to 2"),
        (made.CONVERTER, 0, 3, "label 0 is out of range: the model has 3 classes, 1 to 3"),
        (made.FLAT, -1, None, "label -1 is out of range"),
        (made.FLAT, 1.0, 3, 'the key "label" is missing'),
    ],
)
def test_a_bad_label_is_named_and_never_set_aside(tmp_path, keys, label, classes, message):
    shard = made.shard(tmp_path / "shard", made.records([1, label], keys))
    with pytest.raises(InputError, match=rf"shard, record 2 \(0001.png\): .*{message}"):
        survey(shard, classes, trains=True, max_bad_rows=5)


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        (None, '"cat" is not a number.\nSet model.classes to a file'),
        ("cats\ndog\n", '"cat" is not listed in .* Did you mean "cats"'),
        ("cat\ndog\n\ncat\n", 'line 4: the class "cat" is also on line 1'),
        ("cat\n", "fewer than two classes"),
    ],
)
def test_classes_that_do_not_fit_the_folders_are_refused(pets, tmp_path, listed, message):
    with pytest.raises(InputError, match=message):
        survey(pets, listed and made.put(tmp_path / "classes.txt", listed.encode()))


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({".": 3}, "these images have no classes"),
        ({"cat": 30}, 'every image is of the class "cat"'),
        ({"cat": 1, "dog": 1}, "of its 2 images, none falls in the .* split"),
        ({"train/cat": 1, "val/cat": 1}, "splits, not classes"),
        ({"cat": 1, "dog": 1, ".": 1}, "0002.png: the image is in no class's subfolder"),
    ],
)
def test_folders_that_cannot_train_a_classifier_are_refused(tmp_path, counts, message):
    with pytest.raises(InputError, match=message):
        survey(made.folder(tmp_path, counts), trains=True)


def test_train_may_be_the_name_of_a_class(tmp_path):
    made.folder(tmp_path, {"train": 30, "test": 30})
    assert survey(tmp_path, trains=True).labels == {"test": 30, "train": 30}


def test_eval_classes_that_training_lacks_are_reported(pets, tmp_path):
    with pytest.raises(InputError, match="are none of those in"):
        survey(pets, trains=True, eval=made.folder(tmp_path, {"fox": 1}, first_seed=100))
    (warning,) = survey(pets, trains=True, eval=made.folder(tmp_path, {"cat": 1}, 101)).warnings
    assert 'cannot be learnt: "fox"' in warning


def test_a_misspelt_positive_class_is_refused(pets):
    with pytest.raises(InputError, match='Did you mean "cat"'):
        survey(pets, trains=True, positive="Cats")


def test_on_a_large_set_it_counts_all_decodes_some_and_says_so(pets, tmp_path, monkeypatch):
    monkeypatch.setattr(surveying, "_DECODED_BYTES", 20_000)
    for n in range(2):
        made.shard(tmp_path / f"part-{n}", made.records([0, 1, 1] * 5, first_seed=20 * n))
    for source, labels in {pets: {"cat": 25, "dog": 35}, tmp_path: {"0": 10, "1": 20}}.items():
        found = survey(source, trains=True)
        assert found.labels == labels
        assert "Only one image in" in found.warnings[0]

    monkeypatch.setattr(surveying, "_SCANNED_BYTES", 50_000)
    found = survey(tmp_path, trains=True)
    assert found.rows["train"] == 15
    assert "only 1 of its 2 shards" in found.warnings[0]
