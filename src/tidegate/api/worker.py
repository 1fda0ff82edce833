"""The child process in which a call runs its command: first the caller's side, then its own."""

import contextlib
import dataclasses
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

from tidegate import threads
from tidegate.api import frames, messages
from tidegate.api.frames import Files
from tidegate.config import Config, database_urls
from tidegate.errors import InputError, RootBusyError
from tidegate.pipeline import process
from tidegate.pipeline.progress import CommandProgress, Show, StepStatus
from tidegate.pipeline.result import FailedError, Result
from tidegate.records.manifest import Manifest

if TYPE_CHECKING:
    from tidegate.scoring import Scorer

# Not multiprocessing's own start, which would run the caller's script again, and which the
# workers of Celery and Airflow may not use.
_PROGRAM = f"""\
import json, sys
sys.path[:] = json.loads(sys.argv[1])
from {__name__} import serve
serve(int(sys.argv[2]))
"""
_SECONDS_TO_END = 60
_MAX_LOADED_MODELS = 4


@dataclasses.dataclass(frozen=True)
class RootRequest:
    """Stands for a command's `root`. The worker opens it, since that loads ML Metadata."""

    config: Config
    path: str | None
    overridden: tuple[str, ...]
    number: int | None = None
    """The run or the version that the command is about."""
    files: Files = dataclasses.field(default_factory=dict)
    """The DataFrames to store in it."""


@dataclasses.dataclass(frozen=True)
class Request:
    command: str
    arguments: dict[str, Any]
    folder: str = dataclasses.field(default_factory=os.getcwd)
    environment: dict[str, str] = dataclasses.field(default_factory=threads.environment)
    passwords: dict[str, str] = dataclasses.field(default_factory=database_urls.WRITTEN.copy)
    """A config holds its database's URL without them."""


@dataclasses.dataclass(frozen=True)
class Reply:
    value: Any = None
    error: Exception | None = None


def call(command: str, show: Show = lambda status: None, /, **arguments: Any) -> Any:
    """Runs a function of pipeline/commands.py in a new process."""
    with contextlib.closing(Worker()) as worker:
        return worker.call(Request(command, arguments), show)


def call_persistent(command: str, /, **arguments: Any) -> Any:
    """Like `call`, in a persistent process that serves one thread at a time."""
    persistent = _PERSISTENT.setdefault(os.getpid(), _Persistent())
    with persistent.lock:
        if persistent.worker is None or not persistent.worker.is_alive:
            persistent.worker = Worker()
        return persistent.worker.call(Request(command, arguments), lambda status: None)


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
                env=threads.environment(),
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # So that Ctrl-C reaches it once, through `close`.
            )
        self.close = weakref.finalize(
            self, _end, self._process, self._connection, self._output, os.getpid()
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, request: Request, show: Show) -> Any:
        try:
            with contextlib.suppress(ConnectionError):  # If it has died, the next line says so.
                self._connection.send(request)
            while isinstance(message := self._receive(), StepStatus):
                show(message)
        except BaseException:
            self._process.terminate()
            self.close()
            raise
        if message.error:
            raise message.error
        return message.value

    def _receive(self) -> StepStatus | Reply:
        try:
            message: StepStatus | Reply = self._connection.recv()
        except (EOFError, OSError):
            raise FailedError(Result(status="failed", reasons=self._exit_reasons())) from None
        return message

    def _exit_reasons(self) -> tuple[str, ...]:
        code = self._process.wait()
        how = f"was killed by signal {-code}" if code < 0 else f"ended with exit code {code}"
        cause = ", as happens when memory runs out" if code == -9 else ""
        self._output.seek(0)
        printed = self._output.read().decode(errors="replace").splitlines()
        return (f"tidegate's process {how}{cause}.", *printed[-10:])


@dataclasses.dataclass
class _Persistent:
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    worker: Worker | None = None


# By process, since a fork must not share its parent's pipe.
_PERSISTENT: dict[int, _Persistent] = {}


def _search_path() -> list[str]:
    """The caller's own folder goes last, where a `random.py` in it shadows nothing."""
    first, *others = map(os.path.abspath, sys.path)
    return sorted([*others, first], key=lambda path: path == os.getcwd())


def _end(child: "subprocess.Popen[bytes]", connection: Any, output: Any, owner: int) -> None:
    if os.getpid() != owner:
        return
    assert child.stdin
    with output, child.stdin:
        with contextlib.suppress(OSError):
            connection.send(None)  # A fork may hold the pipe open.
        connection.close()
        try:
            child.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            pass
        finally:  # Also on a second Ctrl-C.
            child.kill()
            child.wait()


def serve(descriptor: int) -> None:
    """The worker's main function. Only from here on is the pipeline imported."""
    from tidegate.pipeline import commands

    process.collect_garbage_rarely()
    process.interrupt_on_sigterm()
    threading.Thread(target=_end_with_the_caller, daemon=True).start()
    connection, lock = Connection(descriptor), threading.Lock()

    def send(message: StepStatus | Reply) -> None:
        with lock, contextlib.suppress(OSError):  # The run must finish without its caller.
            connection.send(message)

    progress = CommandProgress(send)
    offered: dict[str, Callable[..., object]] = {
        "init": commands.init,
        "check": commands.check,
        "run": partial(commands.run, progress=progress),
        "promote": partial(commands.promote, progress=progress),
        "monitor": partial(commands.monitor, progress=progress),
        "predict": partial(commands.predict, models=LoadedModels().get),
        "features": commands.features,
        "rollback": commands.rollback,
        "runs": commands.runs,
    }
    with contextlib.suppress(EOFError, OSError, KeyboardInterrupt):
        while request := connection.recv():
            try:
                _adopt_callers_state(request)
                with messages.errors_reworded():
                    returned = offered[request.command](**_with_open_root(request))
                reply = Reply(messages.reworded(returned))
            except (InputError, RootBusyError) as error:
                reply = Reply(error=error)
            except Exception as error:
                reply = Reply(error=FailedError(commands.failure(error)))
            send(reply)


class LoadedModels:
    """The models that were used last, for a process that calls `predict` again and again."""

    def __init__(self) -> None:
        self._models: dict[tuple[str, str | None], Scorer] = {}

    def get(self, export: str) -> "Scorer":
        from tidegate.scoring import Scorer

        # A root may be deleted and made again, with another model under the same number.
        key = export, Manifest.load(export).model_digest
        self._models[key] = self._models.pop(key) if key in self._models else Scorer(export)
        if len(self._models) > _MAX_LOADED_MODELS:
            self._models.pop(next(iter(self._models))).close()
        return self._models[key]


def _end_with_the_caller() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _adopt_callers_state(request: Request) -> None:
    os.chdir(request.folder)
    for name in os.environ.keys() - request.environment.keys():
        del os.environ[name]
    os.environ.update(request.environment)
    database_urls.WRITTEN.update(request.passwords)


def _with_open_root(request: Request) -> dict[str, Any]:
    """The command's arguments, with its root opened and its DataFrames stored there."""
    from tidegate.pipeline import commands

    arguments = dict(request.arguments)
    if (wanted := arguments.get("root")) is None:
        return arguments
    root = commands.open_root(
        request.command, wanted.config, wanted.path, wanted.overridden, wanted.number
    )
    if wanted.files:
        is_monitor = request.command == "monitor"
        folder = (root.existing() if is_monitor else root).store_frames(wanted.files)
        if is_monitor:
            arguments["source"] = frames.located(arguments["source"], wanted.files, folder)
        root = dataclasses.replace(root, config=frames.moved(root.config, wanted.files, folder))
    return arguments | {"root": root}
