"""A part of the table in table.py."""

MOVED = {
    "pipeline.beam_args": "pipeline.runner.beam_args",
    "pipeline.chatter": "pipeline.cli.capture",
    "pipeline.chatter:diverted": "pipeline.cli.capture:capture_output",
    "pipeline.cli": "pipeline.cli.commands",
    "pipeline.config_file": "config.loading",
    "pipeline.exits": "pipeline.cli.exits",
    "pipeline.kubeflow.commands": "pipeline.cli.cluster_commands",
    "pipeline.kubeflow.parcel": "pipeline.kubeflow.packed_config",
    "pipeline.kubeflow.parcel:Parcel": "pipeline.kubeflow.packed_config:PackedConfig",
    "pipeline.kubeflow.plan": "pipeline.kubeflow.deployment",
    "pipeline.kubeflow.plan:Plan": "pipeline.kubeflow.deployment:Deployment",
    "pipeline.kubeflow.tasks:Baton": "pipeline.kubeflow.tasks:Handover",
    "pipeline.kubeflow.tasks:Order": "pipeline.kubeflow.tasks:RunRequest",
    "pipeline.local": "pipeline.runner.local",
    "pipeline.options": "pipeline.cli.options",
    "pipeline.reference": "pipeline.cli.reference",
    "pipeline.run": "pipeline.runner.run",
    "pipeline.steps": "pipeline.runner.launcher",
    "pipeline.steps:Steps": "pipeline.runner.launcher:CompiledDag",
    "pipeline.summaries": "pipeline.cli.summaries",
    "pipeline.terminal": "pipeline.cli.terminal",
    "pipeline.workers": "pipeline.runner.workers",
}

ARGUMENTS: dict[str, str] = {}
