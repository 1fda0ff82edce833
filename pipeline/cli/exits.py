"""Turns every way in which a command can end into a message and an exit code."""

import contextlib
import functools
import io
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from typing import NoReturn

from tidegate import files
from tidegate.errors import Exit, InputError, RootBusyError
from tidegate.pipeline.cli import capture, process
from tidegate.pipeline.cli.terminal import Terminal
from tidegate.pipeline.result import Result


class Ended(Exception):
    """A command has said all there is to say, and ends with this code."""

    def __init__(self, code: Exit) -> None:
        self.code = code


def conclude(command: Callable[[], object], as_json: bool) -> NoReturn:
    process.end_gently()
    if as_json and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8, whatever a cron job's locale.
    try:
        try:
            command()
        finally:
            sys.stdout.flush()
    except Ended as ended:
        sys.exit(ended.code)
    except SystemExit as usage:
        # Typer has explained a bad flag on stderr, or has been interrupted.
        if usage.code and as_json:
            bad_flag = InputError("The command line is wrong; stderr says how.")
            error = bad_flag if usage.code == Exit.BAD_INPUT else KeyboardInterrupt()
            print(Result.of_error(error).model_dump_json(indent=1))
        raise
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(Exit.FAULT)
    except Exception as error:
        sys.exit(_explain(error, as_json))
    sys.exit(Exit.OK)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """For a command that loads TensorFlow and has no run folder to keep a log in."""
    log = _log_path()
    try:
        with capture.capture_output(log):
            yield
    except (InputError, RootBusyError, KeyboardInterrupt):
        files.remove(log)
        raise
    files.remove(log)


def _explain(error: Exception, as_json: bool) -> Exit:
    result = Result.of_error(error)
    if not isinstance(error, InputError | RootBusyError):
        with contextlib.suppress(OSError), open(_log_path(), "a", encoding="utf-8") as log:
            traceback.print_exception(error, file=log)
            result = result.model_copy(update={"log": log.name})
    terminal = Terminal(stderr=True)
    terminal.say(result.reasons[0], "red")
    if result.log:
        terminal.say(f"The log is {result.log}")
    if as_json:
        print(result.model_dump_json(indent=1))
    return result.exit_code


@functools.cache
def _log_path() -> str:
    descriptor, path = tempfile.mkstemp(prefix="tidegate-", suffix=".log")
    os.close(descriptor)
    return path
