"""Scores the monitor's input, and measures or estimates the served model's quality on it.

Every row is scored and counted. What the metrics need is kept for a bounded number of them.
"""

import dataclasses
import os
import re
from collections.abc import Iterator, Sequence

import numpy as np

from tidegate import hashing
from tidegate.beam_jobs import Pipelines
from tidegate.config.gate import Gate, Slicing, limits
from tidegate.dataset.stored import StoredSplit
from tidegate.errors import InputError
from tidegate.evaluation import slices
from tidegate.evaluation.backtest import periods
from tidegate.evaluation.monitor.quality import Quality
from tidegate.evaluation.scoring_pass import Marked, ScoringPass
from tidegate.records import seen_rows
from tidegate.records.backtest import Reading
from tidegate.records.evaluation import SliceTable
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Histogram, Labelled, Reference
from tidegate.scoring import Columns, Rows, Scorer, take
from tidegate.targets import target_of
from tidegate.targets.answers import Answers, Labels, Scores
from tidegate.targets.classification.answers import MAX_RANKED_PROBABILITIES, CostedScores
from tidegate.wording import count, some

# These keep memory flat. At such sizes the standard error of a share is about 0.001.
MOST_MEASURED, _DRAWS = 500_000, 200_000
# Drawing then adds a fortieth to the width of an interval.
_DRAWS_A_ROW, _FEWEST_DRAWS = 20, 20_000
_LOWER_END = re.compile(r"(-?[\d.]+) (?:to under -?[\d.]+|and over)")


@dataclasses.dataclass(frozen=True)
class Measures:
    rows: int
    labelled: int
    measured: Quality | None = None
    estimated: Quality | None = None
    released_errors: dict[str, Reading] = dataclasses.field(default_factory=dict)
    """By class, the error of calibration that the release would have had on these rows."""
    slices: tuple[tuple[Slicing, SliceTable], ...] = ()
    predictions: Histogram | None = None
    not_finite: int = 0
    unknown_classes: dict[str, int] = dataclasses.field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def measure(
    examples: str, served: str, release: Reference, gate: Gate, scratch: str, pipelines: Pipelines
) -> Measures:
    split, scorer = StoredSplit.of(examples), Scorer(served)
    manifest = scorer.manifest
    target, counts = target_of(manifest), Labelled.load(examples).counts
    rows, labelled = split.dataset.size("eval"), sum(counts.values())
    share, labels = min(1, MOST_MEASURED / max(labelled, 1)), None
    if labelled:
        sampled = {name: max(1, round(share * number)) for name, number in counts.items()}
        with_labels = split.dataset.model_copy(update={"counts": {"eval": sampled}})
        labels = target.monitored_labels(with_labels, manifest)
    drawn_labels, draws = None, 0
    if target.estimated and labelled < rows:
        fitting = MAX_RANKED_PROBABILITIES // (2 * len(manifest.classes))
        draws = max(min(_DRAWS, fitting, _DRAWS_A_ROW * rows), _FEWEST_DRAWS)
        drawn_labels = target.sampling_labels(manifest, draws)
    sources = _slice_sources(gate, split) if labels else {}

    job = _MonitorPass(split, scorer, sources, release, labels, share, drawn_labels, draws / rows)
    scored = _Scored.join(job.run(scratch, pipelines()))

    found = Measures(
        rows,
        labelled,
        predictions=scored.predictions,
        not_finite=scored.not_finite,
        warnings=tuple(_of_unknown_costs(scored.unknown_costs, rows, manifest)),
    )
    if drawn_labels and scored.drawn:
        limited = (metric for _, metric, _ in limits(gate))
        names = dict.fromkeys([*target.estimated, gate.metric, "cost", *limited])
        estimated = Quality.estimated(scored.drawn, drawn_labels, rows, names)
        found = dataclasses.replace(found, estimated=estimated)
    if not (labels and scored.measured):
        return found
    slicings = [_as_released(each, release) for each in gate.slices if {*each.by} <= {*sources}]
    return dataclasses.replace(
        found,
        measured=Quality.measured(scored.measured.answers, labels),
        released_errors=released_errors(labels, scored.measured.answers, release),
        slices=tuple((each, job.tabulate(each, labels, scored.measured)) for each in slicings),
        unknown_classes={k: n for k, n in counts.items() if k and k not in manifest.classes},
        warnings=(*found.warnings, *_warnings(examples, served, gate, sources, labelled)),
    )


def released_errors(labels: Labels, answers: Answers, release: Reference) -> dict[str, Reading]:
    if release.levels:
        return {name: level.surprise for name, level in release.levels.items()}
    # An earlier release recorded only a curve, of two classes. Its regressions fit the mean.
    size = sum(release.predictions.counts) if release.predictions else len(answers)
    found, curve, levels = {}, release.calibration, periods.measure(labels, answers).levels
    for name, _, said in labels.levels(answers):
        if (level := levels.get(name)) and (not level.is_rate or (curve and curve.about == name)):
            seen = np.interp(said, curve.said, curve.seen).clip(1e-4, 1 - 1e-4) if curve else said
            error = level.scaled(float(seen.mean(dtype=float))) - level.scaled(level.expected)
            noise = level.surprise.noise * (len(answers) / size) ** 0.5
            found[name] = Reading(value=error, noise=noise)
    return found


@dataclasses.dataclass(frozen=True)
class _Scored:
    """The outcome of a batch, a shard or the whole input."""

    measured: Marked | None
    drawn: Answers | None
    """Marked against labels that were drawn for them."""
    predictions: Histogram | None
    not_finite: int
    unknown_costs: int

    @classmethod
    def join(cls, parts: Sequence["_Scored"]) -> "_Scored":
        measured = [part.measured for part in parts if part.measured]
        drawn = [part.drawn for part in parts if part.drawn]
        counted = [part.predictions for part in parts if part.predictions]
        return cls(
            Marked.join(measured) if measured else None,
            drawn[0].join(drawn) if drawn else None,
            Histogram.joined(counted) if counted else None,
            sum(part.not_finite for part in parts),
            sum(part.unknown_costs for part in parts),
        )


@dataclasses.dataclass
class _MonitorPass(ScoringPass[_Scored]):
    release: Reference
    labels: Labels | None
    """None if no row has one."""
    measured_share: float
    """Of the rows with a label."""
    drawn_labels: Labels | None
    """None if nothing is to be estimated."""
    draws_per_row: float

    @property
    def width(self) -> int:
        return max(len(self.scorer.manifest.classes), 1) * int(self.draws_per_row + 1)

    def summarise(self, shard: str, batches: Iterator[tuple[Columns, Scores]]) -> _Scored:
        random = np.random.default_rng(int(hashing.of_text(os.path.basename(shard)), 16))
        return _Scored.join([self._of_batch(*batch, random) for batch in batches])

    def _of_batch(self, columns: Columns, scores: Scores, random: np.random.Generator) -> _Scored:
        manifest, release = self.scorer.manifest, self.release
        target, actual = target_of(manifest), self.split.actual(columns)

        measured = None
        has_label = actual != b"" if actual.dtype == object else ~np.isnan(actual)
        rows = np.flatnonzero(has_label & (random.random(len(actual)) < self.measured_share))
        if self.labels and len(rows):
            measured = self.mark(self.labels, columns, _taken(scores, rows), rows)

        drawn = None
        times = (self.draws_per_row + random.random(len(actual))).astype(int)
        if self.drawn_labels and len(rows := np.arange(len(actual)).repeat(times)):
            again = _taken(scores, rows)
            drawn = self.drawn_labels.mark(
                again, target.sample_labels(again, manifest, release, random), manifest
            )

        predictions = release.predictions and Histogram.of(
            target.scalar_predictions(scores, manifest, release), release.predictions.edges
        )
        unknown_costs = int((~scores.costs_known).sum()) if isinstance(scores, CostedScores) else 0
        return _Scored(measured, drawn, predictions, _not_finite(scores), unknown_costs)


def _taken(scores: Scores, rows: Rows) -> Scores:
    return type(scores)(**take(vars(scores), rows))


def _not_finite(scores: Scores) -> int:
    return int((~np.isfinite(np.column_stack(list(vars(scores).values())))).any(axis=1).sum())


def _slice_sources(gate: Gate, split: StoredSplit) -> dict[str, str]:
    """Of the slices whose columns the input has. A model needs none of them."""
    found: dict[str, str] = {}
    for slicing in gate.slices:
        try:
            found |= slices.sources([slicing], split)
        except InputError:
            continue
    return found


def _as_released(slicing: Slicing, release: Reference) -> Slicing:
    """Cuts numbers where the gate did, since this input's own quartiles would be other slices."""
    buckets = {}
    for table in release.slices:
        for place, column in enumerate(table.columns if table.columns == slicing.by else ()):
            ends = (_LOWER_END.fullmatch(part.values[place]) for part in table.slices)
            lowest = (part.values[place].startswith("under ") for part in table.slices)
            if (edges := {float(end[1]) for end in ends if end}) and any(lowest):
                buckets[column] = tuple(sorted(edges))
    return slicing.model_copy(update={"buckets": buckets | slicing.buckets})


def _of_unknown_costs(unknown: int, rows: int, manifest: Manifest) -> Iterator[str]:
    """No error, since a server has decided these rows too, and a broken column is to be told."""
    if unknown:
        texts = [cost for cost in (manifest.costs or {}).values() if isinstance(cost, str)]
        yield (
            f"The cost {' or '.join(texts)} is negative or missing in {count(unknown, 'row')} of "
            f"{rows:,}. The model decides such a row at the training rows' mean cost, and `cost` "
            "counts it at that mean. Correct those rows."
        )


def _warnings(
    examples: str, served: str, gate: Gate, sources: dict[str, str], labelled: int
) -> Iterator[str]:
    if labelled > MOST_MEASURED:
        yield f"The metrics are of a random {MOST_MEASURED:,} or so of the rows with a label."
    if lost := [" and ".join(each.by) for each in gate.slices if not {*each.by} <= {*sources}]:
        yield f"There are no slices by {some(lost)}, for which the input has no values."
    seen = seen_rows.SeenRows.find(served)
    shards = seen_rows.read_ids(examples, ["eval"]) if seen else ()
    learnt = sum(int((~seen.lacks(ids)).sum()) for ids in shards if seen)
    if seen and seen.highest_id == 2**64 - 1 and learnt > labelled / 2:
        yield (
            f"{learnt:,} of the rows are like ones that the model learnt from. If they are the "
            "same rows, it looks better here than it is."
        )
