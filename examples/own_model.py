"""A model of your own: embeddings and a residual block, trained with label smoothing.

Only `inference` is required. docs/extending.md describes each function.
"""

import tensorflow as tf
from tensorflow.keras import layers, regularizers

WIDTH = 64


def inference(inputs, classes, training):
    # With "embedding" in its name, a table of ids keeps its rows through a warm start.
    ids = layers.Embedding(inputs["id_count"], 4, name="embedding")(inputs["ids"])
    x = tf.concat([layers.Flatten()(ids), inputs["numbers"], inputs["missing"]], axis=1)
    x = layers.Dense(WIDTH, name="stem")(x)
    block = tf.keras.Sequential(
        [
            layers.BatchNormalization(momentum=0.9),
            layers.Dense(WIDTH, "gelu", kernel_regularizer=regularizers.L2(1e-4)),
            layers.Dropout(0.2),
        ],
        name="block",
    )
    return layers.Dense(classes, name="head")(x + block(x, training=training))


def loss(logits, labels):
    targets = tf.one_hot(labels, logits.shape[-1])
    return tf.keras.losses.categorical_crossentropy(
        targets, logits, from_logits=True, label_smoothing=0.02
    )


def metrics(logits, labels):
    errors = tf.nn.softmax(logits) - tf.one_hot(labels, logits.shape[-1])
    return {"brier": tf.reduce_sum(errors**2, axis=1)}
