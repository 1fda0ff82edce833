"""The process in which a call does its work, as the caller sees it. tasks.py is its other side."""

import contextlib
import dataclasses
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import Any

from tidegate.api.display import Line
from tidegate.api.results import FailedError, Result
from tidegate.config import database_urls

# Not multiprocessing's own start, which would run the caller's script again, and which the
# workers of Celery and Airflow may not use.
_PROGRAM = """\
import json, sys
sys.path[:] = json.loads(sys.argv[1])
from tidegate.api import tasks
tasks.serve(int(sys.argv[2]))
"""
_SECONDS_TO_END = 60


@dataclasses.dataclass(frozen=True)
class Request:
    task: str
    arguments: dict[str, Any]
    folder: str = dataclasses.field(default_factory=os.getcwd)
    environment: dict[str, str] = dataclasses.field(default_factory=lambda: dict(os.environ))
    passwords: dict[str, str] = dataclasses.field(default_factory=database_urls.WRITTEN.copy)
    """A config holds its database's URL without them."""


@dataclasses.dataclass(frozen=True)
class Reply:
    value: Any = None
    error: Exception | None = None


class Worker:
    def __init__(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, json.dumps(_search_path()), str(theirs.fileno())],
                stdin=subprocess.PIPE,  # It ends when this closes, even if the caller is killed.
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # So that Ctrl-C reaches it once, through `close`.
            )
        self.close = weakref.finalize(
            self, _end, self._process, self._connection, self._output, os.getpid()
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: Request, show: Callable[[Line], None]) -> Any:
        try:
            reply = self._exchange(request, show)
        except BaseException:
            self._process.terminate()
            self.close()
            raise
        if reply.error:
            raise reply.error
        return reply.value

    def _exchange(self, request: Request, show: Callable[[Line], None]) -> Reply:
        with contextlib.suppress(ConnectionError):  # If it has died, the next line says so.
            self._connection.send(request)
        while isinstance(message := self._receive(), Line):
            show(message)
        return message

    def _receive(self) -> Line | Reply:
        try:
            message: Line | Reply = self._connection.recv()
        except (EOFError, OSError):
            raise FailedError(Result(status="failed", reasons=self._last_words())) from None
        return message

    def _last_words(self) -> tuple[str, ...]:
        code = self._process.wait()
        how = f"was killed by signal {-code}" if code < 0 else f"ended with exit code {code}"
        cause = ", as happens when memory runs out" if code == -9 else ""
        self._output.seek(0)
        printed = self._output.read().decode(errors="replace").splitlines()
        return (f"tidegate's process {how}{cause}.", *printed[-10:])


def call(task: str, show: Callable[[Line], None] = lambda line: None, /, **arguments: Any) -> Any:
    """Runs a function of tasks.py in a new process."""
    with contextlib.closing(Worker()) as worker:
        return worker.ask(Request(task, arguments), show)


@dataclasses.dataclass
class _Kept:
    turn: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    worker: Worker | None = None


# By process, since a fork must not share its parent's pipe.
_KEPT: dict[int, _Kept] = {}


def call_kept(task: str, /, **arguments: Any) -> Any:
    """The same, in a process that stays, and that threads take turns at."""
    kept = _KEPT.setdefault(os.getpid(), _Kept())
    with kept.turn:
        if kept.worker is None or not kept.worker.is_alive:
            kept.worker = Worker()
        return kept.worker.ask(Request(task, arguments), lambda line: None)


def _search_path() -> list[str]:
    """The caller's own folder goes last, where a `random.py` in it shadows nothing."""
    first, *others = map(os.path.abspath, sys.path)
    return sorted([*others, first], key=lambda path: path == os.getcwd())


def _end(process: "subprocess.Popen[bytes]", connection: Any, output: Any, owner: int) -> None:
    if os.getpid() != owner:
        return
    assert process.stdin
    with output, process.stdin:
        with contextlib.suppress(OSError):
            connection.send(None)  # A fork may hold the pipe open.
        connection.close()
        try:
            process.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            pass
        finally:  # Also on a second Ctrl-C.
            process.kill()
            process.wait()
