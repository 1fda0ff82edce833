"""What TensorBoard is given."""

import pytest
import tensorflow as tf
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

from tests.modules.toy import toy, train


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    task = toy(model={"batch_norm": True}, variable_summaries=True, l2=0.01, clip_norm=1)
    return train(task, tmp_path_factory.mktemp("summaries"))


def test_the_event_files_and_the_curves_hold_what_the_model_scores(trained):
    actual, scores = trained.score()
    step = trained.record.exported_step
    expected = {
        "loss": log_loss(actual, scores.probabilities),
        "auc": roc_auc_score(actual, scores.probabilities[:, 1]),
        "accuracy": accuracy_score(actual, scores.predicted),
    }
    for tag, value in expected.items():
        assert trained.logged(tag, "validation")[step] == pytest.approx(value, abs=1e-5)
        assert trained.curve(f"validation/{tag}")[step] == pytest.approx(value, abs=1e-5)


def test_every_step_of_a_short_run_is_drawn(trained):
    assert trained.logged("learning_rate") == pytest.approx(dict.fromkeys(range(40), 0.02))
    right = [32 * accuracy for accuracy in trained.logged("accuracy").values()]
    assert right == [round(count) for count in right]
    assert sum(right[-8:]) / 256 > 0.8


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
