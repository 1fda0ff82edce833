"""A part of the table in table.py."""

MOVED = {
    "modules.checkpoints": "modules.estimator.checkpoints",
    "modules.cluster": "modules.estimator.distribution.cluster",
    "modules.columns": "modules.tables.columns",
    "modules.devices": "modules.estimator.distribution.devices",
    "modules.export": "modules.saved_model.export",
    "modules.export:export": "moved.trainer:export",
    "modules.layer_effects": "modules.estimator.internals",
    "modules.loop": "modules.estimator.loop",
    "modules.model_fn": "modules.estimator.model_fn",
    "modules.optimizers": "modules.estimator.optimizers",
    "modules.own_model": "modules.estimator.own_model",
    "modules.plan": "modules.estimator.plan",
    "modules.plan:Plan": "modules.estimator.plan:TrainingPlan",
    "modules.row_cache": "modules.tables.row_cache",
    "modules.summaries": "modules.estimator.summaries",
    "modules.summaries:Board": "modules.learners.board:Board",
    "modules.table_defaults": "modules.tables.defaults",
    "modules.tabular": "modules.tables.task",
    "modules.trainer:Order": "modules.trainer:TrainingRequest",
    "modules.validation": "modules.estimator.validation",
    "modules.variables": "modules.estimator.variables",
    "modules.warm_start": "modules.estimator.warm_start",
    "modules.wide_deep": "modules.tables.wide_deep",
    "training": "records.training",
}

ARGUMENTS: dict[str, str] = {}
