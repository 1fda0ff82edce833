"""The rolling-origin backtest, which stands in for the runs that a new job has not had.

At each cutoff a cheap model learns from the earlier rows, and is scored on the next period.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from tidegate.columns import COLUMN_TYPES
from tidegate.columns.date import dates
from tidegate.columns.values import Values
from tidegate.config.series import BASE, SCALE
from tidegate.dataset import stored
from tidegate.dataset.stored import DatedRows
from tidegate.evaluation.backtest import periods
from tidegate.records.backtest import LEAST_ROWS, Period, Reading
from tidegate.records.dataset import SPLITS, Dataset, TypeName
from tidegate.spellings import DAY
from tidegate.targets.answers import Answers, Array, Floats, Labels

CUTOFFS = 8

_WEEK, _USUAL_ROWS = 7 * DAY, 300
# The first cutoff leaves about a third of the rows to learn from.
_LARGEST_SHARE = 1 / 14
_MOST_ROWS, _MOST_CELLS = 60_000, 3_000_000
_MOST_CELLS_FITTED, _MOST_CLASSES = 400_000, 10
_ROUNDS = 40
_TREES = {
    "num_leaves": 12,
    "learning_rate": 0.12,
    "min_data_in_leaf": 30,
    "lambda_l2": 10,
    "max_bin": 63,
    "feature_fraction": 0.6,
    "cat_l2": 50,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}


@dataclasses.dataclass(frozen=True)
class BacktestRows:
    """In order of time."""

    features: Floats
    categories: list[int]
    """Which of the features are codes."""
    actual: Array
    """As `Labels.encode` gives it."""
    times: Floats
    eval_from: float
    horizon: float = 0
    """How long after its time a row's label is known."""
    frame: tuple[Floats, Floats] | None = None
    """In a forecast: the origin and the unit in which each row's label is learnt."""

    @classmethod
    def of(
        cls, dataset: Dataset, columns: Mapping[str, Values], times: Floats, labels: Labels
    ) -> "BacktestRows":
        """The rows are those of all splits, or a sample that has the same share of each."""
        actual = labels.encode(columns[dataset.label])
        kept = np.flatnonzero(~np.isnan(times) & ((actual >= 0) | (actual.dtype.kind == "f")))
        kept = kept[np.argsort(times[kept], kind="stable")]
        made = [
            (feature, COLUMN_TYPES[column.type].has_levels)
            for column in dataset.columns
            for feature in _features(column.type, columns[column.name][kept])
        ] or [(np.zeros(len(kept)), False)]
        held_out = dataset.size("eval") / sum(map(dataset.size, SPLITS))
        first_held = min(round(len(times) * held_out), len(kept))
        return cls(
            np.column_stack([feature for feature, _ in made]).astype(np.float32),
            [index for index, (_, is_code) in enumerate(made) if is_code],
            actual[kept],
            times[kept],
            times[kept][-first_held] if first_held else math.inf,
            dataset.horizon,
            (columns[BASE][kept], columns[SCALE][kept]) if dataset.forecast else None,
        )

    @classmethod
    def read(cls, examples: str, labels: Labels) -> "BacktestRows":
        dataset = Dataset.load(examples)
        names = [c.name for c in dataset.columns if not COLUMN_TYPES[c.type].has_words]
        most = min(_MOST_ROWS, _MOST_CELLS // max(1, len(names)))
        rows = DatedRows.sampled(examples, SPLITS, names, most)
        read = tuple(column for column in dataset.columns if column.name in names)
        dataset = dataset.model_copy(update={"columns": read})
        return cls.of(dataset, rows.columns, rows.times, labels)

    def before(self, time: float) -> int:
        return int(self.times.searchsorted(time))


def _features(type_name: TypeName, values: Values) -> list[Array]:
    kind = COLUMN_TYPES[type_name]
    if kind.is_numeric:
        return [values]
    if kind.is_time:
        text = pa.array(values, pa.binary(), mask=values == b"").cast(pa.string())
        seconds = dates.seconds(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
        return [seconds, seconds % DAY, seconds // DAY % 7]
    return [stored.distinct(values)[1]]


class Rolling:
    def __init__(self, rows: BacktestRows, labels: Labels) -> None:
        self._rows, self._labels = rows, labels
        self._model = functools.cache(lambda learnt: _CheapModel(rows, learnt, labels.width))

    @functools.cached_property
    def _period_rows(self) -> int:
        """A week's, unless those are too few to measure, or too many to leave enough cutoffs."""
        times = self._rows.times
        recent = times[len(times) // 2 :]
        weekly = len(recent) * _WEEK / max(_WEEK, np.ptp(recent))
        return max(LEAST_ROWS, round(min(max(weekly, _USUAL_ROWS), len(times) * _LARGEST_SHARE)))

    @property
    def newest_from(self) -> float:
        """Where the rows begin that a first run treats as its new ones. Labels that are late
        are so for days, and a period that held only some of them would hide the rest."""
        times = self._rows.times
        start = min(times[-1] - 2 * _WEEK + 1, times[-min(self._period_rows, len(times))])
        if self._rows.horizon:
            # No label is late then. And snapshots overlap, so two are hardly surer than one.
            start = times[self._nearest_cut(max(0, len(times) - self._period_rows), len(times))]
        return float(max(start, self._rows.eval_from))

    def periods(self, until: float) -> list[Period]:
        """Of the rows before that time. With few rows or dates, there are fewer than `CUTOFFS`."""
        rows, cuts = self._rows, [self._rows.before(until)]
        # A date's rows stay together.
        while len(cuts) <= CUTOFFS and cuts[0] > self._period_rows:
            cuts.insert(0, self._nearest_cut(cuts[0] - self._period_rows, below=cuts[0]))
        held_out = len(rows.times) - rows.before(rows.eval_from)
        lag = max(1, round(held_out / self._period_rows) - 1)
        found = []
        for index, (start, end) in enumerate(itertools.pairwise(cuts)):
            if end - start < LEAST_ROWS or not (served := self._answers(start, start, end)):
                continue
            period = periods.measure(self._labels, served, rows.times[start:end])
            # The candidate that a run measures has not learnt the eval split, and a refit has.
            behind = cuts[index - lag] if index >= lag else start - lag * self._period_rows
            candidate = self._answers(behind, start, end)
            changes = periods.changes(self._labels, candidate, served) if candidate else {}
            found.append(period.model_copy(update={"source": "backtest", "changes": changes}))
        return found

    def since(self, time: float) -> Period | None:
        """Of all rows from that time on."""
        start, times = self._rows.before(time), self._rows.times
        if len(times) - start < LEAST_ROWS:
            return None
        answers = self._answers(start, start, len(times))
        return periods.measure(self._labels, answers, times[start:]) if answers else None

    def handicap(self, new_from: float) -> dict[str, Reading]:
        """What it costs, on the rows from that time on, not to have learnt the eval rows before."""
        rows = self._rows
        behind, start, end = rows.before(rows.eval_from), rows.before(new_from), len(rows.times)
        if behind >= start or end - start < LEAST_ROWS:
            return {}
        candidate, served = (self._answers(cut, start, end) for cut in (behind, start))
        return periods.changes(self._labels, candidate, served) if candidate and served else {}

    def _nearest_cut(self, row: int, below: int) -> int:
        times = self._rows.times
        sides = (int(times.searchsorted(times[row], side)) for side in ("left", "right"))
        return min((cut for cut in sides if cut < below), key=lambda cut: abs(cut - row))

    def _answers(self, cut: int, start: int, end: int) -> Answers | None:
        """For some rows, of a model that has learnt what was known at the row `cut`."""
        rows = self._rows
        learnt = rows.before(rows.times[max(cut, 0)])
        if rows.horizon:
            learnt = int(rows.times.searchsorted(rows.times[learnt] - rows.horizon, "right"))
        if learnt < max(LEAST_ROWS, len(rows.times) * _LARGEST_SHARE):
            return None
        outputs = self._model(learnt).predict(rows.features[start:end])
        if rows.frame:
            outputs = rows.frame[0][start:end] + rows.frame[1][start:end] * outputs
        answers: Answers = self._labels.plain_answers(rows.actual[start:end], outputs)
        return answers


class _CheapModel:
    """A few small trees. Of many classes it tells the commonest apart, and gives the rest their
    shares of what is left."""

    def __init__(self, rows: BacktestRows, learnt: int, width: int) -> None:
        import lightgbm

        actual, self._shares, outputs = rows.actual[:learnt], None, 1
        objective: dict[str, str | int] = {"objective": "regression"}
        if rows.frame:
            actual = (actual - rows.frame[0][:learnt]) / rows.frame[1][:learnt]
            objective = {"objective": "huber"}
        if actual.dtype.kind == "i":
            counts = np.bincount(actual, minlength=width) + 0.5
            self._group = np.minimum((-counts).argsort(kind="stable").argsort(), _MOST_CLASSES - 1)
            self._shares = counts / np.bincount(self._group, counts)[self._group]
            actual, groups = self._group[actual], min(width, _MOST_CLASSES)
            objective = {"objective": "binary"}
            if groups > 2:
                objective, outputs = {"objective": "multiclass", "num_class": groups}, groups
        most = max(2000, _MOST_CELLS_FITTED // (outputs * max(20, rows.features.shape[1])))
        chosen = slice(None, None, math.ceil(learnt / most))
        data = lightgbm.Dataset(
            rows.features[:learnt][chosen], actual[chosen], categorical_feature=rows.categories
        )
        self._booster = lightgbm.train(_TREES | objective, data, _ROUNDS)

    def predict(self, features: Floats) -> Floats:
        outputs = np.asarray(self._booster.predict(features, num_threads=1))
        if self._shares is None:
            return outputs
        outputs = np.column_stack([1 - outputs, outputs]) if outputs.ndim == 1 else outputs
        probabilities: Floats = outputs[:, self._group] * self._shares
        return probabilities
