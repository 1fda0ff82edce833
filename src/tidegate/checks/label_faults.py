"""Faults that only the label shows: a leak, or labels unlike those that the served model learnt.

No column's statistics show these, so they are measured on a bounded sample of today's rows.
"""

import dataclasses
import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.metrics import roc_auc_score

from tidegate import scoring
from tidegate.checks.history import DataHistory
from tidegate.checks.review import Problem, Review
from tidegate.columns.values import Values
from tidegate.dataset.stored import StoredSplit
from tidegate.records.base import DamagedError
from tidegate.records.dataset import Dataset, Split
from tidegate.records.findings import ServedScore
from tidegate.records.manifest import Manifest
from tidegate.scoring import CannotScoreError, Scorer
from tidegate.targets import target_of
from tidegate.targets.answers import Answers, Labels
from tidegate.targets.base import Leak, Target
from tidegate.wording import quote

_STANDARD_ERRORS = 3.5
# Rows come in clusters, such as a day's, which the standard error ignores.
_CLEARLY_BELOW_CHANCE = 0.45
_NEW_LEAK_RISE = 0.15
# In margins of the AUC. The best of twenty columns reaches about 2 on shuffled labels.
_LEAK_SCORE_BY_CHANCE = 2.5
_NEARLY_PERFECT = 0.9
_HIGH_AND_LOW = "in telling high values from low ones"
_WHERE: Mapping[Split, str] = {"train": "today's training split", "eval": "today's eval split"}

# A cut by date puts the newest rows in eval, so a fault that began this week shows only there.
_SPLITS: tuple[Split, ...] = ("train", "eval")
_MOST_ROWS, _MOST_FILES = 5000, 200


@dataclasses.dataclass(frozen=True)
class ClassAuc:
    """How well the served model ranks the rows of one class above the rest."""

    name: str
    value: float
    size: int
    rest: int

    @property
    def margin(self) -> float:
        """The margin of error, from the variance of the Mann-Whitney statistic."""
        variance = (self.size + self.rest + 1) / (12 * self.size * self.rest)
        return _STANDARD_ERRORS * math.sqrt(variance)


@dataclasses.dataclass(frozen=True)
class SampleScores:
    """The columns' leak scores and the served model's AUCs, on a sample of today's rows."""

    leak_scores: Mapping[str, float] = dataclasses.field(default_factory=dict)
    """How well each column alone predicts the label, from 0 to 1."""
    leaks: tuple[str, ...] = ()
    served: Mapping[Split, list[ClassAuc]] = dataclasses.field(default_factory=dict)
    auc_at_release: float | None = None
    best_leak_score: Mapping[Split, float] = dataclasses.field(default_factory=dict)

    is_regression: bool = False
    """The AUC is then of the rows above the mean against the rest, and `auc_at_release` rough."""

    @classmethod
    def of(
        cls,
        target: Target,
        leaks: Mapping[Split, Mapping[str, Leak]],
        labels: Any = None,
        answers: Mapping[Split, Answers] | None = None,
        released: Mapping[str, float] | None = None,
    ) -> "SampleScores":
        """The last three are of the served model, if there is one."""
        found = [(name, leak) for columns in leaks.values() for name, leak in columns.items()]
        scores: dict[str, float] = {}
        for name, leak in found:
            scores[name] = max(leak.strength, scores.get(name, 0))
        giving_away = tuple(dict.fromkeys(name for name, leak in found if leak.gives_away))
        if released is None:
            return cls(scores, giving_away)
        best = {s: max([0, *(leak.strength for leak in of.values())]) for s, of in leaks.items()}
        aucs = {split: list(_aucs(labels, given)) for split, given in (answers or {}).items()}
        usual = target.usual_auc(released)
        return cls(scores, giving_away, aucs, usual, best, not target.has_classes)

    def served_auc(self, split: Split) -> float | None:
        scores = self.served.get(split)
        return statistics.mean(score.value for score in scores) if scores else None

    def degraded_splits(self, history: DataHistory) -> list[Split]:
        return [split for split in self.served if self.has_fallen(split, history, kept=2 / 3)]

    def has_fallen(self, split: Split, history: DataHistory, kept: float) -> bool:
        """Whether the AUC has fallen significantly, to under `kept` of its usual lead over 0.5."""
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


def score_sample(examples: str, served: str) -> SampleScores:
    """`served` is the served model's folder, which is empty on a first run."""
    dataset = Dataset.load(examples)
    target, leaks = (
        target_of(dataset),
        {} if dataset.has_images else dict(_leaks(dataset, examples)),
    )
    manifest = None
    with suppress(DamagedError):  # The gate reports a damaged version.
        manifest = Manifest.find(served)
    if manifest is None:
        return SampleScores.of(target, leaks)
    splits, most = (_SPLITS[1:], _MOST_FILES) if dataset.has_images else (_SPLITS, _MOST_ROWS)
    labels, answers = answer_sample(served, examples, splits, most)
    return SampleScores.of(target, leaks, labels, answers, manifest.metrics)


def _leaks(dataset: Dataset, examples: str) -> Iterator[tuple[Split, dict[str, Leak]]]:
    names = [column.name for column in dataset.columns]
    for split in filter(dataset.size, _SPLITS):
        rows = StoredSplit.of(examples, split)
        batches = list(rows.sample([dataset.label, *names], 1, _MOST_ROWS))
        label = np.concatenate([batch[dataset.label] for batch in batches])
        columns = {n: with_nulls(np.concatenate([batch[n] for batch in batches])) for n in names}
        yield split, target_of(dataset).leaks(columns, label)


def with_nulls(values: Values) -> pa.Array:
    return pa.array(values, mask=values == b"" if values.dtype == object else np.isnan(values))


def _aucs(labels: Labels, answers: Answers) -> Iterator[ClassAuc]:
    for name, scores, is_in in labels.rankings(answers):
        auc = float(roc_auc_score(is_in, scores))
        yield ClassAuc(name, auc, int(is_in.sum()), int((~is_in).sum()))


def answer_sample(
    folder: str, examples: str, splits: Sequence[Split], most: int
) -> tuple[Any, dict[Split, Any]]:
    """The target's `Labels`, and the served model's `Answers` to at most `most` rows a split.

    A split that the model cannot score is left out, and the gate will say why. With none left,
    there are no labels either.
    """
    dataset, labels, answers = Dataset.load(examples), None, {}
    with suppress(CannotScoreError), scoring.blaming_the_export(), closing(Scorer(folder)) as model:
        labels = _sample_labels(dataset, splits, most, model.manifest)
        for name in splits:
            split = StoredSplit.of(examples, name)
            # Only eval carries columns that no feature reads. To look for one elsewhere would
            # read the whole split.
            searched = split if name == "eval" else StoredSplit(dataset, ())
            with suppress(CannotScoreError), scoring.blaming_the_export():
                feeds = scoring.feeds_of(model, searched)
                wanted, parts = {dataset.label, *(feed.source for feed in feeds)}, []
                for batch in split.sample(wanted, labels.width, most):
                    scores = model.score(scoring.converted(feeds, batch))
                    parts.append(labels.mark(scores, batch[dataset.label], model.manifest))
                if parts:
                    answers[name] = parts[0].join(parts)
    return (labels if answers else None), answers


def _sample_labels(dataset: Dataset, splits: Sequence[Split], most: int, manifest: Manifest) -> Any:
    """As for an eval split of the sample's size, with the classes of all the splits."""
    counts = sum((Counter(dataset.counts.get(split, {})) for split in splits), Counter[str]())
    share = min(1, most / max(1, counts.total()))
    sampled = {name: math.ceil(share * count) for name, count in counts.items()}
    as_eval = dataset.model_copy(update={"counts": {"eval": sampled}})
    return target_of(dataset).labels_of(as_eval, manifest, None)


def check(review: Review, label: str, sampled: SampleScores, history: DataHistory) -> None:
    # A broken column explains a served model that fails.
    explained = any(problem.column for problem in review.problems)
    if inverted := next(_inverted(label, sampled), None):
        review.problems.append(Problem(label, inverted, critical=True))
    elif not explained and (unrelated := next(_unrelated(label, sampled, history), None)):
        review.problems.append(Problem(label, unrelated))
    for name in sampled.leaks:
        if _is_new_leak(name, sampled, history):
            review.problems.append(
                Problem(name, _leak_sentence(name, "now gives", label), critical=True)
            )
        elif not history.runs:
            review.warnings.append(_leak_sentence(name, "gives", label))


def _inverted(label: str, sampled: SampleScores) -> Iterator[str]:
    for split, scores in sampled.served.items():
        for score in sorted(scores, key=lambda score: score.value)[:1]:
            if score.value <= min(_CLEARLY_BELOW_CHANCE, 0.5 - score.margin):
                about = _HIGH_AND_LOW if sampled.is_regression else f"for class {quote(score.name)}"
                yield (
                    f"Column {quote(label)} looks inverted or recoded: on {_WHERE[split]} the "
                    f"served model has AUC {score.value:.2f} {about}, and a blind guess has 0.50."
                )


def _unrelated(label: str, sampled: SampleScores, history: DataHistory) -> Iterator[str]:
    """The served model is no better than chance, which ordinary drift does not cause."""
    usual = history.usual_auc(sampled.auc_at_release)
    for split in sampled.served:
        auc = sampled.served_auc(split)
        if auc is None or usual is None or not sampled.has_fallen(split, history, kept=0.25):
            continue
        margin = sampled.margin(split)
        # A weak model gets this low in an odd week. Then some column still predicts the label.
        no_column_predicts = sampled.best_leak_score.get(split, 0) <= _LEAK_SCORE_BY_CHANCE * margin
        if auc <= 0.5 + margin and (no_column_predicts or usual - auc > 2 * margin):
            against = f", where {usual:.2f} is usual"
            about, against = (f" {_HIGH_AND_LOW}", "") if sampled.is_regression else ("", against)
            yield (
                f"Column {quote(label)} no longer follows from the other columns: on "
                f"{_WHERE[split]} the served model has AUC {auc:.2f}{about}, no better than a "
                f"blind guess{against}. Are the rows misaligned?"
            )


def _is_new_leak(name: str, sampled: SampleScores, history: DataHistory) -> bool:
    """On a first run nothing is new: the task may simply be easy."""
    if not history.runs:
        return False
    last = history.runs[-1]
    if name not in last.splits["train"]:
        return True
    if earlier := [run.telling[name] for run in history.runs if name in run.telling]:
        # Not the last run's alone, since a leak creeps into a window of several weeks.
        rise = sampled.leak_scores[name] - statistics.median(earlier)
        return name not in last.leaks and rise >= _NEW_LEAK_RISE
    # A version from before there was a history: had it learnt from this leak, it would excel.
    return (sampled.served_auc("eval") or 1) < _NEARLY_PERFECT


def _leak_sentence(name: str, verb: str, label: str) -> str:
    return (
        f"Column {quote(name)} {verb} {quote(label)} away almost on its own. If it is only known "
        "after the outcome, the model will fail in service: take it out of the features."
    )
