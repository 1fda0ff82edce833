"""Scores the candidate and the served model on the eval shards, in one pass on Beam."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import apache_beam as beam
import tensorflow as tf
from apache_beam.utils.shared import Shared
from google.protobuf.message import DecodeError

from tidegate import beam_jobs
from tidegate.dataset.stored import StoredSplit, Values
from tidegate.evaluation import slices
from tidegate.evaluation.gate import mistakes
from tidegate.evaluation.gate.feeds import CannotScoreError, Feed, for_served
from tidegate.records.evaluation import Mistake
from tidegate.records.manifest import Manifest
from tidegate.scoring import Scorer
from tidegate.targets import Answers, Labels, Scores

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
    split: StoredSplit
    labels: Labels
    candidate: Contender
    served: Contender | None
    slice_columns: tuple[str, ...]
    _shared: Shared = dataclasses.field(default_factory=Shared)

    def scorer(self) -> "ShardScorer":
        """Loads the models once in each process, whose threads share them."""
        scorer: ShardScorer = self._shared.acquire(lambda: ShardScorer(self))
        return scorer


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


def open_served(folder: str, split: StoredSplit) -> tuple[Contender, Manifest]:
    try:
        manifest = Manifest.find(folder)
    except ValueError:
        manifest = None
    if manifest is None:
        raise CannotScoreError(f"its {Manifest.FILE} is missing or damaged")
    return Contender(folder, for_served(folder, manifest, split)), manifest


def score_split(request: ScoringRequest, scratch: str, pipeline: beam.Pipeline) -> ScoredRows:
    work = functools.partial(_score_shard, request)
    parts = beam_jobs.run_each(pipeline, "Score", work, request.split.shards, scratch)
    return ScoredRows.join([part for part in parts if part])


def _score_shard(request: ScoringRequest, shard: str) -> ScoredRows | None:
    return request.scorer().score(shard)


class ShardScorer:
    def __init__(self, request: ScoringRequest) -> None:
        self._request = request
        self.candidate = LoadedModel(request.candidate, request.split, request.labels)
        self.served: LoadedModel | None = None
        self._obstacle: str | None = None
        try:
            if request.served:
                self.served = LoadedModel(request.served, request.split, request.labels)
        except BROKEN_EXPORT as error:
            self._obstacle = f"it will not load ({_gist(error)})"

    def score(self, shard: str) -> ScoredRows | None:
        """None for a shard that is empty."""
        request, dataset = self._request, self._request.split.dataset
        feeds = request.candidate.feeds + (request.served.feeds if request.served else ())
        wanted = {*request.split.label_columns, *(feed.source for feed in feeds)}
        wanted |= {*request.slice_columns, *mistakes.shown_columns(dataset)}

        parts: list[ScoredRows] = []
        surest: list[Mistake] = []
        for columns in request.split.read(shard, wanted, request.labels.width):
            candidate, served = self.candidate.answer(columns), self._ask_served(columns)
            surest = mistakes.with_batch(surest, candidate, columns, request.labels, dataset)
            kept = {name: slices.keep(columns[name]) for name in request.slice_columns}
            parts.append(ScoredRows(candidate, served, self._obstacle, kept, []))
        return dataclasses.replace(ScoredRows.join(parts), mistakes=surest) if parts else None

    def _ask_served(self, columns: Mapping[str, Values]) -> Answers | None:
        if self.served and not self._obstacle:
            try:
                return self.served.answer(columns)
            except CannotScoreError as obstacle:
                self._obstacle = str(obstacle)
            except BROKEN_EXPORT as error:
                self._obstacle = f"it fails on them ({_gist(error)})"
        return None


class LoadedModel:
    """An export that takes columns as today's examples name and type them."""

    def __init__(self, contender: Contender, split: StoredSplit, labels: Labels) -> None:
        self.exported, self.feeds = Scorer(contender.folder), contender.feeds
        self._split, self._labels = split, labels

    def score(self, columns: Mapping[str, Values]) -> Scores:
        return self.exported.score({f.name: f.convert(columns[f.source]) for f in self.feeds})

    def answer(self, columns: Mapping[str, Values]) -> Answers:
        """The columns include the split's `label_columns`."""
        actual, manifest = self._split.actual(columns), self.exported.manifest
        answers: Answers = self._labels.mark(self.score(columns), actual, manifest)
        return answers


def _gist(error: Exception) -> str:
    """TensorFlow's messages run to pages; the cause is on the first line that is not a heading."""
    lines = [line.strip() for line in str(getattr(error, "message", error)).splitlines()]
    skipped = ("Graph execution error", "Detected at node", "Node:")
    gist = next((line for line in lines if line and not line.startswith(skipped)), repr(error))
    return gist[:200].rstrip(".")
