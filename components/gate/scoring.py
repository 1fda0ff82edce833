"""Scores the candidate and the served model on the eval shards, in one pass on Beam."""

import dataclasses
import functools
import uuid
from collections.abc import Mapping, Sequence

import apache_beam as beam
import tensorflow as tf
from apache_beam.utils.shared import Shared
from google.protobuf.message import DecodeError

from tidegate.components.gate import mistakes, slices
from tidegate.components.gate.feeds import CannotScoreError, Feed, for_served
from tidegate.components.gate.rows import EvalSplit, Values
from tidegate.components.parallel import beam_jobs
from tidegate.modules.saved_model.scoring import ExportedModel
from tidegate.records.evaluation import Mistake
from tidegate.records.manifest import Manifest
from tidegate.targets import Answers, Labels

# Faults of the export itself. One of the machine, such as a lack of memory, must fail the run:
# a refusal would be cached, and would invite the user to skip the comparison.
BROKEN_EXPORT = (
    tf.errors.DataLossError,
    tf.errors.FailedPreconditionError,
    tf.errors.InvalidArgumentError,
    tf.errors.NotFoundError,
    tf.errors.OutOfRangeError,
    tf.errors.UnimplementedError,
    DecodeError,
    OSError,
    KeyError,
    RuntimeError,
    ValueError,
)


@dataclasses.dataclass(frozen=True)
class Contender:
    folder: str
    feeds: tuple[Feed, ...]


@dataclasses.dataclass(frozen=True)
class ScoringRequest:
    split: EvalSplit
    labels: Labels
    candidate: Contender
    served: Contender | None
    slice_columns: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class ScoredRows:
    """The outcome of a batch, a shard or the whole split."""

    candidate: Answers
    served: Answers | None
    obstacle: str | None
    """Why the served model gave no answers."""
    slice_columns: dict[str, slices.Kept]
    mistakes: list[Mistake]

    @classmethod
    def join(cls, parts: Sequence["ScoredRows"]) -> "ScoredRows":
        served = [part.served for part in parts if part.served]
        join = parts[0].candidate.join
        return cls(
            join([part.candidate for part in parts]),
            join(served) if len(served) == len(parts) else None,
            next((part.obstacle for part in parts if part.obstacle), None),
            {
                name: slices.join([part.slice_columns[name] for part in parts])
                for name in parts[0].slice_columns
            },
            mistakes.surest(mistake for part in parts for mistake in part.mistakes),
        )


def open_served(folder: str, split: EvalSplit) -> tuple[Contender, Manifest]:
    try:
        manifest = Manifest.find(folder)
    except ValueError:
        manifest = None
    if manifest is None:
        raise CannotScoreError(f"its {Manifest.FILE} is missing or damaged")
    return Contender(folder, for_served(folder, manifest, split)), manifest


def score_split(request: ScoringRequest, scratch: str, pipeline: beam.Pipeline) -> ScoredRows:
    # A worker runs a copy of the work in each of its threads; they share the models.
    work = functools.partial(_score_shard, request, Shared(), uuid.uuid4().hex)
    parts = beam_jobs.run_each(pipeline, "Score", work, request.split.shards, scratch)
    return ScoredRows.join([part for part in parts if part])


def _score_shard(
    request: ScoringRequest, shared: Shared, tag: str, shard: str
) -> ScoredRows | None:
    scorer: _Scorer = shared.acquire(lambda: _Scorer(request), tag)
    return scorer.score(shard)


class _Scorer:
    def __init__(self, request: ScoringRequest) -> None:
        self._request = request
        self._candidate = _Loaded(request.candidate, request)
        self._served: _Loaded | None = None
        self._obstacle: str | None = None
        try:
            self._served = _Loaded(request.served, request) if request.served else None
        except BROKEN_EXPORT as error:
            self._obstacle = f"it will not load ({_gist(error)})"

    def score(self, shard: str) -> ScoredRows | None:
        """None for a shard that is empty."""
        request, dataset = self._request, self._request.split.dataset
        feeds = request.candidate.feeds + (request.served.feeds if request.served else ())
        wanted = {dataset.label, *request.slice_columns, *mistakes.shown_columns(dataset)}
        wanted |= {feed.source for feed in feeds}

        parts: list[ScoredRows] = []
        surest: list[Mistake] = []
        for columns in request.split.read(shard, wanted, request.labels.width):
            candidate, served = self._candidate.answer(columns), self._ask_served(columns)
            surest = mistakes.with_batch(surest, candidate, columns, request.labels, dataset)
            kept = {name: slices.keep(columns[name]) for name in request.slice_columns}
            parts.append(ScoredRows(candidate, served, self._obstacle, kept, []))
        return dataclasses.replace(ScoredRows.join(parts), mistakes=surest) if parts else None

    def _ask_served(self, columns: Mapping[str, Values]) -> Answers | None:
        if self._served and not self._obstacle:
            try:
                return self._served.answer(columns)
            except CannotScoreError as obstacle:
                self._obstacle = str(obstacle)
            except BROKEN_EXPORT as error:
                self._obstacle = f"it fails on them ({_gist(error)})"
        return None


class _Loaded:
    def __init__(self, contender: Contender, request: ScoringRequest) -> None:
        self._model, self._feeds = ExportedModel(contender.folder), contender.feeds
        self._labels, self._label = request.labels, request.split.dataset.label

    def answer(self, columns: Mapping[str, Values]) -> Answers:
        scores = self._model.score({f.name: f.convert(columns[f.source]) for f in self._feeds})
        answers: Answers = self._labels.mark(scores, columns[self._label], self._model.manifest)
        return answers


def _gist(error: Exception) -> str:
    """TensorFlow's messages run to pages; the cause is on the first line that is not a heading."""
    lines = [line.strip() for line in str(getattr(error, "message", error)).splitlines()]
    skipped = ("Graph execution error", "Detected at node", "Node:")
    gist = next((line for line in lines if line and not line.startswith(skipped)), repr(error))
    return gist[:200].rstrip(".")
