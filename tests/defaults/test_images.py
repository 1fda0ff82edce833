import pytest

from tests.sources.images import made
from tidegate.config import loading
from tidegate.dataset.survey import survey
from tidegate.defaults import images
from tidegate.defaults.init import draft_config
from tidegate.errors import InputError


@pytest.fixture
def init(tmp_path):
    """The config that `init` writes, loaded from a folder apart from the data's."""

    def run(source, eval_source=None, **options):
        out = tmp_path / "configs/job.yaml"
        draft = draft_config(str(source), out=out, eval_source=eval_source, **options)
        assert str(tmp_path) not in draft.text
        return loading.load(str(made.put(out, draft.text.encode()))), draft

    return run


@pytest.mark.parametrize(("side", "shrink"), [(64, None), (375, None), (700, 512)])
def test_a_few_photos_get_a_pretrained_network(init, tmp_path, side, shrink):
    photos = made.folder(tmp_path / "photos", {"cat": 1, "dog": 1}, height=side, width=side + 9)
    config, _ = init(photos)
    assert (config.data.kind, config.data.train, config.data.eval) == ("images", str(photos), None)
    assert (config.model.name, config.model.weights) == ("auto", None)
    assert (config.model.image_size, config.data.shrink) == (224, shrink)


def test_many_small_images_are_enlarged_less(init, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "_MANY", 2)
    config, _ = init(made.folder(tmp_path / "photos", {"a": 1, "b": 1}, height=64, width=64))
    assert config.model.image_size == 128


def test_very_many_photos_train_a_whole_network(init, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "_VERY_MANY", 4)
    config, _ = init(made.folder(tmp_path / "photos", {"a": 2, "b": 2}, height=375, width=500))
    assert (config.model.name, config.model.freeze, config.data.shrink) == ("resnet50", False, 256)


def test_many_tiny_grey_shards_get_the_small_network_and_their_own_splits(init, monkeypatch):
    monkeypatch.setattr(images, "_MANY", 5000)
    config, _ = init(loading.PRESETS / "fashion")
    assert (config.model.name, config.model.image_size, config.model.weights) == ("cnn", 28, None)
    assert config.data.train.endswith("fashion/train-*")
    assert config.data.eval.endswith("fashion/eval-*")


def test_train_and_val_folders_are_understood(init, tmp_path):
    counts = {"Train/cat": 20, "Train/dog": 20, "val/cat": 2, "val/dog": 1, "test": 5}
    root = made.folder(tmp_path / 'no: "größe" #1', counts)
    config, draft = init(root)
    assert survey(config).rows == {"train": 40, "eval": 3}
    assert draft.warnings == (f"{root}/test is not used.",)

    other = made.folder(tmp_path / "other", {"cat": 1})
    assert init(root, str(other))[0].data.eval == str(other)


@pytest.mark.parametrize(
    ("train", "held_out", "others"),
    [
        ("seg_train", "seg_test", {}),
        ("2023", "2024", {}),
        ("seg_train/seg_train", "seg_test/seg_test", {"seg_pred/seg_pred": 9}),
    ],
)
def test_folders_with_the_same_class_folders_are_splits(init, tmp_path, train, held_out, others):
    counts = {f"{train}/a": 3, f"{train}/b": 3, f"{held_out}/a": 1, f"{held_out}/b": 1}
    root = made.folder(tmp_path / "x", counts | others)
    config, draft = init(root)
    assert (config.data.train, config.data.eval) == (str(root / train), str(root / held_out))
    assert any("taken for splits" in each for each in draft.warnings) == (train == "2023")


@pytest.mark.parametrize("inner", [("train", "test", "train", "test"), ("a", "b", "c", "d")])
def test_classes_with_folders_of_their_own_stay_classes(init, tmp_path, inner):
    names = map("/".join, zip(("cat", "cat", "dog", "dog"), inner, strict=True))
    root = made.folder(tmp_path / "x", dict.fromkeys(names, 1))
    assert init(root)[0].data.train == str(root)


def test_held_out_images_without_classes_are_not_eval_data(init, tmp_path):
    config, _ = init(made.folder(tmp_path / "x", {"train/a": 1, "train/b": 1, "test/images": 1}))
    assert (config.data.train, config.data.eval) == (str(tmp_path / "x/train"), None)


def test_a_folder_around_the_class_folders_is_looked_through(init, tmp_path):
    config, _ = init(made.folder(tmp_path / "x", {"photos/a": 1, "photos/b": 1}))
    assert config.data.train == str(tmp_path / "x/photos")


def test_a_bad_image_in_the_sample_is_named(init, tmp_path):
    photos = made.folder(tmp_path / "photos", {"cat": 1, "dog": 1})
    made.put(photos / "dog/empty.jpg", b"")
    assert "empty.jpg: the image is empty" in init(photos)[1].warnings[0]


def test_one_class_is_refused(init, tmp_path):
    with pytest.raises(InputError, match="two or more classes"):
        init(made.folder(tmp_path / "photos", {"cat": 2}))


def test_rare_classes_get_what_they_get_in_a_table(init, tmp_path):
    two, _ = init(made.folder(tmp_path / "two", {"good": 19, "cracked": 1}))
    assert (two.data.positive, two.train.threshold, two.gate.metric) == (
        "cracked",
        "auto",
        "log_loss",
    )
    three, _ = init(made.folder(tmp_path / "three", {"good": 28, "bent": 1, "cracked": 1}))
    assert three.train.class_weights == "balanced"


def test_a_network_that_is_named_gets_its_weights(init, tmp_path):
    photos = made.folder(tmp_path / "photos", {"cat": 1, "dog": 1})
    assert init(photos, overrides=["model.name=vit"])[0].model.weights == "facebook/dinov2-small"


@pytest.mark.parametrize(("label", "task"), [("kind", "classification"), ("age", "regression")])
def test_a_table_of_ids_beside_a_flat_folder(init, tmp_path, label, task):
    made.folder(tmp_path, {"scans": 60})
    rows = [f"{n:04};{'ab'[n % 2]};{n},5;p{n % 30}" for n in range(60)]
    table = made.put(tmp_path / "list.csv", "\n".join(["Id;kind;age;patient", *rows]).encode())
    config, _ = init(table, label=label, split_by="patient", overrides=["data.image=id"])
    assert (config.data.image_path, config.data.task) == ("scans/{}.png", task)
    assert (config.ignored(), config.data.split_by) == ([], "patient")
    found = survey(config)
    assert (found.spread and found.spread.mean, found.labels) in [
        (30, {}),
        (None, {"a": 30, "b": 30}),
    ]
