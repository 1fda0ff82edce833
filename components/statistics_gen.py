"""StatisticsGen: TFDV's statistics of each split, computed on whole Arrow batches.

The stock executor reads record by record in Python and builds some twenty Beam stages for
each split. This one runs TFDV's generators in a single combine and writes the same artifact,
less the histogram of values per row, which is always one.
"""

import apache_beam as beam
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils, standard_artifacts

from tidegate.checks import split_statistics


@component(use_beam=True)
def StatisticsGen(
    examples: InputArtifact[standard_artifacts.Examples],
    statistics: OutputArtifact[standard_artifacts.ExampleStatistics],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    with beam_pipeline as pipeline:
        names = split_statistics.generate(pipeline, examples.uri, statistics.uri)
    statistics.split_names = artifact_utils.encode_split_names(names)
