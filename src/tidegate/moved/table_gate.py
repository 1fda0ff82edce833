"""A part of the table in table.py."""

MOVED = {
    "components.evaluation": "records.evaluation",
    "components.gate.scoring:Plan": "components.gate.scoring:ScoringRequest",
    "modules.metrics": "modules.estimator.metrics",
    "modules.scoring": "modules.saved_model.scoring",
}

ARGUMENTS: dict[str, str] = {}
