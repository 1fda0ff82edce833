"""A user's own functions, through the real loop."""

import textwrap

import numpy as np
import pytest

from tests.modules.toy import rows, toy, train
from tidegate.errors import InputError
from tidegate.modules.devices import Devices

HEADER = "import tensorflow as tf\nfrom tensorflow.keras import layers\n"
PLAIN = 'def inference(inputs, classes, training): return layers.Dense(classes)(inputs["numbers"])'
DATA = {"train": rows(64), "validation": rows(40, seed=1)}


def own(folder, code, devices=None, **settings):
    path = folder / "mine.py"
    path.write_text(HEADER + textwrap.dedent(code).lstrip("\n"))
    settings = {"max_steps": 1, "batch_size": 64, **settings}
    return train(toy(DATA, {"name": f"{path}:inference"}, **settings), folder, devices)


# Each has a batch norm over the inputs, and a kernel of four ones with a penalty of 0.25 each.
STYLES = {
    "functional": """
        def inference(inputs, classes, training):
            given = tf.keras.Input([2])
            x = layers.BatchNormalization(momentum=0.5)(given)
            penalty = tf.keras.regularizers.L2(0.25)
            x = layers.Dense(2, kernel_initializer="ones", kernel_regularizer=penalty)(x)
            return tf.keras.Model(given, x)(inputs["numbers"], training=training)
        """,
    "subclass at the top level": """
        class Net(tf.keras.Model):
            def __init__(self):
                super().__init__()
                penalty = tf.keras.regularizers.L2(0.25)
                dense = layers.Dense(2, kernel_initializer="ones", kernel_regularizer=penalty)
                self.inner = tf.keras.Sequential([layers.BatchNormalization(momentum=0.5), dense])

            def call(self, x, training):
                return self.inner(x, training=training)

        net = Net()

        def inference(inputs, classes, training):
            return net(inputs["numbers"], training=training)
        """,
    "v1 layers": """
        def inference(inputs, classes, training):
            v1, penalty = tf.compat.v1.layers, tf.keras.regularizers.L2(0.25)
            x = v1.batch_normalization(inputs["numbers"], momentum=0.5, training=training)
            ones = tf.ones_initializer()
            return v1.dense(x, 2, kernel_initializer=ones, kernel_regularizer=penalty)
        """,
}


@pytest.mark.parametrize(
    ("style", "cpus"), [*((style, 1) for style in STYLES), ("subclass at the top level", 2)]
)
def test_penalties_and_batch_norm_updates_are_collected_once(tmp_path, style, cpus):
    trained = own(tmp_path, STYLES[style], Devices(cpus=cpus))
    assert trained.logged("loss")[0] == pytest.approx(np.log(2) + 1, rel=1e-5)
    (moving_mean,) = (value for name, value in trained.weights().items() if "moving_mean" in name)
    means = [DATA["train"][name].mean() for name in "ab"]
    np.testing.assert_allclose(moving_mean, 0.5 * np.array(means), atol=1e-6)


@pytest.mark.parametrize(
    ("counts_the_step", "cpus"), [("None", 1), ("tf.compat.v1.train.get_global_step()", 2)]
)
def test_loss_train_and_metrics_may_be_the_users_too(tmp_path, counts_the_step, cpus):
    code = f"""
        def inference(inputs, classes, training):
            return tf.zeros_like(inputs["numbers"]) + tf.Variable([0.0, 0.0], name="bias")

        def loss(logits, labels):
            return logits[:, 0]

        def train(loss, settings):
            optimizer = tf.compat.v1.train.GradientDescentOptimizer(settings.learning_rate)
            return optimizer.minimize(loss, {counts_the_step})

        def metrics(logits, labels):
            total = tf.keras.metrics.Sum()
            total.update_state(labels)
            return {{"share": tf.cast(labels, tf.float32), "total": total}}
        """
    settings = {"learning_rate": 1, "schedule": "piecewise", "checkpoint_steps": 2}
    trained = own(tmp_path, code, Devices(cpus=cpus), max_steps=4, **settings)
    np.testing.assert_allclose(trained.weights()["model/bias"], [-2.11, 0], atol=1e-6)
    yes = DATA["validation"]["label"] == "yes"
    assert trained.curve("validation/share") == pytest.approx({2: yes.mean(), 4: yes.mean()})
    assert trained.curve("validation/total") == {2: yes.sum(), 4: yes.sum()}


# The header takes two lines.
MISTAKES = {
    "syntax": ("x = (1,\ndef inference(): pass", r"line [34]: SyntaxError"),
    "import": ("\n# one\nimport no_such_package", r"line 4: ModuleNotFoundError: No module"),
    "name": ("def inferense(a, b, c): pass", r'no function "inference". Did you mean "inferense"'),
    "arguments": ("def inference(x): pass", r"line 3: .*inference\(inputs, classes, training\)"),
    "shape": (
        'def inference(inputs, classes, training): return inputs["numbers"][:, 0]',
        r"line 3: inference returns shape \(None,\). Return logits of shape \[batch, 2\]",
    ),
    "no variables": (
        'def inference(inputs, classes, training): return inputs["numbers"]',
        r"line 3: .*no trainable variable",
    ),
    "loss": (
        f"{PLAIN}\ndef loss(logits, labels): return logits",
        r"line 4: loss returns shape \(None, 2\)",
    ),
    "inside a layer": (
        """
        class Net(layers.Layer):
            def call(self, x):
                return tf.matmul(x, tf.ones([5, 2]))

        def inference(inputs, classes, training):
            return Net()(inputs["numbers"])
        """,
        r"line 5: ValueError: Dimensions must be equal.*\n    return tf.matmul",
    ),
    "while running": (
        """
        def inference(inputs, classes, training):
            x = tf.gather(tf.ones([1, 2]), inputs["ids"])
            return layers.Dense(classes)(x)
        """,
        r"line 4: InvalidArgumentError: indices\[\d+\] = \d is not in \[0, 1\)\n",
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_reported_with_the_users_own_line(tmp_path, mistake):
    code, message = MISTAKES[mistake]
    with pytest.raises(InputError, match=message) as raised:
        own(tmp_path, code)
    assert "mine.py" in str(raised.value)
    assert "site-packages" not in str(raised.value)


def test_it_may_import_a_file_beside_it(tmp_path):
    (tmp_path / "my_blocks.py").write_text("def width(): return 7")
    code = """
        import my_blocks
        def inference(inputs, classes, training): raise ValueError(f"width {my_blocks.width()}")
        """
    with pytest.raises(InputError, match="ValueError: width 7"):
        own(tmp_path, code)


def test_relative_imports_work_and_an_edit_is_seen_by_the_next_run(tmp_path):
    (tmp_path / "blocks.py").write_text("from .sizes import WIDTH")
    code = """
        from . import blocks
        def inference(inputs, classes, training): raise ValueError(f"width {blocks.WIDTH}")
        """
    for width in (7, 70):
        (tmp_path / "sizes.py").write_text(f"WIDTH = {width}")
        with pytest.raises(InputError, match=f"ValueError: width {width}\n"):
            own(tmp_path, code)
