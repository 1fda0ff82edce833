"""The private parts of libraries that internals.py relies on are where it expects them.

An override of a method that has moved would raise nothing: it would just never be called.
"""

import pytest
import tensorflow as tf

from tidegate.modules.estimator import internals

Ftrl = tf.compat.v1.train.FtrlOptimizer


@pytest.mark.parametrize(
    ("owner", "method"),
    [
        (tf.estimator.Estimator, "_assert_members_are_not_overridden"),
        (Ftrl, "_resource_apply_dense"),
        (Ftrl, "_resource_apply_sparse"),
    ],
)
def test_an_overridden_method_is_still_the_librarys(owner, method):
    assert method in vars(owner)


def test_nested_layers_give_up_their_updates_and_penalties():
    layers = tf.keras.layers
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        dense = layers.Dense(3, kernel_initializer="ones", kernel_regularizer="l1")
        with internals.recorded() as effects:
            tf.keras.Sequential([dense, layers.BatchNormalization()])(tf.ones([4, 2]), True)
        session.run(tf.compat.v1.global_variables_initializer())
        assert len(effects.updates()) == 2
        assert session.run(effects.losses()) == pytest.approx([6 * 0.01])


def test_ftrl_tells_its_scale():
    ftrl = Ftrl(0.5, initial_accumulator_value=4.0)
    assert internals.ftrl_scale(ftrl, None) == 4


def test_the_saver_saves_on_its_steps_and_not_at_the_start(tmp_path):
    with tf.Graph().as_default():
        step = tf.compat.v1.train.create_global_step().assign_add(1)
        hooks = [internals.CheckpointHook(str(tmp_path), 2, [])]
        with tf.compat.v1.train.MonitoredSession(hooks=hooks) as session:
            for _ in range(5):
                session.run(step)
    assert sorted(path.stem[-1] for path in tmp_path.glob("*.index")) == ["2", "4", "5"]


def test_an_estimator_evaluates_by_the_review(tmp_path):
    config = tf.estimator.RunConfig(model_dir=str(tmp_path))
    estimator = internals.estimator(lambda *given: given, config, lambda path: {"path": path})
    assert estimator.evaluate("there") == {"path": "there"}
