"""Proves that an export answers through both signatures in a fresh process, before a push."""

import glob
import json
import math
import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf import saved_model_pb2

from tidegate import files
from tidegate.columns import COLUMN_TYPES, pictures
from tidegate.records.dataset import IMAGE
from tidegate.records.manifest import DEFAULT_SIGNATURE, EXAMPLES_SIGNATURE, KEY, Manifest
from tidegate.releases import c_loader
from tidegate.targets import target_of

Row = Mapping[str, float | bytes]
Answer = dict[str, Any]
"""Each output's value for one example."""


class BrokenExportError(Exception):
    """A server could not use the export."""


def check(export: str, row: Row | None = None) -> Answer:
    """Sends one example, by default a blank one, and returns the answer if it is sound."""
    manifest = Manifest.load(export)
    plain, serialized = _call_both_signatures(export, manifest, row or _blank_row(manifest))
    if fault := target_of(manifest).smoke_test_fault(plain, serialized, manifest):
        raise BrokenExportError(fault)
    return plain


def _blank_row(manifest: Manifest) -> Row:
    if manifest.has_images:
        return {IMAGE: pictures.blank()}
    return {c.name: math.nan if COLUMN_TYPES[c.type].is_numeric else b"" for c in manifest.columns}


def _call_both_signatures(export: str, manifest: Manifest, row: Row) -> list[Answer]:
    signatures = _signatures(export)
    plain = {tensor: row[column] for column, tensor in manifest.tensors.items()}
    inputs: dict[str, Row] = {
        DEFAULT_SIGNATURE: (plain | {KEY: b""}) if manifest.key else plain,
        EXAMPLES_SIGNATURE: dict.fromkeys(signatures[EXAMPLES_SIGNATURE].inputs, _example(row)),
    }
    outputs = target_of(manifest).outputs
    calls = [
        {
            "feeds": {signatures[name].inputs[key].name: value for key, value in values.items()},
            "fetches": [signatures[name].outputs[key].name for key in outputs],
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
    answers = json.loads(loader.stdout.splitlines()[-1])
    return [dict(zip(outputs, map(_decoded, values), strict=True)) for values in answers]


def _signatures(export: str) -> Any:
    try:
        graph = files.read(os.path.join(export, "saved_model.pb"))
        return saved_model_pb2.SavedModel.FromString(graph).meta_graphs[0].signature_def
    except (FileNotFoundError, DecodeError, IndexError):
        raise BrokenExportError("saved_model.pb is missing or cut short.") from None


def _decoded(value: str | list[float]) -> str | list[float]:
    return value.encode("latin-1").decode() if isinstance(value, str) else value


def _example(row: Row) -> bytes:
    example = tf.train.Example()
    for name, value in row.items():
        feature = example.features.feature[name]
        (feature.bytes_list if isinstance(value, bytes) else feature.float_list).value.append(value)
    return bytes(example.SerializeToString())
