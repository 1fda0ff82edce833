"""DataCheck: stops a run, before it trains, on data that is not what it used to be."""

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types import standard_artifacts

from tidegate.components.findings import Findings


@component
def DataCheck(
    examples: InputArtifact[standard_artifacts.Examples],
    statistics: InputArtifact[standard_artifacts.ExampleStatistics],
    schema: InputArtifact[standard_artifacts.Schema],
    baseline: InputArtifact[standard_artifacts.Model],
    anomalies: OutputArtifact[standard_artifacts.ExampleAnomalies],
    drift: Parameter[str],
    schema_path: Parameter[str],
    accept: Parameter[int] = 0,
    held_out_by_design: Parameter[int] = 0,
    features_inferred: Parameter[int] = 0,
) -> None:
    Findings(warnings=("The data check does not compare anything yet.",)).save(anomalies.uri)
