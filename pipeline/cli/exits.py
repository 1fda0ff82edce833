"""Turns every way in which a command can end into a message and an exit code."""

import contextlib
import io
import os
import sys
from collections.abc import Callable
from typing import NoReturn, TypeVar

from tidegate.errors import Exit, InputError
from tidegate.pipeline import commands, process
from tidegate.pipeline.display import Terminal
from tidegate.pipeline.result import Result
from tidegate.pipeline.root import Root

R = TypeVar("R", bound=Result)


class Ended(Exception):
    """Ends a command that has printed its result, with this exit code."""

    def __init__(self, code: Exit) -> None:
        self.code = code


def run_and_exit(command: Callable[[], object], as_json: bool) -> NoReturn:
    process.interrupt_on_sigterm()
    if as_json and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8, whatever a cron job's locale.
    try:
        command()
    except Ended as ended:
        sys.exit(ended.code)
    except SystemExit as usage:
        # Typer has explained a bad flag on stderr, or has been interrupted.
        if usage.code and as_json:
            bad_flag = InputError("The command line is wrong; stderr says how.")
            error = bad_flag if usage.code == Exit.BAD_INPUT else KeyboardInterrupt()
            _print_result(Result.of_error(error))
        raise
    except Exception as error:
        sys.exit(_report_error(commands.failure(error), as_json))
    sys.exit(Exit.OK)


def end_run(
    work: Callable[[], R],
    show: Callable[[R], None],
    root: Root,
    as_json: bool,
    kind: type[Result] = Result,
) -> NoReturn:
    """An error's result names the served version too. `kind` is the type of the work's result."""
    try:
        result = work()
    except Exception as error:
        failure = root.with_served(commands.failure(error, kind))
        raise Ended(_report_error(failure, as_json)) from None
    show(result)
    if as_json:
        _print_result(result)
    raise Ended(result.exit_code)


def output(text: str) -> None:
    """Prints output for a script, which may close the pipe early, as `head` does."""
    try:
        print(text, flush=True)
    except OSError as error:
        # Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def _print_result(result: Result) -> None:
    with contextlib.suppress(OSError):  # The exit code must still be the verdict's.
        output(result.model_dump_json(indent=1))


def _report_error(result: Result, as_json: bool) -> Exit:
    terminal = Terminal(stderr=True)
    terminal.say(result.reasons[0], "red")
    if result.log:
        terminal.say(f"The log is {result.log}")
    if as_json:
        _print_result(result)
    return result.exit_code
