"""What a call returns, raises and warns of."""

import html
from collections.abc import Mapping
from typing import Any, TypeVar

from tidegate import files
from tidegate.errors import InputError
from tidegate.pipeline import result


class Result(result.Result):
    """How a run ended. A notebook shows it as its report."""

    def _repr_html_(self) -> str | None:
        if not (self.report and files.is_file(self.report)):
            return None
        # Without a base, a link to one of its sections would load the notebook into the frame.
        base = '<head>\n<base href="about:srcdoc">'
        page = files.read(self.report).decode().replace("<head>", base, 1)
        return (
            f"<p><b>{self.status}</b>, with version {self.version or 'none'} in service</p>"
            f'<iframe title="Report of run {self.run}" sandbox srcdoc="{html.escape(page)}" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )


class MonitorResult(result.MonitorResult, Result):
    """How the version in service did on new data. A notebook shows it as its report."""


class DataWarning(UserWarning):
    """What a command would print as a warning about the data."""


class _Ended(Exception):
    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        paths = {"report": self.result.report, "log": self.result.log}
        places = (f"The {name} is {path}" for name, path in paths.items() if path)
        return "\n".join([*self.result.reasons, *places])


class StoppedError(_Ended, InputError):
    """Bad input has ended a run that had begun. `result` has its reasons and its report."""


class FailedError(_Ended, RuntimeError):
    """A fault in tidegate or its environment. `result` has its reasons and its log."""


R = TypeVar("R", bound=Result)


def concluded(kind: type[R], fields: Mapping[str, Any]) -> R:
    """A verdict is returned. A run that has none raises, so that a scheduler's task fails."""
    ended = kind.model_validate(fields)
    if error := {"stopped": StoppedError, "failed": FailedError}.get(ended.status):
        raise error(ended)
    return ended
