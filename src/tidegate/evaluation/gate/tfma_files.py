"""Writes an `Evaluation` in TFMA's own formats, for `tfma.load_eval_result` and its viewers."""

import os
from collections.abc import Mapping

from google.protobuf import json_format
from tensorflow_model_analysis import version
from tensorflow_model_analysis.proto import config_pb2, metrics_for_slice_pb2, validation_result_pb2

from tidegate import files
from tidegate.dataset import shards
from tidegate.records.evaluation import Evaluation, Slice
from tidegate.records.metrics import METRICS

# The stock Evaluator's names for two models. A model alone has none.
_CANDIDATE, _BASELINE = "candidate", "baseline"

Key = tuple[tuple[str, str], ...]


def save(
    evaluation: Evaluation, folder: str, examples: str, candidate: str, served: str | None
) -> None:
    compared = served and evaluation.served
    models = {_CANDIDATE: candidate, _BASELINE: served} if compared else {"": candidate}
    config = config_pb2.EvalConfig(
        model_specs=[config_pb2.ModelSpec(name=n, is_baseline=n == _BASELINE) for n in models],
        slicing_specs=[
            config_pb2.SlicingSpec(feature_keys=columns)
            for columns in [(), *(table.columns for table in evaluation.slices)]
        ],
    )
    run = config_pb2.EvalRun(
        eval_config=config,
        version=version.VERSION,
        data_location=examples,
        file_format="tfrecords",
        model_locations=models,
    )
    files.write(os.path.join(folder, "eval_config.json"), json_format.MessageToJson(run))

    model = next(iter(models))
    changes = {name: each.value for name, each in evaluation.differences.items()}
    slices = {(): _metrics((), evaluation, changes, model)} | {
        table.key(part): _metrics(table.key(part), part, part.differences, model)
        for table in evaluation.slices
        for part in table.slices
    }
    shards.write(os.path.join(folder, "metrics-00000-of-00001.tfrecord"), slices.values())
    validation = _validation(evaluation, model)
    shards.write(os.path.join(folder, "validations.tfrecord"), [validation])


def _metrics(
    key: Key, part: Evaluation | Slice, changes: Mapping[str, float], candidate: str
) -> bytes:
    record = metrics_for_slice_pb2.MetricsForSlice(slice_key=_slice_key(key))

    def add(model: str, values: Mapping[str, float], is_diff: bool = False) -> None:
        for name, value in values.items():
            entry = record.metric_keys_and_values.add()
            entry.key.name, entry.key.model_name, entry.key.is_diff = name, model, is_diff
            entry.value.double_value.value = value

    add(candidate, {"example_count": part.size, **part.metrics})
    if part.served:
        add(_BASELINE, {"example_count": part.compared or part.size, **part.served})
        add(_CANDIDATE, changes, is_diff=True)
    return bytes(record.SerializeToString())


def _validation(evaluation: Evaluation, model: str) -> bytes:
    result = validation_result_pb2.ValidationResult(validation_ok=evaluation.passed)
    failed = [check for check in evaluation.checks if not check.passed]
    by_slice = {
        key: result.metric_validations_per_slice.add(slice_key=_slice_key(key))
        for key in dict.fromkeys(check.slice for check in failed)
    }
    for check in failed:
        failure = by_slice[check.slice].failures.add(message=check.sentence)
        if check.kind == "gap":  # TFMA has no threshold between slices.
            continue
        if check.metric and check.value is not None and check.threshold is not None:
            failure.metric_key.name, failure.metric_key.model_name = check.metric, model
            failure.metric_value.double_value.value = check.value
            bounds = failure.metric_threshold.value_threshold
            is_ceiling = METRICS[check.metric].less_is_better
            (bounds.upper_bound if is_ceiling else bounds.lower_bound).value = check.threshold
    return bytes(result.SerializeToString())


def _slice_key(key: Key) -> metrics_for_slice_pb2.SliceKey:
    return metrics_for_slice_pb2.SliceKey(
        single_slice_keys=[
            metrics_for_slice_pb2.SingleSliceKey(column=column, bytes_value=value.encode())
            for column, value in sorted(key)
        ]
    )
