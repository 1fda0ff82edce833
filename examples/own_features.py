"""Features of your own. They are traced into the Transform graph, so no server needs this file."""

import tensorflow as tf


def gain_per_hour(capital_gain, hours_per_week):
    return tf.math.log1p(tf.cast(capital_gain / (52 * hours_per_week), tf.float64))


def sector(workclass):
    """Federal-gov, State-gov and Local-gov become gov."""
    return tf.strings.regex_replace(workclass, r"^\w+-gov$", "gov")
