"""TensorFlow's own wide-and-deep Estimator, on the feature columns of columns.py."""

from collections.abc import Callable

import tensorflow as tf

from tidegate.config import Train
from tidegate.modules.tables.columns import feature_columns
from tidegate.modules.tables.wide_deep import Shape


def estimator(
    kind: Callable[..., tf.estimator.Estimator],
    shape: Shape,
    weight: str | None,
    train: Train,
    scratch: str,
) -> tf.estimator.Estimator:
    """`train` chooses the deep side's optimizer. The wide side's is Ftrl."""

    def optimizer() -> tf.keras.optimizers.legacy.Optimizer:
        config = {"learning_rate": train.learning_rate or 0.001}
        if train.optimizer == "sgd":
            config["momentum"] = 0.9 if train.momentum is None else train.momentum
        described = {"class_name": train.optimizer or "adam", "config": config}
        return tf.keras.optimizers.get(described, use_legacy_optimizer=True)

    wide, deep = feature_columns(shape.encoding)
    return kind(
        # Nothing is written there, but without one Estimator leaves a temporary folder behind.
        model_dir=scratch,
        weight_column=weight,
        linear_feature_columns=wide,
        linear_optimizer="Ftrl",
        dnn_feature_columns=deep,
        dnn_optimizer=optimizer,
        dnn_hidden_units=shape.hidden_units,
        dnn_dropout=shape.dropout or None,
        batch_norm=shape.batch_norm,
    )
