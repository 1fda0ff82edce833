"""Tiny hand-built exports and eval splits, laid out as the Trainer and ExampleGen lay theirs."""

import collections
import io

import apache_beam as beam
import numpy as np
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions
from PIL import Image

from tidegate.config import Gate
from tidegate.dataset import shards
from tidegate.evaluation.gate.evaluating import GateRequest, evaluate
from tidegate.records.dataset import Column, Dataset, pixels_folder, split_folder
from tidegate.records.manifest import Manifest
from tidegate.scoring import Scorer

BEAM_ARGS = ["--runner=FnApiRunner", "--sdk_container_image=unused"]


def gate(examples, candidate, folder, served=None, skip=False, warm_start=False, **settings):
    return evaluate(
        examples,
        Scorer(candidate),
        served,
        Gate.model_validate(settings),
        GateRequest(skip_comparison=skip, warm_start=warm_start),
        str(folder),
        lambda: beam.Pipeline(options=PipelineOptions(BEAM_ARGS)),
    )


def export(folder, types, classes, logits, kind="table"):
    """`logits` maps a dictionary of raw tensors, one for each of `types`, to `[batch, classes]`."""
    v1 = tf.compat.v1
    tensors = {name: "image" if kind == "images" else f"c{i}" for i, name in enumerate(types)}
    defaults = {name: np.nan if kind == "number" else "" for name, kind in types.items()}
    with v1.Session(graph=tf.Graph()) as session:
        serialized = v1.placeholder(tf.string, [None])
        spec = {
            name: tf.io.FixedLenFeature([], tf.string if default == "" else tf.float32, default)
            for name, default in defaults.items()
        }
        parsed = tf.io.parse_example(serialized, spec)
        raw = {name: v1.placeholder_with_default(parsed[name], [None]) for name in types}
        probabilities = tf.nn.softmax(logits(raw))
        outputs = {
            "label": tf.gather(classes, tf.argmax(probabilities, axis=1)),
            "probabilities": probabilities,
        }
        signature = v1.saved_model.predict_signature_def
        signatures = {
            "serving_default": signature({tensors[name]: raw[name] for name in raw}, outputs),
            "examples": signature({"examples": serialized}, outputs),
        }
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
    columns = _columns(types) if kind == "table" else ()
    Manifest(kind=kind, classes=classes, columns=columns, tensors=tensors).save(str(folder))
    return str(folder)


def yes_if(score):
    """Logits for the classes ("no", "yes")."""
    return tf.stack([tf.zeros_like(score), score], axis=1)


def table(folder, columns, types, label="answer", **more):
    """Three shards, one of them empty. Columns that `types` does not name travel as text."""
    folder, count = str(folder), len(columns[label])
    records = [_example({name: columns[name][i] for name in columns}) for i in range(count)]
    for number, part in enumerate([records[: count // 3], [], records[count // 3 :]]):
        shards.write(f"{split_folder(folder, 'eval')}/{number}", part)
    counts = {"eval": collections.Counter(map(str, columns[label]))}
    Dataset(kind="table", label=label, columns=_columns(types), counts=counts, **more).save(folder)
    return folder


def images(folder, greys, labels):
    """A flat grey PNG for each label."""
    folder, records = str(folder), []
    for number, (grey, label) in enumerate(zip(greys, labels, strict=True)):
        Image.new("L", (400, 300), int(grey)).save(png := io.BytesIO(), "PNG")
        records.append(_example({"image": png.getvalue(), "label": label, "file": f"{number}.png"}))
    shards.write(f"{pixels_folder(folder, 'eval')}/0", records)
    counts = {"eval": collections.Counter(labels)}
    Dataset(kind="images", label="label", columns=(), counts=counts).save(folder)
    return folder


def _columns(types):
    return tuple(Column(name=name, type=kind) for name, kind in types.items())


def _example(row):
    example = tf.train.Example()
    for name, value in row.items():
        if isinstance(value, str | bytes):
            example.features.feature[name].bytes_list.value.append(tf.compat.as_bytes(value))
        elif value is not None:
            example.features.feature[name].float_list.value.append(value)
    return example.SerializeToString()
