"""A part of the table in table.py."""

MOVED = {
    "components.data_check": "components.data_checks.check",
    "components.data_check:Evidence": "moved.checks:Evidence",
    "components.drift": "components.data_checks.drift",
    "components.findings": "records.findings",
    "components.findings:percent": "wording:percent",
    "components.findings:quote": "wording:quote",
    "components.histograms": "components.statistics.histograms",
    "components.profiles": "components.statistics.profiles",
    "components.schema": "components.data_checks.expectations",
    "components.schema_check": "components.data_checks.schema_check",
    "components.schema_check:Sample": "moved.checks:Sample",
    "components.schema_file": "components.data_checks.schema_file",
    "components.statistics_gen": "components.statistics.splits",
    "components.two_sample": "components.statistics.two_sample",
}

ARGUMENTS = {"quote:text": "value"}
