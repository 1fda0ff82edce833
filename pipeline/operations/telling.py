"""Sends the config's notice however an operation ends, even before its run has begun."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from tidegate.pipeline import notices
from tidegate.pipeline.result import Result
from tidegate.pipeline.workspace.root import Root

R = TypeVar("R", bound=Result)


def with_notice(root: Root, command: str, work: Callable[[], R]) -> R:
    try:
        result = work()
    except Exception as error:
        version = None
        with contextlib.suppress(Exception):  # The fault may be that the root cannot be reached.
            version = root.serving.current()
        told(root, command, Result.of_error(error).model_copy(update={"version": version}))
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
