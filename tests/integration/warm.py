"""Runs a command in a fork of a process that has loaded TFX, which is half of a small run."""

import gc
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from tidegate.pipeline.cli import commands

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["tidegate.pipeline.dag", "tfx.orchestration.portable.launcher", "matplotlib.figure"]
)


def run(command, timeout, cwd="."):
    """As `subprocess.run` would, with its output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        request = {"REQUEST": (command, cwd, dict(os.environ), outputs)}
        # By its path, since only pytest can import this file by its name.
        fork = _FORKS.Process(target=runpy.run_path, args=(__file__, request, "__main__"))
        fork.start()
        try:
            fork.join(timeout)
            stdout, stderr = map(Path.read_text, outputs)
            return subprocess.CompletedProcess(command, fork.exitcode, stdout, stderr)
        finally:
            fork.kill()


if __name__ == "__main__":
    command, cwd, environment, outputs = globals()["REQUEST"]
    gc.freeze()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = command
    commands.main()
