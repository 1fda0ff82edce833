"""One execution of a compiled definition, as Kubeflow's user would see it."""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.cloud.programs import installed
from tests.integration import warm

RUNNER = Path(__file__).with_name("kfp_runner.py")


@dataclass(frozen=True)
class Execution:
    log: str
    outputs: Path

    @property
    def tasks(self):
        """Whether each task that was executed succeeded, in their order."""
        ended = re.findall(r"Task '([\w-]+)' finished with status (\w+)", self.log)
        return {name: status == "SUCCESS" for name, status in ended}

    @property
    def failed(self):
        return [name for name, succeeded in self.tasks.items() if not succeeded]

    @property
    def metrics(self):
        return self._artifact("metrics")["metadata"]

    @property
    def report(self):
        return Path(self._artifact("report")["uri"]).read_text()

    def _artifact(self, name):
        (told,) = self.outputs.glob("*/report/executor_output.json")
        (artifact,) = json.loads(told.read_text())["artifacts"][name]["artifacts"]
        return artifact


def execute(definition, afresh=(), **parameters):
    """The tasks in `afresh` start as in a pod. The others are forks that have TFX loaded."""
    outputs = Path(tempfile.mkdtemp(prefix="kfp-", dir=definition.parent))
    # A task's arguments name the file for its output, in a folder of the task's name.
    fresh = f'echo Afresh; exec {sys.executable} "$@"'
    cases = [f"*/{task}/executor_output.json*) {fresh};;" for task in afresh]
    choice = f'case "$*" in {" ".join(cases)} *) exec {warm.python()} "$@";; esac'
    python = warm.script(outputs / "python", choice)
    kfp = installed(".venv-kfp", "python")
    done = subprocess.run(
        [kfp, RUNNER, definition, outputs, python, json.dumps(parameters)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=outputs,
        env=os.environ | {"TMPDIR": str(definition.parent)},
        timeout=1800,
    )
    execution = Execution(re.sub(r"\x1b\[\d+m", "", done.stdout), outputs)
    (outputs / "log").write_text(execution.log)
    print(execution.log[-6000:])
    assert (done.returncode != 0) == bool(execution.failed)
    assert execution.log.count("Afresh") == len(afresh)
    return execution
