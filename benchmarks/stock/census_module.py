"""The module file of census_pipeline.py: an analyzer per column, and a canned Estimator."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tensorflow_model_analysis as tfma
import tensorflow_transform as tft
from tfx.components.trainer.fn_args_utils import FnArgs
from tfx.utils import io_utils
from tfx_bsl.public.tfxio import TensorFlowDatasetOptions

NUMBERS = ("age", "education_num", "capital_gain", "capital_loss", "hours_per_week")
CATEGORIES = ("workclass", "education", "marital_status", "relationship", "race", "gender")
HASHES = {"occupation": 20, "native_country": 60}
AGES = [18.0, *range(25, 65, 5)]
LABEL = "income_bracket"


def preprocessing_fn(raw: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    return {
        **{name: tft.scale_to_z_score(raw[name]) for name in NUMBERS},
        **{
            name: tft.compute_and_apply_vocabulary(
                raw[name], num_oov_buckets=1, vocab_filename=name
            )
            for name in CATEGORIES
        },
        **{name: tft.hash_strings(raw[name], size) for name, size in HASHES.items()},
        "age_range": tft.apply_buckets(tf.cast(raw["age"], tf.float32), [AGES]),
        LABEL: tf.cast(tf.equal(raw[LABEL], ">50K"), tf.int64),
    }


def build_estimator(transform: tft.TFTransformOutput, folder: str) -> tf.estimator.Estimator:
    column = tf.feature_column
    sizes = {name: transform.num_buckets_for_transformed_feature(name) for name in CATEGORIES}
    ids = {
        name: column.categorical_column_with_identity(name, size)
        for name, size in (sizes | HASHES | {"age_range": len(AGES) + 1}).items()
    }
    cross = column.crossed_column([ids["education"], ids["workclass"]], 10_000)
    return tf.estimator.DNNLinearCombinedClassifier(
        linear_feature_columns=[*ids.values(), cross],
        dnn_feature_columns=[
            *map(column.numeric_column, NUMBERS),
            *(column.embedding_column(ids[name], int(size**0.5)) for name, size in sizes.items()),
            *(column.indicator_column(ids[name]) for name in HASHES),
            column.embedding_column(cross, 10),
        ],
        dnn_hidden_units=[128, 128, 128],
        dnn_dropout=0.15,
        dnn_optimizer=lambda: tf.keras.optimizers.legacy.Adam(0.001),
        config=tf.estimator.RunConfig(folder, tf_random_seed=0, save_checkpoints_steps=255),
    )


def run_fn(arguments: FnArgs) -> None:
    transform = tft.TFTransformOutput(arguments.transform_output)
    export, spec = tf.estimator.export, transform.raw_feature_spec()

    def reader(files: list[str], epochs: int | None) -> Callable[[], tf.data.Dataset]:
        options = TensorFlowDatasetOptions(batch_size=128, label_key=LABEL, num_epochs=epochs)
        schema = transform.transformed_metadata.schema
        return lambda: arguments.data_accessor.tf_dataset_factory(files, options, schema)

    def for_serving() -> Any:
        unlabelled = {name: feature for name, feature in spec.items() if name != LABEL}
        raw = export.build_parsing_serving_input_receiver_fn(unlabelled)()
        features = transform.transform_raw_features(raw.features)
        return export.ServingInputReceiver(features, raw.receiver_tensors)

    def for_analysis() -> Any:
        raw = export.build_parsing_serving_input_receiver_fn(spec)()
        features = transform.transform_raw_features(raw.features)
        return tfma.export.EvalInputReceiver(
            features=features, labels=features[LABEL], receiver_tensors=raw.receiver_tensors
        )

    estimator = build_estimator(transform, arguments.model_run_dir)
    tf.estimator.train_and_evaluate(
        estimator,
        tf.estimator.TrainSpec(reader(arguments.train_files, None), arguments.train_steps),
        tf.estimator.EvalSpec(reader(arguments.eval_files, 1), steps=None, throttle_secs=0),
    )
    exports = f"{arguments.model_run_dir}/exports"
    served = estimator.export_saved_model(exports, for_serving)
    io_utils.copy_dir(tf.compat.as_str(served), arguments.serving_model_dir)
    analysed = tfma.export.export_eval_savedmodel(
        estimator=estimator, export_dir_base=exports, eval_input_receiver_fn=for_analysis
    )
    io_utils.copy_dir(tf.compat.as_str(analysed), arguments.eval_model_dir)
