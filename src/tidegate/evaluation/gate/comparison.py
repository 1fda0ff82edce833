"""The candidate against the served model: on which examples, and what counts as worse."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tidegate.checks.usual import CONFIDENCE, by_chance, usual_range
from tidegate.config.gate import Gate
from tidegate.evaluation.backtest import periods
from tidegate.evaluation.backtest.periods import RANKING
from tidegate.evaluation.slices import Mask
from tidegate.records.backtest import LEAST_ROWS, Period, Reading
from tidegate.records.evaluation import SKIP_FLAG, Check, Difference, SplitKind, Standing
from tidegate.records.metrics import METRICS
from tidegate.targets.answers import Answers, Estimate, Labels
from tidegate.wording import apart, exceeds, extra_digits, figure, plain

_LOSS_ALLOWED, _SCORE_ALLOWED = 0.02, 0.005
# With more of the eval examples new than this, the served model has not learnt their days.
_MOSTLY_NEW = 0.9
_LEAST_SHARE_OF_LEAD = 1 / 3
# How far two trainings lie apart by luck, as a share of the error, until runs have shown it.
_LUCK, _LUCK_WITH_IMAGES = 0.01, 0.03
_RUNS_TO_SHOW_LUCK = 6
# With the recipe unchanged and the new rows checked, a worse score is nearly always bad luck, and
# periods have longer tails than a t distribution. So it takes this much more evidence.
_ROUTINE_ODDS, _ROUTINE_ROOM = 10, 1.5
# However wildly periods differ, they excuse a new recipe no more than this share of the error,
# beyond the candidate's usual handicap. Whoever changed it is there to read a refusal.
_WIDEST = 0.1
# The least share of the misordered pairs that a leak puts right: with a history, and without.
_LEAK_GAIN, _LEAK_GAIN_UNDATED = 0.15, 0.4
_LEAST_LEAK_GAIN = 0.02
# The share of the AUC's lead over 0.5 that undated data may lose from one release to the next.
_MOST_LEAD_LOST = 1 / 3


@dataclasses.dataclass(frozen=True)
class Served:
    """The version in service, as the gate meets it."""

    answers: Answers
    fair: Mask | None = None
    """On which examples to compare, if not on all."""
    standing: Standing | None = None
    same_recipe: bool = False
    """Whether it was trained with today's `model` and `train` settings."""
    same_features: bool = True
    reads_images: bool = False
    lead: Mapping[str, Reading] = dataclasses.field(default_factory=dict)
    """By metric, what its newer rows are worth in this very period, if that has been measured."""
    unchanged: Mask | None = None
    """A stricter `fair`, if it may have learnt the other examples with other values."""

    @property
    def is_routine(self) -> bool:
        """Whether only the rows have changed."""
        return self.same_recipe and self.same_features


@dataclasses.dataclass(frozen=True)
class Comparison:
    checks: tuple[Check, ...] = ()
    warnings: tuple[str, ...] = ()
    answers: Answers | None = None
    """The served model's, on the examples that were compared. So are the next three."""
    scores: dict[str, float] = dataclasses.field(default_factory=dict)
    differences: dict[str, Difference] = dataclasses.field(default_factory=dict)
    changes: dict[str, Reading] = dataclasses.field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def fair_rows(gate: Gate, labels: Labels, candidate: Answers, unseen: Mask) -> Mask:
    """The examples that are new to both models, or none if those are too few to judge by."""
    fewest = min(gate.min_examples or LEAST_ROWS, len(candidate) / 2)
    rows = np.flatnonzero(unseen)
    if len(rows) >= fewest and labels.estimate(gate.metric, candidate.take(rows)):
        return unseen
    return np.zeros_like(unseen)


def compare(
    gate: Gate,
    labels: Labels,
    candidate: Answers,
    served: Served,
    earlier: Sequence[Period],
    split: SplitKind,
) -> Comparison:
    fair, old, standing, where = served.fair, served.answers, served.standing, ""
    if too_few := fair is not None and not fair.any():
        where = f" on all {len(old):,} eval examples"
    elif fair is not None and not fair.all():
        candidate, old = candidate.take(np.flatnonzero(fair)), old.take(np.flatnonzero(fair))
        where = f" on the {len(old):,} eval examples that neither learnt from"

    released = {**standing.metrics, RANKING: standing.ranking} if standing and too_few else {}
    new_scores, old_scores, changes, differences, known, since = {}, {}, {}, {}, {}, {}
    for name, new, before in periods.estimate_both(labels, candidate, old):
        new_scores[name], old_scores[name] = new.value, before.value
        changes[name], differences[name] = periods.change(name, new, before), new.minus(before)
        if (value := released.get(name)) is not None:
            known[name], since[name] = value, periods.change(name, new, before, value)
    rules = _Rules(gate, labels, served, earlier, new_scores, old_scores, changes, where)
    found = Comparison(tuple(rules.checks()))
    if too_few:
        # These examples flatter the served model, unless it kept its answers from before its
        # refit. Either way it is enough to be no worse on them.
        if known.keys() & {gate.metric, labels.loss}:
            by = gate if gate.metric in known else gate.model_copy(update={"metric": labels.loss})
            rules = dataclasses.replace(
                rules, gate=by, old=known, changes=since, where=" when it was released"
            )
            found = Comparison(
                (*found.checks, *rules.leak()) if found.passed else (*rules.checks(),)
            )
            if split != "date":
                found = Comparison(tuple(map(rules.unless_harder, found.checks)))
        warning = "Too few eval examples are new to both models for a fair comparison side by side."
        found = dataclasses.replace(found, warnings=(warning,))
    else:
        scores = {name: value for name, value in old_scores.items() if name != RANKING}
        differences.pop(RANKING, None)
        found = Comparison(found.checks, (), old, scores, differences, changes)

    is_split_anew = standing and split not in ("random", standing.split)
    if not found.passed and is_split_anew and fair is not None and fair.mean() < _MOSTLY_NEW:
        blind, _ = labels.blind_guess(gate.metric, candidate)
        check = _check_lead(gate, new_scores[gate.metric], old_scores[gate.metric], blind, split)
        return dataclasses.replace(found, checks=(check,), changes={})
    return found


def check_signal(ranking: Estimate | None, served: Served, split: SplitKind) -> Iterator[Check]:
    """Noisy labels make both models worse alike, which no comparison on today's rows can show.

    Dated data has the check of new rows for that.
    """
    standing = served.standing
    if not (ranking and standing and standing.ranking and standing.split == split != "date"):
        return
    if served.reads_images or not served.is_routine:
        return
    before = standing.ranking
    # The score at release is about as noisy as today's.
    most = max((before - 0.5) * _MOST_LEAD_LOST, by_chance(math.sqrt(2 * ranking.variance)))
    if before - ranking.value > most:
        sentence = (
            f"The label no longer follows from the columns as it did: AUC is {ranking.value:.3f}, "
            f"against {before:.3f} for the version in service when it was released. Labels may be "
            f"noisy, or columns joined to the wrong rows. If the change is real, pass {SKIP_FLAG}."
        )
        yield Check(
            kind="comparison",
            passed=False,
            sentence=sentence,
            metric="auc",
            value=ranking.value,
            threshold=before - most,
        )


def allowed_drop(gate: Gate, metric: str, served: float) -> float:
    """An error has no fixed scale, so its allowance is a share of it."""
    return _allowance(gate, metric) * (served if METRICS[metric].less_is_better else 1)


def _allowance(gate: Gate, metric: str) -> float:
    if gate.max_regression is not None:
        return gate.max_regression
    return _LOSS_ALLOWED if METRICS[metric].less_is_better else _SCORE_ALLOWED


@dataclasses.dataclass(frozen=True)
class _Rules:
    gate: Gate
    labels: Labels
    served: Served
    earlier: Sequence[Period]
    new: Mapping[str, float]
    old: Mapping[str, float]
    changes: Mapping[str, Reading]
    where: str
    """Which examples the served model's scores are of, if not all of today's."""

    def checks(self) -> Iterator[Check]:
        yield (main := self._metric(self.gate.metric))
        # Cost is what counts, and the loss sees a worse model sooner.
        for name in ("cost", self.labels.loss) if "cost" in self.new else ():
            if name != self.gate.metric and name in self.old:
                yield self._metric(name)
        # Worse probabilities are cause enough for worse decisions.
        if main.passed or METRICS[self.gate.metric].of_decisions:
            yield from self._decisions()
        yield from self.leak()

    def _metric(self, name: str) -> Check:
        metric, new, old = METRICS[name], self.new[name], self.old[name]
        drop, allowed = metric.drop(new, old), allowed_drop(self.gate, name, old)
        chance, explains = self._chance(name)
        sentence = self._side_by_side(name)
        if drop > 0:
            more = max(extra_digits(drop, other, old) for other in (0, allowed, chance))
            allowance = _allowance(self.gate, name)
            shown = f"{100 * allowance:g}%" if metric.less_is_better else plain(allowance)
            by_setting = f"the {shown} allowed (gate.max_regression)"
            by_luck = f"the {figure(chance, old, more)} that {explains} (gate.confidence)"
            if not exceeds(drop, allowed):
                relation = f"within {by_setting}"
            elif not exceeds(drop, chance):
                relation = f"within {by_luck}"
            else:
                relation = f"more than {by_setting}" + (f" and {by_luck}" if chance else "")
            noun = "rise" if metric.less_is_better else "drop"
            sentence += f": a {noun} of {figure(drop, old, more)}, {relation}"
        return self._check(name, max(allowed, chance), f"{sentence}.")

    def unless_harder(self, check: Check) -> Check:
        """On other rows, a loss also rises with the share of a rare class or the labels' spread.

        The AUC does not, so it decides where the recipe is the same.
        """
        is_loss = check.metric and METRICS[check.metric].less_is_better
        if check.passed or not (is_loss and self.served.is_routine and RANKING in self.changes):
            return check
        change, confidence = self.changes[RANKING], self.gate.confidence
        chance = by_chance(change.noise, confidence) if confidence else 0
        if change.value > max(_SCORE_ALLOWED, chance):
            return check
        new, old = apart(self.new[RANKING], self.old[RANKING])
        sentence = (
            f"{self._side_by_side(str(check.metric))}. The settings are the same and AUC is {new}, "
            f"against {old} then, so the rise comes from today's labels."
        )
        return Check(kind="comparison", passed=True, sentence=sentence, metric=check.metric)

    def _decisions(self) -> Iterator[Check]:
        """A threshold changes what clients get, and leaves the probabilities as they were."""
        advice = "Look at train.threshold and train.class_weights."
        if self.served.is_routine:
            advice = "The settings are the same, so look for lost or wrong labels."
        for name, allowed in self.labels.decision_allowances(self.new, self.old).items():
            allowed *= _ROUTINE_ROOM if self.served.is_routine else 1
            most = max(
                allowed, allowed_drop(self.gate, name, self.old[name]), self._chance(name)[0]
            )
            sentence = (
                f"Its decisions are far worse: {self._side_by_side(name)}. {advice} If the change "
                f"is meant, pass {SKIP_FLAG}."
            )
            if name != self.gate.metric and not (check := self._check(name, most, sentence)).passed:
                yield check
                return

    def leak(self) -> Iterator[Check]:
        """A gain that no change of recipe explains, and that does more than undo a bad period."""
        # Without periods to go by, a leak cannot be told from a good new feature.
        is_suspect = self.served.same_recipe if self._is_dated else self.served.is_routine
        if not is_suspect or RANKING not in self.changes or self.served.reads_images:
            return
        new, old, change = self.new[RANKING], self.old[RANKING], self.changes[RANKING]
        usual = usual_range(self._earlier(RANKING), change.noise)
        known = [each.ranking for each in self.earlier if each.ranking and each.last]
        level = usual_range(known, 0)
        least = max(_LEAST_LEAK_GAIN, (1 - old) * (_LEAK_GAIN if level else _LEAK_GAIN_UNDATED))
        most = max(least, by_chance(change.noise), -usual.low if usual else 0)
        if new - old > most and not (level and new - level.centre < least):
            sentence = (
                f"The gain is so large that it suggests a leak: AUC is {new:.4f}, against "
                f"{old:.4f} for the version in service{self.where}, and retraining rarely gains "
                f"over {most:.4f}. Look among the report's most important columns for one that "
                f"is known only after the outcome. If there is none, pass {SKIP_FLAG}."
            )
            yield Check(
                kind="leak", passed=False, sentence=sentence, value=new, threshold=old + most
            )

    def _chance(self, name: str) -> tuple[float, str]:
        """The largest drop that is no evidence of a worse model, in the metric's units."""
        if (confidence := self.gate.confidence) is None and name == self.gate.metric:
            return 0, ""
        confidence, noise = confidence or CONFIDENCE, self.changes[name].noise
        if self.served.is_routine and self._is_dated:
            confidence = 1 - (1 - confidence) / _ROUTINE_ODDS
        old, is_loss = self.old[name], METRICS[name].less_is_better
        if usual := usual_range(self._earlier(name), noise, confidence):
            widest = math.inf if self.served.is_routine else _WIDEST * (1 if is_loss else 1 - old)
            lead = self.served.lead.get(name)
            centre = max(usual.centre, lead.value) if lead else usual.centre
            most = max(centre + min(usual.reach, widest), by_chance(noise, confidence))
            explains = "earlier periods explain"
        else:
            luck = _LUCK_WITH_IMAGES if self.served.reads_images else _LUCK
            noise = math.hypot(noise, luck if is_loss else luck * (1 - old))
            most, explains = by_chance(noise, confidence), "chance explains"
        return abs(old) * math.expm1(most) if is_loss else most, explains

    @property
    def _is_dated(self) -> bool:
        return any(period.last for period in self.earlier)

    def _earlier(self, name: str) -> list[Reading]:
        known = [period.changes[name] for period in self.earlier if name in period.changes]
        return known if self._is_dated or len(known) >= _RUNS_TO_SHOW_LUCK else []

    def _side_by_side(self, name: str) -> str:
        new, old = apart(self.new[name], self.old[name])
        return (
            f"{METRICS[name].title} is {new}, against {old} for the version in service{self.where}"
        )

    def _check(self, name: str, most: float, sentence: str) -> Check:
        metric, new, old = METRICS[name], self.new[name], self.old[name]
        return Check(
            kind="comparison",
            passed=not exceeds(metric.drop(new, old), most),
            sentence=sentence,
            metric=name,
            value=new,
            threshold=old + most if metric.less_is_better else old - most,
        )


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
