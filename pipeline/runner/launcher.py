"""Compiles the DAG and launches its nodes one at a time, as TFX's own local runner does.

That runner reports nothing until it ends, and Kubeflow needs each node in a process of its own.
"""

import dataclasses

import tensorflow as tf
from tfx.dsl.compiler import compiler, constants
from tfx.dsl.components.base.base_node import BaseNode
from tfx.orchestration import metadata, pipeline
from tfx.orchestration.local import runner_utils
from tfx.orchestration.portable import launcher, runtime_parameter_utils
from tfx.orchestration.portable.mlmd import execution_lib
from tfx.types import Artifact

from tidegate import buckets, files
from tidegate.errors import InputError
from tidegate.pipeline.job import Job
from tidegate.pipeline.root import Marker, Root, digests
from tidegate.pipeline.root.history import History
from tidegate.pipeline.runner import beam_args
from tidegate.pipeline.steps import STEPS, Step


@dataclasses.dataclass(frozen=True)
class Launched:
    outputs: dict[str, str]
    cached: bool
    artifacts: tuple[Artifact, ...]


class CompiledDag:
    def __init__(self, job: Job, nodes: list[BaseNode], uid: str) -> None:
        _start_thread_pools()
        _check_tensorflow_access(job.root)
        for node in nodes:
            node.exec_properties.update(_cache_key(job, node, uid))
        self._history = job.root.history
        self._pipeline = compiler.Compiler().compile(
            pipeline.Pipeline(
                pipeline_name=job.config.name,
                pipeline_root=job.root.artifacts,
                components=nodes,
                enable_cache=True,
                metadata_connection_config=self._history.connection,
                beam_pipeline_args=beam_args.beam_args(job.config, job.root.path),
            )
        )
        runtime_parameter_utils.substitute_runtime_parameter(
            self._pipeline, {constants.PIPELINE_RUN_ID_PARAMETER_NAME: uid}
        )
        self._nodes = {n.pipeline_node.node_info.id: n.pipeline_node for n in self._pipeline.nodes}

    def launch(self, name: str) -> Launched:
        deployment = runner_utils.extract_local_deployment_config(self._pipeline)
        node = launcher.Launcher(
            pipeline_node=self._nodes[name],
            mlmd_connection=_WaitingMetadata(self._history),
            pipeline_info=self._pipeline.pipeline_info,
            pipeline_runtime_spec=self._pipeline.runtime_spec,
            executor_spec=runner_utils.extract_executor_spec(deployment, name),
        )
        with beam_args.jobs_of(name):
            execution = node.launch()
        # After a cache hit, the launcher itself reports folders that were never written.
        with _WaitingMetadata(self._history) as store:
            made = execution_lib.get_output_artifacts(store, execution.execution_id)
            (record,) = store.store.get_executions_by_id([execution.execution_id])
        if not execution_lib.is_execution_successful(record):
            raise RuntimeError(f"TFX did not run {name}, because it did not find its inputs.")
        outputs = {key: artifacts[0].uri for key, artifacts in made.items()}
        # Only an execution that really runs is given a temporary folder.
        return Launched(outputs, not execution.tmp_dir, tuple(each[0] for each in made.values()))


class _WaitingMetadata(metadata.Metadata):
    """TFX connects anew before and after a step, when the server may be restarting."""

    def __init__(self, history: History) -> None:
        super().__init__(history.connection)
        self._history = history

    def __enter__(self) -> metadata.Metadata:
        self._history.wait_until_ready()
        return super().__enter__()


def _cache_key(job: Job, node: BaseNode, uid: str) -> dict[str, str]:
    """TFX keys its cache on import paths and on parameters, even those that nothing reads."""
    # The user's own steps have no entry, and are never cached.
    step = STEPS.get(node.id) or Step(node.id, title="", cached=False)
    module = "" if step.code_in_parameters else type(node).__module__
    return {
        "code_digest": digests.of_code(module) if module.startswith("tidegate.") else "",
        # Only a retry of the same run can find an uncached step done.
        "content_digest": step.content(job) if step.cached else uid,
    }


def _start_thread_pools() -> None:
    """A process's first session starts the threads that all share, and decides if they spin."""
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.experimental.disable_thread_spinning = True
    tf.compat.v1.Session(graph=tf.Graph(), config=config).close()


def _check_tensorflow_access(root: Root) -> None:
    """Steps reach a bucket with TensorFlow's client too, which takes fewer kinds of credentials."""
    if not files.is_remote(root.path):
        return
    with buckets.of(root.path) as store:
        try:
            tf.io.gfile.stat(root / Marker.FILE)
        except tf.errors.OpError as error:
            raise InputError(
                f"{root.path}: tidegate can use this root, but TensorFlow's own client cannot "
                f"({error.message.splitlines()[0][:200]}).\n{store.TENSORFLOW_SIGN_IN}"
            ) from None
