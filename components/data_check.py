"""DataCheck: stops a run, before it trains, on data that is not what it used to be.

The stock ExampleValidator checks data against a schema inferred from that same data, and its
anomalies stop nothing. This step compares with the schema file, the served model, and the data of
earlier runs.
"""

import os

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils, standard_artifacts

from tidegate import files
from tidegate.checks import label_faults, movement, schemas, split_statistics
from tidegate.checks.check import Evidence, check
from tidegate.checks.review import Rules
from tidegate.columns.profiles import Statistics
from tidegate.config.decision import Decision
from tidegate.evaluation.backtest.kept_back import KeptBack
from tidegate.modules.decision import require_decidable
from tidegate.records.backtest import Backtest
from tidegate.records.dataset import Dataset, split_folder
from tidegate.records.findings import DataRejected
from tidegate.records.manifest import STATISTICS_FILE


@component
def DataCheck(
    examples: InputArtifact[standard_artifacts.Examples],
    statistics: InputArtifact[standard_artifacts.ExampleStatistics],
    schema: InputArtifact[standard_artifacts.Schema],
    baseline: InputArtifact[standard_artifacts.Model],
    anomalies: OutputArtifact[standard_artifacts.ExampleAnomalies],
    settings: Parameter[str],
    decision: Parameter[str] = "",
) -> None:
    """`settings` is `Rules` as JSON, and `decision` the Decider's settings, if it is to run."""
    served = os.path.join(baseline.uri, STATISTICS_FILE)
    rules = Rules.model_validate_json(settings)
    kept_back = Backtest.carried(rules.history).kept_back if rules.history else []
    evidence = Evidence(
        Dataset.load(examples.uri),
        split_statistics.load_all(statistics.uri),
        schemas.load_inferred(schema.uri),
        Statistics.FromString(files.read(served)) if files.is_file(served) else None,
        label_faults.score_sample(examples.uri, baseline.uri),
        movement.older_rows(examples.uri),
        [period.data_digest for period in KeptBack.read(examples.uri, kept_back).revised],
    )
    findings, found = check(evidence, rules)
    findings.save(anomalies.uri)
    difference = os.path.join(split_folder(anomalies.uri, "train"), "SchemaDiff.pb")
    files.write(difference, found.SerializeToString())
    anomalies.split_names = artifact_utils.encode_split_names(["train"])
    if findings.problems:
        raise DataRejected(findings)
    if decision:
        require_decidable(examples.uri, Decision.model_validate_json(decision))
