"""Requests that TensorFlow Serving sends itself before it offers a version.

The first call of a signature prepares its graph, and takes tens of times as long as later ones.
They hold made-up values, so that no row of the user's travels with a model.
"""

import io
import math
import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2

from tidegate.records.manifest import EXAMPLES_SIGNATURE, EXTRAS_FOLDER

FILE = f"{EXTRAS_FOLDER}/tf_serving_warmup_requests"


def write(folder: str, signatures: Mapping[str, Any], payload: str | None) -> None:
    """One row for each signature: every column missing, and a blank image as the `payload`."""
    given: dict[str, Any] = {payload: _blank_image()} if payload else {}
    example = tf.train.Example()
    for name, value in given.items():
        example.features.feature[name].bytes_list.value.append(value)

    tf.io.gfile.makedirs(os.path.join(folder, EXTRAS_FOLDER))
    with tf.io.TFRecordWriter(os.path.join(folder, FILE)) as writer:
        for name, signature in signatures.items():
            row = {name: example.SerializeToString()} if name == EXAMPLES_SIGNATURE else given
            log = prediction_log_pb2.PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = name
            for key, tensor in signature.inputs.items():
                missing = b"" if tensor.dtype == tf.string else math.nan
                value = row.get(key, missing)
                request.inputs[key].CopyFrom(tf.make_tensor_proto([value], tensor.dtype))
            writer.write(log.SerializeToString(deterministic=True))


def _blank_image() -> bytes:
    stream = io.BytesIO()
    Image.new("RGB", (64, 64), "grey").save(stream, "JPEG")
    return stream.getvalue()
