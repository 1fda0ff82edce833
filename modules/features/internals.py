"""All that tidegate uses of tf.Transform's private API. A test fails when it moves."""

from collections.abc import Sequence

import apache_beam as beam
import tensorflow as tf
from tensorflow_transform import analyzer_nodes, nodes


def analyzer_with_asset(
    inputs: Sequence[tf.Tensor], transform: beam.PTransform, outputs: Sequence[tf.TensorSpec]
) -> list[tf.Tensor]:
    """`tft.experimental.ptransform_analyzer`, whose outputs must be all tensors or all assets.

    After those for `outputs`, the transform gives the path of a file to keep with the graph.
    """
    info = analyzer_nodes.TensorInfo
    asset = info(tf.string, [], analyzer_nodes.TemporaryAssetInfo(b"{}", "text"))
    tensors = [info(spec.dtype, spec.shape.as_list(), None) for spec in outputs]
    futures = nodes.apply_multi_output_operation(
        analyzer_nodes.PTransform,
        analyzer_nodes.get_input_tensors_value_nodes(list(inputs)),
        ptransform=transform,
        is_partitionable=False,
        output_tensor_info_list=[*tensors, asset],
    )
    return list(map(analyzer_nodes.wrap_as_tensor, futures))[:-1]
