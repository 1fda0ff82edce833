"""Scores the candidate and the served model on the eval split, and keeps the worst mistakes."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from tidegate import scoring
from tidegate.columns import pictures
from tidegate.evaluation.scoring_pass import Marked, ScoringPass
from tidegate.records.dataset import IMAGE, IMAGE_FILE
from tidegate.records.evaluation import Mistake
from tidegate.scoring import CannotScoreError, Columns, Feed, Scorer
from tidegate.targets.answers import Answers, Labels, Scores

_MISTAKES_KEPT = 12
_MAX_COLUMNS, _MAX_CHARACTERS = 40, 120


@dataclasses.dataclass(frozen=True)
class BothAnswers:
    """The outcome of a batch, a shard or the whole split."""

    candidate: Marked
    served: Answers | None
    obstacle: str | None
    """Why the served model gave no answers."""
    mistakes: list[Mistake]

    @classmethod
    def join(cls, parts: Sequence["BothAnswers"]) -> "BothAnswers":
        served = [part.served for part in parts if part.served]
        return cls(
            Marked.join([part.candidate for part in parts]),
            served[0].join(served) if len(served) == len(parts) else None,
            next((part.obstacle for part in parts if part.obstacle), None),
            _worst(mistake for part in parts for mistake in part.mistakes),
        )


@dataclasses.dataclass
class GatePass(ScoringPass[BothAnswers]):
    """Its `scorer` is the candidate."""

    labels: Labels
    served: Scorer | None
    served_feeds: Sequence[Feed]
    obstacle: str | None
    """Why the served model cannot score. Once a worker has met one, it asks that model no more."""

    @property
    def width(self) -> int:
        return self.labels.width

    @property
    def other_columns(self) -> Collection[str]:
        return {*self._shown_columns, *(feed.source for feed in self.served_feeds)}

    def summarise(
        self, shard: str, batches: Iterator[tuple[Columns, Scores]]
    ) -> BothAnswers | None:
        parts: list[BothAnswers] = []
        worst: list[Mistake] = []
        for columns, scores in batches:
            candidate, served = self.mark(self.labels, columns, scores), self._ask_served(columns)
            bar = worst[-1].severity if len(worst) == _MISTAKES_KEPT else -1
            worst = _worst([*worst, *self._mistakes(candidate.answers, columns, bar)])
            parts.append(BothAnswers(candidate, served, self.obstacle, []))
        return dataclasses.replace(BothAnswers.join(parts), mistakes=worst) if parts else None

    def _ask_served(self, columns: Columns) -> Answers | None:
        if self.served is None or self.obstacle:
            return None
        try:
            with scoring.blaming_the_export("it will not load"):
                self.served.load()
            with scoring.blaming_the_export():
                scores = self.served.score(scoring.converted(self.served_feeds, columns))
                actual = self.split.actual(columns)
                answers: Answers = self.labels.mark(scores, actual, self.served.manifest)
        except CannotScoreError as error:
            self.obstacle = str(error)
            return None
        return answers

    @property
    def _shown_columns(self) -> list[str]:
        if (dataset := self.split.dataset).has_images:
            return [IMAGE_FILE, IMAGE]
        key = [dataset.key] if dataset.key else []
        return [*key, *(column.name for column in dataset.columns)][:_MAX_COLUMNS]

    def _mistakes(self, answers: Answers, columns: Columns, bar: float) -> Iterator[Mistake]:
        """A batch's worst that are more severe than `bar`, in a form that a person can look at."""
        severity = answers.severity
        (wrong,) = np.nonzero(severity > bar)
        for row in wrong[np.argsort(-severity[wrong], kind="stable")[:_MISTAKES_KEPT]]:
            values = {name: columns[name][row] for name in self._shown_columns}
            image = values.pop(IMAGE) if self.split.dataset.has_images else None
            example = {
                "payload": image,
                "thumbnail": image and pictures.thumbnail(image),
                "values": {name: _text(value) for name, value in values.items()},
            }
            yield self.labels.mistake(answers, row).model_copy(update=example)


def _worst(mistakes: Iterable[Mistake]) -> list[Mistake]:
    return sorted(mistakes, key=lambda mistake: -mistake.severity)[:_MISTAKES_KEPT]


def _text(value: bytes | np.float32) -> str:
    if not isinstance(value, bytes):
        return "" if np.isnan(value) else np.format_float_positional(value, trim="-")
    text = value.decode(errors="replace")
    half = _MAX_CHARACTERS // 2
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:half]}…{text[-half:]}"
