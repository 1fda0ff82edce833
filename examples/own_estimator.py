"""A canned Estimator of your choice, on the feature columns that Transform's output supports.

`given` has what the Estimator must know of the data: n_classes, weight_column and model_dir.
"""

import tensorflow as tf


def estimator(columns, given):
    return tf.estimator.DNNLinearCombinedClassifier(
        linear_feature_columns=columns.wide,
        dnn_feature_columns=columns.deep,
        dnn_hidden_units=[64, 32],
        dnn_optimizer=lambda: tf.keras.optimizers.legacy.Adam(0.003),
        **given,
    )
