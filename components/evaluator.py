"""The gate: scores the exported candidate beside the served model, and gives the verdict.

The stock Evaluator is several times slower on a serving signature, grows its image batches
into gigabytes, and needs both models to read the same columns and order their classes alike.
This one writes the same two artifacts.
"""

import os

import apache_beam as beam
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, Model, ModelBlessing, ModelEvaluation

from tidegate import beam_jobs, files
from tidegate.config import Gate
from tidegate.evaluation.explain import explaining
from tidegate.evaluation.gate import evaluating
from tidegate.records.evaluation import Standing
from tidegate.records.manifest import Manifest
from tidegate.scoring import Scorer


@component(use_beam=True)
def Evaluator(
    examples: InputArtifact[Examples],
    model: InputArtifact[Model],
    baseline: InputArtifact[Model],
    evaluation: OutputArtifact[ModelEvaluation],
    blessing: OutputArtifact[ModelBlessing],
    gate: Parameter[str],
    request: Parameter[str],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    markers = (os.path.join(baseline.uri, name) for name in (Manifest.FILE, "saved_model.pb"))
    is_served = any(map(files.is_file, markers))
    candidate = Scorer(os.path.join(model.uri, "Format-Serving"))
    served = baseline.uri if is_served else None
    result = evaluating.evaluate(
        examples.uri,
        candidate,
        served,
        Gate.model_validate_json(gate),
        evaluating.GateRequest.model_validate_json(request),
        evaluation.uri,
        beam_jobs.factory(beam_pipeline),
    )
    explaining.explain(examples.uri, candidate, served, result, evaluation.uri)
    files.write(os.path.join(blessing.uri, "BLESSED" if result.passed else "NOT_BLESSED"), "")
    standing = Standing(metrics=result.metrics, ranking=result.ranking, split=result.split)
    standing.save(blessing.uri)
    blessing.set_int_custom_property("blessed", int(result.passed))
    for role, artifact in [("current", model), *([("baseline", baseline)] if is_served else [])]:
        blessing.set_string_custom_property(f"{role}_model", artifact.uri)
        blessing.set_int_custom_property(f"{role}_model_id", artifact.id)
    for name, value in result.metrics.items():
        evaluation.set_float_custom_property(name, value)
