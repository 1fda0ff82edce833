"""Writes the SavedModel: one graph from raw inputs to predictions, shared by all signatures.

`Estimator.export_saved_model` is not used, because it cannot name one of them `examples`.

One signature takes every input as a string. JSON has no NaN, and TensorFlow Serving takes no null,
so that is the only way for a client with a strict JSON library to say that a number is missing.
"""

import io
import itertools
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2

from tidegate import files
from tidegate.columns.graph import is_marker, refusing, trimmed
from tidegate.modules import sessions
from tidegate.modules.fitting import Predictor
from tidegate.modules.task import Features, Task
from tidegate.records.dataset import IMAGE
from tidegate.records.manifest import (
    DEFAULT_SIGNATURE,
    EXAMPLES_SIGNATURE,
    EXTRAS_FOLDER,
    KEY,
    TEXT_SIGNATURE,
    Manifest,
)

v1 = tf.compat.v1

_PLAIN_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"

_WARM_UP_FILE = f"{EXTRAS_FOLDER}/tf_serving_warmup_requests"


def tensor_names(columns: Iterable[str]) -> dict[str, str]:
    """A column's own name wherever that is valid; else the nearest one that is free."""
    columns = list(columns)
    valid = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
    names, taken = {}, {KEY}
    # Columns whose names are valid choose first.
    for column in sorted(columns, key=lambda c: (not valid.fullmatch(c), _as_argument(c) != c)):
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", column)) or "column"
        wanted = column if valid.fullmatch(column) else stem
        numbered = (f"{wanted}_{number}" for number in itertools.count(2))
        for name in itertools.chain([wanted], numbered):
            if _as_argument(name) not in taken and (name == column or name not in columns):
                break
        names[column] = name
        taken.add(_as_argument(name))
    return {column: names[column] for column in columns}


def _as_argument(name: str) -> str:
    """The argument name that `tf.saved_model.load` gives an input. It fails on duplicates."""
    return re.sub(r"\W", "_", name if name[:1].isalpha() else f"arg_{name}")


def export(task: Task, predictor: Predictor, folder: str) -> None:
    has_features = not task.dataset.has_images
    manifest = Manifest(
        kind=task.dataset.kind,
        columns=task.dataset.columns if has_features else (),
        tensors=tensor_names(task.inputs()),
        key=task.dataset.key if has_features else None,
        forecast=task.dataset.forecast,
        time=task.dataset.made.time if task.dataset.made else None,
        weights_digest=task.weights_digest(),
        weights=task.pinned_weights(),
        **task.head.manifest_fields(),
    )
    files.remove(folder)
    with sessions.on_cpu() as session:
        session.run(v1.train.create_global_step().initializer)
        signatures = _signatures(task, predictor, manifest, session)
        builder = v1.saved_model.Builder(folder)
        builder.add_meta_graph_and_variables(
            session,
            [tf.saved_model.SERVING],
            signatures,
            assets_collection=v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.train.Scaffold.default_local_init_op(),
            strip_default_attrs=True,
        )
        builder.save()
    for record in (manifest, *predictor.assets):
        record.save(folder)
    _write_warm_up(folder, signatures, task.dataset.has_images)


def _signatures(
    task: Task, predictor: Predictor, manifest: Manifest, session: tf.compat.v1.Session
) -> dict[str, Any]:
    dtypes, names = dict(task.inputs()), dict(manifest.tensors)
    if manifest.key:
        dtypes[manifest.key], names[manifest.key] = tf.string, KEY
    with tf.name_scope("input"):
        serialized, texts, raw = _inputs(dtypes, names, manifest)
        features = task.serve({column: raw[column] for column in manifest.tensors})
    logits = predictor.logits(features, session)
    with tf.name_scope("output"):
        outputs = task.head.answers(logits, raw)
        if manifest.key:
            outputs[KEY] = tf.identity(raw[manifest.key], name=KEY)
    signature = v1.saved_model.predict_signature_def
    signatures = {
        DEFAULT_SIGNATURE: signature({names[column]: raw[column] for column in raw}, outputs),
        EXAMPLES_SIGNATURE: signature({EXAMPLES_SIGNATURE: serialized}, outputs),
    }
    if not manifest.has_images:
        strings = {names[column]: texts.get(column, raw[column]) for column in raw}
        signatures[TEXT_SIGNATURE] = signature(strings, outputs)
    return signatures


def _inputs(
    dtypes: Mapping[str, tf.DType], names: Mapping[str, str], manifest: Manifest
) -> tuple[tf.Tensor, Features, Features]:
    """The placeholders: serialized examples, numbers as text, and the typed columns.

    The first two default to no rows, and the last defaults to their concatenation. So the
    signatures share the rest of the graph.
    """
    no_rows, axis = tf.constant([], tf.string), tf.constant(0)
    serialized = v1.placeholder_with_default(no_rows, [None], name=EXAMPLES_SIGNATURE)
    exact = {column.name: column.exact_name for column in manifest.columns if column.exact_name}
    stored = dict.fromkeys(exact, tf.float32) | dict.fromkeys(exact.values(), tf.string)
    columns = _parse(serialized, {**dtypes, **stored})
    for column, values in numbers_from_text({n: columns.pop(exact[n]) for n in exact}, {}).items():
        columns[column] = tf.where(
            tf.math.is_nan(values), tf.cast(columns[column], tf.float64), values
        )
    with tf.name_scope("as_text"):
        texts = {
            column: v1.placeholder_with_default(no_rows, [None], name=names[column])
            for column, dtype in dtypes.items()
            if dtype != tf.string
        }
        missing = {column.name: column.missing for column in manifest.columns}
        for column, values in numbers_from_text(texts, missing).items():
            both = [columns[column], tf.cast(values, dtypes[column])]
            columns[column] = tf.raw_ops.ConcatV2(values=both, axis=axis)
    raw = {
        column: v1.placeholder_with_default(values, [None], name=names[column])
        for column, values in columns.items()
    }
    return serialized, texts, raw


def _parse(serialized: tf.Tensor, dtypes: Mapping[str, tf.DType]) -> Features:
    """One value of each column: NaN or "" where its feature is absent or empty."""
    missing = {tf.float32: tf.constant(math.nan), tf.string: tf.constant("")}
    # Raw ops, to share their constants: a wide table would otherwise add thousands of nodes.
    one_more, first, axis = tf.constant([[0, 0], [0, 1]]), tf.constant(0), tf.constant(1)
    defaults = [missing[dtype] for dtype in dtypes.values()]
    lists = tf.raw_ops.ParseExampleV2(
        serialized=serialized,
        names=[],
        dense_keys=list(dtypes),
        dense_defaults=defaults,
        # Of any length, since a default stands in for an absent feature but not for an empty one.
        dense_shapes=[[None]] * len(dtypes),
        sparse_keys=[],
        num_sparse=0,
        sparse_types=[],
        ragged_keys=[],
        ragged_value_types=[],
        ragged_split_types=[],
    ).dense_values
    padded = (
        tf.raw_ops.PadV2(input=values, paddings=one_more, constant_values=default)
        for values, default in zip(lists, defaults, strict=True)
    )
    return {
        column: tf.raw_ops.GatherV2(params=values, indices=first, axis=axis)
        for column, values in zip(dtypes, padded, strict=True)
    }


def numbers_from_text(texts: Features, missing: Mapping[str, Collection[str]]) -> Features:
    """From `[batch]` strings to float64, with NaN for a missing one. Other text fails the request.

    `missing` has more spellings of a missing value, for some columns.
    """
    if not texts:
        return {}
    cells = trimmed(tf.stack(list(texts.values())))
    is_missing = is_marker(cells)
    own = [[each.lower() for each in missing.get(name, ())] for name in texts]
    if longest := max(map(len, own)):
        padded = [[each + [""] * (longest - len(each))] for each in own]
        lower = tf.strings.lower(cells, encoding="utf-8")
        is_missing |= tf.reduce_any(tf.equal(lower[..., tf.newaxis], padded), axis=-1)
    # SQLite and MySQL store as 0 and 1 what other sources spell out.
    for truth, digit in (("true", "1"), ("false", "0")):
        cells = tf.strings.regex_replace(cells, f"(?i)^{truth}$", digit)
    wrong = ~is_missing & ~tf.strings.regex_full_match(cells, _PLAIN_NUMBER)
    with refusing(list(texts), cells, wrong, "a number. Write it as 1234.5, or leave it empty."):
        values = tf.strings.to_number(tf.where(is_missing, "nan", cells), tf.float64)
    return dict(zip(texts, tf.unstack(values), strict=True))


def _write_warm_up(folder: str, signatures: Mapping[str, Any], has_images: bool) -> None:
    """Requests that TensorFlow Serving sends itself before it offers a version.

    The first call of a signature prepares its graph, and takes tens of times as long as later ones.
    Every column is missing and an image is blank, so that no row of the user's travels
    with a model.
    """
    given: dict[str, Any] = {IMAGE: _blank_image()} if has_images else {}
    example = tf.train.Example()
    for name, value in given.items():
        example.features.feature[name].bytes_list.value.append(value)

    tf.io.gfile.makedirs(os.path.join(folder, EXTRAS_FOLDER))
    with tf.io.TFRecordWriter(os.path.join(folder, _WARM_UP_FILE)) as writer:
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
