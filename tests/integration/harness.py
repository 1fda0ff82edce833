"""Runs the installed command as a user would, in a process of its own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.integration import warm

TIDEGATE = str(Path(sys.executable).with_name("tidegate"))
_PATIENCE = 900


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def command(*arguments, sets=()):
    overrides = [part for setting in sets for part in ("--set", setting)]
    return [TIDEGATE, *map(str, arguments), *overrides]


def forked_command(*arguments, sets=(), before="", env=os.environ):
    """The same with TFX already loaded. `before` is Python that the process executes first."""
    main = f"{before}\nfrom tidegate.pipeline.cli.commands import main\nmain()"
    return [warm.python(env), "-c", main, *command(*arguments, sets=sets)[1:]]


def tidegate(*arguments, sets=(), expect=0, **options):
    """Fails the test, showing the output, unless the exit code is `expect`."""
    return _finished(command(*arguments, sets=sets), expect, **options)


def forked(*arguments, sets=(), expect=0, before="", env=os.environ, **options):
    """The same with TFX already loaded."""
    line = forked_command(*arguments, sets=sets, before=before, env=env)
    return _finished(line, expect, env=env, **options)


def run(config, root, *flags, **options):
    """`tidegate run --json`, as a dictionary."""
    return forked("run", config, "--root", root, "--json", *flags, **options).json


def without_heavy_imports(*arguments, **options):
    """Also returns the lines of stderr, and fails if the command loaded any of the stack."""
    done = tidegate(*arguments, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}, **options)
    lines = done.stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines if line.startswith("import time")}
    assert "tidegate.pipeline.cli" in imported
    assert not imported.intersection(("tensorflow", "apache_beam", "tfx"))
    return done, [line for line in lines if not line.startswith("import time")]


def _finished(line, expect, **options):
    done = subprocess.run(line, capture_output=True, text=True, timeout=_PATIENCE, **options)
    assert done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return Finished(done.returncode, done.stdout, done.stderr)
