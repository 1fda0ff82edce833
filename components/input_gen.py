"""InputGen: new data, read as the served model's own was. Its rows need not have labels."""

import apache_beam as beam
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import Examples, ExternalArtifact, Model

from tidegate import beam_jobs
from tidegate.dataset import writing
from tidegate.dataset.new_data import InputSettings


@component(use_beam=True)
def InputGen(
    baseline: InputArtifact[Model],
    settings: Parameter[str],
    examples: OutputArtifact[Examples],
    rows: InputArtifact[ExternalArtifact] = None,
    pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    parsed = InputSettings.model_validate_json(settings)
    parsed = parsed.reading(rows.uri) if rows else parsed
    writing.write_input(parsed, baseline.uri, examples.uri, beam_jobs.factory(pipeline))
    examples.split_names = artifact_utils.encode_split_names(["eval"])
    examples.set_string_custom_property("payload_format", "FORMAT_TF_EXAMPLE")
