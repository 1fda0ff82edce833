"""What a config that leaves settings out settles to."""

import numpy as np
import pandas as pd
import pytest

from tests.sources.images import made
from tidegate import defaults, files
from tidegate.config import loading
from tidegate.defaults import init
from tidegate.errors import InputError
from tidegate.pipeline import commands
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.root import Root, digests
from tidegate.records.manifest import Manifest, Origin
from tidegate.releases import identity

ROWS = 1200
CHANCE = np.random.default_rng(0)
SIZE = CHANCE.normal(size=ROWS).round(3)
YES = np.where(SIZE + CHANCE.normal(size=ROWS) > 0, "yes", "no")
DAYS = (pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROWS) // 5, "D")).astype(str)
PERSON = np.repeat(range(150), 8)
HEIGHT, ILL = CHANCE.normal(170, 9, 150).round(1)[PERSON], (CHANCE.random(150) < 0.4)[PERSON]
WORDS = ["late", "broken", "kind", "parcel", "driver", "box", "wet", "quick", "door", "lost"]

TABLES = {
    "leak": {"handled_by": np.where(YES == "yes", "retention", "sales"), "label": YES},
    "rare": {"id": [f"c{n}" for n in range(ROWS)], "label": np.where(SIZE > 1.7, "yes", "no")},
    "prices": {
        "note": [" ".join(CHANCE.choice(WORDS, 9)) for _ in range(ROWS)],
        "rooms": np.where(np.arange(ROWS) % 9, np.arange(ROWS) % 40, "-"),
        "label": np.clip(300 + (60 * SIZE + CHANCE.normal(0, 40, ROWS)).round(), 150, 450),
    },
    "visits": {"patient_id": PERSON, "height": HEIGHT, "label": np.where(ILL, "yes", "no")},
    "shuffled log": {"ordered": CHANCE.permutation(DAYS), "label": YES},
}


def table(folder, **columns):
    pd.DataFrame({"size": SIZE, "label": YES, **columns}).to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


def settled(source, *sets, config=None, **flags):
    tree = {"name": "job", "data": {"train": str(source), "label": "label"}}
    config = config or loading.from_tree(tree, sets)
    return (
        Job(config, Root.of(config, str(source.parent / "root")), Flags(**flags))
        .with_kind()
        .resolved()
    )


def serve(job, version=1, **fields):
    """As much of a version as says what it was trained with."""
    fields = {"config": job.config.without_secrets(), "origin": job.origin, **fields}
    manifest = Manifest(kind=job.config.data.kind, tensors={}, data_digest="d", **fields)
    manifest.save(job.root.serving.path(version))
    files.write(f"{job.root.serving.path(version)}/saved_model.pb", b"")
    return manifest


def by_init(source, **options):
    out = source.parent / "job.yaml"
    out.write_text(init.draft_config(str(source), out=out, **options).text)
    return loading.load(str(out))


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr(digests, "of_model_files", lambda config: "")


@pytest.mark.parametrize("name", TABLES)
def test_a_bare_config_settles_to_the_job_that_init_writes(name, tmp_path):
    source = table(tmp_path, **TABLES[name])
    written = by_init(source, label="label")
    assert settled(source).config.model_dump() == written.model_dump()
    assert settled(source, config=written).config.model_dump() == written.model_dump()


@pytest.mark.parametrize("label", [None, "label"])
def test_so_does_one_of_images(label, tmp_path):
    counts = {"train/good": 57, "train/cracked": 3, "val/good": 20, "val/cracked": 2}
    source = made.folder(tmp_path / "photos", counts)
    config = settled(source, f"data.label={label or 'null'}").config
    assert config.model_dump() == by_init(source, label=label).model_dump()
    assert (config.data.kind, config.data.eval) == ("images", str(source / "val"))
    assert (config.model.name, config.train.threshold) == ("auto", "auto")


def test_a_table_needs_its_label(tmp_path):
    with pytest.raises(InputError, match=r"data\.label is missing"):
        settled(table(tmp_path), "data.label=null")


def test_a_leak_is_set_aside_and_said(tmp_path):
    job = settled(source := table(tmp_path, **TABLES["leak"]))
    assert list(job.config.features) == ["size"]
    assert '"handled_by" alone all but decides the label' in job.warnings[0]
    assert [each.name for each in commands.check(job.root.config).columns] == ["size"]
    assert list(settled(source, "features.handled_by=category").config.features) == ["handled_by"]


def test_a_rare_class_is_not_judged_by_accuracy(tmp_path):
    config = settled(table(tmp_path, **TABLES["rare"])).config
    assert (config.gate.metric, config.gate.confidence, config.train.threshold) == (
        "log_loss",
        0.99,
        "auto",
    )
    assert (config.data.key, config.model.name) == ("id", "auto")


def test_no_inferred_threshold_overrules_the_users_class_weights(tmp_path):
    source, weights = table(tmp_path, **TABLES["rare"]), "train.class_weights=balanced"
    assert settled(source, weights).config.train.threshold is None
    serve(settled(source))
    assert settled(source).config.train.threshold == "auto"
    assert settled(source, weights).config.train.threshold is None


def test_a_price_is_a_regression_unless_a_setting_is_for_classes(tmp_path):
    source = table(tmp_path, **TABLES["prices"])
    config = settled(source).config
    assert (config.data.task, config.gate.metric) == ("regression", "rmse")
    assert (config.features["note"].type, config.data.missing) == ("text", ("-",))
    assert settled(source, "gate.min_accuracy=0.1").config.data.task == "classification"
    stars = table(tmp_path, label=1 + np.arange(ROWS) % 5)
    assert settled(stars, "gate.ceilings.mae=2").config.data.task == "regression"


@pytest.mark.parametrize(
    ("columns", "split_by", "features"),
    [
        (TABLES["visits"], "patient_id", ["height"]),
        ({"Subject#": PERSON * 977}, "Subject#", []),
        ({"customer": [f"C{n * 2 // 3}" for n in range(ROWS)]}, "customer", []),
        ({"molecule": [f"m{n}" for n in PERSON], "label": ILL}, "molecule", []),
        ({"host_id": PERSON, "rating": HEIGHT}, "host_id", ["rating"]),
        # A date hides the future, but not a label that a patient has at every visit.
        ({"day": DAYS, "user_id": PERSON}, "day", ["day"]),
        ({"day": DAYS, **TABLES["visits"]}, "patient_id", ["day", "height"]),
        # These dates could be read in two ways, so they are set aside.
        (
            {
                "day": [f"{1 + n // 100}/3/2024" for n in range(ROWS)],
                "host_id": PERSON,
                "age": HEIGHT,
            },
            "host_id",
            ["age"],
        ),
        # These are categories, which come again.
        ({"day": DAYS, "store_id": PERSON, "area": HEIGHT}, "day", ["day", "store_id", "area"]),
        ({"product_id": PERSON}, None, ["product_id"]),
        ({"customer_type": PERSON % 30, "users": PERSON}, None, ["customer_type", "users"]),
    ],
)
def test_whole_entities_are_held_out_and_their_id_is_no_feature(
    columns, split_by, features, tmp_path
):
    job = settled(table(tmp_path, **columns))
    assert (job.config.data.split_by, list(job.config.features)) == (split_by, ["size", *features])
    assert not any("decides the label" in warning for warning in job.warnings)


def test_an_id_that_is_listed_is_a_feature(tmp_path):
    config = settled(table(tmp_path, **TABLES["visits"]), "features.patient_id=category").config
    assert (config.data.split_by, list(config.features)) == ("patient_id", ["patient_id"])


def test_the_images_of_one_patient_stay_together(tmp_path):
    made.folder(tmp_path, {"scans": 60})
    rows = {"file": [f"scans/{n:04}.png" for n in range(60)], "patient": np.arange(60) // 2}
    pd.DataFrame({**rows, "label": YES[:60]}).to_csv(tmp_path / "t.csv", index=False)
    assert settled(tmp_path / "t.csv", "data.image=file").config.data.split_by == "patient"


def test_a_shuffled_log_is_split_by_date_unless_the_user_says_none(tmp_path):
    source = table(tmp_path, **TABLES["shuffled log"])
    for sets in ([], ["features.size=number"]):
        config = settled(source, *sets).config
        assert (config.data.split_by, config.train.refit) == ("ordered", True)
    written = by_init(source, label="label", overrides=["data.split_by=null"])
    for job in (settled(source, "data.split_by=null"), settled(source, config=written)):
        assert job.config.data.split_by is None


def test_what_was_inferred_for_the_served_version_stays(tmp_path):
    serve(first := settled(table(tmp_path, plan=PERSON % 3)))
    source = table(
        tmp_path,
        plan=0,
        ordered=DAYS,
        label=np.where(SIZE + CHANCE.normal(size=ROWS) > 2.3, "yes", "no"),
    )
    assert settled(source).config == first.config
    assert list(settled(source, accept_data_changes=True).config.features) == ["size", "ordered"]
    assert list(settled(source, "data.ignore=plan").config.features) == ["size"]


@pytest.mark.parametrize("setting", ["ignore", "key", "weight", "split_by"])
def test_a_column_with_a_new_role_leaves_the_inherited_features_in_any_spelling(setting, tmp_path):
    serve(settled(source := table(tmp_path, shop_size=1 + PERSON % 40)))
    assert list(settled(source).config.features) == ["size", "shop_size"]
    assert list(settled(source, f"data.{setting}=Shop Size").config.features) == ["size"]


def test_a_key_and_a_date_that_have_gone_are_let_go_once_that_is_accepted(tmp_path):
    serve(settled(table(tmp_path, id=TABLES["rare"]["id"], ordered=DAYS)))
    data = settled(table(tmp_path), accept_data_changes=True).config.data
    assert (data.key, data.split_by) == (None, None)


def test_what_the_user_set_for_the_served_version_does_not(tmp_path):
    source = table(tmp_path, plan=PERSON % 3)
    serve(settled(source, "model.name=linear", "features.size=number"))
    config = settled(source).config
    assert (config.model.name, list(config.features)) == ("auto", ["size", "plan"])


def test_another_label_is_another_job(tmp_path):
    serve(settled(source := table(tmp_path, price=TABLES["prices"]["label"])))
    config = settled(source, "data.label=price").config
    assert (config.data.task, list(config.features)) == ("regression", ["size", "label"])


def test_a_column_that_is_newly_split_by_stays_a_feature_only_if_it_is_a_date(tmp_path):
    source = table(tmp_path, joined=DAYS, shop=[f"s{n % 40}" for n in range(ROWS)])
    serve(settled(source))
    assert list(settled(source, "data.split_by=joined").config.features) == [
        "size",
        "joined",
        "shop",
    ]
    assert list(settled(source, "data.split_by=shop").config.features) == ["size", "joined"]


def test_a_version_of_release_0_1_keeps_its_defaults_and_its_identity(tmp_path):
    source = table(tmp_path, **TABLES["shuffled log"])
    data = {"train": str(source), "label": "label"}
    stored = {"name": "job", "data": data, "features": {"size": {"type": "number"}}}
    old = serve(settled(source), config=stored, origin=Origin(model_files="", code="old"))
    job = settled(source)
    config = job.config
    assert (config.model.name, config.gate.metric, config.data.split_by) == (
        "wide_deep",
        "log_loss",
        None,
    )
    assert list(config.features) == ["size"]
    # So a model that was rolled back is not pushed again.
    assert identity.digests(old) & identity.digests(serve(job, 2))


def test_a_config_that_no_longer_suits_the_served_network_is_completed_all_the_same():
    tree = {"name": "job", "data": {"train": "rows.csv", "label": "y"}}
    then = ["features.x=number", "model.name=dnn", "data.task=regression", "data.key=id"]
    today = loading.from_tree(tree, ["features.x={type: number, monotone: increasing}"])
    whole = defaults.completed(today, loading.from_tree(tree, then).as_dict())
    assert (whole.data.task, whole.data.key, whole.model.name) == ("regression", "id", None)
