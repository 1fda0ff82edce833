"""Turns every way in which a command can end into a message and an exit code."""

import contextlib
import io
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from tidegate.errors import Exit, InputError, RootBusyError
from tidegate.pipeline import process, summaries
from tidegate.pipeline.result import Outputs, Result
from tidegate.pipeline.root import Root
from tidegate.pipeline.runner.run import outputs_of, with_served
from tidegate.pipeline.terminal import Terminal


class Ended(Exception):
    """A command has said all there is to say, and ends with this code."""

    def __init__(self, code: Exit) -> None:
        self.code = code


def conclude(command: Callable[[], object], as_json: bool) -> NoReturn:
    process.end_gently()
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
        sys.exit(_explain(error, as_json))
    sys.exit(Exit.OK)


def end_run(
    work: Callable[[], Result],
    root: Root,
    terminal: Terminal,
    as_json: bool,
    promote: Callable[[Result], str] = lambda result: "",
    show: Callable[[Any], None] | None = None,
    failure: type[Result] = Result,
) -> NoReturn:
    """Whatever goes wrong, says what is in service.

    A command whose result is not a run's gives its own `show`, and its type as `failure`.
    """
    try:
        result = work()
    except Exception as error:
        raise Ended(_explain(error, as_json, root, failure)) from None
    if show:
        show(result)
    else:
        _show_run(terminal, root, result, promote(result))
    if as_json:
        _print_result(result)
    raise Ended(result.exit_code)


def output(text: str) -> None:
    """Prints what a script will read. It may have seen enough, as `head` does."""
    try:
        print(text, flush=True)
    except OSError as error:
        # Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def _show_run(terminal: Terminal, root: Root, result: Result, promote: str) -> None:
    try:
        outputs = outputs_of(root, root.history.entry(result.run))
        summaries.show_result(terminal, result, outputs, promote)
    except Exception:  # The history or a record cannot be read, and the verdict stands.
        summaries.show_result(terminal, result, Outputs(), promote)


def _print_result(result: Result) -> None:
    with contextlib.suppress(OSError):  # The exit code must still be the verdict's.
        output(result.model_dump_json(indent=1))


def _explain(
    error: Exception, as_json: bool, root: Root | None = None, failure: type[Result] = Result
) -> Exit:
    result = failure.of_error(error)
    if root:
        result = with_served(root, result)
    if not isinstance(error, InputError | RootBusyError):
        with contextlib.suppress(OSError), open(process.spare_log(), "a", encoding="utf-8") as log:
            traceback.print_exception(error, file=log)
            result = result.model_copy(update={"log": log.name})
    terminal = Terminal(stderr=True)
    terminal.say(result.reasons[0], "red")
    if result.log:
        terminal.say(f"The log is {result.log}")
    if as_json:
        _print_result(result)
    return result.exit_code
