"""Stacking: gives a table's model the text model's out-of-fold scores as columns.

Trees and small networks learn little from thousands of rare terms, and much from a few numbers that
summarise them. In-sample scores would make a model rely on those numbers too much.

A blend needs nested folds: if the columns of a fold's training rows were fitted on the labels of
its held-out rows, its score would be optimistic. So they come from fits that saw neither.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.learners.text import PLACE, Settings, TextFitter, TextModel
from tidegate.modules.rows import AddedNumbers, Rows
from tidegate.modules.task import Features
from tidegate.records.encoding import Encoding
from tidegate.targets.answers import Floats, Indices

SCORES = "text scores"
"""Among the features in the serving graph: the text model's own answer."""

_MOST_COLUMNS = 128
# With more outputs than this, a second column for each costs more than it adds.
_MOST_FOR_BOTH = 8
_INNER_FITS, _LIMIT = 4, 4.0


@dataclasses.dataclass(frozen=True)
class TextColumns:
    """For each output: what the terms add to the score and, if outputs are few, the score."""

    model: TextModel
    settings: Settings
    added: AddedNumbers
    chosen: Indices
    """Indices into `_terms_and_scores`."""
    centre: Floats
    spread: Floats

    @property
    def encoding(self) -> Encoding:
        return self.added.encoding

    def rows(self, rows: Rows, both: Floats) -> Rows:
        values = _LIMIT * np.tanh(self._scaled(both[:, self.chosen]))
        return dataclasses.replace(rows, features=self.added.features(rows.features, values))

    def tensors(self, features: Features) -> Features:
        with tf.name_scope("text"):
            scores, of_terms = self.model.of_features(features)
            both = tf.gather(tf.concat([of_terms, scores], axis=1), self.chosen, axis=1)
            values = _LIMIT * tf.tanh(self._scaled(both))
            return {**self.added.tensors(features, values), SCORES: scores}

    def _scaled(self, both: Any) -> Any:
        return (both - self.centre) / (_LIMIT * self.spread)


@dataclasses.dataclass(frozen=True)
class StreamingText:
    """For a model that has no folds, and reads its rows as they come."""

    columns: TextColumns
    places: Indices
    """Ascending: where the rows that the text model learnt from are in the training split."""
    out_of_fold: Floats

    def scored(self, batches: Iterable[Rows], is_training_split: bool) -> Iterator[Rows]:
        model, seen = self.columns.model, 0
        for rows in batches:
            both = _terms_and_scores(model, model.inputs.matrix(rows))
            if is_training_split:
                learnt = slice(*np.searchsorted(self.places, [seen, seen + len(rows)]))
                both[self.places[learnt] - seen] = self.out_of_fold[learnt]
            seen += len(rows)
            yield self.columns.rows(rows, both)


def for_streaming(data: TrainingRows, outputs: Sequence[str]) -> StreamingText:
    """`data` is of the training split, and `outputs` names the model's scores."""
    fitter = TextFitter(data)
    left_out = _groups(range(data.parts.max() + 1), _INNER_FITS + 1)
    models = fitter.each_without(left_out, itertools.repeat(()))
    both = _out_of_fold(fitter, zip(left_out, models, strict=True))
    columns = _columns(fitter, models, both, outputs)
    return StreamingText(columns, data.rows.features[PLACE], both)


def for_folds(
    data: TrainingRows, outputs: Sequence[str], settings: Settings | None = None
) -> tuple[TrainingRows, TextColumns, Floats]:
    """The rows with the columns, those columns, and the text model's scores of held-out rows."""
    fitter, parts = TextFitter(data, settings), set(range(data.parts.max() + 1))
    held_out = list(map(data.left_out, data.folds))
    inner = [[own | g for g in _groups(parts - own, _INNER_FITS)] for own in held_out]
    # Two folds share the fit that saw the rows of neither.
    left_out = list(dict.fromkeys(itertools.chain(*inner)))
    fits = dict(zip(left_out, fitter.each_without(left_out, itertools.repeat(())), strict=True))
    outer = fitter.each_without(held_out, [[fits[each] for each in of_fold] for of_fold in inner])
    by_fold = [
        _out_of_fold(fitter, [(own, model), *((each - own, fits[each]) for each in of_fold)])
        for own, model, of_fold in zip(held_out, outer, inner, strict=True)
    ]
    # Each row takes its values from the fold that holds it out, or else from the first fold.
    fold_of_row = np.where(data.parts < len(data.folds), data.parts, 0)
    both = np.stack(by_fold)[fold_of_row, np.arange(len(data.rows))]
    columns = _columns(fitter, outer, both, outputs)
    stacked = data.with_rows(
        columns.rows(data.rows, both),
        encoding=columns.encoding,
        by_fold=tuple(columns.rows(data.rows, each) for each in by_fold if len(by_fold) > 1),
    )
    return stacked, columns, both[data.held_out, data.objective.outputs :].astype(np.float64)


def _groups(parts: Iterable[int], most: int) -> list[frozenset[int]]:
    ordered = sorted(parts)
    return [frozenset(ordered[first::most]) for first in range(min(most, len(ordered)))]


def _terms_and_scores(model: TextModel, matrix: Any) -> Floats:
    scores, of_terms = model.of_matrix(matrix)
    return np.hstack([of_terms, scores])


def _out_of_fold(fitter: TextFitter, models: Iterable[tuple[Iterable[int], TextModel]]) -> Floats:
    """Scores the rows of each set of parts with the model that is paired with it."""
    both = np.zeros((len(fitter.data.rows), 2 * fitter.data.objective.outputs), np.float32)
    for parts, model in models:
        chosen = np.isin(fitter.data.parts, list(parts))
        both[chosen] = _terms_and_scores(model, fitter.matrix[chosen])
    return both


def _columns(
    fitter: TextFitter, starts: Sequence[TextModel], both: Floats, outputs: Sequence[str]
) -> TextColumns:
    data, model = fitter.data, fitter.without((), starts)
    names = [f"{kind}: {name}" for kind in ("text", "text and columns") for name in outputs]
    chosen = np.sort(np.argsort(-data.prior, kind="stable")[:_MOST_COLUMNS])
    if len(outputs) <= _MOST_FOR_BOTH:
        chosen = np.arange(len(names))
    added = AddedNumbers(data.encoding, tuple(names[index] for index in chosen))
    centre, spread = both[:, chosen].mean(axis=0), both[:, chosen].std(axis=0)
    # A column that is constant but for rounding stays next to 0.
    return TextColumns(model, fitter.settings, added, chosen, centre, spread.clip(1e-3))
