"""Summaries of earlier runs' data, which show how far each column normally moves."""

import logging
import math
from collections.abc import Collection, Mapping
from typing import ClassVar

import numpy as np
from typing_extensions import Self

from tidegate.checks.usual import usual_range
from tidegate.columns.profiles import Outline, Statistics, profiles
from tidegate.records.backtest import Reading
from tidegate.records.base import DamagedError, Record, Value
from tidegate.records.dataset import Split
from tidegate.records.findings import Aspect

RUNS_KEPT, PERIODS_MEASURED = 12, 8
# For each column, of which a table has dozens.
_CONFIDENCE = 0.999

_log = logging.getLogger(__name__)


Distances = dict[str, dict[Aspect, tuple[float, ...]]]
"""By column, one for each period."""
Limits = Mapping[tuple[str, Aspect], float]
"""By column, the greatest distance that is usual."""


class Movement(Value):
    """How far periods of one length lay from the training split."""

    rows: int
    """Of a typical one."""
    distances: Distances


class PastRun(Value):
    """The data of a run that passed the check."""

    label: str
    splits: dict[Split, dict[str, Outline]]
    related: dict[str, int] = {}
    """The rows of each related table."""
    copied: float | None = None
    """The share of duplicate rows, beyond chance."""
    telling: dict[str, float] = {}
    """Each column's leak score: how well it alone predicted the label, from 0 to 1."""
    leaks: tuple[str, ...] = ()
    auc_at_release: float | None = None
    """Of the model that was served then."""
    movement: tuple[Movement, ...] = ()
    """Of periods of several lengths before the eval split. Empty unless the data is dated."""
    eval_movement: Distances = {}
    """Of the eval split, which lies ahead of the training split as new data will."""
    accepted: tuple[str | None, ...] = ()
    """Columns whose change was accepted here, so that the runs before say nothing of them.
    None stands for the rows as a whole."""
    data_digest: str = ""
    corrected: bool = False
    """Whether the gate kept it back, and its labels have changed since. It then sets no limit."""


def outlines(splits: Mapping[Split, Statistics]) -> dict[Split, dict[str, Outline]]:
    return {
        split: {name: profile.outline() for name, profile in profiles(statistics).items()}
        for split, statistics in splits.items()
    }


class DataHistory(Record):
    FILE: ClassVar[str] = "history.json"

    runs: tuple[PastRun, ...] = ()
    """Oldest first."""

    @classmethod
    def read_or_empty(cls, folder: str | None) -> Self:
        try:
            return (cls.find(folder) if folder else None) or cls()
        except DamagedError:
            _log.warning("%s/%s is damaged, and is begun afresh.", folder, cls.FILE)
            return cls()

    @classmethod
    def for_label(cls, folder: str | None, label: str, served: Statistics | None) -> Self:
        """The runs that had this label. Without any, the served model's data stands for them."""
        runs = [run for run in cls.read_or_empty(folder).runs if run.label == label]
        if not runs and served and label in profiles(served):
            runs = [PastRun(label=label, splits=outlines({"train": served}))]
        return cls(runs=tuple(runs))

    def including(self, run: PastRun, accepted: Collection[str | None]) -> Self:
        """Runs on the same data count once, so that trying settings does not push others out."""
        earlier = list(self.runs)
        if earlier and earlier[-1].splits == run.splits:
            accepted = [*earlier.pop().accepted, *accepted]
        run = run.model_copy(update={"accepted": tuple(dict.fromkeys(accepted))})
        return type(self)(runs=(*earlier, run)[-RUNS_KEPT:])

    def with_corrected(self, digests: Collection[str]) -> Self:
        marked = {"corrected": True}
        runs = (r.model_copy(update=marked) if r.data_digest in digests else r for r in self.runs)
        return type(self)(runs=tuple(runs))

    def column(self, name: str) -> list[Outline]:
        """In every split of every run, oldest first."""
        splits = (split for run in self._since_accepted(name) for split in run.splits.values())
        return [split[name] for split in splits if name in split]

    def limits(self, rows: int, today: PastRun | None = None) -> Limits:
        """For a period of this many rows. Empty where nothing is known of periods.

        `today` stands in on a first run. Later, a fault in it must not widen its own limits.
        """
        earlier = [run for run in self.runs if not today or run.splits != today.splits]
        earlier = [run for run in earlier if not run.corrected]
        latest = earlier[-1].movement if earlier else ()
        if not (known := (today.movement and (latest or today.movement)) if today else latest):
            return {}
        periods = min(known, key=lambda each: abs(math.log(each.rows / rows))).distances
        evals = [run.eval_movement for run in earlier if run.movement]
        limits = {}
        for name, aspect in {(n, a) for each in (periods, *evals) for n in each for a in each[n]}:
            values = [*periods.get(name, {}).get(aspect, (0,) * PERIODS_MEASURED)]
            values += (each.get(name, {}).get(aspect, (0,))[0] for each in evals)
            usual = usual_range([Reading(value=value, noise=0) for value in values], 0, _CONFIDENCE)
            limits[name, aspect] = usual.high if usual else 0
        return limits

    def usual_auc(self, at_release: float | None) -> float | None:
        """The median over releases, since the score of one depends on its week."""
        runs = self._since_accepted(self.runs[-1].label)[1:] if self.runs else ()
        scores = {run.auc_at_release for run in runs} | {at_release}
        known = [score for score in scores if score is not None]
        return float(np.median(known)) if known else None

    def rows(self, split: Split) -> list[int]:
        runs = self._since_accepted(None)
        return [run.splits[split][run.label].rows for run in runs if split in run.splits]

    def related_rows(self, table: str) -> list[int]:
        return [run.related[table] for run in self._since_accepted(table) if table in run.related]

    def _since_accepted(self, name: str | None) -> tuple[PastRun, ...]:
        start = max((i for i, run in enumerate(self.runs) if name in run.accepted), default=0)
        return self.runs[start:]
