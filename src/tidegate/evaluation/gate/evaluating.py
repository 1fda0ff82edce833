"""The gate from end to end: score both models on the eval split, decide, and save the result."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from tidegate import scoring
from tidegate.beam_jobs import Pipelines
from tidegate.columns import pictures
from tidegate.config import Gate
from tidegate.dataset.stored import StoredSplit
from tidegate.errors import InputError
from tidegate.evaluation import slices
from tidegate.evaluation.gate import comparison, tfma_files, verdict
from tidegate.evaluation.scoring_pass import Marked, ScoringPass
from tidegate.records import seen_rows
from tidegate.records.dataset import IMAGE, IMAGE_FILE
from tidegate.records.evaluation import Evaluation, Mistake, Standing
from tidegate.records.monitoring import Reference
from tidegate.scoring import CannotScoreError, Columns, Feed, Scorer
from tidegate.targets import target_of
from tidegate.targets.answers import Answers, Labels, Scores

_MISTAKES_KEPT = 12
_MAX_COLUMNS, _MAX_CHARACTERS = 40, 120


def evaluate(
    examples: str,
    candidate: str,
    served: str | None,
    gate: Gate,
    skip_comparison: bool,
    folder: str,
    pipelines: Pipelines,
) -> Evaluation:
    """Evaluates the candidate against the served model, and saves the result in `folder`."""
    split, new = StoredSplit.of(examples), Scorer(candidate)
    target = target_of(new.manifest)
    gate = gate.for_task(target.task)
    if not (size := split.dataset.size("eval")):
        raise InputError("There are no eval examples. Give data.eval, or raise data.eval_share.")

    old, feeds, obstacle = _open_served(None if skip_comparison else served, split)
    labels = target.labels_of(split.dataset, new.manifest, old.manifest if old else None)
    verdict.require_decidable(gate, labels)
    job = _GatePass(split, new, slices.sources(gate.slices, split), labels, old, feeds, obstacle)
    scored = _Scored.join(job.run(folder, pipelines()))
    if len(answers := scored.candidate.answers) != size:
        raise RuntimeError(f"{examples} holds {len(answers)} eval examples, not {size}.")

    warnings: list[str] = []
    fair, standing = None, None
    if old and scored.served:
        unseen, standing = seen_rows.unseen(examples, old.folder), Standing.find(old.folder)
        if unseen.mask is not None:
            fair = comparison.fair_rows(gate, labels, answers, unseen.mask)
        warnings += filter(None, [unseen.doubt])
        warnings += labels.warnings("The version in service", old.manifest)
    if served and skip_comparison:
        warnings.append(
            f"The model was not compared with the version in service ({verdict.SKIP_FLAG})."
        )

    tables = [job.tabulate(by, labels, scored.candidate, scored.served, fair) for by in gate.slices]
    result = verdict.decide(
        gate, labels, answers, scored.served, scored.obstacle, tables, fair, standing, split.kind
    )
    warnings = [*labels.warnings("The model", new.manifest), *result.warnings, *warnings]
    result = result.model_copy(
        update={"warnings": tuple(warnings), "mistakes": tuple(scored.mistakes)}
    )
    tfma_files.save(result, folder, examples, candidate, served)
    _reference(result, labels, answers).save(folder)
    result.save(folder)
    return result


def _open_served(
    folder: str | None, split: StoredSplit
) -> tuple[Scorer | None, tuple[Feed, ...], str | None]:
    """The served model and its feeds, or else why it cannot score the split."""
    if not folder:
        return None, (), None
    try:
        served = Scorer.of_served(folder)
        return served, scoring.feeds_of(served, split), None
    except CannotScoreError as error:
        return None, (), str(error)


def _reference(evaluation: Evaluation, labels: Labels, answers: Answers) -> Reference:
    """What the gate leaves in a version, for `monitor` to compare new data with."""
    if not answers.finite.all():  # The gate has refused it.
        return Reference.of(evaluation)
    distributions = {
        "predictions": labels.histogram(answers),
        "calibration": labels.calibration(answers),
    }
    return Reference.of(evaluation).model_copy(update=distributions)


@dataclasses.dataclass(frozen=True)
class _Scored:
    """The outcome of a batch, a shard or the whole split."""

    candidate: Marked
    served: Answers | None
    obstacle: str | None
    """Why the served model gave no answers."""
    mistakes: list[Mistake]

    @classmethod
    def join(cls, parts: Sequence["_Scored"]) -> "_Scored":
        served = [part.served for part in parts if part.served]
        return cls(
            Marked.join([part.candidate for part in parts]),
            served[0].join(served) if len(served) == len(parts) else None,
            next((part.obstacle for part in parts if part.obstacle), None),
            _worst(mistake for part in parts for mistake in part.mistakes),
        )


@dataclasses.dataclass
class _GatePass(ScoringPass[_Scored]):
    """Its `scorer` is the candidate."""

    labels: Labels
    served: Scorer | None
    served_feeds: Sequence[Feed]
    obstacle: str | None
    """Why the served model cannot score. Once it is set, the worker stops calling that model."""

    @property
    def width(self) -> int:
        return self.labels.width

    @property
    def other_columns(self) -> Collection[str]:
        return {*self._shown_columns, *(feed.source for feed in self.served_feeds)}

    def summarise(self, shard: str, batches: Iterator[tuple[Columns, Scores]]) -> _Scored | None:
        parts: list[_Scored] = []
        worst: list[Mistake] = []
        for columns, scores in batches:
            candidate, served = self.mark(self.labels, columns, scores), self._score_served(columns)
            bar = worst[-1].severity if len(worst) == _MISTAKES_KEPT else -1
            worst = _worst([*worst, *self._mistakes(candidate.answers, columns, bar)])
            parts.append(_Scored(candidate, served, self.obstacle, []))
        return dataclasses.replace(_Scored.join(parts), mistakes=worst) if parts else None

    def _score_served(self, columns: Columns) -> Answers | None:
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
        """A batch's worst mistakes that are more severe than `bar`, with what the report shows."""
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
