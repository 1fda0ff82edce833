"""Faults that only the label shows: a column that gives it away, or labels that are not what
the served model learnt."""

import dataclasses
import math
import statistics
from collections.abc import Iterator, Mapping

from tidegate.checks.history import DataHistory
from tidegate.checks.review import Problem, Review
from tidegate.records.dataset import Split
from tidegate.records.findings import ServedScore
from tidegate.wording import quote

_STANDARD_ERRORS = 3.5
# Rows come in clusters, such as a day's, which the standard error knows nothing of.
_CLEARLY_BELOW_CHANCE = 0.45
_MORE_TELLING = 0.15
# In margins of the AUC. The best of twenty columns reaches about 2 on shuffled labels.
_TELLING_BY_CHANCE = 2.5
_NEARLY_PERFECT = 0.9
_HIGH_AND_LOW = "in telling high values from low ones"
_WHERE: Mapping[Split, str] = {"train": "today's training split", "eval": "today's eval split"}


@dataclasses.dataclass(frozen=True)
class ClassAuc:
    """How well the served model ranks the rows of one class above the rest."""

    name: str
    value: float
    size: int
    rest: int

    @property
    def margin(self) -> float:
        """What chance could add or take away, by the Mann-Whitney statistic's variance."""
        variance = (self.size + self.rest + 1) / (12 * self.size * self.rest)
        return _STANDARD_ERRORS * math.sqrt(variance)


@dataclasses.dataclass(frozen=True)
class Sampled:
    """What a bounded sample of today's rows showed."""

    telling: Mapping[str, float] = dataclasses.field(default_factory=dict)
    """How nearly each column gives the label away, from 0 to 1."""
    leaks: tuple[str, ...] = ()
    served: Mapping[Split, list[ClassAuc]] = dataclasses.field(default_factory=dict)
    auc_at_release: float | None = None
    most_telling: Mapping[Split, float] = dataclasses.field(default_factory=dict)

    is_regression: bool = False
    """The AUC is then of the rows above the mean against the rest, and `auc_at_release` rough."""

    def served_auc(self, split: Split) -> float | None:
        scores = self.served.get(split)
        return statistics.mean(score.value for score in scores) if scores else None

    def has_fallen(self, split: Split, history: DataHistory, kept: float) -> bool:
        """Beyond chance, to less than this share of the usual lead over a blind guess."""
        auc, usual = self.served_auc(split), history.usual_auc(self.auc_at_release)
        if auc is None or usual is None:
            return False
        return auc - 0.5 < kept * (usual - 0.5) and usual - auc > self.margin(split)

    def margin(self, split: Split) -> float:
        return statistics.mean(score.margin for score in self.served[split])

    def served_score(self) -> ServedScore | None:
        train, held_out = self.served_auc("train"), self.served_auc("eval")
        score = ServedScore(train=train, eval=held_out, at_release=self.auc_at_release)
        return score if self.served and not self.is_regression else None


def review(review: Review, label: str, sampled: Sampled, history: DataHistory) -> None:
    # A broken column explains a served model that fails.
    explained = any(problem.column for problem in review.problems)
    if inverted := next(_inverted(label, sampled), None):
        review.problems.append(Problem(label, inverted, grave=True))
    elif not explained and (unrelated := next(_unrelated(label, sampled, history), None)):
        review.problems.append(Problem(label, unrelated))
    for name in sampled.leaks:
        if _is_new_leak(name, sampled, history):
            review.problems.append(Problem(name, _leak(name, "now gives", label), grave=True))
        elif not history.runs:
            review.warnings.append(_leak(name, "gives", label))


def _inverted(label: str, sampled: Sampled) -> Iterator[str]:
    for split, scores in sampled.served.items():
        for score in sorted(scores, key=lambda score: score.value)[:1]:
            if score.value <= min(_CLEARLY_BELOW_CHANCE, 0.5 - score.margin):
                about = _HIGH_AND_LOW if sampled.is_regression else f"for class {quote(score.name)}"
                yield (
                    f"Column {quote(label)} looks inverted or recoded: on {_WHERE[split]} the "
                    f"served model has AUC {score.value:.2f} {about}, and a blind guess has 0.50."
                )


def _unrelated(label: str, sampled: Sampled, history: DataHistory) -> Iterator[str]:
    """The served model has lost not some of its skill, as in any drift, but all of it."""
    usual = history.usual_auc(sampled.auc_at_release)
    for split in sampled.served:
        auc = sampled.served_auc(split)
        if auc is None or usual is None or not sampled.has_fallen(split, history, kept=0.25):
            continue
        margin = sampled.margin(split)
        # A weak model gets this low in an odd week. Then the columns still tell of the label.
        nothing_tells = sampled.most_telling.get(split, 0) <= _TELLING_BY_CHANCE * margin
        if auc <= 0.5 + margin and (nothing_tells or usual - auc > 2 * margin):
            against = f", where {usual:.2f} is usual"
            about, against = (f" {_HIGH_AND_LOW}", "") if sampled.is_regression else ("", against)
            yield (
                f"Column {quote(label)} no longer follows from the other columns: on "
                f"{_WHERE[split]} the served model has AUC {auc:.2f}{about}, no better than a "
                f"blind guess{against}. Are the rows misaligned?"
            )


def _is_new_leak(name: str, sampled: Sampled, history: DataHistory) -> bool:
    """On a first run nothing is new: the task may simply be easy."""
    if not history.runs:
        return False
    last = history.runs[-1]
    if name not in last.splits["train"]:
        return True
    if earlier := [run.telling[name] for run in history.runs if name in run.telling]:
        # Not the last run's alone, since a leak creeps into a window of several weeks.
        rise = sampled.telling[name] - statistics.median(earlier)
        return name not in last.leaks and rise >= _MORE_TELLING
    # A version from before there was a history: had it learnt from this leak, it would excel.
    return (sampled.served_auc("eval") or 1) < _NEARLY_PERFECT


def _leak(name: str, verb: str, label: str) -> str:
    return (
        f"Column {quote(name)} {verb} {quote(label)} away almost on its own. If it is only known "
        "after the outcome, the model will fail in service: take it out of the features."
    )
