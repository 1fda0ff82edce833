"""How a command ended: what `--json` prints, what the API returns or raises, and what is kept."""

import dataclasses
import html
import re
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from tidegate import files
from tidegate.errors import Exit, InputError, message_of
from tidegate.records import held_out
from tidegate.records.base import Value
from tidegate.records.monitoring import Figures

if TYPE_CHECKING:
    import pandas as pd

Status = Literal[
    "pushed", "held", "unchanged", "refused", "healthy", "drifted", "degraded", "stopped", "failed"
]
"""The verdicts of `run` and `promote`, those of `monitor`, and the two errors that can end any."""

_EXITS: dict[Status, Exit] = {
    "refused": Exit.REFUSED,
    "degraded": Exit.REFUSED,
    "stopped": Exit.BAD_INPUT,
    "failed": Exit.FAULT,
}


class Remark(Value):
    """The outcome of one of the user's own steps."""

    step: str
    summary: str = ""
    refuses: bool = False
    failed: bool = False
    """Only a step that follows the Pusher can fail and leave the verdict standing."""

    @property
    def sentence(self) -> str:
        did = "refuses the model" if self.refuses else "failed" if self.failed else "is done"
        return f"{self.step} {did}. {self.summary}".strip()


class Result(Value):
    """How a run ended. A notebook shows it as its report."""

    status: Status
    run: int | None = None
    version: int | None = None
    """The version in service when the run ended."""
    export: str | None = None
    metrics: dict[str, float] = {}
    served_metrics: dict[str, float] | None = None
    """Those of the model that was in service, on the examples that were compared."""
    importance: dict[str, float] = {}
    """What the gate's metric loses when each column is shuffled."""
    examples: dict[str, int] = {}
    compared: int = 0
    """The eval examples on which the new model was compared with the served one."""
    tuned: dict[str, Any] = {}
    """The settings that the Tuner chose, by dotted key."""
    seconds: dict[str, float] = {}
    cached: tuple[str, ...] = ()
    """The steps that an earlier run had already done."""
    remarks: tuple[Remark, ...] = ()
    """One for each of the config's own `steps` that has run."""
    report: str | None = None
    log: str | None = None
    held_out: str | None = None
    """A folder of Parquet files, with the measured model's answer to each eval row."""
    reasons: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @classmethod
    def of_error(cls, error: BaseException) -> "Result":
        status: Status = "stopped" if isinstance(error, InputError) else "failed"
        return cls(status=status, reasons=(message_of(error),))

    @property
    def refusals(self) -> tuple[str, ...]:
        """Why the user's own steps refuse the model."""
        return tuple(remark.sentence for remark in self.remarks if remark.refuses)

    @property
    def exit_code(self) -> Exit:
        return _EXITS.get(self.status, Exit.OK)

    def held_out_predictions(self) -> "pd.DataFrame":
        """A row for each eval example: its columns, `actual`, and what `predict` would write.

        The answers are those of the model that the gate measured, which never learnt from them.
        """
        if not (paths := files.walk(self.held_out) if self.held_out else []):
            raise InputError(
                "This result has no held-out predictions. A run or a promotion that reaches the "
                "gate has them, until `tidegate clean` removes its artifacts."
            )
        return held_out.read(sorted(paths))

    def _repr_html_(self) -> str | None:
        if not (self.report and files.is_file(self.report)):
            return None
        # Without a base, a link to one of its sections would load the notebook into the frame.
        base = '<head>\n<base href="about:srcdoc">'
        page = files.read(self.report).decode().replace("<head>", base, 1)
        page = re.sub('<code data-python="([^"]*)">.*?(?=</code>)', r"<code>\1", page, flags=re.S)
        return (
            f"<p><b>{self.status}</b>, with version {self.version or 'none'} in service</p>"
            f'<iframe title="Report of run {self.run}" sandbox srcdoc="{html.escape(page)}" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )


class MonitorResult(Figures, Result):
    """How the version in service did on new data."""

    metrics: dict[str, float] | None = None  # type: ignore[assignment]
    """Measured on the rows that have a label. None if no row has one."""


class RollbackResult(Result):
    copy_of: int = Field(default=0, exclude=True)
    """The version whose model is in service again."""


@dataclasses.dataclass(frozen=True)
class Predictions:
    """What `predict` has written."""

    rows: int
    classes: tuple[str, ...]
    warnings: tuple[str, ...]
    version: int | None = None
    zone: str | None = None
    """Whose clock the times of made rows are on."""


class _EndedError(Exception):
    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        paths = {"report": self.result.report, "log": self.result.log}
        places = (f"The {name} is {path}" for name, path in paths.items() if path)
        return "\n".join([*self.result.reasons, *places])


class StoppedError(_EndedError, InputError):
    """Bad input has ended a run that had begun. `result` has its reasons and its report."""


class FailedError(_EndedError, RuntimeError):
    """A fault in tidegate or its environment. `result` has its reasons and its log."""


class Outputs(Value):
    """The folders of a run's artifacts, as far as the run got."""

    baseline: str | None = None
    rows: str | None = None
    examples: str | None = None
    statistics: str | None = None
    inferred_schema: str | None = None
    anomalies: str | None = None
    transform_graph: str | None = None
    tuning: str | None = None
    hyperparameters: str | None = None
    model: str | None = None
    model_run: str | None = None
    evaluation: str | None = None
    blessing: str | None = None
    pushed_model: str | None = None
    monitoring: str | None = None

    def folder(self, artifact: str) -> str:
        """The folder of an artifact that the run is known to have made."""
        folder: str | None = getattr(self, {"schema": "inferred_schema"}.get(artifact, artifact))
        assert folder, f"The run has no {artifact}."
        return folder
