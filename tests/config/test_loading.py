from pathlib import Path

import pytest

from tidegate.config import loading
from tidegate.errors import InputError
from tidegate.pipeline.cli.reference import reference

TEXT = """\
data:
  train: people/*.csv
  label: churned
  positive: no
features:
  age: number
  home.dest: {type: category}
  2024: number
train:
  learning_rate: 1e-3
gate:
  # min_accuracy: 0.9
"""


@pytest.fixture
def load(tmp_path):
    def load(*overrides, text=TEXT):
        (tmp_path / "my job.yaml").write_text(text)
        return loading.load(str(tmp_path / "my job.yaml"), overrides)

    return load


def test_values_mean_what_they_say(load):
    config = load()
    assert config.name == "my_job"
    assert config.data.positive == "no"
    assert list(config.features) == ["age", "home.dest", "2024"]
    assert config.train.learning_rate == 0.001
    assert config.gate.confidence == 0.99


def test_paths_follow_the_file_and_overrides_follow_the_working_directory(load, tmp_path):
    config = load("data.eval=new.csv", "data.schema=gs://bucket/schema.pbtxt")
    assert config.data.train == str(tmp_path / "people/*.csv")
    assert config.data.eval == str(Path.cwd() / "new.csv")
    assert config.data.schema_file == "gs://bucket/schema.pbtxt"


def test_overrides(load):
    config = load(
        "features.home.dest.hash=20",
        "features.age.buckets=[18, 65]",
        "features.2024=null",
        "data.positive=#1: yes",
        "gate.min_accuracy=0",
    )
    assert config.features["home.dest"].hash == 20
    assert config.features["age"].buckets == (18, 65)
    assert "2024" not in config.features
    assert config.data.positive == "#1: yes"
    assert config.gate.min_accuracy == 0


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", '--set: train.epoch is not a setting. Did you mean "epochs"?'),
        ("features.age.bukets=[1]", 'Did you mean "buckets"?'),
        ("train.epochs=many", 'train.epochs cannot be "many". It should be a valid integer.'),
        ("gate.min_accuracy=85", "less than or equal to 1"),
        ("gate.min_accuracy=nan", 'gate.min_accuracy cannot be "nan"'),
        ("gate.floors.f2=0.5", "gate.floors.f2"),
        ("model.name=dn", 'Did you mean "dnn"?'),
        ("model.crosses=[[age, agee]]", '"agee" is not among the features'),
        ("features.churned=category", "is data.label"),
        ("data.label=null", "data.label is missing"),
        ("train.epochs=0", "learnt nothing"),
        ("train=3", "train should be a section"),
        ("epochs", "write it as key=value"),
        ("model.crosses=[[a", "not closed"),
    ],
)
def test_a_bad_override_is_explained(load, override, message):
    with pytest.raises(InputError) as raised:
        load(override)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("  label:", "  lable:"), "line 3: data.lable is not a setting. Did you mean"),
        (TEXT.replace("1e-3", "-1"), 'line 10: train.learning_rate cannot be "-1"'),
        (TEXT + "train: {epochs: 1}\n", "line 13: this is not valid YAML: this key is given twice"),
        (TEXT.replace("  age", "\tage"), "line 6: this is not valid YAML"),
        ("age,churned\n1,no\n", "tidegate init"),
        ("", "this is not a config"),
    ],
)
def test_a_bad_file_is_explained_with_its_line(load, text, message):
    with pytest.raises(InputError) as raised:
        load(text=text)
    assert message in str(raised.value)


def test_a_merge_key_gives_way_to_the_keys_beside_it_and_an_alias_is_a_copy(load):
    features = """
  a: &hashed {type: category, hash: 20}
  b: {<<: *hashed, hash: 30}
  c: {<<: [{hash: 40}, *hashed]}
  d: *hashed
  <<: number"""
    config = load("features.d.hash=50", text=TEXT.replace("features:", f"features:{features}"))
    assert [config.features[name].hash for name in "abcd"] == [20, 30, 40, 50]
    assert config.features["<<"].type == "number"


def doubling(value, times=60):
    return f"a0: &a0 {value}\n" + "".join(
        f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(times)
    )


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (doubling("x"), "100,000 keys and values"),
        (doubling("x" * 50_000, times=12), "100,000 keys and values"),
        (doubling("{x: 1}").replace("[", "{<<: [").replace("]", "]}"), "100,000 keys and values"),
        ("data: " + "[" * 40 + "]" * 40, "32 deep"),
        ("data: " + "[" * 600 + "]" * 600, "32 deep"),
        ("data: &own {train: *own}", "32 deep"),
        ("age,churned\n" + "1,no\n" * 1_000_000, "5,000,000 bytes.*tidegate init"),
    ],
    ids=["aliases", "long text", "merges", "deep", "deeper than Python", "circle", "a table"],
)
def test_yaml_past_a_limit_is_refused(load, text, limit):
    with pytest.raises(InputError, match=limit):
        load(text=text)


def test_an_override_has_the_same_limits(load):
    with pytest.raises(InputError, match=r"--set model\.crosses: it is nested more than 32 deep"):
        load("model.crosses=" + "[" * 40 + "]" * 40)


def test_a_misspelt_preset():
    with pytest.raises(InputError, match='Did you mean "census"'):
        loading.load("cencus")


def test_settings_for_the_other_kind_of_data_are_named(load):
    assert load("model.image_size=64", "data.shrink=256").ignored() == [
        "data.shrink",
        "model.image_size",
    ]


def test_the_reference_is_the_config_model():
    page = Path(__file__).parents[2] / "docs/configuration.md"
    assert page.read_text() == reference(), "Run `make docs`."
