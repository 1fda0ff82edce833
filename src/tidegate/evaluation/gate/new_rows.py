"""Judges the rows that have come since the last run, and adds their period to the record.

They lie in the eval split. No measured model has learnt from them, so no comparison can show what
they would do to the refit. What shows it is how the served model fares on them.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tidegate.checks.usual import CONFIDENCE
from tidegate.config.gate import Gate
from tidegate.evaluation.backtest import periods
from tidegate.evaluation.backtest.rolling import BacktestRows, Rolling
from tidegate.evaluation.gate.comparison import Served, fair_rows
from tidegate.records.backtest import LEAST_ROWS, Backtest, Period, Reading
from tidegate.records.evaluation import SKIP_FLAG, Check
from tidegate.targets.answers import Answers, Floats, Labels, Mask
from tidegate.wording import figure, percent, quote

ENOUGH_PERIODS = 6
# Late labels make a level fall. It must break two limits at once, so each can be closer.
_FALL = 0.96
_ENOUGH_ROWS = 100


@dataclasses.dataclass(frozen=True)
class Timeline:
    """What the gate knows of earlier runs, and of when today's rows are from."""

    record: Backtest = dataclasses.field(default_factory=Backtest)
    data_digest: str = ""
    times: Floats | None = None
    """Of the eval examples, if the newest rows were held out."""
    rows: Callable[[], BacktestRows] | None = None
    """Reads today's data for a backtest."""
    revised: Sequence[Period] = ()
    """The periods that were kept back, and whose labels have changed since."""
    accept: bool = False
    unseen: Mask | None = None
    """The examples to judge, if not those on which the models are compared."""


@dataclasses.dataclass(frozen=True)
class NewRows:
    record: Backtest
    """Of the periods before them."""
    period: Period | None = None
    """None if they are too few to judge. They then count towards the next run's."""
    checks: tuple[Check, ...] = ()
    warnings: tuple[str, ...] = ()


def rows_to_judge(gate: Gate, labels: Labels, candidate: Answers, unseen: Mask) -> Mask:
    """New rows may be no use to the comparison: fewer than a high `min_examples`, or all of one
    class, which has no AUC. That is just how late labels look, and the refit learns from them."""
    fewest = min(gate.min_examples or LEAST_ROWS, _ENOUGH_ROWS)
    plain = gate.model_copy(update={"metric": labels.loss, "min_examples": fewest})
    return fair_rows(plain, labels, candidate, unseen)


def judge(
    timeline: Timeline, labels: Labels, candidate: Answers, in_service: Served | None
) -> NewRows:
    record, times = timeline.record, timeline.times
    served, fair = (in_service.answers, in_service.fair) if in_service else (None, None)
    if times is None:
        undated = record.only(lambda period: period.last is None)
        if served is None or (fair is not None and not fair.any()):
            return NewRows(undated)
        unseen = served if fair is None else served.take(np.flatnonzero(fair))
        return NewRows(undated, periods.measure(labels, unseen))

    record = record.only(lambda period: period.end <= float(np.nanmax(times)))
    is_new = times > (record.periods[-1].end if record.periods else -math.inf)
    for last in record.periods[-1:]:
        if last.kept_back and not last.is_followed_by(np.count_nonzero(is_new)):
            # A second try is of the same rows. Sound ones before them would hide the fault.
            record = record.model_copy(update={"periods": record.periods[:-1]})
            is_new = times >= last.start
    if (to_judge := fair if timeline.unseen is None else timeline.unseen) is not None:
        is_new &= to_judge
    new = np.flatnonzero(is_new)
    period = None
    if len(new) >= LEAST_ROWS:
        # How the served model takes a change that was meant is no guide to later periods.
        answers = served if served and not timeline.accept else candidate
        period = periods.measure(labels, answers.take(new), times[new])

    if len(record.usual) < ENOUGH_PERIODS and timeline.rows:
        rolling = Rolling(rows := timeline.rows(), labels)
        gap = _Gap.between(labels, candidate, rolling.since(rows.eval_from))
        if not (record.periods or served):
            # The candidate is a whole eval split behind the newest rows, and would look worse.
            period = gap.closed(newest) if (newest := rolling.since(rolling.newest_from)) else None
        first = next(iter(record.periods), period)
        own = {"data_digest": timeline.data_digest}
        found = rolling.periods(first.start if first else math.inf)
        earlier = [gap.closed(each).model_copy(update=own) for each in found]
        record = Backtest(label=record.label).including([*earlier, *record.periods])
    return _verdict(timeline, record, period) if period else NewRows(record)


def lead_of(served: Served, timeline: Timeline, labels: Labels) -> dict[str, Reading]:
    """After a real change, a served refit has learnt it and the measured candidate has not. Two
    cheap models show how much of a loss that explains. Broken older rows would harm both alike."""
    fair, times = served.fair, timeline.times
    if not (served.is_routine and timeline.rows) or times is None or fair is None or not fair.any():
        return {}
    return Rolling(timeline.rows(), labels).handicap(float(np.nanmin(times[fair])))


@dataclasses.dataclass(frozen=True)
class _Gap:
    """How much better the job's own model is than the backtest's, on the eval split."""

    loss_ratio: float = 1
    ranking: float = 0

    @classmethod
    def between(cls, labels: Labels, candidate: Answers, cheap: Period | None) -> "_Gap":
        own = periods.measure(labels, candidate)
        if not (cheap and cheap.loss.value and cheap.ranking and own.ranking):
            return cls()
        return cls(own.loss.value / cheap.loss.value, own.ranking.value - cheap.ranking.value)

    def closed(self, period: Period) -> Period:
        loss, ranking = period.loss, period.ranking
        loss = Reading(value=loss.value * self.loss_ratio, noise=loss.noise * self.loss_ratio)
        if ranking:
            ranking = Reading(value=min(1, ranking.value + self.ranking), noise=ranking.noise)
        return period.model_copy(update={"loss": loss, "ranking": ranking, "source": "backtest"})


def _verdict(timeline: Timeline, record: Backtest, period: Period) -> NewRows:
    last = record.periods[-1] if record.periods and record.periods[-1].kept_back else None
    record = record.only(lambda each: each not in timeline.revised)
    found = dict(_unusual(record.usual, period))
    rows = f"the {period.rows:,} new rows ({period.dates})"
    if not found:
        usual = f"The labels of {rows} are like those of the last {len(record.usual)} periods."
        known = periods.usual_ranking(record.usual, period) is not None
        return NewRows(record, period, (_check(True, usual),) if known else ())

    sentences = [f"In {rows}, {clause}" for clause in found.values()]
    if timeline.accept:
        return NewRows(record, period, warnings=tuple(f"Accepted: {each}" for each in sentences))
    if last and last not in timeline.revised and found.keys() & dict(_unusual(record.usual, last)):
        cleared = last.model_copy(update={"kept_back": False})
        warning = (
            f"{sentences[0]} So it was in the period before ({last.dates}), whose labels have not "
            "changed since, so the change is taken to be real."
        )
        return NewRows(record.including([cleared]), period, warnings=(warning,))

    if last in timeline.revised:
        sentences[-1] += (
            " The labels of the period before have changed since the last run, so they do arrive "
            "late. Leave the newest rows out, or their labels empty (data.unlabelled: skip)."
        )
    else:
        sentences[-1] += (
            " If the next period is the same, its run goes through. To release now, pass "
            f"{SKIP_FLAG}."
        )
    checks = tuple(_check(False, sentence) for sentence in sentences)
    return NewRows(record, period.model_copy(update={"kept_back": True}), checks)


def _check(passed: bool, sentence: str) -> Check:
    return Check(kind="new_rows", passed=passed, sentence=sentence)


def _unusual(earlier: Sequence[Period], period: Period) -> Iterator[tuple[str, str]]:
    """What kind of thing is unusual, and a clause on it."""
    falls, rises = (periods.usual_levels(earlier, period, each) for each in (_FALL, CONFIDENCE))
    for (name, level, *low), (_, _, *high) in zip(falls, rises, strict=True):
        readings = level.height.value, level.surprise.value
        is_low = all(value < usual.low for value, usual in zip(readings, low, strict=True))
        if not (is_low or all(v > usual.high for v, usual in zip(readings, high, strict=True))):
            continue
        shown = percent if level.is_rate else figure
        what = f"the share of {quote(name)}" if level.is_rate else "the mean label"
        least, most = (shown(level.unscaled(end)) for end in (low[0].low, high[0].high))
        cause = "late, or wrong" if is_low else "late or wrong, or this may be a real peak"
        clause = (
            f"{what} is {shown(level.actual.value)}, where the model expected "
            f"{shown(level.expected)} and {least} to {most} is usual. Labels may be {cause}."
        )
        yield f"{name} {is_low}", clause
    usual = periods.usual_ranking(earlier, period)
    # How the backtest's model ranks is no reason to refuse the job's own.
    if usual and period.ranking and period.ranking.value < usual.low and period.source == "run":
        clause = (
            f"the label no longer follows from the columns as it did: AUC is "
            f"{period.ranking.value:.3f}, where {usual.centre:.3f} is usual and under "
            f"{usual.low:.3f} is rare. Labels may be noisy, or columns joined to the wrong rows."
        )
        yield "ranking", clause
