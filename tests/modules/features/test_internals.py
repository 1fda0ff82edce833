import apache_beam as beam
import tensorflow as tf

from tidegate.modules.features import internals


def test_tf_transform_still_has_the_analyzer_nodes():
    with tf.Graph().as_default():
        wanted = [tf.TensorSpec([None, 2], tf.int64)]
        (result,) = internals.analyzer_with_asset([tf.zeros([3])], beam.Map(list), wanted)
        assert wanted[0].is_compatible_with(result)
