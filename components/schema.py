"""Schema: what today's data looks like, and how Transform is to read it."""

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact
from tfx.dsl.component.experimental.decorators import component
from tfx.types import standard_artifacts

from tidegate.checks import schemas, split_statistics
from tidegate.records.dataset import Dataset


@component
def Schema(
    examples: InputArtifact[standard_artifacts.Examples],
    statistics: InputArtifact[standard_artifacts.ExampleStatistics],
    schema: OutputArtifact[standard_artifacts.Schema],
) -> None:
    inferred = schemas.infer(Dataset.load(examples.uri), split_statistics.load_all(statistics.uri))
    schemas.save_inferred(inferred, schema.uri)
