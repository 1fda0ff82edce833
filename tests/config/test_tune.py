import pytest

from tidegate.config import Config, loading
from tidegate.config.tune import Range
from tidegate.errors import InputError

TEXT = """\
data: {train: a.csv, kind: table, label: y}
tune:
  trials: 3
  space:
    model.dropout: [0, 0.2]
"""


@pytest.fixture
def load(tmp_path):
    def load(line="", *overrides):
        (tmp_path / "job.yaml").write_text(f"{TEXT}    {line}\n")
        return loading.load(str(tmp_path / "job.yaml"), overrides)

    return load


def test_a_flag_adds_to_the_space_and_the_history_can_read_it_back(load):
    config = load("", "tune.space.train.l2={low: 1e-5, high: 0.1, log: true}")
    assert config.tune.space["train.l2"] == Range(low=1e-5, high=0.1, log=True)
    assert Config.model_validate(config.as_dict()) == config


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train.epoch: [1]", 'line 6: tune.space: train.epoch is not a setting. Did you mean "ep'),
        ("train.epochs: [1, many]", 'line 6: tune.space: train.epochs cannot be "many"'),
        ("train.epochs: [0, 1]", "learnt nothing"),
        ("train.epochs: {low: 1.5, high: 3}", 'train.epochs cannot be "1.5"'),
        ("train.optimizer: {low: 1, high: 3}", "train.optimizer cannot be"),
        ("train.l2: {low: 1, high: 0.1}", "line 6: tune.space.train.l2: low must be below high"),
        ("train.l2: {low: 0, high: 1, log: true}", "with log, low must be above 0"),
        ("train.l2: {low: 0}", "tune.space.train.l2.high is missing"),
        ("train.l2: {min: 0, max: 1}", "min is not a setting. Known here: low, high, log"),
        ("train.l2: 0.1", "give a list of values"),
        ("train.l2: []", "give a list of values"),
        ("gate.min_accuracy: [0.5]", "Name a key of `model` or `train`"),
        ("model.cross_buckets: [10, 20]", "an earlier step"),
        ("model.name: [dnn, own.py:f]", "built-in"),
        ("train.class_weights: [balanced, null]", "Choose another tune.metric"),
    ],
)
def test_a_bad_space_is_explained_before_any_run(load, line, words):
    with pytest.raises(InputError) as raised:
        load(line)
    assert words in str(raised.value)


@pytest.mark.parametrize("setting", ["trials=0", "trials=1001", "metric=speed", "space={}"])
def test_a_bad_setting_is_named(load, setting):
    with pytest.raises(InputError, match=f"--set: tune.{setting.partition('=')[0]}"):
        load("", f"tune.{setting}")
