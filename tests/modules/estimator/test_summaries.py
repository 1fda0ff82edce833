"""What TensorBoard is given."""

import pytest
import tensorflow as tf

from tests.modules.toy import toy, train


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    task = toy(model={"batch_norm": True}, variable_summaries=True, l2=0.01, clip_norm=1)
    return train(task, tmp_path_factory.mktemp("summaries"))


def test_the_curves_are_in_the_event_files(trained):
    for name in (
        "train/loss",
        "train/accuracy",
        "train/learning_rate",
        "train/gradient_norm",
        "validation/loss",
        "validation/auc",
    ):
        split, tag = name.split("/")
        assert trained.logged(tag, split) == pytest.approx(trained.curve(name))


def test_each_variable_is_described_on_request(trained):
    values = {value.tag: value for event in trained.events() for value in event.summary.value}
    prefix = "variables/logits/kernel/"
    low, mean, high = (values[prefix + tag].simple_value for tag in ("minimum", "mean", "maximum"))
    assert low < mean < high
    assert 0 < values[prefix + "deviation"].simple_value < high - low
    assert values[prefix + "histogram"].histo.num == 8 * 2


def test_the_graph_has_a_few_named_groups(trained):
    (serialized,) = (event.graph_def for event in trained.events() if event.graph_def)
    nodes = tf.compat.v1.GraphDef.FromString(serialized).node
    groups = {node.name.partition("/")[0] for node in nodes}
    from_estimator = {name for name in groups if "Iterator" in name} | {"global_step", "loss_1"}
    ours = {"input", "model", "loss", "train", "metrics", "variables", "setup"}
    assert groups - from_estimator == ours
