"""Sends a notice of how a run or a `monitor` ended, through Apprise."""

import dataclasses
import logging
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from tidegate.config.notify import Notify, expanded
from tidegate.errors import InputError
from tidegate.pipeline.result import Result
from tidegate.pipeline.root import Root
from tidegate.wording import first_lines

# Apprise colours a notice by these.
_TONES = {
    **dict.fromkeys(("pushed", "healthy"), "success"),
    **dict.fromkeys(("refused", "drifted"), "warning"),
    **dict.fromkeys(("stopped", "failed", "degraded"), "failure"),
}
_MOST_REASONS, _LONGEST_REASON = 5, 600
# Chat services act on markup even in plain text, and have no escape in common. So its signs become
# look-alikes, and a zero-width space cuts each mention, address and name of an emoji.
_SIGNS = re.compile(r"[][*`~|]|<(?=[^\s=\d])|(?<![^\W_])_|_(?![^\W_])")
_LOOK_ALIKES = dict(zip("[]*`~|<_", "［］∗'∼∣‹＿", strict=True))
_CUT_AFTER = re.compile(r"(?i)[@#](?=\S)|‹!|:(?=[^\s\d])|\bwww|\.(?=[a-z]+/)|^(?=[>#+=-])")
_ZERO_WIDTH_SPACE = "\u200b"
R = TypeVar("R", bound=Result)


@dataclasses.dataclass(frozen=True)
class Notice:
    job: str
    command: str
    status: str
    version: int | None = None
    """The one in service."""
    reasons: Sequence[str] = ()
    report: str | None = None
    metrics: Mapping[str, float] = dataclasses.field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"tidegate {self.command} {self.job}: {self.status}"

    @property
    def body(self) -> str:
        reasons = first_lines(map(_as_text, self.reasons), _MOST_REASONS)
        figures = ", ".join(f"{name} {value:.4g}" for name, value in self.metrics.items())
        lines = [
            f"Status: {self.status}",
            *reasons,
            f"Metrics: {figures}" if figures else "",
            f"In service: version {self.version}" if self.version else "",
            f"Report: {self.report}" if self.report else "",
        ]
        return "\n".join(filter(None, lines))


def with_notice(root: Root, command: str, work: Callable[[], R]) -> R:
    """Sends it however the work ends, even before a run has begun."""
    try:
        result = work()
    except Exception as error:
        send_result(root, command, root.with_served(Result.of_error(error)))
        raise
    unsent = send_result(root, command, result)
    return result.model_copy(update={"warnings": (*result.warnings, *unsent)})


def send_result(root: Root, command: str, result: Result) -> list[str]:
    """Returns a warning for each notice that did not go."""
    notice = Notice(
        job=root.config.name,
        command=command,
        status=result.status,
        version=result.version,
        reasons=result.reasons,
        report=result.report,
        metrics=result.metrics or {},
    )
    return send(root.config.notify, notice)


def send(settings: Notify, notice: Notice) -> list[str]:
    """Returns a warning for each URL that it did not reach, within `settings.timeout` in all."""
    if not settings.urls or notice.status not in settings.on:
        return []
    deadline = time.monotonic() + settings.timeout
    faults: dict[int, str | None] = {}

    def deliver(number: int, url: str) -> None:
        faults[number] = _deliver(url, notice)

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


def _deliver(url: str, notice: Notice) -> str | None:
    """What went wrong, in words of our own: those of a library or a server may repeat the URL."""
    import apprise

    logging.getLogger("apprise").disabled = True
    services = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, service_timeout=0))
    try:
        if not services.add(expanded(url)):
            return "Apprise cannot read the URL"
    except InputError as error:
        return str(error)
    tone = _TONES.get(notice.status, "info")
    sent = services.notify(notice.body, notice.title, tone, apprise.NotifyFormat.TEXT)
    return None if sent else "the service could not be reached, or refused it"


def _as_text(reason: str) -> str:
    shown = reason if len(reason) <= _LONGEST_REASON else f"{reason[: _LONGEST_REASON - 1]}…"
    printable = "".join(c if c.isprintable() else " " for c in shown)
    unmarked = _SIGNS.sub(lambda sign: _LOOK_ALIKES[sign[0]], printable)
    return _CUT_AFTER.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", unmarked)
