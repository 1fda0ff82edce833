"""What a table's model rests on: its background, each column's importance, and the top effects."""

import dataclasses
from collections.abc import Iterator
from contextlib import closing, suppress

import numpy as np

from tidegate.components.explaining import column_types
from tidegate.dataset.stored import StoredSplit
from tidegate.evaluation.explain import effects, importance, sample
from tidegate.evaluation.explain.asking import CannotExplainError, Values
from tidegate.evaluation.explain.sample import Sample
from tidegate.evaluation.gate import measuring
from tidegate.evaluation.gate.feeds import CannotScoreError
from tidegate.records.base import Record
from tidegate.records.evaluation import Evaluation
from tidegate.records.explanation import Background, Explanation, Importance
from tidegate.records.manifest import Manifest
from tidegate.scoring import Scorer
from tidegate.targets import target_of

BACKGROUND_ROWS = 16
_TOP_COLUMNS = 6


def explain(
    model: Scorer, split: StoredSplit, served: str | None, evaluation: Evaluation
) -> Iterator[Record]:
    names = list(model.manifest.tensors)
    drawn = sample.draw(split, names, importance.sample_size(len(names)))
    yield background(drawn, model.manifest)
    found, ranked = _importance(model, split, drawn, evaluation.metric)
    yield found
    before, at_release = _of_served(served, split, evaluation.metric) if served else (None, False)
    yield Explanation(
        served=before,
        served_at_release=at_release,
        effects=tuple(effects.measure(model, drawn, ranked[:_TOP_COLUMNS])),
    )


def background(drawn: Sample, manifest: Manifest) -> Background:
    """Each column is chosen and ordered apart from the others, so no row is anybody's."""
    random = np.random.default_rng(0)
    rows = random.permutation(drawn.population)[: len(drawn)]
    columns = {}
    for column in manifest.columns:
        values = drawn.columns[column.name][rows]
        typical = column_types.of(column.type).typical(values, BACKGROUND_ROWS)
        columns[column.name] = _stored(random.permutation(typical))
    return Background(columns=columns)


def _stored(values: Values) -> tuple[float | str | None, ...]:
    if values.dtype == object:
        return tuple(value.decode(errors="replace") or None for value in values)
    return tuple(None if np.isnan(value) else float(str(value)) for value in values)


def _importance(
    model: Scorer, split: StoredSplit, drawn: Sample, metric: str
) -> tuple[Importance, list[str]]:
    dataset = split.dataset
    labels = target_of(dataset).code.labels_of(dataset, model.manifest, None)
    return importance.measure(model, drawn, dataset.label, labels, metric)


def _of_served(folder: str, split: StoredSplit, metric: str) -> tuple[Importance | None, bool]:
    """What it carries from its release, if that is of this metric. Otherwise it is measured now.

    The gate has already said why a served model cannot be scored.
    """
    with suppress(CannotScoreError, CannotExplainError, *measuring.BROKEN_EXPORT):
        if (stored := Importance.find(folder)) and stored.metric == metric:
            return stored, True
        feeds, label = measuring.open_served(folder, split)[0].feeds, split.dataset.label
        drawn = sample.draw(split, [f.source for f in feeds], importance.sample_size(len(feeds)))
        columns = {feed.name: feed.convert(drawn.columns[feed.source]) for feed in feeds}
        drawn = dataclasses.replace(drawn, columns=columns | {label: drawn.columns[label]})
        with closing(Scorer(folder)) as model:
            return _importance(model, split, drawn, metric)[0], False
    return None, False
