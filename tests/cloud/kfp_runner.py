"""Executes a compiled definition with current KFP's local runner, in .venv-kfp.

Arguments: the definition, a folder for KFP's outputs, the steps' Python, and the run's parameters.
"""

import json
import sys

from kfp import components, local

definition, outputs, python, parameters = sys.argv[1:]
# The runner starts each step with this interpreter, which here stands in for the image.
sys.executable = python
local.init(local.SubprocessRunner(use_venv=False), pipeline_root=outputs)
components.load_component_from_file(definition)(**json.loads(parameters))
