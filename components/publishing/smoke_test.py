"""Proves that an export answers through both signatures in a fresh process, before a push."""

import dataclasses
import glob
import io
import json
import math
import os
import subprocess
import sys
from collections.abc import Mapping

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow.core.protobuf import saved_model_pb2

from tidegate import files
from tidegate.components.publishing import c_loader
from tidegate.records.dataset import IMAGE
from tidegate.records.manifest import (
    DEFAULT_SIGNATURE,
    EXAMPLES_SIGNATURE,
    KEY,
    LABEL,
    PROBABILITIES,
    Manifest,
)

Row = Mapping[str, float | bytes]


class BrokenExportError(Exception):
    """A server could not use the export. That is never the user's fault."""


@dataclasses.dataclass(frozen=True)
class Answer:
    label: str
    probabilities: list[float]


def check(export: str, row: Row | None = None) -> Answer:
    """Sends one example, by default a blank one, and returns the answer if it is sound."""
    manifest = Manifest.load(export)
    plain, serialized = _ask(export, manifest, row or _blank(manifest))
    if plain.label not in manifest.classes or len(plain.probabilities) != len(manifest.classes):
        raise BrokenExportError(f"The export's answer is not about its classes: {plain}")
    if not math.isclose(sum(plain.probabilities), 1, abs_tol=1e-3):
        raise BrokenExportError(f"The export's probabilities do not add up to 1: {plain}")
    if not np.allclose(plain.probabilities, serialized.probabilities, atol=1e-4):
        raise BrokenExportError(f"The export's signatures disagree: {plain} and {serialized}")
    return plain


def _blank(manifest: Manifest) -> Row:
    if manifest.kind == "table":
        return {c.name: math.nan if c.type == "number" else b"" for c in manifest.columns}
    Image.linear_gradient("L").convert("RGB").save(jpeg := io.BytesIO(), "JPEG")
    return {IMAGE: jpeg.getvalue()}


def _ask(export: str, manifest: Manifest, row: Row) -> list[Answer]:
    model = saved_model_pb2.SavedModel.FromString(
        files.read(os.path.join(export, "saved_model.pb"))
    )
    signatures = model.meta_graphs[0].signature_def
    plain = {tensor: row[column] for column, tensor in manifest.tensors.items()}
    inputs: dict[str, Row] = {
        DEFAULT_SIGNATURE: (plain | {KEY: b""}) if manifest.key else plain,
        EXAMPLES_SIGNATURE: dict.fromkeys(signatures[EXAMPLES_SIGNATURE].inputs, _example(row)),
    }
    calls = [
        {
            "feeds": {signatures[name].inputs[key].name: value for key, value in values.items()},
            "fetches": [signatures[name].outputs[key].name for key in (LABEL, PROBABILITIES)],
        }
        for name, values in inputs.items()
    ]
    library = min(glob.glob(os.path.join(tf.sysconfig.get_lib(), "libtensorflow_cc*")))
    loader = subprocess.run(
        [sys.executable, "-I", c_loader.__file__, library, export],
        input=json.dumps(calls, default=lambda value: value.decode("latin-1")),
        env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    if loader.returncode:
        raise BrokenExportError(f"TensorFlow's C loader cannot run the export:\n{loader.stderr}")
    return [
        Answer(label.encode("latin-1").decode(), probabilities)
        for label, probabilities in json.loads(loader.stdout.splitlines()[-1])
    ]


def _example(row: Row) -> bytes:
    example = tf.train.Example()
    for name, value in row.items():
        feature = example.features.feature[name]
        (feature.bytes_list if isinstance(value, bytes) else feature.float_list).value.append(value)
    return bytes(example.SerializeToString())
