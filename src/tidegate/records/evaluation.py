"""What the gate measured and decided. Reading it takes neither TensorFlow nor NumPy."""

import statistics
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import ConfigDict, Field

from tidegate.records.backtest import Backtest
from tidegate.records.base import Record, Value
from tidegate.records.forecast import Forecasts

SKIP_FLAG = "--skip-comparison"

Interval = tuple[float, float]
SplitKind = Literal["random", "date", "group"]
"""How the eval examples were set apart from the others."""


class _OfBothModels(Value):
    """Stored JSON, and programs written against the release, call the served model `incumbent`."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("served", "incumbent"),
        populate_by_name=True,
        serialize_by_alias=True,
    )

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("incumbent"):
                return getattr(self, name.replace("incumbent", "served"))
            return super().__getattr__(name)


class Difference(Value):
    """The candidate less the served model, on the same examples."""

    value: float
    interval: Interval


class Check(Value):
    kind: Literal[
        "size", "output", "floor", "guess", "new_rows", "comparison", "leak", "slice", "gap"
    ]
    passed: bool
    sentence: str
    metric: str | None = None
    value: float | None = None
    threshold: float | None = None
    """The worst value that passes; for `guess`, the value to beat."""
    slice: tuple[tuple[str, str], ...] = ()
    """(column, value) pairs."""
    by: tuple[str, ...] = ()
    """For `gap`: the columns of the slices that it lies between."""


class Slice(_OfBothModels):
    values: tuple[str, ...]
    size: int
    metrics: dict[str, float]
    interval: Interval
    """Of the target's first metric."""
    compared: int = 0
    served: dict[str, float] | None = None
    """On the examples that were compared."""
    differences: dict[str, float] = {}
    """The candidate less the served model, on the same."""
    tendencies: dict[str, float] = {}
    noise: dict[str, float] = {}
    """The standard error of each figure."""

    @property
    def figures(self) -> dict[str, float]:
        return self.metrics | self.tendencies


class SliceTable(Value):
    """The slices of one entry in `gate.slices`."""

    columns: tuple[str, ...]
    slices: tuple[Slice, ...]
    min_size: int
    unlisted: int = 0
    """How many more slices there are, all below `min_size`."""

    def key(self, part: Slice) -> tuple[tuple[str, str], ...]:
        return tuple(zip(self.columns, part.values, strict=True))

    @property
    def large(self) -> list[Slice]:
        """The slices that limits apply to."""
        return [part for part in self.slices if part.size >= self.min_size]

    def ranked(self, figure: str) -> list[Slice]:
        """The large slices that define a figure, from its lowest value to its highest."""
        having = (part for part in self.large if figure in part.figures)
        return sorted(having, key=lambda part: part.figures[figure])

    def gap(self, figure: str) -> float | None:
        values = [part.figures[figure] for part in self.ranked(figure)]
        return values[-1] - values[0] if len(values) > 1 else None


class ClassScore(_OfBothModels):
    name: str
    size: int
    precision: float | None
    """None if the class is never predicted."""
    recall: float
    f1: float
    served_recall: float | None = None


class Confusion(Value):
    """Of all classes where they are few, and otherwise of those most often confused."""

    classes: tuple[str, ...]
    counts: tuple[tuple[int, ...], ...]
    """A row for each actual class, a column for each predicted one."""
    totals: tuple[int, ...]
    """Each row's examples, with those predicted as a class that is not shown."""
    complete: bool
    commonest: tuple[tuple[str, str, int], ...]
    """(actual, predicted, count) of the commonest mistakes, over all classes."""


class Curves(Value):
    roc: tuple[tuple[float, float], ...] = ()
    """(false, true) positive rates. For many classes, the mean of each against the rest."""
    calibration: tuple[tuple[float, float, int], ...] = ()
    """(mean probability, observed rate, examples) for each tenth of the probability scale."""
    precision_recall: tuple[tuple[float, float], ...] = ()
    """(recall, precision) of the positive class."""


class OperatingPoint(Value):
    """What comes of predicting the positive class from one probability up."""

    threshold: float | None
    """None for the model's own answers."""
    selected: int
    recall: float
    precision: float | None
    """None if nothing is selected."""
    interval: Interval | None
    """Of the precision."""

    @property
    def f1(self) -> float:
        return statistics.harmonic_mean([self.precision or 0, self.recall])


class RuleCost(Value):
    """What one way of deciding loses on the eval examples."""

    rule: str
    selected: int
    false_positives: float
    """Their cost, as a mean over all rows. So is the next."""
    false_negatives: float

    @property
    def cost(self) -> float:
        return self.false_positives + self.false_negatives


class Band(Value):
    """Examples whose predictions are neighbours, from `least` to `most`."""

    least: float
    most: float
    size: int
    predicted: float
    """A mean, as are the next four."""
    actual: float
    mae: float
    width: float
    """Of their intervals."""
    coverage: float
    interval: Interval
    """Of the coverage."""


class Residuals(Value):
    points: tuple[tuple[float, float, bool], ...]
    """(predicted, actual, covered) of some examples, evenly spaced in the order of prediction."""
    reach: float
    bars: tuple[int, ...]
    """How many errors lie in each equal step from -`reach` to `reach`. A few lie beyond."""
    bands: tuple[Band, ...]


class Mistake(Value):
    actual: str
    predicted: str
    confidence: float = 0
    """Of a predicted class."""
    miss: float = 0
    """In a regression, the prediction less the actual value."""
    interval: Interval | None = None
    """A regression's prediction interval."""
    values: dict[str, str] = {}
    """The example's columns, or an image's file."""
    thumbnail: str | None = None
    """A small JPEG, in base64."""
    payload: bytes | None = Field(default=None, exclude=True, repr=False)
    """The image as it was given. It is not stored."""

    @property
    def severity(self) -> float:
        return abs(self.miss) or self.confidence


class Standing(Record):
    """What a version carries for the gate that judges its successor."""

    FILE: ClassVar[str] = "assets.extra/standing.json"

    metrics: dict[str, float]
    """At release, on examples that the measured model had not learnt from."""
    ranking: float | None = None
    """`Labels.ranking`, on the same."""
    split: SplitKind = "random"


class Evaluation(Record, _OfBothModels):
    FILE: ClassVar[str] = "evaluation.json"

    passed: bool
    reasons: tuple[str, ...] = ()
    """Why the model was refused."""
    warnings: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()

    size: int = 0
    """How many eval examples were scored."""
    split: SplitKind = "random"
    metric: str = "accuracy"
    """The one that the comparison is about."""
    positive: str | None = None
    """The class that precision, recall and F1 are about. Without one they are macro averages."""
    metrics: dict[str, float]
    """The candidate's. A metric that this eval data does not define is left out."""
    intervals: dict[str, Interval] = {}
    """At 95%, like every interval here."""
    compared: int = 0
    """On how many eval examples the two models were compared: those that neither learnt from."""
    served: dict[str, float] | None = None
    """The metrics of the served model on those examples."""
    differences: dict[str, Difference] = {}
    ranking: float | None = None
    """The candidate's `Labels.ranking`."""
    backtest: Backtest = Field(default=Backtest(), exclude=True, repr=False)
    """With this run's period. It has a file of its own."""

    slices: tuple[SliceTable, ...] = ()
    classes: tuple[ClassScore, ...] = ()
    confusion: Confusion | None = None
    curves_class: str | None = None
    """The class that the curves are about, where there are two."""
    curves: Curves = Curves()
    served_curves: Curves | None = None
    operating_points: tuple[OperatingPoint, ...] = ()
    rule_costs: tuple[RuleCost, ...] = ()
    """Where there are costs. The candidate's come first."""
    residuals: Residuals | None = None
    forecasts: Forecasts | None = None
    mistakes: tuple[Mistake, ...] = ()
    """The worst first."""

    @property
    def difference(self) -> Difference | None:
        return self.differences.get(self.metric)
