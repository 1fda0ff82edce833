"""Runs commands in forks of a process that has loaded TFX, and may strike one at a write.

A write is a file of the root that Python opens for writing or renames, or a transaction of ML
Metadata. All that a step writes in its own artifacts counts as one, struck at the first file.
A full disk is real, by a limit of 0 bytes on files, so from then on C++ cannot write either.
"""

import collections
import contextlib
import dataclasses
import errno
import json
import os
import re
import resource
import signal
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

from ml_metadata import MetadataStore
from tfx.orchestration.portable.launcher import Launcher

from tidegate.pipeline.cli import commands
from tidegate.releases import smoke_test

FAULTS = ("full disk", "kill")


@dataclasses.dataclass(frozen=True)
class Ended:
    code: int
    stdout: str
    stderr: str
    struck: tuple[str, ...] | None
    """The fault, the step and the write."""

    @property
    def json(self):
        assert self.stdout, self
        return json.loads(self.stdout)


class Striker:
    """Strikes at the first write that has not yet had both faults."""

    def __init__(self, root, done, pipe):
        self.root, self.done, self.pipe = f"{root}/", done, pipe
        self.step, self.seen = "Start", collections.Counter()
        launch, call = Launcher.launch, MetadataStore._call

        def launching(launcher):
            self.step = launcher._pipeline_node.node_info.id
            return launch(launcher)

        def calling(store, method, *arguments):
            if method.startswith("Put") and not method.endswith("Type"):
                self.writing(method)
            return call(store, method, *arguments)

        Launcher.launch, MetadataStore._call = launching, calling
        sys.addaudithook(self.audit)

    def audit(self, event, arguments):
        opens = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not (opens or event == "os.rename") or not str(arguments[0]).startswith(self.root):
            return
        name = re.sub(r"\w{8}\.tmp$|/tmp\w+|[0-9]+", "*", str(arguments[0])[len(self.root) :])
        if name.startswith("artifacts/"):
            self.seen.pop((self.step, name := "artifacts"), None)
        elif not opens:
            name = f"rename {name}"
        if self.writing(name) and not opens:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def writing(self, name):
        self.seen[self.step, name] += 1
        strikes = [(fault, self.step, f"{name} #{self.seen[self.step, name]}") for fault in FAULTS]
        strike = next((strike for strike in strikes if strike not in self.done), None)
        if strike is None or self.pipe is None:
            return False
        os.write(self.pipe, json.dumps(strike).encode())
        self.pipe = None
        if strike[0] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        return True


def command(arguments, root, struck=None):
    """With `struck`, the strikes that have been tried, the command meets the next one."""
    pipes = [os.pipe() for _ in range(3)]
    sys.stdout.flush()
    if (child := os.fork()) == 0:
        os.dup2(pipes[0][1], 1)
        os.dup2(pipes[1][1], 2)
        sys.stdout, sys.stderr = (os.fdopen(end, "w", buffering=1) for end in (1, 2))
        if struck is not None:
            Striker(root, struck, pipes[2][1])
        os._exit(_main([*map(str, arguments), "--root", str(root)]))
    for _, end in pipes:
        os.close(end)
    with ThreadPoolExecutor(3) as pool:
        stdout, stderr, strike = pool.map(_drain, (end for end, _ in pipes))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return Ended(code, stdout, stderr, tuple(json.loads(strike)) if strike else None)


def _main(arguments):
    # The loader takes a second and writes nothing. The drills load what ends up in service.
    smoke_test.check = lambda export: None
    sys.argv = ["tidegate", *arguments]
    try:
        commands.main()
    except SystemExit as ended:
        return int(ended.code or 0)
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
    return 70


def _drain(descriptor):
    with open(descriptor, errors="replace") as pipe:
        return pipe.read()
