"""Scores the candidate and the version in service on the eval shards, in one pass on Beam."""

import dataclasses
import os
import pickle
import uuid
from collections.abc import Mapping, Sequence

import apache_beam as beam
import tensorflow as tf
from apache_beam.utils.shared import Shared
from google.protobuf.message import DecodeError

from tidegate import files
from tidegate.components.gate import mistakes, rows, slices
from tidegate.components.gate.answers import Answers, Classes, Ints
from tidegate.components.gate.feeds import CannotScoreError, Feed
from tidegate.components.gate.rows import EvalSplit, Values
from tidegate.modules.saved_model.scoring import ExportedModel
from tidegate.records.evaluation import Mistake

# Faults of the export itself. One of the machine, such as a lack of memory, must fail the run:
# a refusal would be cached, and would invite the user to skip the comparison.
_BROKEN_EXPORT = (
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
    classes: Classes
    candidate: Contender
    incumbent: Contender | None
    slice_columns: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Scored:
    """The outcome of a batch, a shard or the whole split."""

    candidate: Answers
    incumbent: Answers | None
    obstacle: str | None
    """Why the version in service gave no answers."""
    slice_columns: dict[str, slices.Kept]
    mistakes: list[Mistake]

    @classmethod
    def join(cls, parts: Sequence["Scored"]) -> "Scored":
        incumbent = [part.incumbent for part in parts if part.incumbent]
        return cls(
            Answers.join([part.candidate for part in parts]),
            Answers.join(incumbent) if len(incumbent) == len(parts) else None,
            next((part.obstacle for part in parts if part.obstacle), None),
            {
                name: slices.join([part.slice_columns[name] for part in parts])
                for name in parts[0].slice_columns
            },
            mistakes.surest(mistake for part in parts for mistake in part.mistakes),
        )


def score(plan: ScoringRequest, scratch: str, pipeline: beam.Pipeline) -> Scored:
    results = [os.path.join(scratch, f"{i:05d}") for i in range(len(plan.split.shards))]
    try:
        with pipeline:
            jobs = pipeline | "Shards" >> beam.Create(zip(plan.split.shards, results, strict=True))
            _ = jobs | "Score" >> beam.ParDo(_ScoreShard(plan))
        parts = [pickle.loads(files.read(result)) for result in results]
    finally:
        files.remove(scratch)
    return Scored.join([part for part in parts if part])


class _ScoreShard(beam.DoFn):
    def __init__(self, plan: ScoringRequest) -> None:
        self._plan = plan
        # A worker runs a copy of the DoFn in each of its threads; they share the models.
        self._shared, self._tag = Shared(), uuid.uuid4().hex

    def setup(self) -> None:
        self._scorer = self._shared.acquire(lambda: _Scorer(self._plan), self._tag)

    def process(self, job: tuple[str, str]) -> None:
        shard, result = job
        files.write(result, pickle.dumps(self._scorer.score(shard)))


class _Scorer:
    def __init__(self, plan: ScoringRequest) -> None:
        self._plan = plan
        self._candidate = _Loaded(plan.candidate, plan.classes)
        self._incumbent: _Loaded | None = None
        self._obstacle: str | None = None
        try:
            self._incumbent = _Loaded(plan.incumbent, plan.classes) if plan.incumbent else None
        except _BROKEN_EXPORT as error:
            self._obstacle = f"it will not load ({_gist(error)})"

    def score(self, shard: str) -> Scored | None:
        """None for a shard that is empty."""
        plan, dataset = self._plan, self._plan.split.dataset
        feeds = plan.candidate.feeds + (plan.incumbent.feeds if plan.incumbent else ())
        wanted = {dataset.label, *plan.slice_columns, *mistakes.shown_columns(dataset)}
        wanted |= {feed.source for feed in feeds}

        parts: list[Scored] = []
        surest: list[Mistake] = []
        for columns in plan.split.read(shard, wanted, len(plan.classes.names)):
            labels, index = rows.distinct(columns[dataset.label])
            actual = plan.classes.number(labels)[index]
            candidate = self._candidate.answer(columns, actual)
            incumbent = self._ask_incumbent(columns, actual)
            surest = mistakes.update(surest, candidate, columns, plan.classes, dataset)
            kept = {name: slices.keep(columns[name]) for name in plan.slice_columns}
            parts.append(Scored(candidate, incumbent, self._obstacle, kept, []))
        return dataclasses.replace(Scored.join(parts), mistakes=surest) if parts else None

    def _ask_incumbent(self, columns: Mapping[str, Values], actual: Ints) -> Answers | None:
        if self._incumbent and not self._obstacle:
            try:
                return self._incumbent.answer(columns, actual)
            except CannotScoreError as obstacle:
                self._obstacle = str(obstacle)
            except _BROKEN_EXPORT as error:
                self._obstacle = f"it fails on them ({_gist(error)})"
        return None


class _Loaded:
    def __init__(self, contender: Contender, classes: Classes) -> None:
        self._model = ExportedModel(contender.folder)
        self._feeds, self._classes = contender.feeds, classes
        self._known = classes.number(self._model.manifest.classes)

    def answer(self, columns: Mapping[str, Values], actual: Ints) -> Answers:
        scores = self._model.score({f.name: f.convert(columns[f.source]) for f in self._feeds})
        return Answers.of(
            self._classes, self._known, actual, scores.predicted, scores.probabilities
        )


def _gist(error: Exception) -> str:
    """TensorFlow's messages run to pages; the cause is on the first line that is not a heading."""
    lines = [line.strip() for line in str(getattr(error, "message", error)).splitlines()]
    skipped = ("Graph execution error", "Detected at node", "Node:")
    gist = next((line for line in lines if line and not line.startswith(skipped)), repr(error))
    return gist[:200].rstrip(".")
