"""ExampleGen: the user's files, as three splits of tf.Example.

It replaces the stock components, which misread most ordinary CSV files without a word and
grow in memory with the number of photos.
"""

import apache_beam as beam
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import Examples, ExternalArtifact

from tidegate import beam_jobs
from tidegate.dataset import writing
from tidegate.dataset.writing import ExampleSettings
from tidegate.records.dataset import SPLITS


@component(use_beam=True)
def ExampleGen(
    source: Parameter[str],
    examples: OutputArtifact[Examples],
    rows: InputArtifact[ExternalArtifact] = None,
    pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    settings = ExampleSettings.model_validate_json(source)
    settings = settings.reading(rows.uri) if rows else settings
    writing.write_examples(settings, examples.uri, beam_jobs.factory(pipeline))
    examples.split_names = artifact_utils.encode_split_names(list(SPLITS))
    examples.set_string_custom_property("payload_format", "FORMAT_TF_EXAMPLE")
