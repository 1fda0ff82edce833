"""What a command or a pod sets for its whole process, and the runner never does.

That is the environment, signals, the garbage collector, and where the output of TensorFlow, Beam
and TFX goes.
"""

import atexit
import contextlib
import functools
import gc
import logging
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from tidegate import files, threads
from tidegate.config import Config
from tidegate.errors import InputError, RootBusyError

_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def set_environment(config: Config, root: str, source: str = "") -> None:
    """Call it before TFX is imported."""
    disable_gce_check(config, root, source)
    # Transform runs in the Trainer's process, and would otherwise take all of a GPU's memory.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if config.train.device == "cpu":
        # A cluster's strategy would take any GPU that it sees.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def limit_threads() -> None:
    """Call it before NumPy is imported."""
    os.environ.update(threads.environment())


def disable_gce_check(config: Config, root: str, source: str = "") -> None:
    """Keeps a job that does not use Google Cloud from looking for its credentials.

    Google's libraries ask a metadata server for credentials, which on a cloud machine is the
    way to get them, and anywhere else a wait for nothing. `source` is a command's INPUT.
    """
    settings = config.model_dump_json(include={"data", "model"})
    if config.beam.runner != "dataflow" and "gs://" not in settings + root + source:
        os.environ.setdefault("NO_GCE_CHECK", "true")


def interrupt_on_sigterm() -> None:
    """A scheduler's SIGTERM then ends a run as Ctrl-C does, with its result recorded."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def collect_garbage_rarely() -> None:
    """By default the collector would scan TensorFlow's modules as they load, and again at exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


@contextlib.contextmanager
def heavy_imports() -> Iterator[None]:
    """TFX's imports make a million lasting objects, which the collector would scan for ever."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()


@contextlib.contextmanager
def capture_output(log: str, verbose: bool = False) -> Iterator[None]:
    """Sends all output to the log. If verbose, Python's logging goes there and all to stderr."""
    with _opened(log) as file:
        # By descriptor, since much of it comes from C++.
        target = 2 if verbose else file.fileno()
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        handlers = map(logging.StreamHandler, [file, sys.stderr] if verbose else [file])
        logging.basicConfig(level=logging.INFO, format=_FORMAT, handlers=handlers, force=True)
        # These describe every artifact and type at length, which is slow and buries the rest.
        for noisy in ("absl", "apache_beam.typehints"):
            logging.getLogger(noisy).setLevel(logging.WARNING)
        _flush()
        for descriptor in saved:
            os.dup2(target, descriptor)
        try:
            yield
        finally:
            _flush()
            logging.basicConfig(handlers=[logging.NullHandler()], force=True)
            for descriptor, copy in saved.items():
                os.dup2(copy, descriptor)
                os.close(copy)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """For a command that loads TensorFlow and has no run folder to keep a log in."""
    log = temporary_log()
    try:
        with capture_output(log):
            yield
    except (InputError, RootBusyError, KeyboardInterrupt):
        files.remove(log)
        raise
    with contextlib.suppress(OSError):  # The command has done its work.
        files.remove(log)


@functools.cache
def temporary_log() -> str:
    """This process's log, for what belongs to no run."""
    descriptor, path = tempfile.mkstemp(prefix="tidegate-", suffix=".log")
    os.close(descriptor)
    return path


@contextlib.contextmanager
def _opened(log: str) -> Iterator[TextIO]:
    """A log that cannot be closed or uploaded must not hide what the command has done."""
    stack = contextlib.ExitStack()
    try:
        path = Path(stack.enter_context(_local(log)))
        yield stack.enter_context(path.open("a", encoding="utf-8", errors="backslashreplace"))
    finally:
        with contextlib.suppress(Exception):
            stack.close()


@contextlib.contextmanager
def _local(log: str) -> Iterator[str]:
    """An object store cannot be appended to, so a remote log is uploaded at the end."""
    if not files.is_remote(log):
        os.makedirs(os.path.dirname(log), exist_ok=True)
        yield log
        return
    if not files.is_file(log):
        files.write(log, "")
    with tempfile.NamedTemporaryFile() as scratch:
        files.copy(log, scratch.name)
        try:
            yield scratch.name
        finally:
            files.copy(scratch.name, log)


def _flush() -> None:
    with contextlib.suppress(OSError):  # A full disk must not keep the terminal from coming back.
        sys.stdout.flush()
        sys.stderr.flush()
