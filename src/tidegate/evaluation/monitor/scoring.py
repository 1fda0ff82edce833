"""Scores an input's shards with the served model, in one pass on Beam.

Every row is scored and counted. What the metrics need is kept for a bounded number of them.
"""

import dataclasses
import functools
import os
import uuid
from collections.abc import Mapping, Sequence

import apache_beam as beam
import numpy as np
from apache_beam.utils.shared import Shared

from tidegate import beam_jobs, hashing
from tidegate.components.monitoring import histograms, targets
from tidegate.dataset.stored import StoredSplit, Values
from tidegate.evaluation import slices
from tidegate.records.monitoring import Histogram, Reference
from tidegate.scoring import Scorer
from tidegate.targets import Answers, Labels, Scores


@dataclasses.dataclass(frozen=True)
class Request:
    split: StoredSplit
    served: str
    release: Reference
    labels: Labels | None
    """None if no row has one."""
    measured_share: float
    """Of the rows with a label."""
    slice_columns: tuple[str, ...]
    drawn_labels: Labels | None
    """None if nothing is to be estimated."""
    draws_per_row: float


@dataclasses.dataclass(frozen=True)
class Scored:
    """The outcome of a batch, a shard or the whole input."""

    measured: Answers | None
    slice_columns: dict[str, slices.Kept]
    """Of the same rows."""
    drawn: Answers | None
    """Marked against labels that were drawn for them."""
    predictions: Histogram | None
    not_finite: int

    @classmethod
    def join(cls, parts: Sequence["Scored"]) -> "Scored":
        labelled = [part for part in parts if part.measured]
        counted = [part.predictions for part in parts if part.predictions]
        return cls(
            _joined([part.measured for part in parts]),
            {
                name: slices.join([part.slice_columns[name] for part in labelled])
                for name in (labelled[0].slice_columns if labelled else ())
            },
            _joined([part.drawn for part in parts]),
            histograms.joined(counted) if counted else None,
            sum(part.not_finite for part in parts),
        )


def score(request: Request, scratch: str, pipeline: beam.Pipeline) -> Scored:
    # A worker runs a copy of the work in each of its threads; they share the model.
    work = functools.partial(_score_shard, request, Shared(), uuid.uuid4().hex)
    return Scored.join(
        list(beam_jobs.run_each(pipeline, "Score", work, request.split.shards, scratch))
    )


def _score_shard(request: Request, shared: Shared, tag: str, shard: str) -> Scored:
    model: Scorer = shared.acquire(lambda: Scorer(request.served), tag)
    random = np.random.default_rng(int(hashing.of_text(os.path.basename(shard)), 16))
    wanted = {*model.manifest.tensors, *request.split.label_columns, *request.slice_columns}
    width = max(len(model.manifest.classes), 1) * int(request.draws_per_row + 1)
    batches = request.split.read(shard, wanted, width)
    return Scored.join([_score_batch(request, model, columns, random) for columns in batches])


def _score_batch(
    request: Request,
    model: Scorer,
    columns: Mapping[str, Values],
    random: np.random.Generator,
) -> Scored:
    manifest, release = model.manifest, request.release
    target, scores = targets.of(manifest.task), model.score(columns)
    actual = request.split.actual(columns)

    measured, kept = None, {}
    has_label = actual != b"" if actual.dtype == object else ~np.isnan(actual)
    rows = np.flatnonzero(has_label & (random.random(len(actual)) < request.measured_share))
    if request.labels and len(rows):
        measured = request.labels.mark(_taken(scores, rows), actual[rows], manifest)
        kept = {name: slices.keep(columns[name][rows]) for name in request.slice_columns}

    drawn = None
    times = (request.draws_per_row + random.random(len(actual))).astype(int)
    if request.drawn_labels and len(rows := np.arange(len(actual)).repeat(times)):
        again = _taken(scores, rows)
        drawn = request.drawn_labels.mark(
            again, target.drawn(again, manifest, release, random), manifest
        )

    predictions = release.predictions and histograms.counted(
        target.summed_up(scores, manifest, release), release.predictions.edges
    )
    return Scored(measured, kept, drawn, predictions, _not_finite(scores))


def _taken(scores: Scores, rows: Values) -> Scores:
    return type(scores)(**{name: output[rows] for name, output in vars(scores).items()})


def _not_finite(scores: Scores) -> int:
    return int((~np.isfinite(np.column_stack(list(vars(scores).values())))).any(axis=1).sum())


def _joined(parts: Sequence[Answers | None]) -> Answers | None:
    present = [part for part in parts if part]
    return present[0].join(present) if present else None
