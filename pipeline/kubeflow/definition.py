"""The Kubeflow Pipelines definition: a task for each TFX node, then the report and the verdict.

TFX's own Kubeflow runners emit what today's KFP no longer executes. Here KFP only starts the
pods in order; TFX's launcher, cache and metadata do the rest, as they do in a local run.

KFP keeps no artifact of a failed task, and its API tells which task failed but not why. So a run
that is refused or stopped goes on to `report`, and then fails in a task named for the verdict.
"""

import re
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

from kfp import compiler, dsl, kubernetes
from kfp.dsl import HTML, Metrics, Output

from tidegate import files
from tidegate.config.database_urls import is_database
from tidegate.errors import InputError
from tidegate.pipeline import steps
from tidegate.pipeline.kubeflow.deployment import Deployment
from tidegate.pipeline.kubeflow.packed_config import PackedConfig, data_parameters
from tidegate.pipeline.result import Result, Status
from tidegate.pipeline.steps import Step
from tidegate.pipeline.workspace import stores

REPORT = Step("Report", "handing the report to KFP")
VERDICTS: tuple[Status, ...] = ("refused", "stopped")
"""Each has a task of its name, which runs only to fail."""

# KFP copies the source of the next four functions into the definition, so each stands alone.


def _begin(
    version: str,
    config: str,
    attachments: str,
    train_data: str,
    eval_data: str,
    root: str,
    overrides: str,
    push: bool,
    accept_data_changes: bool,
    skip_comparison: bool,
    accept: str,
) -> str:
    from tidegate.pipeline.job import Flags
    from tidegate.pipeline.kubeflow import pod
    from tidegate.pipeline.kubeflow.packed_config import PackedConfig

    packed = PackedConfig(version=version, config=config, attachments=attachments)
    flags = Flags(push, accept_data_changes, skip_comparison)
    return pod.begin(packed, train_data, eval_data, root, overrides, flags, accept)


def _step(node: str, run: str) -> str:
    from tidegate.pipeline.kubeflow import pod

    return pod.step(node, run)


def _report(run: str, metrics: Output[Metrics], report: Output[HTML]) -> NamedTuple(  # type: ignore[valid-type]
    "Verdict", [("Output", str), ("reasons", str)]
):
    from tidegate.pipeline.kubeflow import pod

    result = pod.report(run, report.path, metrics.log_metric)
    return result.status, "\n".join(result.reasons)


def _fail(reasons: str, exit_code: int) -> None:
    print(reasons)
    raise SystemExit(exit_code)


def check_target(out: str) -> None:
    """A config and a definition are both YAML, and a slip must not replace the one by the other."""
    if not out.endswith((".yaml", ".yml")):
        raise InputError(f"--out {out}: KFP expects a name that ends in .yaml.")
    held = files.read(out) if files.is_file(out) else b""
    if held and not held.startswith(b"# PIPELINE DEFINITION"):
        raise InputError(f"{out} exists, and is not a compiled definition. Choose another --out.")


def write(plan: Deployment, out: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        compiler.Compiler().compile(_pipeline(plan), draft := f"{scratch}/pipeline.yaml")
        files.write(out, files.read(draft))


def task_name(node: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", node).lower()


def _pipeline(deployment: Deployment) -> Any:
    packed, data = PackedConfig.of(deployment.config), data_parameters(deployment.config)
    first, *others = steps.of(deployment.config)

    def pipeline(
        train_data: str = data["train"],
        eval_data: str = data.get("eval", ""),
        root: str = deployment.root,
        overrides: str = "",
        push: bool = True,
        accept_data_changes: bool = False,
        skip_comparison: bool = False,
        accept: str = "",
    ) -> None:
        """Checks the data, trains, compares with the version in service, and pushes if it passes.

        Args:
            train_data: A file, folder or glob, on the volume or in gs://. Or a JSON list of them.
            eval_data: Data that only the gate sees. If empty, it is cut from train_data.
            root: The run root, whose serving/ holds the versions.
            overrides: Settings for this run alone, as in: train.epochs=5 gate.min_accuracy=0.9
            push: If false, a model that passes is held.
            accept_data_changes: Accept changes in the data, except inverted labels and leaks.
            skip_comparison: Judge by the floors alone, not against the version in service.
            accept: Columns whose change is accepted, as in: temperature "wind speed"
        """
        task = _task(deployment, first, _begin)(
            **packed.model_dump(),
            train_data=train_data,
            eval_data=eval_data,
            root=root,
            overrides=overrides,
            push=push,
            accept_data_changes=accept_data_changes,
            skip_comparison=skip_comparison,
            accept=accept,
        )
        # Only the first task reads a database. The others read the rows that it has fetched.
        if names := re.findall(r"\$\{(\w+)\}", " ".join(filter(is_database, data.values()))):
            secret = deployment.config.kubeflow.database_secret
            kubernetes.use_secret_as_env(task, secret, {name: name for name in names})
        for step in others:
            task = _task(deployment, step, _step)(node=step.id, run=task.output)
        verdict = _task(deployment, REPORT, _report)(run=task.output).outputs
        for status in VERDICTS:
            # KFP's local runner can test only an output of this name.
            with dsl.If(verdict["Output"] == status, name=f"if-{status}"):
                code = int(Result(status=status).exit_code)
                fail = _task(deployment, Step(status, "giving the verdict"), _fail)
                fail(reasons=verdict["reasons"], exit_code=code)

    name = re.sub(r"[^a-z0-9]+", "-", f"tidegate {deployment.config.name}".lower())[:63].strip("-")
    return dsl.pipeline(pipeline, name=name)


def _task(deployment: Deployment, step: Step, function: Callable[..., Any]) -> Callable[..., Any]:
    component = dsl.component(function, base_image=deployment.image, install_kfp_package=False)
    component.component_spec.name = task_name(step.id)

    def add(**inputs: Any) -> Any:
        # KFP's cache would see equal paths as equal data. TFX's cache looks at the content.
        task = component(**inputs).set_display_name(step.id).set_caching_options(False)
        if step.id not in VERDICTS:
            _equip(deployment, task, step.trains)
        return task

    return add


def _equip(deployment: Deployment, task: Any, trains: bool) -> None:
    cluster = deployment.config.kubeflow
    cpu = cluster.trainer_cpu if trains else cluster.cpu
    memory = cluster.trainer_memory if trains else cluster.memory
    task.set_cpu_request(f"{cpu:f}").set_memory_request(memory).set_memory_limit(memory)
    if trains and deployment.gpus:
        task.set_accelerator_type("nvidia.com/gpu").set_accelerator_limit(deployment.gpus)
        for label, value in cluster.gpu_nodes.items():
            kubernetes.add_node_selector(task, label, value)
    if cluster.volume:
        kubernetes.mount_pvc(task, cluster.volume, cluster.mount)
    if deployment.config.metadata.mysql:
        variables = {"password": stores.PASSWORD_VARIABLE}
        kubernetes.use_secret_as_env(task, cluster.mysql_secret, variables)
