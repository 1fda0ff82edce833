"""The served model's quality, measured or estimated, against its limits and its release."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import NormalDist

from tidegate.config.gate import Gate, limits
from tidegate.evaluation.backtest import periods
from tidegate.evaluation.gate import comparison, verdict
from tidegate.records.backtest import Period
from tidegate.records.evaluation import Check, Interval, Slice, SliceTable
from tidegate.records.metrics import METRICS
from tidegate.records.monitoring import Reference
from tidegate.targets.answers import Answers, Labels
from tidegate.wording import apart, exceeds, figure

FEWEST_ROWS = 30
"""With fewer, even an interval means little."""
_ENOUGH_ROWS = 100
# For each comparison. It is made again every day or week, so 5% would soon be ignored.
_FALSE_ALARM_RATE = 0.01


@dataclasses.dataclass(frozen=True)
class Quality:
    values: dict[str, float]
    intervals: dict[str, Interval]
    """At 95%, for the sampling of these rows."""
    rows: int
    is_estimate: bool = False
    period: Period | None = None
    """The same rows, as the backtest measures them."""
    loss: str = ""
    """The metric that is that period's loss."""

    @classmethod
    def measured(cls, answers: Answers, labels: Labels) -> "Quality":
        found = cls({}, {}, len(answers), period=periods.measure(labels, answers), loss=labels.loss)
        for name, estimate in labels.estimate_each(answers):
            found.values[name], found.intervals[name] = estimate.value, estimate.interval()
        return found

    @classmethod
    def estimated(
        cls, drawn: Answers, labels: Labels, rows: int, names: Iterable[str]
    ) -> "Quality":
        """From labels that were drawn for these rows. More draws than rows add no certainty."""
        found, each = cls({}, {}, rows, is_estimate=True), max(1, len(drawn) / rows)
        for name in names:
            if estimate := labels.estimate(name, drawn):
                influence, support = (
                    estimate.influence * each**0.5,
                    math.ceil(estimate.support / each),
                )
                of_rows = dataclasses.replace(estimate, influence=influence, support=support)
                found.values[name], found.intervals[name] = estimate.value, of_rows.interval()
        return found

    def is_enough(self, gate: Gate) -> bool:
        return self.rows >= max(gate.min_examples or 0, _ENOUGH_ROWS)

    def widened_intervals(self, release: Reference) -> dict[str, Interval]:
        """An estimate's intervals, widened by those of the release, on which it was calibrated."""
        widened = {}
        for name, value in self.values.items():
            (low, high), (least, most) = self.intervals[name], release.intervals.get(name, (0, 0))
            margin, top = (most - least) / 2, math.inf if METRICS[name].less_is_better else 1
            widened[name] = (
                max(0, value - math.hypot(value - low, margin)),
                min(top, value + math.hypot(high - value, margin)),
            )
        return widened


def against_limits(gate: Gate, quality: Quality) -> Iterator[Check]:
    """On few rows, a limit counts as missed only if the whole interval misses it."""
    known = dict.fromkeys((metric for _, metric, _ in limits(gate)), math.nan) | quality.values
    for check in verdict.check_limits(gate, known):
        assert check.metric and check.threshold is not None
        if check.metric not in quality.values:
            continue
        low, high = quality.intervals[check.metric]
        if check.passed or quality.is_enough(gate) or not low <= check.threshold <= high:
            sentence = check.sentence.replace(" is ", _verb(quality), 1)
            yield check.model_copy(update={"sentence": sentence})


def against_release(
    gate: Gate, quality: Quality, release: Reference, names: Iterable[str], between: float = 0
) -> Iterator[Check]:
    """`between` is the periods' `overdispersion`."""
    for name in names:
        if name in quality.values and name in release.metrics:
            now = quality.values[name], quality.intervals[name]
            then = release.metrics[name], release.intervals.get(name)
            yield _compared(
                gate, name, now, then, _verb(quality), _FALSE_ALARM_RATE, between * quality.rows
            )


def slices_against_release(
    gate: Gate, tables: Sequence[SliceTable], release: Reference, metric: str, between: float
) -> Iterator[Check]:
    """The slices that are worse than at release. `metric` is the one with an interval on each."""

    def large(tables: Sequence[SliceTable]) -> dict[tuple[tuple[str, str], ...], Slice]:
        parts = ((table, part) for table in tables for part in table.slices)
        return {t.key(part): part for t, part in parts if part.size >= max(t.min_size, FEWEST_ROWS)}

    old = large(release.slices)
    pairs = {key: (part, old[key]) for key, part in large(tables).items() if key in old}
    for key, (part, before) in pairs.items():
        where = " and ".join(f'{column} is "{value}"' for column, value in key)
        now, then = ((side.metrics[metric], side.interval) for side in (part, before))
        verb = f" where {where} ({part.size:,} rows) is "
        check = _compared(
            gate, metric, now, then, verb, _FALSE_ALARM_RATE / len(pairs), between * part.size
        )
        if not check.passed:
            yield check.model_copy(update={"kind": "slice", "slice": key})


def _compared(
    gate: Gate,
    name: str,
    now: tuple[float, Interval],
    then: tuple[float, Interval | None],
    verb: str,
    false_alarms: float,
    between: float,
) -> Check:
    """Each score is on rows of its own, so chance moves both: by the side of each one's interval
    that faces the other (Newcombe's method). Each is of a period of its own too, which adds
    `between` times today's sampling variance."""
    metric, (value, interval), (released, earlier) = METRICS[name], now, then
    better, worse = (0, 1) if metric.less_is_better else (1, 0)
    reach = abs(interval[better] - value)
    of_periods = reach * math.sqrt(2 * between)
    reach = math.hypot(reach, abs(earlier[worse] - released) if earlier else reach, of_periods)
    chance = reach * NormalDist().inv_cdf(1 - false_alarms) / NormalDist().inv_cdf(0.975)
    allowed = comparison.allowed_drop(gate, name, released)
    drop, (shown, released_shown) = metric.drop(value, released), apart(value, released)
    passed = not exceeds(drop, max(chance, allowed))
    sentence = f"{metric.title}{verb}{shown}, against {released_shown} at release"
    if drop > 0:
        cause = "chance explains" if chance > allowed else "gate.max_regression allows"
        most = f"the {figure(max(chance, allowed), released)} that {cause}"
        relation = "within" if passed else "more than"
        sentence += f": worse by {figure(drop, released)}, {relation} {most}"
    return Check(kind="comparison", passed=passed, sentence=f"{sentence}.", metric=name)


def _verb(quality: Quality) -> str:
    return " is estimated at " if quality.is_estimate else " is "
