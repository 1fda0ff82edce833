"""The monitor's pass over an input, half of whose rows have a label. The model is calibrated."""

import collections

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from scipy.special import expit

from tests.evaluation.gate.exports import BEAM_ARGS, export, table, yes_if
from tidegate.config import Gate
from tidegate.evaluation.monitor.measuring import measure
from tidegate.records.monitoring import Labelled, Reference

RANDOM, SIZE = np.random.default_rng(0), 800
X = RANDOM.normal(size=SIZE).astype(np.float32)
YES = RANDOM.random(SIZE) < expit(2 * X)
REGION = RANDOM.choice(["north", "south"], SIZE)
HAS_LABEL = np.arange(SIZE) % 2 == 0


def test_rows_with_a_label_are_measured_and_all_are_estimated(tmp_path):
    labels = np.where(HAS_LABEL, np.where(YES, "yes", "no"), "")
    columns = {"x": X, "region": REGION, "answer": labels}
    examples = table(tmp_path / "examples", columns, {"x": "number"})
    Labelled(counts=collections.Counter(map(str, labels[HAS_LABEL]))).save(examples)
    model = export(tmp_path / "1", {"x": "number"}, ("no", "yes"), lambda raw: yes_if(2 * raw["x"]))
    found = measure(
        examples,
        model,
        Reference(metrics={}),
        Gate.model_validate({"metric": "accuracy", "slices": ["region"]}),
        str(tmp_path),
        lambda: beam.Pipeline(options=PipelineOptions(BEAM_ARGS)),
    )

    right = (X > 0) == YES
    assert (found.rows, found.labelled, found.not_finite) == (SIZE, SIZE // 2, 0)
    assert found.measured.values["accuracy"] == right[HAS_LABEL].mean()
    ((_, by_region),) = found.slices
    assert by_region.slices[0].metrics["accuracy"] == right[HAS_LABEL & (REGION == "north")].mean()
    assert found.estimated.values["accuracy"] == pytest.approx(expit(abs(2 * X)).mean(), abs=0.01)
