"""The time and the peak memory of a whole process."""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TIDEGATE = Path(sys.executable).with_name("tidegate")


@dataclasses.dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def measure(*command: object) -> Measured:
    """Ends the benchmark if the command fails."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        environment = {**os.environ, "NO_GCE_CHECK": "true"}
        process = subprocess.Popen(
            [*map(str, command)], stdout=output, stderr=errors, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read()[-3000:]}")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Measured(seconds, cpu_seconds, usage.ru_maxrss / 1024, output.read())


def step_seconds(run: Measured) -> str:
    """The wall-clock time of each step of a `tidegate run --json` that took any."""
    result = json.loads(run.output)
    ran = {k: v for k, v in result["seconds"].items() if k not in (*result["cached"], "total")}
    return ", ".join(f"{step} {took:.1f}" for step, took in ran.items() if took >= 0.3)
