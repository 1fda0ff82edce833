"""Writes the SavedModel: one graph from what a client sends to the answer, with all signatures.

`Estimator.export_saved_model` is not used, because it cannot name one of them `examples`.
"""

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from tidegate import files
from tidegate.modules.learners import Predictor
from tidegate.modules.saved_model import as_text, warm_up
from tidegate.modules.task import Features, Task
from tidegate.records.manifest import (
    DEFAULT_SIGNATURE,
    EXAMPLES_SIGNATURE,
    KEY,
    TEXT_SIGNATURE,
    Manifest,
)
from tidegate.seams.data_kinds import DATA_KINDS

v1 = tf.compat.v1


def tensor_names(columns: Iterable[str]) -> dict[str, str]:
    """A column's own name wherever that is valid; else the nearest one that is free."""
    columns = list(columns)
    valid = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
    names, taken = {}, {KEY}
    # Whoever can keep a name chooses first.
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
    """What `tf.saved_model.load` makes of an input's name. It fails if two come out the same."""
    return re.sub(r"\W", "_", name if name[:1].isalpha() else f"arg_{name}")


def export(task: Task, predictor: Predictor, folder: str) -> None:
    has_features = DATA_KINDS[task.dataset.kind].has_features
    manifest = Manifest(
        kind=task.dataset.kind,
        columns=task.dataset.columns if has_features else (),
        tensors=tensor_names(task.inputs()),
        key=task.dataset.key if has_features else None,
        weights_digest=task.weights_digest(),
        weights=task.pinned_weights(),
        **task.head.manifest_fields(predictor.threshold),
    )
    config = v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    files.remove(folder)
    with tf.Graph().as_default(), v1.Session(config=config) as session:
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
    warm_up.write(folder, signatures, DATA_KINDS[task.dataset.kind].payload)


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
        outputs = task.head.outputs(logits, predictor.threshold)
        if manifest.key:
            outputs[KEY] = tf.identity(raw[manifest.key], name=KEY)
    signature = v1.saved_model.predict_signature_def
    signatures = {
        DEFAULT_SIGNATURE: signature({names[column]: raw[column] for column in raw}, outputs),
        EXAMPLES_SIGNATURE: signature({EXAMPLES_SIGNATURE: serialized}, outputs),
    }
    if DATA_KINDS[manifest.kind].has_features:
        strings = {names[column]: texts.get(column, raw[column]) for column in raw}
        signatures[TEXT_SIGNATURE] = signature(strings, outputs)
    return signatures


def _inputs(
    dtypes: Mapping[str, tf.DType], names: Mapping[str, str], manifest: Manifest
) -> tuple[tf.Tensor, Features, Features]:
    """What can be fed: serialized examples, numbers as text, and every column as it is read.

    The first two have no rows unless they are fed, and together make the last unless that is.
    So the signatures share all that follows.
    """
    no_rows, axis = tf.constant([], tf.string), tf.constant(0)
    serialized = v1.placeholder_with_default(no_rows, [None], name=EXAMPLES_SIGNATURE)
    columns = _parse(serialized, dtypes)
    with tf.name_scope("as_text"):
        texts = {
            column: v1.placeholder_with_default(no_rows, [None], name=names[column])
            for column, dtype in dtypes.items()
            if dtype != tf.string
        }
        missing = {column.name: column.missing for column in manifest.columns}
        for column, values in as_text.numbers(texts, missing).items():
            columns[column] = tf.raw_ops.ConcatV2(values=[columns[column], values], axis=axis)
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
