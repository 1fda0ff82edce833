"""Sends the config's notice however an operation ends, even before its run has begun."""

from collections.abc import Callable
from typing import TypeVar

from tidegate.pipeline import notices
from tidegate.pipeline.result import Result
from tidegate.pipeline.runner.run import with_served
from tidegate.pipeline.workspace.root import Root

R = TypeVar("R", bound=Result)


def with_notice(root: Root, command: str, work: Callable[[], R]) -> R:
    try:
        result = work()
    except Exception as error:
        told(root, command, with_served(root, Result.of_error(error)))
        raise
    return told(root, command, result)


def told(root: Root, command: str, result: R) -> R:
    """The result, with a warning for each notice that did not go."""
    notice = notices.Notice(
        job=root.config.name,
        command=command,
        status=result.status,
        version=result.version,
        reasons=result.reasons,
        report=result.report,
        metrics=result.metrics or {},
    )
    unsent = notices.send(root.config.notify, notice)
    return result.model_copy(update={"warnings": (*result.warnings, *unsent)})
