"""Two steps of your own. Their arguments name what they read, and that places them in the DAG."""

import json

import tensorflow as tf
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import (
    ExternalArtifact,
    Model,
    ModelBlessing,
    ModelEvaluation,
    PushedModel,
)

MOST_MEGABYTES = 50


@component
def size_limit(model: InputArtifact[Model], verdict: OutputArtifact[ModelBlessing]):
    """Runs after the Trainer, and refuses a model that is too large to ship."""
    folders = tf.io.gfile.walk(f"{model.uri}/Format-Serving")
    paths = [f"{folder}/{name}" for folder, _, names in folders for name in names]
    megabytes = sum(tf.io.gfile.stat(path).length for path in paths) / 1e6
    verdict.set_int_custom_property("blessed", int(megabytes <= MOST_MEGABYTES))
    verdict.set_string_custom_property("summary", f"{megabytes:.1f} MB of {MOST_MEGABYTES} allowed")


@component
def log_to_mlflow(
    evaluation: InputArtifact[ModelEvaluation],
    pushed_model: InputArtifact[PushedModel],
    run: Parameter[int],
    settings: Parameter[str],
    logged: OutputArtifact[ExternalArtifact],
):
    """Runs after the Pusher, whatever its verdict, and logs to MLFLOW_TRACKING_URI."""
    import mlflow

    config = json.loads(settings)
    with tf.io.gfile.GFile(f"{pushed_model.uri}/release.json") as file:
        release = json.load(file)
    properties = evaluation.mlmd_artifact.custom_properties.items()
    metrics = {
        name: each.double_value for name, each in properties if each.HasField("double_value")
    }

    mlflow.set_experiment(config["name"])
    with mlflow.start_run(run_name=f"run {run}") as started:
        for section in ("model", "train", "gate"):
            mlflow.log_params({f"{section}.{k}": v for k, v in config.get(section, {}).items()})
        mlflow.log_metrics(metrics)
        mlflow.set_tag("status", release["status"])
        if release["version"]:
            mlflow.set_tag("version", release["version"])
            mlflow.set_tag("export", pushed_model.get_string_custom_property("pushed_destination"))
    logged.set_string_custom_property("summary", f"MLflow run {started.info.run_id}")
