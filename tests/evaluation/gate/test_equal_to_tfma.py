"""The stock evaluation, run on the same export and the same shards, gives the same results."""

import apache_beam as beam
import numpy as np
import pytest
import tensorflow_model_analysis as tfma
from apache_beam.options.pipeline_options import PipelineOptions
from google.protobuf import text_format
from tfx_bsl.tfxio.tf_example_record import TFExampleRecord

from tests.evaluation.gate.exports import BEAM_ARGS, export, gate, table, yes_if

CONFIG = """
model_specs { signature_name: "examples" label_key: "truth" prediction_key: "probabilities" }
slicing_specs {}
slicing_specs { feature_keys: "region" }
metrics_specs {
  metrics { class_name: "ExampleCount" }
}
metrics_specs {
  binarize { class_ids { values: 1 } }
  metrics { class_name: "BinaryAccuracy" config: '"name": "accuracy"' }
  metrics { class_name: "BalancedAccuracy" config: '"name": "mean_class_accuracy"' }
  metrics { class_name: "AUC" config: '"num_thresholds": 2000' }
  metrics { class_name: "Precision" }
  metrics { class_name: "Recall" }
  metrics { class_name: "F1Score" config: '"name": "f1"' }
}
"""


def by_slice(folder):
    return {
        key: {name: v["doubleValue"] for part in found[""].values() for name, v in part.items()}
        for key, found in tfma.load_eval_result(str(folder)).slicing_metrics
    }


@pytest.mark.slow
def test_metrics_and_slices_equal_stock_tfma(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    truth = x + random.normal(size=300) > 0.5
    columns = {
        "x": x,
        "region": random.choice(["north", "south"], 300),
        "answer": np.where(truth, "yes", "no"),
        # TFMA cannot take a class by its name.
        "truth": truth.astype(float),
    }
    types = {"x": "number", "truth": "number"}
    examples = table(tmp_path / "examples", columns, types, positive="yes")
    model = export(tmp_path / "model", {"x": "number"}, ("no", "yes"), lambda r: yes_if(r["x"]))

    gate(examples, model, tmp_path / "ours", slices=["region"])
    config = text_format.Parse(CONFIG, tfma.EvalConfig())
    source = TFExampleRecord(
        f"{examples}/Split-eval/*",
        raw_record_column_name=tfma.ARROW_INPUT_COLUMN,
        telemetry_descriptors=["test"],
    )
    with beam.Pipeline(options=PipelineOptions(BEAM_ARGS)) as pipeline:
        _ = (
            pipeline
            | source.BeamSource()
            | tfma.ExtractEvaluateAndWriteResults(
                eval_shared_model=tfma.default_eval_shared_model(model, eval_config=config),
                eval_config=config,
                output_path=str(tmp_path / "stock"),
            )
        )

    ours, stock = by_slice(tmp_path / "ours"), by_slice(tmp_path / "stock")
    assert ours.keys() == stock.keys() and len(ours) == 3
    for key in stock:
        # TFMA's AUC is a sum over a grid of thresholds.
        assert ours[key].pop("auc") == pytest.approx(stock[key].pop("auc"), abs=5e-4)
        assert {name: ours[key][name] for name in stock[key]} == pytest.approx(stock[key], abs=1e-9)
