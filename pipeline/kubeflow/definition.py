"""The Kubeflow Pipelines definition: a task for each TFX node, then the report and the verdict.

TFX's own Kubeflow runners emit what today's KFP no longer executes. Here KFP only starts the
pods in order; TFX's launcher, cache and metadata do the rest, as they do in a local run.

KFP keeps no artifact of a failed task, and its API tells which task failed but not why. So a run
that is refused or stopped goes on to `report`, and then fails in a task named for the verdict.
"""

import re
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kfp import compiler, dsl, kubernetes
from kfp.dsl import HTML, Metrics, Output

from tidegate import files
from tidegate.config import Config
from tidegate.errors import InputError
from tidegate.pipeline import steps
from tidegate.pipeline.kubeflow.deployment import Deployment, plain_variables, secret_variables
from tidegate.pipeline.kubeflow.escapes import escaped
from tidegate.pipeline.kubeflow.packed_config import PackedConfig, data_parameters
from tidegate.pipeline.result import Result, Status
from tidegate.pipeline.steps import Step

REPORT = Step("Report", "handing the report to KFP")
VERDICTS: tuple[Status, ...] = ("refused", "degraded", "stopped")
"""Each has a task of its name, which runs only to fail."""

# KFP copies the source of the next five functions into the definition, so each stands alone.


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


def _begin_monitor(
    version: str, config: str, attachments: str, data: str, query: str, root: str, overrides: str
) -> str:
    from tidegate.pipeline.kubeflow import pod
    from tidegate.pipeline.kubeflow.packed_config import PackedConfig

    packed = PackedConfig(version=version, config=config, attachments=attachments)
    return pod.begin_monitor(packed, data, query, root, overrides)


def _step(node: str, run: str, last: bool) -> str:
    from tidegate.pipeline.kubeflow import pod

    return pod.step(node, run, last)


def _report(run: str, metrics: Output[Metrics], report: Output[HTML]) -> NamedTuple(  # type: ignore[valid-type]
    "Verdict", [("Output", str), ("reasons", str)]
):
    from tidegate.pipeline.kubeflow import escapes, pod

    result = pod.report(run, report.path, metrics.log_metric)
    return result.status, escapes.escaped("\n".join(result.reasons))


def _fail(reasons: str, exit_code: int) -> None:
    from tidegate.pipeline.kubeflow import escapes

    print(escapes.unescaped(reasons))
    raise SystemExit(exit_code)


def check_target(out: str) -> None:
    """A config and a definition are both YAML, and a typo must not overwrite the config."""
    if not out.endswith((".yaml", ".yml")):
        raise InputError(f"--out {out}: KFP expects a name that ends in .yaml.")
    content = files.read(out) if files.is_file(out) else b""
    if content and not content.startswith(b"# PIPELINE DEFINITION"):
        raise InputError(f"{out} exists, and is not a compiled definition. Choose another --out.")


def write(deployment: Deployment, out: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        compiler.Compiler().compile(_pipeline(deployment), draft := f"{scratch}/pipeline.yaml")
        files.write(out, files.read(draft))


def task_name(node: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", node).lower()


def _pipeline(deployment: Deployment) -> Any:
    name = re.sub(r"[^a-z0-9]+", "-", f"tidegate {deployment.name}".lower())[:63].strip("-")
    return dsl.pipeline((_monitoring if deployment.monitored else _training)(deployment), name=name)


def _training(deployment: Deployment) -> Callable[..., None]:
    data = data_parameters(deployment.config)

    def pipeline(
        train_data: str = escaped(data["train"]),
        eval_data: str = escaped(data.get("eval", "")),
        root: str = escaped(deployment.root),
        overrides: str = "",
        push: bool = True,
        accept_data_changes: bool = False,
        skip_comparison: bool = False,
        accept: str = "",
    ) -> None:
        """Checks the data, trains, compares with the version in service, and pushes if it passes.

        Args:
            train_data: A file, folder or glob, on the volume or in a bucket. Or a JSON list.
            eval_data: Data that only the gate sees. If empty, it is cut from train_data.
            root: The run root, whose serving/ holds the versions.
            overrides: Settings for this run alone, as in: train.epochs=5 gate.min_accuracy=0.9
            push: If false, a model that passes is held.
            accept_data_changes: Accept changes in the data, except inverted labels and leaks.
            skip_comparison: Judge by the floors alone, not against the version in service.
            accept: Columns whose change is accepted, as in: temperature "wind speed"
        """
        _add_tasks(
            deployment,
            _begin,
            "refused",
            train_data=train_data,
            eval_data=eval_data,
            root=root,
            overrides=overrides,
            push=push,
            accept_data_changes=accept_data_changes,
            skip_comparison=skip_comparison,
            accept=accept,
        )

    return pipeline


def _monitoring(deployment: Deployment) -> Callable[..., None]:
    def pipeline(
        data: str = escaped(deployment.monitored or ""),
        query: str = escaped(deployment.query or ""),
        root: str = escaped(deployment.root),
        overrides: str = "",
    ) -> None:
        """Judges the version in service on new data, and trains nothing.

        Args:
            data: A file, folder or glob, on the volume or in a bucket. Or a database's URL.
            query: What to read from that database.
            root: The run root, whose serving/ holds the versions.
            overrides: Settings for this run alone, as in: gate.min_accuracy=0.9
        """
        given = {"data": data, "query": query, "root": root, "overrides": overrides}
        _add_tasks(deployment, _begin_monitor, "degraded", **given)

    return pipeline


def _add_tasks(
    deployment: Deployment, begin: Callable[..., str], refusal: Status, **parameters: Any
) -> None:
    first, *others = steps.of(deployment.config, deployment.command)
    packed = PackedConfig.of(deployment.config).model_dump()
    # Only the first task reads a database. The others read the rows that it has fetched.
    sources = [source for _, source in deployment.sources]
    task = _task(deployment, first, begin, sources)(**packed, **parameters)
    for step in others:
        add = _task(deployment, step, _step)
        task = add(node=step.id, run=task.output, last=step == others[-1])
    verdict = _task(deployment, REPORT, _report)(run=task.output).outputs
    for status in (refusal, "stopped"):
        # KFP's local runner can test only an output of this name.
        with dsl.If(verdict["Output"] == status, name=f"if-{status}"):
            code = int(Result(status=status).exit_code)
            fail = _task(deployment, Step(status, "giving the verdict"), _fail)
            fail(reasons=verdict["reasons"], exit_code=code)


def _task(
    deployment: Deployment, step: Step, function: Callable[..., Any], sources: Sequence[str] = ()
) -> Callable[..., Any]:
    component = dsl.component(function, base_image=deployment.image, install_kfp_package=False)
    component.component_spec.name = task_name(step.id)

    def add(**inputs: Any) -> Any:
        # KFP's cache would see equal paths as equal data. TFX's cache looks at the content.
        task = component(**inputs).set_display_name(step.id).set_caching_options(False)
        if step.id not in VERDICTS:
            _set_resources(deployment, task, step.trains)
            _set_variables(deployment.config, task, sources)
        return task

    return add


def _set_resources(deployment: Deployment, task: Any, trains: bool) -> None:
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


def _set_variables(config: Config, task: Any, sources: Sequence[str]) -> None:
    for name, value in plain_variables(config).items():
        task.set_env_variable(name, escaped(value))
    for name, (secret, key) in secret_variables(config, sources).items():
        kubernetes.use_secret_as_env(task, secret, {key: name})
