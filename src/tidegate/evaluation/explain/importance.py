"""Permutation importance: what a metric loses when a column is shuffled in a sample of eval."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
import numpy.typing as npt

from tidegate.columns.values import Values
from tidegate.dataset.stored import StoredSplit
from tidegate.evaluation.explain import CannotExplainError
from tidegate.records.explanation import Importance, Loss
from tidegate.records.metrics import METRICS
from tidegate.scoring import Columns, Rows, Scorer, length, take
from tidegate.targets import target_of
from tidegate.targets.answers import Answers, Estimate, Labels

# Of a larger split, only some shards are read.
_ENOUGH_TO_READ, _FEWEST_SHARDS = 100_000, 8
_MOST_BOOST = 32
# These bound the cost. They count rows, since a clock would make the result depend on the machine.
_ROWS_TO_SCORE, _FEWEST_EXAMPLES, _MOST_EXAMPLES = 26_000, 1000, 5000
MOST_ALONE = 50
_ROWS_TO_SCREEN, _FEWEST_SCREENED, _MOST_SCREENED = 20_000, 4, 50
_MOST_SHUFFLES = 10
_ROWS_AT_ONCE = 2048


@dataclasses.dataclass(frozen=True)
class Sample:
    """In random order, and with more than their share of any rare class."""

    columns: Columns
    weights: Rows
    """How many times each example counts, which gives the classes their shares back."""

    @functools.cached_property
    def population(self) -> Rows:
        """Each example's index, as many times as it counts."""
        return np.repeat(np.arange(len(self)), self.weights)

    def __len__(self) -> int:
        return len(self.weights)


def draw_sample(split: StoredSplit, wanted: Collection[str], size: int) -> Sample:
    """About `size` examples, the same ones each time."""
    step = min(split.dataset.size("eval") // _ENOUGH_TO_READ, len(split.shards) // _FEWEST_SHARDS)
    paths, label = split.shards[:: max(1, step)], split.dataset.label

    def batches(names: Collection[str]) -> Iterator[Columns]:
        return (batch for path in paths for batch in split.read(path, names, 1))

    labels = np.concatenate([batch[label] for batch in batches([label])])
    rows, weights = stratified_rows(target_of(split.dataset).strata(labels), size)

    parts, start = [], 0
    for batch in batches({*split.label_columns, *wanted}):
        end = start + length(batch)
        parts.append(take(batch, np.sort(rows[(start <= rows) & (rows < end)]) - start))
        start = end
    places = np.argsort(np.argsort(rows))
    columns = {name: np.concatenate([part[name] for part in parts])[places] for name in parts[0]}
    return Sample(columns | {label: split.actual(columns)}, weights)


def stratified_rows(classes: Values, size: int) -> tuple[Rows, Rows]:
    """Rows, and their weights. A class's rate is doubled until it has enough to measure by."""
    _, numbers, counts = np.unique(classes, return_inverse=True, return_counts=True)
    rate, enough = min(1, size / len(classes)), size / (2 * len(counts))
    wished = np.minimum(enough / (counts * rate), 1 / rate).clip(1, _MOST_BOOST)
    boosts = 2 ** np.log2(wished).astype(np.intp)

    random = np.random.default_rng(0)
    order = random.permutation(len(classes))
    by_class = np.split(order[np.argsort(numbers[order], kind="stable")], counts.cumsum()[:-1])
    quotas = np.ceil(counts * rate * boosts).astype(np.intp)
    taken = [rows[:quota] for rows, quota in zip(by_class, quotas, strict=True)]
    rows = random.permutation(np.concatenate(taken))
    return rows, boosts.max() // boosts[numbers[rows]]


def sample_size(columns: int) -> int:
    return int(np.clip(_ROWS_TO_SCORE // columns, _FEWEST_EXAMPLES, _MOST_EXAMPLES))


def measure(
    model: Scorer, sample: Sample, label: str, labels: Labels, metric: str
) -> tuple[Importance, list[str]]:
    """Also gives the columns in the order in which they are worth a closer look."""

    def mark(columns: Columns) -> Answers:
        parts = [
            labels.mark(scores, batch[label], model.manifest)
            for batch, scores in model.score_in_batches(columns)
        ]
        if not (answers := parts[0].join(parts)).finite.all():
            raise CannotExplainError("the model's answers are not all finite")
        return answers

    moved = _movements(model, sample)
    ranked = sorted(moved, key=lambda name: -moved[name])
    alone, rest = ranked[:MOST_ALONE], {name: moved[name] for name in ranked[MOST_ALONE:]}
    # A small eval split is shuffled several times over.
    shuffles = int(np.clip(sample_size(len(moved)) // len(sample), 1, _MOST_SHUFFLES))
    shuffler = _Shuffler(mark, sample, labels, metric, shuffles)
    losses = {name: shuffler.loss([name]) for name in alone}
    total = sum(rest.values()) or 1
    found = Importance(
        metric=metric,
        rows=len(sample),
        columns=dict(sorted(losses.items(), key=lambda item: -item[1].value)),
        rest=shuffler.loss(rest) if rest else None,
        shares={name: movement / total for name, movement in rest.items()},
    )
    # Accuracy on a rare class may hardly feel any column, and its order is then one of noise.
    sure = [name for name, loss in found.columns.items() if loss.interval[0] > 0]
    return found, list(dict.fromkeys([*sure, *ranked]))


class _Shuffler:
    def __init__(
        self,
        mark: Callable[[Columns], Answers],
        sample: Sample,
        labels: Labels,
        metric: str,
        shuffles: int,
    ) -> None:
        self._mark, self._sample, self._labels = mark, sample, labels
        self._metric_name, self._metric = metric, METRICS[metric]
        self._donors = [_donors(sample, seed) for seed in range(shuffles)]
        self._answers = mark(sample.columns)
        self._before = self._estimate([self._answers])

    def loss(self, names: Collection[str]) -> Loss:
        """Paired example by example, like the gate's comparison of two models."""
        before = self._before
        after = self._estimate([self._shuffled(names, donors) for donors in self._donors])
        if after.value == before.value and (after.influence == before.influence).all():
            return Loss(value=0, interval=(0, 0))
        change = after.minus(before) if self._metric.less_is_better else before.minus(after)
        return Loss(value=change.value, interval=change.interval)

    def _shuffled(self, names: Collection[str], donors: Rows) -> Answers:
        """Only the examples that the shuffle changes are scored again."""
        columns, size = self._sample.columns, len(self._sample)
        shuffled = {name: columns[name][donors] for name in names}
        differences = [_differ(columns[name], shuffled[name]) for name in names]
        if not len(changed := np.flatnonzero(np.any(differences, axis=0))):
            return self._answers
        anew = self._mark(take({**columns, **shuffled}, changed))
        rows = np.arange(size)
        rows[changed] = size + np.arange(len(changed))
        # A shuffle changes what the model is told, and not what its mistakes cost.
        return anew.join([self._answers, anew]).take(rows).with_costs_of(self._answers)

    def _estimate(self, each_shuffle: Sequence[Answers]) -> Estimate:
        """Their mean, with one influence for an example however many times it counts."""
        population, estimates = self._sample.population, []
        for answers in each_shuffle:
            if not (estimate := self._labels.estimate(self._metric_name, answers.take(population))):
                raise CannotExplainError(f"{self._metric.title} is not defined on a sample")
            estimates.append(estimate)
        # From the first, so that equal estimates have exactly that as their mean.
        first = estimates[0]
        value = first.value + np.mean([each.value - first.value for each in estimates])
        spread = np.mean([each.influence - first.influence for each in estimates], axis=0)
        influence = np.bincount(population, first.influence + spread)
        return dataclasses.replace(first, value=float(value), influence=influence)


def _donors(sample: Sample, seed: int) -> Rows:
    """For each example, the one whose value it gets."""
    return np.random.default_rng(seed).permutation(sample.population)[: len(sample)]


def _movements(model: Scorer, sample: Sample) -> dict[str, float]:
    """How far each column's shuffle moves the answer. Unlike a metric, a few rows show that."""
    names = list(model.manifest.tensors)
    most = int(np.clip(_ROWS_TO_SCREEN // len(names), _FEWEST_SCREENED, _MOST_SCREENED))
    columns, donors = sample.columns, _donors(sample, seed=0)
    _, before = model.explained_outputs(columns)
    changed = {n: np.flatnonzero(_differ(columns[n], columns[n][donors])) for n in names}
    moved, waiting = dict.fromkeys(names, 0.0), (name for name in names if len(changed[name]))
    while group := list(itertools.islice(waiting, _ROWS_AT_ONCE // most)):
        # The heads of these lists are rows that do change, so a rare flag is not overlooked.
        rows = np.concatenate([np.resize(changed[name], most) for name in group])
        batch = take(columns, rows)
        for start, name in zip(range(0, len(rows), most), group, strict=True):
            own = slice(start, start + most)
            batch[name][own] = columns[name][donors[rows[own]]]
        distances = np.nan_to_num(abs(model.explained_outputs(batch)[1] - before[rows])).sum(axis=1)
        for name, distance in zip(group, distances.reshape(-1, most).mean(axis=1), strict=True):
            moved[name] = float(distance) * len(changed[name])
    return moved


def _differ(one: Values, other: Values) -> npt.NDArray[np.bool_]:
    """For each row. Two missing numbers are the same."""
    return np.asarray((one != other) & ((one == one) | (other == other)))
