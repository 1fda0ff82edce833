"""Compiles the DAG and launches its nodes one at a time, as TFX's own local runner does.

That runner tells nothing until it ends, and Kubeflow needs each node in a process of its own.
"""

import dataclasses

from tfx.dsl.compiler import compiler, constants
from tfx.dsl.components.base.base_node import BaseNode
from tfx.orchestration import metadata, pipeline
from tfx.orchestration.local import runner_utils
from tfx.orchestration.portable import launcher, runtime_parameter_utils
from tfx.orchestration.portable.mlmd import execution_lib
from tfx.proto.orchestration import pipeline_pb2

from tidegate.pipeline.job import Job
from tidegate.pipeline.runner import beam_args
from tidegate.pipeline.workspace import digests

# These read or write what is not an artifact: the user's schema, and `serving/`.
_NEVER_CACHED = ("DataCheck", "Pusher")


@dataclasses.dataclass(frozen=True)
class Launched:
    outputs: dict[str, str]
    cached: bool


class CompiledDag:
    def __init__(self, job: Job, nodes: list[BaseNode], uid: str) -> None:
        self.names = [node.id for node in nodes]
        self._connection = job.root.history.connection
        self._pipeline = compiler.Compiler().compile(
            pipeline.Pipeline(
                pipeline_name=job.config.name,
                pipeline_root=job.root.artifacts,
                components=nodes,
                enable_cache=True,
                metadata_connection_config=self._connection,
                beam_pipeline_args=beam_args.beam_args(job.config),
            )
        )
        runtime_parameter_utils.substitute_runtime_parameter(
            self._pipeline, {constants.PIPELINE_RUN_ID_PARAMETER_NAME: uid}
        )
        self._nodes = {n.pipeline_node.node_info.id: n.pipeline_node for n in self._pipeline.nodes}
        content = {"ExampleGen": job.data_digest, "Baseline": job.in_service()}
        for node in nodes:
            _complete_cache_key(self._nodes[node.id], _code_of(node), content.get(node.id))

    def launch(self, name: str) -> Launched:
        deployment = runner_utils.extract_local_deployment_config(self._pipeline)
        node = launcher.Launcher(
            pipeline_node=self._nodes[name],
            mlmd_connection=metadata.Metadata(self._connection),
            pipeline_info=self._pipeline.pipeline_info,
            pipeline_runtime_spec=self._pipeline.runtime_spec,
            executor_spec=runner_utils.extract_executor_spec(deployment, name),
        )
        with beam_args.jobs_of(name):
            execution = node.launch()
        # After a cache hit, the launcher itself reports folders that were never written.
        with metadata.Metadata(self._connection) as store:
            made = execution_lib.get_output_artifacts(store, execution.execution_id)
        if not made:
            raise RuntimeError(f"TFX did not run {name}, because it did not find its inputs.")
        outputs = {key: artifacts[0].uri for key, artifacts in made.items()}
        # Only an execution that really runs is given a temporary folder.
        return Launched(outputs, cached=not execution.tmp_dir)


def _code_of(node: BaseNode) -> str | None:
    """The module of ours that a node executes."""
    function = node.exec_properties.get("run_fn")
    module = function.rpartition(".")[0] if function else type(node).__module__
    return module if module.startswith("tidegate.") else None


def _complete_cache_key(
    node: pipeline_pb2.PipelineNode, module: str | None, content: str | None
) -> None:
    """Every parameter is part of TFX's cache key, whether the executor reads it or not."""
    extras = {"code_digest": module and digests.of_code(module), "content_digest": content}
    for key, digest in extras.items():
        if digest:
            node.parameters.parameters[key].field_value.string_value = digest
    if node.node_info.id in _NEVER_CACHED:
        node.execution_options.caching_options.enable_cache = False
