"""Monitor: judges the served model on an input, by the standards of the gate and the data check."""

import apache_beam as beam
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, ExampleStatistics, Model, ModelEvaluation

from tidegate import beam_jobs
from tidegate.components.baseline import VERSION
from tidegate.evaluation.monitor import Standards, status


@component(use_beam=True)
def Monitor(
    examples: InputArtifact[Examples],
    statistics: InputArtifact[ExampleStatistics],
    baseline: InputArtifact[Model],
    standards: Parameter[str],
    monitoring: OutputArtifact[ModelEvaluation],
    pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    found = status.assess(
        examples.uri,
        statistics.uri,
        baseline.uri,
        Standards.model_validate_json(standards),
        monitoring.uri,
        beam_jobs.factory(pipeline),
    )
    version = baseline.get_int_custom_property(VERSION)
    found.model_copy(update={"version": version}).save(monitoring.uri)
    monitoring.set_string_custom_property("status", found.status)
    monitoring.set_int_custom_property(VERSION, version)
    for name, value in found.metrics.items():
        monitoring.set_float_custom_property(name, value)
