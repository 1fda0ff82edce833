"""Sends a notification of how a `run` or a `monitor` ended, through Apprise."""

import logging
import re
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from tidegate.config import Config
from tidegate.config.notify import expanded
from tidegate.errors import InputError
from tidegate.pipeline.result import Result
from tidegate.pipeline.root import Root
from tidegate.wording import first_lines

# Apprise colours a notification by these.
_NOTIFY_TYPES = {
    **dict.fromkeys(("pushed", "healthy"), "success"),
    **dict.fromkeys(("refused", "drifted"), "warning"),
    **dict.fromkeys(("stopped", "failed", "degraded"), "failure"),
}
_MAX_REASONS, _MAX_REASON_LENGTH = 5, 600
# Chat services act on markup even in plain text, and have no escape in common. So its signs become
# look-alikes, and a zero-width space cuts each mention, address and name of an emoji.
_SIGNS = re.compile(r"[][*`~|]|<(?=[^\s=\d])|(?<![^\W_])_|_(?![^\W_])")
_LOOK_ALIKES = dict(zip("[]*`~|<_", "［］∗'∼∣‹＿", strict=True))
_CUT_AFTER = re.compile(r"(?i)[@#](?=\S)|‹!|:(?=[^\s\d])|\bwww|\.(?=[a-z]+/)|^(?=[>#+=-])")
_ZERO_WIDTH_SPACE = "\u200b"
R = TypeVar("R", bound=Result)


def after(root: Root, command: str, work: Callable[[], R]) -> R:
    """Does the work, and notifies however it ends, even before a run has begun."""
    try:
        result = work()
    except Exception as error:
        send(root.config, command, root.with_served(Result.of_error(error)))
        raise
    unsent = send(root.config, command, result)
    return result.model_copy(update={"warnings": (*result.warnings, *unsent)})


def send(config: Config, command: str, result: Result) -> list[str]:
    """Returns a warning for each URL that it did not reach, within `notify.timeout` in all."""
    settings = config.notify
    if not settings.urls or result.status not in settings.on:
        return []
    title = f"tidegate {command} {config.name}: {result.status}"
    deadline = time.monotonic() + settings.timeout
    faults: dict[int, str | None] = {}

    def deliver(number: int, url: str) -> None:
        faults[number] = _deliver(url, title, result)

    # Apprise's own time limit leaves a thread behind, for which the process waits as it ends.
    urls = dict(enumerate(settings.urls, 1))
    threads = [threading.Thread(target=deliver, args=each, daemon=True) for each in urls.items()]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    late = f"there was no answer within notify.timeout ({settings.timeout:g} s)"
    return [
        f"The notice to entry {number} of notify.urls was not sent: {fault}."
        for number in urls
        if (fault := faults.get(number, late))
    ]


def body(result: Result) -> str:
    metrics = ", ".join(f"{name} {value:.4g}" for name, value in (result.metrics or {}).items())
    lines = [
        f"Status: {result.status}",
        *first_lines(map(_as_text, result.reasons), _MAX_REASONS),
        f"Metrics: {metrics}" if metrics else "",
        f"In service: version {result.version}" if result.version else "",
        f"Report: {result.report}" if result.report else "",
    ]
    return "\n".join(filter(None, lines))


def _deliver(url: str, title: str, result: Result) -> str | None:
    """What went wrong, in tidegate's words, since a library's or a server's may repeat the URL."""
    import apprise

    logging.getLogger("apprise").disabled = True
    services = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, service_timeout=0))
    try:
        if not services.add(expanded(url)):
            return "Apprise cannot read the URL"
    except InputError as error:
        return str(error)
    notify_type = _NOTIFY_TYPES.get(result.status, "info")
    sent = services.notify(body(result), title, notify_type, apprise.NotifyFormat.TEXT)
    return None if sent else "the service could not be reached, or refused it"


def _as_text(reason: str) -> str:
    shown = reason if len(reason) <= _MAX_REASON_LENGTH else f"{reason[: _MAX_REASON_LENGTH - 1]}…"
    printable = "".join(c if c.isprintable() else " " for c in shown)
    unmarked = _SIGNS.sub(lambda sign: _LOOK_ALIKES[sign[0]], printable)
    return _CUT_AFTER.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", unmarked)
