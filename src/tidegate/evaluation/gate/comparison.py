"""The candidate against the served model: on which examples, and what counts as worse."""

import dataclasses
import math
from statistics import NormalDist

import numpy as np

from tidegate.config.gate import Gate
from tidegate.evaluation.slices import Mask
from tidegate.records.evaluation import Check, Difference, Shortfall, SplitKind, Standing
from tidegate.records.metrics import METRICS
from tidegate.targets.answers import Answers, Estimate, Labels
from tidegate.wording import apart, exceeds, extra_digits, figure, plain, signed

_FEWEST_COMPARED = 30
# With more of the eval examples new than this, the served model has not learnt their days.
_MOSTLY_NEW = 0.9
_LEAST_SHARE_OF_LEAD = 1 / 3


@dataclasses.dataclass(frozen=True)
class Comparison:
    checks: tuple[Check, ...] = ()
    shortfall: Shortfall | None = None
    """The candidate's, for its successor's gate."""
    warnings: tuple[str, ...] = ()
    answers: Answers | None = None
    """The served model's, on the examples that were compared. So are the next two."""
    scores: dict[str, float] = dataclasses.field(default_factory=dict)
    differences: dict[str, Difference] = dataclasses.field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def fair_rows(gate: Gate, labels: Labels, candidate: Answers, unseen: Mask) -> Mask:
    """The examples that are new to both models, or none if those are too few to judge by."""
    fewest = min(gate.min_examples or _FEWEST_COMPARED, len(candidate) / 2)
    rows = np.flatnonzero(unseen)
    if len(rows) >= fewest and labels.estimate(gate.metric, candidate.take(rows)):
        return unseen
    return np.zeros_like(unseen)


def compare(
    gate: Gate,
    labels: Labels,
    candidate: Answers,
    served: Answers,
    fair: Mask | None,
    standing: Standing | None,
    split: SplitKind,
) -> Comparison:
    where, too_few = "", fair is not None and not fair.any()
    if fair is not None and not (too_few or fair.all()):
        candidate, served = candidate.take(np.flatnonzero(fair)), served.take(np.flatnonzero(fair))
        where = f" on the {len(served):,} eval examples that neither learnt from"

    scores, differences = {}, {}
    for name, new in labels.estimate_each(candidate):
        if old := labels.estimate(name, served):
            scores[name], differences[name] = old.value, new.minus(old)
            if name == gate.metric:
                decisive = new, old
    if too_few:
        found = _without_fair_rows(gate, *decisive, standing)
    else:
        found = dataclasses.replace(
            paired(gate, *decisive, standing, where),
            answers=served,
            scores=scores,
            differences=differences,
        )
    if found.passed:
        return found

    is_split_anew = standing and split not in ("random", standing.split)
    if is_split_anew and fair is not None and fair.mean() < _MOSTLY_NEW:
        blind, _ = labels.blind_guess(gate.metric, candidate)
        check = _check_lead(gate, decisive[0].value, decisive[1].value, blind, split)
        return dataclasses.replace(found, checks=(check,), shortfall=None)
    low, high = differences[gate.metric].interval
    if gate.confidence or too_few or not low <= 0 <= high:
        return found
    ends = " to ".join(signed(end, scores[gate.metric]) for end in (low, high))
    warning = (
        f"The drop may be chance: on {len(served):,} eval examples, the 95% interval of the "
        f"difference is {ends}. More eval data would tell, and gate.confidence lets such a drop "
        "pass."
    )
    return dataclasses.replace(found, warnings=(warning,))


def paired(
    gate: Gate, new: Estimate, old: Estimate, standing: Standing | None, where: str = ""
) -> Comparison:
    """Of two estimates on the same examples. `where` says which, if they are not all."""
    earlier, variance = _earlier_shortfall(gate, standing), new.paired_variance(old)
    check = check_drop(gate, new.value, old.value, variance, where)
    return _with_shortfall(gate, check, new.value, old.value, earlier, earlier.variance + variance)


def _without_fair_rows(
    gate: Gate, new: Estimate, old: Estimate, standing: Standing | None
) -> Comparison:
    """The estimates are on all examples, which flatter the served model, for it learnt from them.

    A candidate that is no worse even so passes. Any other is compared with the served model's
    last held-out score: that of its release.
    """
    found = paired(gate, new, old, standing, " on examples that it learnt from")
    if not found.passed and standing and gate.metric in standing.metrics:
        earlier, released = _earlier_shortfall(gate, standing), standing.metrics[gate.metric]
        check = check_drop(gate, new.value, released, new.variance, " when it was released")
        # A run of such drops sums to one score less another, so their noise does not add up.
        variance = max(earlier.variance, new.variance)
        found = _with_shortfall(gate, check, new.value, released, earlier, variance)
    warning = "Too few eval examples are new to both models for a fair comparison side by side."
    return dataclasses.replace(found, warnings=(warning,))


def _check_lead(gate: Gate, candidate: float, served: float, blind: float, split: str) -> Check:
    """For the first run after data.split_by is set. Even the rows that the served model has not
    seen are of days or groups that it has, so only a gross loss can be told from that advantage."""
    metric, bar = METRICS[gate.metric], blind + (served - blind) * _LEAST_SHARE_OF_LEAD
    passed = metric.drop(candidate, bar) <= 0
    shown, served_shown = apart(candidate, served)
    sentence = (
        f"{metric.title} is {shown}, against {served_shown} for the version in service, "
        f"which was not split by {split} and so has learnt from the eval examples' own {split}s. "
        f"For that reason the bar is {figure(bar)}, a third of its lead over guessing."
    )
    return Check(
        kind="comparison",
        passed=passed,
        sentence=sentence,
        metric=gate.metric,
        value=candidate,
        threshold=bar,
    )


def check_drop(
    gate: Gate, candidate: float, served: float, variance: float = 0.0, where: str = ""
) -> Check:
    metric = METRICS[gate.metric]
    drop, allowed = metric.drop(candidate, served), allowed_drop(gate, gate.metric, served)
    chance = NormalDist().inv_cdf(gate.confidence or 0.5) * math.sqrt(variance)
    shown, served_shown = apart(candidate, served)
    sentence = f"{metric.title} is {shown}, against {served_shown} for the version in service"
    sentence += where
    if drop > 0:
        noun = "rise" if metric.less_is_better else "drop"
        sentence += f": a {noun} of {_against_allowance(gate, drop, served, chance)}"
    most = max(allowed, chance)
    return Check(
        kind="comparison",
        passed=not exceeds(drop, most),
        sentence=f"{sentence}.",
        metric=gate.metric,
        value=candidate,
        threshold=served + most if metric.less_is_better else served - most,
    )


def _earlier_shortfall(gate: Gate, standing: Standing | None) -> Shortfall:
    if standing and standing.shortfall and standing.shortfall.metric == gate.metric:
        return standing.shortfall
    return Shortfall(metric=gate.metric, total=0, variance=0)


def _with_shortfall(
    gate: Gate, check: Check, candidate: float, served: float, earlier: Shortfall, variance: float
) -> Comparison:
    """Tracks the sum of drops since the best version, so that insignificant ones cannot add up.

    A gain reduces the sum, but never below 0.
    """
    drop = METRICS[gate.metric].drop(candidate, served)
    total = earlier.total + drop
    if not gate.confidence or not exceeds(earlier.total, -drop):
        return Comparison((check,))
    shortfall = Shortfall(metric=gate.metric, total=total, variance=variance)
    # To refuse a model that is no worse than the served one would gain nothing.
    if not (earlier.total and check.passed and drop > 0):
        return Comparison((check,), shortfall)

    # The sum starts at the best version, picked with hindsight. By the reflection principle,
    # chance reaches as far from there as in a two-sided test.
    chance = NormalDist().inv_cdf((1 + gate.confidence) / 2) * math.sqrt(variance)
    sentence = (
        f"With what earlier versions lost, {METRICS[gate.metric].title} is behind its best by "
        f"{_against_allowance(gate, total, served, chance)}."
    )
    passed = not exceeds(total, max(allowed_drop(gate, gate.metric, served), chance))
    return Comparison(
        (check, Check(kind="comparison", passed=passed, sentence=sentence)), shortfall
    )


def allowed_drop(gate: Gate, metric: str, served: float) -> float:
    """An error has no fixed scale, so its allowance is a share of it."""
    return gate.max_regression * (served if METRICS[metric].less_is_better else 1)


def _against_allowance(gate: Gate, drop: float, served: float, chance: float) -> str:
    allowed = allowed_drop(gate, gate.metric, served)
    more = max(extra_digits(drop, other, served) for other in (0, allowed, chance))
    allowance = plain(gate.max_regression)
    if METRICS[gate.metric].less_is_better:
        allowance = f"{100 * gate.max_regression:g}%"
    by_setting = f"the {allowance} allowed (gate.max_regression)"
    by_chance = f"the {figure(chance, served, more)} that chance explains (gate.confidence)"
    if not exceeds(drop, allowed):
        relation = f"within {by_setting}"
    elif not exceeds(drop, chance):
        relation = f"within {by_chance}"
    else:
        relation = f"more than {by_setting}" + (f" and {by_chance}" if chance else "")
    return f"{figure(drop, served, more)}, {relation}"
