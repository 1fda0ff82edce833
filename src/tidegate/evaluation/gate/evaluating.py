"""The gate from end to end: score both models on the eval split, decide, and save the result."""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from tidegate import scoring
from tidegate.beam_jobs import Pipelines
from tidegate.columns import pictures
from tidegate.config import Gate
from tidegate.dataset import stored
from tidegate.dataset.stored import StoredSplit
from tidegate.errors import InputError
from tidegate.evaluation import slices
from tidegate.evaluation.backtest import periods
from tidegate.evaluation.backtest.kept_back import KeptBack, within
from tidegate.evaluation.backtest.rolling import BacktestRows
from tidegate.evaluation.gate import comparison, floors, held_out, tfma_files, unseen_rows, verdict
from tidegate.evaluation.gate.comparison import Served
from tidegate.evaluation.gate.new_rows import Timeline, rows_to_judge
from tidegate.evaluation.scoring_pass import Marked, ScoringPass
from tidegate.records import eval_scores, seen_rows
from tidegate.records.backtest import Backtest
from tidegate.records.base import Value
from tidegate.records.dataset import IMAGE, IMAGE_FILE, TIME
from tidegate.records.eval_scores import EvalScores
from tidegate.records.evaluation import SKIP_FLAG, Evaluation, Mistake, Standing
from tidegate.records.monitoring import Reference
from tidegate.records.seen_rows import Ids
from tidegate.scoring import CannotScoreError, Columns, Feed, Scorer
from tidegate.targets import target_of
from tidegate.targets.answers import Answers, Floats, Labels, Mask, Scores
from tidegate.wording import some

# No column has the name, since headers are trimmed.
_RULE = " rule"
_MISTAKES_KEPT = 12
_MAX_COLUMNS, _MAX_CHARACTERS = 40, 120


class GateRequest(Value):
    """What the gate needs to know of a run, besides its settings."""

    skip_comparison: bool = False
    accept: bool = False
    """Whether a person has accepted a change in the data, which may explain any surprise."""
    earlier: Backtest = Backtest()
    """The root's record, as it was before any run on this same data."""
    data_digest: str = ""
    same_recipe: bool = False
    """Whether the served model was trained with today's `model` and `train` settings."""
    same_features: bool = False
    warm_start: bool = False
    """Whether the candidate began from the served model, and so knows what a refit has learnt."""


def evaluate(
    examples: str,
    new: Scorer,
    served: str | None,
    gate: Gate,
    request: GateRequest,
    folder: str,
    pipelines: Pipelines,
) -> Evaluation:
    """Evaluates the candidate against the served model, and saves the result in `folder`."""
    split, target = StoredSplit.of(examples), target_of(new.manifest)
    gate = gate.for_task(target.task)
    if not (size := split.dataset.size("eval")):
        raise InputError("There are no eval examples. Give data.eval, or raise data.eval_share.")

    old, feeds, obstacle = _open_served(None if request.skip_comparison else served, split)
    labels = target.labels_of(split.dataset, new.manifest, old.manifest if old else None)
    verdict.require_decidable(gate, labels)
    sources = slices.sources(gate.slices, split)
    if gate.baseline:
        sources[_RULE] = floors.rule_source(gate.baseline, split)
    repeats = split.dataset.repeats
    overlaps = request.warm_start or bool(repeats and repeats.eval_in_train)
    job = _GatePass(split, new, sources, labels, old, feeds, obstacle, examples, folder, overlaps)
    scored = _Scored.join(job.run(folder, pipelines()))
    if len(scored.times) != size:
        raise RuntimeError(f"{examples} holds {len(scored.times)} eval examples, not {size}.")

    is_dated = not np.isnan(scored.times).all()
    found = KeptBack.read(examples, request.earlier.kept_back if is_dated else ())
    checked = ~within(found.unchecked, scored.times)
    unlearnt = False if request.warm_start else scored.unlearnt
    rows = unseen_rows.EvalRows(examples, split, scored.times, scored.keys, unlearnt)
    unseen_rows.save_keys(split, scored.keys, folder)
    scored = scored if checked.all() else scored.take(checked)
    answers, warnings = scored.candidate.answers, []
    if not checked.all():
        dates = some((period.dates for period in found.unchecked), spell=str)
        warnings.append(
            f"The rows of {dates} were kept back, and their labels have not changed since. "
            f"Neither the gate nor a refit uses the {size - len(answers):,} in the eval split."
        )

    in_service, to_judge = None, None
    if old and scored.served:
        unseen, fair = rows.new_to(old), None
        if unseen.mask is not None:
            to_judge = rows_to_judge(gate, labels, answers, unseen.mask[checked])
            for mask in rows.to_compare(old, unseen.mask):
                if (fair := comparison.fair_rows(gate, labels, answers, mask[checked])).any():
                    break
        standing, has_images = _standing(old, new), split.dataset.has_images
        same = request.same_recipe and not request.accept, request.same_features
        unchanged = None
        if fair is not None and fair.any() and (kept := rows.unchanged(old, job.known)) is not None:
            unchanged = comparison.fair_rows(gate, labels, answers, kept & fair)
        in_service = Served(scored.served, fair, standing, *same, has_images, unchanged=unchanged)
        warnings += filter(None, [unseen.doubt])
        warnings += labels.warnings("The version in service", old.manifest)
    if served and request.skip_comparison:
        warnings.append(f"The model was not compared with the version in service ({SKIP_FLAG}).")

    timeline = Timeline(
        request.earlier,
        request.data_digest,
        scored.times if is_dated else None,
        lambda: BacktestRows.read(examples, labels),
        found.revised,
        accept=request.skip_comparison or request.accept,
        unseen=to_judge,
    )
    fair = in_service.fair if in_service else None
    tables = [job.tabulate(by, labels, scored.candidate, scored.served, fair) for by in gate.slices]
    rule = scored.candidate.slice_columns[sources[_RULE]] if gate.baseline else None
    result = verdict.decide(
        gate, labels, answers, in_service, scored.obstacle, tables, rule, timeline, split.kind
    )
    warnings = [*labels.warnings("The model", new.manifest), *result.warnings, *warnings]
    result = result.model_copy(
        update={"warnings": tuple(warnings), "mistakes": tuple(scored.mistakes)}
    )
    tfma_files.save(result, folder, examples, new.folder, served)
    reference(result, labels, answers).save(folder)
    result.backtest.save(folder)
    result.save(folder)
    return result


def _standing(served: Scorer, candidate: Scorer) -> Standing | None:
    standing = Standing.find(served.folder)
    if standing is None or served.manifest.costs == candidate.manifest.costs:
        return standing
    at_any_price = {name: value for name, value in standing.metrics.items() if name != "cost"}
    return standing.model_copy(update={"metrics": at_any_price})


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


def reference(evaluation: Evaluation, labels: Labels, answers: Answers) -> Reference:
    """What the gate leaves in a version, for `monitor` to compare new data with."""
    if not answers.finite.all():  # The gate has refused it.
        return Reference.of(evaluation)
    distributions = {
        "predictions": labels.histogram(answers),
        "calibration": labels.calibration(answers),
        "levels": periods.measure(labels, answers).levels,
    }
    return Reference.of(evaluation).model_copy(update=distributions)


@dataclasses.dataclass(frozen=True)
class _Scored:
    """The outcome of a batch, a shard or the whole split."""

    candidate: Marked
    times: Floats
    """NaN where a row has no date."""
    keys: Ids
    served: Answers | None
    unlearnt: Mask
    """Where those are the stored answers of a model that had not learnt the row."""
    obstacle: str | None
    """Why the served model gave no answers."""
    mistakes: list[Mistake]

    @classmethod
    def join(cls, parts: Sequence["_Scored"]) -> "_Scored":
        served = [part.served for part in parts if part.served]
        return cls(
            Marked.join([part.candidate for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.keys for part in parts]),
            served[0].join(served) if len(served) == len(parts) else None,
            np.concatenate([part.unlearnt for part in parts]),
            next((part.obstacle for part in parts if part.obstacle), None),
            _worst(mistake for part in parts for mistake in part.mistakes),
        )

    def take(self, kept: Mask) -> "_Scored":
        rows, columns = np.flatnonzero(kept), self.candidate.slice_columns
        sliced = {name: slices.take(column, kept) for name, column in columns.items()}
        return dataclasses.replace(
            self,
            candidate=Marked(self.candidate.answers.take(rows), sliced),
            times=self.times[rows],
            keys=self.keys[rows],
            served=self.served.take(rows) if self.served else None,
            unlearnt=self.unlearnt[rows],
        )


@dataclasses.dataclass
class _GatePass(ScoringPass[_Scored]):
    """Its `scorer` is the candidate."""

    labels: Labels
    served: Scorer | None
    served_feeds: Sequence[Feed]
    obstacle: str | None
    """Why the served model cannot score. Once it is set, the worker stops calling that model."""
    examples: str
    folder: str
    """The Evaluator's artifact."""
    overlaps: bool
    """Whether the candidate may have learnt some eval rows."""

    @functools.cached_property
    def known(self) -> EvalScores | None:
        """What the served version has kept of its own gate."""
        if not (self.served and eval_scores.are_kept(self.scorer.manifest, self.split.dataset)):
            return None
        return EvalScores.find(self.served.folder, self.served.manifest)

    @property
    def width(self) -> int:
        return self.labels.width

    @property
    def other_columns(self) -> Collection[str]:
        for_served = (feed.source for feed in self.served_feeds)
        return {
            *TIME,
            *self._shown_columns,
            *self.labels.columns,
            *held_out.kept_columns(self.split),
            *for_served,
        }

    def summarise(self, shard: str, batches: Iterator[tuple[Columns, Scores]]) -> _Scored | None:
        parts: list[_Scored] = []
        worst: list[Mistake] = []
        for columns, scores, ids in self._saving(shard, batches):
            candidate = self.mark(self.labels, columns, scores)
            served, unlearnt = self._score_served(columns, ids)
            served = served and served.with_costs_of(candidate.answers)
            times = stored.times(columns)
            located = self.labels.located(candidate.answers, columns, times)
            candidate = dataclasses.replace(candidate, answers=located)
            bar = worst[-1].severity if len(worst) == _MISTAKES_KEPT else -1
            worst = _worst([*worst, *self._mistakes(candidate.answers, columns, bar)])
            keys = unseen_rows.key_hashes(self.split, columns)
            parts.append(_Scored(candidate, times, keys, served, unlearnt, self.obstacle, []))
        return dataclasses.replace(_Scored.join(parts), mistakes=worst) if parts else None

    def _saving(
        self, shard: str, batches: Iterator[tuple[Columns, Scores]]
    ) -> Iterator[tuple[Columns, Scores, Ids | None]]:
        """Adds each batch's row ids, and saves the scores for the user and for the next gate."""
        manifest, dataset = self.scorer.manifest, self.split.dataset
        saved = held_out.saving(batches, self.split, manifest, self.folder, shard)
        if not eval_scores.are_kept(manifest, dataset):
            yield from ((columns, scores, None) for columns, scores in saved)
            return
        ids, kept_by, kept, end = seen_rows.ids_of(self.examples, "eval", shard), [], [], 0
        for columns, scores in saved:
            start, end = end, end + scoring.length(columns)
            kept_by.append(eval_scores.with_inputs(ids[start:end], columns, manifest, dataset))
            kept.append(scores)
            yield columns, scores, ids[start:end]
        if kept:
            eval_scores.save(
                self.folder, shard, np.concatenate(kept_by), kept, manifest, self.overlaps
            )

    def _score_served(self, columns: Columns, ids: Ids | None) -> tuple[Answers | None, Mask]:
        """Also `_Scored.unlearnt`."""
        unlearnt = np.zeros(scoring.length(columns), bool)
        if (served := self.served) is None or self.obstacle:
            return None, unlearnt
        try:
            with scoring.blaming_the_export("it will not load"):
                served.load()
            with scoring.blaming_the_export():
                inputs = scoring.converted(self.served_feeds, columns)
                if ids is not None and (known := self.known):
                    ids = eval_scores.with_inputs(ids, inputs, served.manifest, self.split.dataset)
                    scores, is_known = known.completed(
                        ids, lambda rows: served.score(scoring.take(inputs, rows))
                    )
                    unlearnt = is_known & (not known.overlaps)
                else:
                    scores = served.score(inputs)
                actual = self.split.actual(columns)
                answers: Answers = self.labels.mark(scores, actual, served.manifest)
        except CannotScoreError as error:
            self.obstacle = str(error)
            return None, unlearnt
        return answers, unlearnt

    @property
    def _shown_columns(self) -> list[str]:
        if self.split.dataset.has_images:
            return [IMAGE_FILE, IMAGE]
        return held_out.kept_columns(self.split)[:_MAX_COLUMNS]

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
