import numpy as np
import pytest
import tensorflow as tf

from tidegate.config import MODELS
from tidegate.modules.images import networks, weights


def build(name, size, classes, training=True, batch=None):
    images = tf.compat.v1.placeholder(tf.float32, [batch, size, size, 3])
    features = networks.NETWORKS[name].body(images, training)
    return features, networks.head(features, classes, training, dropout=0.1)


def count(variables):
    return sum(variable.shape.num_elements() for variable in variables)


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def test_the_config_knows_every_network():
    assert (*networks.NETWORKS, "auto") == MODELS["images"]


@pytest.mark.parametrize(
    ("name", "trainable"),
    [("darknet53", 41_609_928), ("resnet18", 11_689_512), ("resnet50", 25_557_032)],
)
def test_parameter_counts_are_the_published_ones(name, trainable):
    build(name, 224, 1000)
    assert count(tf.compat.v1.trainable_variables()) == trainable


def test_alexnet_has_the_original_parameters_and_its_batch_norms():
    build("alexnet", 224, 1000)
    assert count(tf.compat.v1.global_variables()) == 62_383_848


def test_the_cnn_has_the_parameters_of_its_four_layers():
    build("cnn", 28, 10)
    layers = [(5 * 5 * 3, 32), (5 * 5 * 32, 64), (7 * 7 * 64, 1024), (1024, 10)]
    expected = sum((inputs + 1) * outputs for inputs, outputs in layers)
    assert count(tf.compat.v1.trainable_variables()) == expected


@pytest.mark.parametrize("name", ["cnn", "alexnet"])
@pytest.mark.parametrize("size", [8, 45, 1024])
def test_dense_layers_suit_any_size(name, size):
    _, logits = build(name, size, 3)
    assert logits.shape.as_list() == [None, 3]
    assert count(tf.compat.v1.trainable_variables()) < 80e6


@pytest.mark.parametrize("name", ["cnn", "alexnet", "darknet53", "resnet18", "vit"])
def test_mixed_precision_reaches_the_body_but_not_the_logits(name):
    tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
    try:
        features, logits = build(name, 17, 3)
    finally:
        tf.keras.mixed_precision.set_global_policy("float32")
    assert (features.dtype, logits.dtype) == (tf.bfloat16, tf.float32)


@pytest.mark.parametrize("name", weights.RESNETS)
def test_a_resnets_variables_are_those_of_a_weights_file(name):
    layout = weights.RESNETS[name]
    with tf.name_scope("model"):
        networks.frozen(networks.NETWORKS[name].body, tf.zeros([1, 32, 32, 3]))
    found = {networks.pretrained_name(v): v.shape for v in tf.compat.v1.global_variables()}
    assert found == {name: shape[::-1] for name, shape in layout.shapes().items()}
    assert not tf.compat.v1.trainable_variables()


@pytest.mark.parametrize("name", ["cnn", "alexnet", "darknet53", "resnet18"])
def test_a_prediction_does_not_depend_on_its_batch(name, graph):
    _, logits = build(name, 16, 5, training=False)
    images = graph.get_tensor_by_name("Placeholder:0")
    batch = np.random.default_rng(0).normal(size=(3, 16, 16, 3)) * [[[[1]]], [[[5]]], [[[9]]]]
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.compat.v1.Session(config=config) as session:
        session.run(tf.compat.v1.global_variables_initializer())
        together, alone = (session.run(logits, {images: part}) for part in (batch, batch[:1]))
    np.testing.assert_allclose(alone[0], together[0], rtol=1e-3, atol=1e-5)
    assert not np.allclose(together[0], together[1], rtol=1e-2, atol=1e-5)
