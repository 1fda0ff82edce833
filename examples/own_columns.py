"""A model of your own that asks for its columns by name: hours and age meet the occupation.

docs/extending.md says what `inputs` holds.
"""

import tensorflow as tf
from tensorflow.keras import layers


def inference(inputs, classes, training):
    columns, sizes = inputs["columns"], inputs["sizes"]
    # Each occupation has its own slope for age and for hours.
    slopes = layers.Embedding(sizes["occupation"], 2, name="occupation_embedding")
    effort = tf.concat([columns["age"], columns["hours_per_week"]], axis=1)
    by_occupation = effort * slopes(columns["occupation"][:, 0])

    # All other features come as the feature columns that Transform's output supports.
    available = inputs["feature_columns"]
    others = layers.DenseFeatures(available.deep)(available.features)
    hidden = layers.Dense(64, "relu")(tf.concat([by_occupation, others], axis=1))
    return layers.Dense(classes)(hidden)
