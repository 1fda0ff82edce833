"""What earlier runs' data was like, which shows how far each column moves when all is well."""

import logging
from collections.abc import Collection, Mapping
from typing import ClassVar

import numpy as np
from typing_extensions import Self

from tidegate.columns.profiles import FreeTexts, Numbers, Profile, Statistics, Texts, profiles
from tidegate.records.base import DamagedError, Record, Value
from tidegate.records.dataset import Split

RUNS_KEPT = 12
# The middle of each twentieth of the rows.
_RANKS = np.arange(0.025, 1, 0.05)
_VALUES_KEPT = 200

_log = logging.getLogger(__name__)


class Outline(Value):
    """A column of one split, in a few hundred bytes."""

    rows: int
    present: int
    others: int
    """The values that are not the commonest one."""
    zeros: int = 0
    quantiles: tuple[float, ...] = ()
    """For numbers other than zero, or the lengths of texts: each stands for a twentieth."""
    span: tuple[float, float] | None = None
    shares: dict[str, float] = {}
    """For strings: of the commonest values."""
    words: dict[str, int] = {}
    word_total: int = 0
    """For free text: as in its profile."""

    @property
    def nonzero(self) -> int:
        return self.present - self.zeros

    @classmethod
    def of(cls, profile: Profile) -> Self:
        figures: dict[str, object] = {}
        commonest = 0
        if isinstance(profile, Texts):
            kept = list(profile.counts)[:_VALUES_KEPT]
            figures["shares"] = {value: round(profile.share(value), 6) for value in kept}
            commonest = max(map(profile.count, kept), default=0)
        elif isinstance(profile, FreeTexts) and profile.present:
            lengths = profile.lengths
            shares = {text: count / lengths.size for text, count in profile.repeated.items()}
            figures = {
                "shares": shares,
                "quantiles": tuple(map(lengths.value_at, _RANKS)),
                "span": (lengths.values[0], lengths.values[-1]),
                "words": dict(list(profile.words.items())[:_VALUES_KEPT]),
                "word_total": profile.word_total,
            }
            commonest = round(max(shares.values(), default=0) * profile.present)
        elif isinstance(profile, Numbers) and profile.present:
            stats = profile.stats
            figures = {"zeros": stats.num_zeros, "span": (stats.min, stats.max)}
            commonest = stats.num_zeros
            if len(profile.shares):
                figures["quantiles"] = tuple(
                    profile.percentiles[profile.shares.searchsorted(_RANKS)].tolist()
                )
                heaviest = np.diff(profile.shares, prepend=0).max()
                commonest = max(commonest, round(heaviest * profile.nonzero))
        counts = {"rows": profile.rows, "present": profile.present}
        return cls.model_validate({**counts, "others": profile.present - commonest, **figures})


class PastRun(Value):
    """The data of a run that passed the check."""

    label: str
    splits: dict[Split, dict[str, Outline]]
    copied: float | None = None
    """The share of rows that repeat another, beyond chance."""
    telling: dict[str, float] = {}
    """How nearly each column gave the label away, from 0 to 1."""
    leaks: tuple[str, ...] = ()
    auc_at_release: float | None = None
    """Of the model that was served then."""
    accepted: tuple[str | None, ...] = ()
    """Columns whose change was accepted here, so that the runs before say nothing of them.
    None stands for the rows as a whole."""


def outlines(splits: Mapping[Split, Statistics]) -> dict[Split, dict[str, Outline]]:
    return {
        split: {name: Outline.of(profile) for name, profile in profiles(statistics).items()}
        for split, statistics in splits.items()
    }


class DataHistory(Record):
    FILE: ClassVar[str] = "history.json"

    runs: tuple[PastRun, ...] = ()
    """Oldest first."""

    @classmethod
    def stored(cls, folder: str | None) -> Self:
        try:
            return (cls.find(folder) if folder else None) or cls()
        except DamagedError:
            _log.warning("%s/%s is damaged, and is begun afresh.", folder, cls.FILE)
            return cls()

    @classmethod
    def recall(cls, folder: str | None, label: str, served: Statistics | None) -> Self:
        """The runs that had this label. Without any, the served model's data stands for them."""
        runs = [run for run in cls.stored(folder).runs if run.label == label]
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

    def column(self, name: str) -> list[Outline]:
        """In every split of every run, oldest first."""
        splits = (split for run in self._since_accepted(name) for split in run.splits.values())
        return [split[name] for split in splits if name in split]

    def usual_auc(self, at_release: float | None) -> float | None:
        """One release's score hangs on its week. The median of several is what to expect."""
        runs = self._since_accepted(self.runs[-1].label)[1:] if self.runs else ()
        scores = {run.auc_at_release for run in runs} | {at_release}
        known = [score for score in scores if score is not None]
        return float(np.median(known)) if known else None

    def rows(self, split: Split) -> list[int]:
        runs = self._since_accepted(None)
        return [run.splits[split][run.label].rows for run in runs if split in run.splits]

    def _since_accepted(self, name: str | None) -> tuple[PastRun, ...]:
        start = max((i for i, run in enumerate(self.runs) if name in run.accepted), default=0)
        return self.runs[start:]
