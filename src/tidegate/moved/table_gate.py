"""A part of the table in table.py."""

MOVED = {
    "components.evaluation": "records.evaluation",
    "components.evaluator:evaluate": "components.gate.evaluating:evaluate",
    "components.gate.answers": "targets.classification",
    "components.gate.answers:Answers": "moved.gate:Answers",
    "components.gate.answers:Classes": "moved.gate:Classes",
    "components.gate.diagnostics": "targets.classification",
    "components.gate.feeds:for_incumbent": "components.gate.feeds:for_served",
    "components.gate.feeds:some": "wording:some",
    "components.gate.judging:judge": "components.gate.judging:decide",
    "components.gate.judging:require_defined": "moved.gate:require_defined",
    "components.gate.metrics:estimate": "moved.gate:estimate",
    "components.gate.metrics:measure": "metrics:measure",
    "components.gate.metrics:Estimate": "metrics.estimates:Estimate",
    "components.gate.metrics:accuracy": "metrics.classification:accuracy",
    "components.gate.mistakes:update": "components.gate.mistakes:with_batch",
    "components.gate.scoring:Plan": "moved.gate:Plan",
    "components.gate.scoring:Scored": "moved.gate:Scored",
    "components.gate.scoring:score": "moved.gate:score",
    "components.gate.slices:score": "components.gate.slices:tabulate",
    "components.gate.tfma_files:write": "components.gate.tfma_files:save",
    "components.gate.verdict:check_guess": "components.gate.verdict:check_blind_guess",
    "components.gate.verdict:check_regression": "components.gate.comparison:check_drop",
    "components.gate.verdict:check_floors": "components.gate.verdict:check_limits",
    "components.gate.verdict:floors": "components.gate.verdict:limits",
    "modules.metrics": "metrics.held_out",
    "modules.scoring": "modules.saved_model.scoring",
    "modules.scoring:Scores": "targets.classification:Scores",
    "pipeline.report.tables:column_rows": "moved.gate:column_rows",
}

ARGUMENTS = {
    **{
        f"{function}:incumbent": "served"
        for function in ("by_class", "check_drop", "decide", "evaluate", "save", "tabulate")
    },
    **{
        f"{function}:classes": "labels"
        for function in ("check_blind_guess", "decide", "measure", "tabulate", "with_batch")
    },
}
