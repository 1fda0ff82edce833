"""A part of the table in table.py."""

MOVED = {
    "components.drift": "components.data_checks.drift",
    "components.findings": "records.findings",
    "components.histograms": "components.statistics.histograms",
    "components.profiles": "components.statistics.profiles",
    "components.schema_check": "components.data_checks.schema_check",
    "components.schema_check:Sample": "components.data_checks.schema_check:TodaysData",
    "components.schema_file": "components.data_checks.schema_file",
    "components.two_sample": "components.statistics.two_sample",
}

ARGUMENTS: dict[str, str] = {}
