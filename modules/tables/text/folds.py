"""Fits the text model again and again, each time without some parts of the rows."""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import numpy.typing as npt
from scipy import optimize, sparse

from tidegate.modules.tables.blend.training_rows import TrainingRows
from tidegate.modules.tables.text.model import Inputs, Penalties, TextModel
from tidegate.modules.tables.text.reading import without_terms
from tidegate.modules.tables.text.solver import Problem
from tidegate.targets.objectives import Floats
from tidegate.threads import CORES

_FIRST = Penalties(terms=1.0, columns=4.0)
_FACTORS = Penalties(terms=3.0, columns=5.0)
_MOST_MOVES, _LEAST_GAIN = 5, 0.001
_STRETCHES = (0.5, 3.0)
# Each fit that runs holds a copy of most of the matrix.
_MOST_AT_ONCE = 4
_ROWS_AT_ONCE = 2000


class Folds:
    def __init__(self, data: TrainingRows) -> None:
        self.data, self.inputs = data, Inputs(data)
        self._rows = without_terms(data.rows)
        starts = range(0, len(data.rows), _ROWS_AT_ONCE)
        batches = (data.rows.take(slice(start, start + _ROWS_AT_ONCE)) for start in starts)
        self.matrix = sparse.vstack(list(map(self.inputs.matrix, batches)), "csr")
        mean_row = self.matrix.T @ np.full(len(data.rows), 1 / len(data.rows), np.float32)
        zeros = np.zeros((self.matrix.shape[1], data.objective.outputs), np.float32)
        prior = data.prior.astype(np.float32)
        self._blank = TextModel(self.inputs, zeros, prior, mean_row[: self.inputs.terms])
        self._penalties, self._stretch = self._search()

    def without(self, parts: Collection[int], near: Sequence[TextModel] = ()) -> TextModel:
        """`near` are models to start from. They must not have seen these parts either."""
        problem = self._problem(~np.isin(self.data.parts, list(parts)))
        penalties = self.inputs.penalties(self._penalties, self.inputs.relevance(problem))
        start = np.mean([model.weights for model in near or [self._blank]], axis=0) / self._stretch
        weights = problem.solve(penalties, start) * self._stretch
        return dataclasses.replace(self._blank, weights=weights)

    def each_without(
        self, parts: Iterable[Collection[int]], near: Iterable[Sequence[TextModel]]
    ) -> list[TextModel]:
        with ThreadPoolExecutor(min(CORES, _MOST_AT_ONCE)) as pool:
            return list(pool.map(self.without, parts, near))

    def _problem(self, is_chosen: npt.NDArray[np.bool_]) -> Problem:
        (chosen,) = np.nonzero(is_chosen)
        rows, objective = self._rows.take(chosen), self.data.objective
        return Problem(self.matrix[chosen], rows, objective, self._blank.prior)

    def _search(self) -> tuple[Penalties, float]:
        """Moves one penalty, and then the other, for as long as held-out rows gain by it.

        The penalty that ranks best leaves a model too unsure, so each is judged with the factor
        on its weights that suits it, which is the second result.
        """
        is_held_out = self.data.parts < max(1, 0.4 * (self.data.parts.max() + 1))
        problem, judge = self._problem(~is_held_out), self._problem(is_held_out)
        relevance, latest = self.inputs.relevance(problem), [self._blank.weights]

        @functools.cache
        def judged(moves: tuple[int, ...]) -> tuple[float, float]:
            latest[0] = problem.solve(self.inputs.penalties(_after(moves), relevance), latest[0])
            return _best_stretch(judge, judge.matrix @ latest[0])

        best = (0, 0)
        for move in ((-1, 0), (1, 0), (0, 1), (0, -1)):
            for _ in range(_MOST_MOVES):
                tried = (best[0] + move[0], best[1] + move[1])
                if judged(best)[0] * (1 - _LEAST_GAIN) <= judged(tried)[0]:
                    break
                best = tried
        return _after(best), judged(best)[1]


def _after(moves: Sequence[int]) -> Penalties:
    steps = zip(_FIRST, _FACTORS, moves, strict=True)
    return Penalties(*(first * factor**count for first, factor, count in steps))


def _best_stretch(judge: Problem, product: Floats) -> tuple[float, float]:
    """The least loss, and the factor that gives it."""
    found = optimize.minimize_scalar(
        lambda stretch: judge.loss(judge.prior + stretch * product),
        bounds=_STRETCHES,
        method="bounded",
        options={"xatol": 0.01},
    )
    return float(found.fun), float(found.x)
