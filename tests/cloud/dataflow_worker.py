"""Executes a pipeline that was staged for Dataflow, as its workers' image would: `URL`."""

import sys

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

with FileSystems.open(sys.argv[1]) as staged:
    pipeline = beam_runner_api_pb2.Pipeline.FromString(staged.read())
for environment in pipeline.components.environments.values():
    assert not environment.dependencies, "the image should be all that a worker needs"
    environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
FnApiRunner().run_via_runner_api(pipeline, PipelineOptions([])).wait_until_finish()

ours = [module.__file__ for name, module in sys.modules.items() if name.startswith("tidegate")]
assert ours and all(file.startswith(sys.prefix) for file in ours), ours
