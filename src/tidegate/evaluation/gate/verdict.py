"""The gate's rules: from both models' answers to checks, each with a sentence, and a verdict."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from tidegate.checks.usual import by_chance
from tidegate.config.gate import Gate, Slicing, limits
from tidegate.errors import InputError
from tidegate.evaluation.gate import comparison, floors, new_rows
from tidegate.evaluation.gate.comparison import Served
from tidegate.evaluation.gate.new_rows import Timeline
from tidegate.evaluation.slices import Kept
from tidegate.records.backtest import Period
from tidegate.records.evaluation import SKIP_FLAG, Check, Evaluation, Slice, SliceTable, SplitKind
from tidegate.records.metrics import FIGURES, METRICS
from tidegate.targets.answers import Answers, Labels
from tidegate.wording import apart, count, exceeds, extra_digits, figure, first_lines, plain

_MAX_SLICE_REASONS = 5


def require_decidable(gate: Gate, labels: Labels) -> None:
    """Stops, before anything is scored, at a rule that this eval data cannot decide."""
    for setting, metric in gate.metrics_named():
        if why := labels.why_undefined(metric):
            raise _undefined(setting, metric, why)


def decide(
    gate: Gate,
    labels: Labels,
    candidate: Answers,
    served: Served | None = None,
    obstacle: str | None = None,
    slices: Sequence[SliceTable] = (),
    rule: Kept | None = None,
    timeline: Timeline | None = None,
    split: SplitKind = "random",
) -> Evaluation:
    """`obstacle` says why a served model gave no answers. `rule` is the column `gate.baseline`."""
    scores, intervals = {}, {}
    for name, estimate in labels.estimate_each(candidate):
        scores[name], intervals[name] = estimate.value, estimate.interval()
    for setting, metric in gate.metrics_named():
        if setting != "gate.slices" and metric not in scores:
            raise _undefined(setting, metric, "all eval examples have the same label")
    timeline, compared = timeline or Timeline(), comparison.Comparison()
    new = new_rows.judge(timeline, labels, candidate, served)
    checks = _check_size(gate, len(candidate)) + _check_output(candidate)
    checks += check_limits(gate, scores)
    if not any(METRICS[metric].ranks_models for _, metric, _ in limits(gate)):
        for name in (name for name in scores if name in (gate.metric, "cost")):
            checks.append(
                floors.check_blind_guess(name, candidate, labels, new.record.usual, bool(served))
            )
    if gate.baseline and rule is not None:
        checks.append(floors.check_rule(gate.baseline, rule, gate.metric, candidate, labels))

    checks += new.checks
    if obstacle:
        checks.append(_cannot_compare(obstacle))
    elif served:
        compared = _compare(gate, labels, candidate, served, timeline, new.record.usual, split)
    checks += compared.checks
    ranking = labels.ranking(candidate)
    if served and all(check.passed for check in checks):
        checks += comparison.check_signal(ranking, served, split)
    warnings = [*new.warnings, *compared.warnings, *labels.answer_warnings(candidate)]
    for slicing, table in zip(gate.slices, slices, strict=True):
        made, unchecked = check_table(gate, slicing, table)
        checks += made
        warnings += unchecked

    passed = all(check.passed for check in checks)
    # A refused model, or a new recipe, says nothing of what retraining usually changes.
    changes = compared.changes if passed and served and served.is_routine else {}
    own = {"changes": changes, "data_digest": timeline.data_digest}
    record = new.record.including([new.period.model_copy(update=own)] if new.period else [])
    start = {"data_digest": timeline.data_digest, "began_with": timeline.record.periods}
    return Evaluation(
        passed=passed,
        reasons=reasons(checks),
        warnings=tuple(warnings),
        checks=tuple(checks),
        size=len(candidate),
        split=split,
        metric=gate.metric,
        metrics=scores,
        intervals=intervals,
        compared=len(compared.answers or ()),
        served=compared.scores or None,
        differences=compared.differences,
        ranking=ranking.value if ranking else None,
        backtest=record.model_copy(update=start),
        slices=tuple(slices),
        **labels.diagnose(candidate, compared.answers),
    )


def _compare(
    gate: Gate,
    labels: Labels,
    candidate: Answers,
    served: Served,
    timeline: Timeline,
    earlier: Sequence[Period],
    split: SplitKind,
) -> comparison.Comparison:
    """A candidate that loses is compared again, without any advantage of the served model's."""
    compare = functools.partial(comparison.compare, gate, labels, candidate)
    if (found := compare(served, earlier, split)).passed:
        return found
    if lead := new_rows.lead_of(served, timeline, labels):
        return compare(dataclasses.replace(served, lead=lead), earlier, split)
    if split == "date" or any(check.kind == "leak" for check in found.checks):
        return found
    if served.unchanged is None:
        # Rows whose label has come or been corrected are left out with the other changed ones,
        # and the rest favour the model that learnt the old labels.
        if _ranks_as_at_release(labels, candidate, served):
            on_all = compare(dataclasses.replace(served, fair=None), earlier, split)
            return on_all if on_all.passed else found
        return found
    # A table of customers that is exported afresh looks like new rows.
    found = compare(dataclasses.replace(served, fair=served.unchanged), earlier, split)
    warning = (
        "The version in service may have learnt the rows that look new, with other values, so "
        "the comparison leaves them out. Set data.key to a column that identifies a row."
    )
    return dataclasses.replace(found, warnings=(warning,))


def _ranks_as_at_release(labels: Labels, candidate: Answers, served: Served) -> bool:
    """With the same recipe, that shows that today's labels are no worse."""
    now, before = labels.ranking(candidate), served.standing and served.standing.ranking
    return bool(served.is_routine and now and before and now.value >= before)


def _check_size(gate: Gate, size: int) -> list[Check]:
    if size >= (gate.min_examples or 0):
        return []
    sentence = (
        f"A verdict on {count(size, 'eval example')} would be a guess: gate.min_examples asks for "
        f"{gate.min_examples:,}. See whether the data is whole, or raise data.eval_share."
    )
    return [Check(kind="size", passed=False, sentence=sentence)]


def check_limits(gate: Gate, metrics: Mapping[str, float]) -> list[Check]:
    return [
        Check(
            kind="floor",
            passed=_meets(metric, metrics[metric], limit),
            sentence=(
                f"{METRICS[metric].title} is {_against(metric, metrics[metric], limit)} "
                f"(gate.{setting})."
            ),
            metric=metric,
            value=metrics[metric],
            threshold=limit,
        )
        for setting, metric, limit in limits(gate)
    ]


def _cannot_compare(obstacle: str) -> Check:
    sentence = (
        f"The version in service cannot score today's eval data: {obstacle}. "
        f"To release on the floors alone, pass {SKIP_FLAG}."
    )
    return Check(kind="comparison", passed=False, sentence=sentence)


def _check_output(answers: Answers) -> list[Check]:
    """A model that answers NaN is broken, however often its label is right."""
    if not (broken := np.count_nonzero(~answers.finite)):
        return []
    sentence = (
        f"The model's answers are not finite for {broken:,} of {len(answers):,} eval "
        "examples. Look for extreme values in the data, or lower train.learning_rate."
    )
    return [Check(kind="output", passed=False, sentence=sentence)]


def check_table(gate: Gate, slicing: Slicing, table: SliceTable) -> tuple[list[Check], list[str]]:
    """The checks of one entry in `gate.slices`, and warnings of what could not be checked."""
    limit_checks, limit_warnings = check_slices(slicing, table)
    gap_checks, gap_warnings = check_gaps(gate, slicing, table)
    return limit_checks + gap_checks, limit_warnings + gap_warnings


def check_slices(slicing: Slicing, table: SliceTable) -> tuple[list[Check], list[str]]:
    """For each limit, the slices that miss it, or else the weakest."""
    checks, warnings = [], []
    large = [part for part in table.slices if part.size >= slicing.min_size]
    if not large:
        warnings.append(
            f"No slice by {_by(table)} has {slicing.min_size:,} eval examples, so none was "
            "checked. Lower its min_size in gate.slices, or give `buckets` if the column holds "
            "numbers."
        )
    for _, metric, limit in limits(slicing):
        scored = sorted(
            (part for part in large if metric in part.metrics),
            key=lambda part: -METRICS[metric].drop(part.metrics[metric], limit),
        )
        if unscored := len(large) - len(scored):
            warnings.append(_undefined_on(unscored, len(large), metric, table))
        weak = [part for part in scored if not _meets(metric, part.metrics[metric], limit)]
        for part in weak or scored[:1]:
            where = describe_slice(table, part)
            rank = "" if weak else f", the weakest of {len(scored):,} slices"
            sentence = (
                f"{METRICS[metric].title} where {where} ({part.size:,} examples{rank}) is "
                f"{_against(metric, part.metrics[metric], limit)} (gate.slices)."
            )
            checks.append(
                Check(
                    kind="slice",
                    passed=not weak,
                    sentence=sentence,
                    metric=metric,
                    value=part.metrics[metric],
                    threshold=limit,
                    slice=table.key(part),
                )
            )
    return checks, warnings


def check_gaps(gate: Gate, slicing: Slicing, table: SliceTable) -> tuple[list[Check], list[str]]:
    """For each `max_gap`, the two slices that are most surely too far apart."""
    checks, warnings = [], []
    for name, most in gate.gaps(slicing).items():
        ranked, title = table.ranked(name), FIGURES[name].title
        if len(ranked) < 2:
            warnings.append(
                f"max_gap was not checked for {title} by {_by(table)}: it takes two slices that "
                f"define it and have {table.min_size:,} eval examples."
            )
            continue
        if unscored := len(table.large) - len(ranked):
            warnings.append(_undefined_on(unscored, len(table.large), name, table))
        lower, higher, chance = _widest_gap(ranked, name, most, gate.confidence)
        gap = higher.figures[name] - lower.figures[name]
        like = gap if FIGURES[name].has_units else 1
        high, low = (
            f"{figure(part.figures[name], like)} where {describe_slice(table, part)} "
            f"({count(part.size, 'example')})"
            for part in (higher, lower)
        )
        passed, limit = not exceeds(gap, max(most, chance)), f"the {plain(most)} allowed (max_gap)"
        if passed and exceeds(gap, most):
            limit = f"the {figure(chance, like)} that chance explains (gate.confidence)"
        sentence = (
            f"{title} is {high} and {low}: a gap of "
            f"{figure(gap, like, extra_digits(gap, most, like))}, "
            f"{'within' if passed else 'more than'} {limit}."
        )
        checks.append(
            Check(
                kind="gap",
                passed=passed,
                sentence=sentence,
                metric=name,
                value=gap,
                threshold=max(most, chance),
                by=table.columns,
            )
        )
    return checks, warnings


def _widest_gap(
    ranked: Sequence[Slice], name: str, most: float, confidence: float | None
) -> tuple[Slice, Slice, float]:
    """Of the pairs that fail, or else of all. Also the gap that chance explains between them."""
    # The more slices there are, the further apart their extremes lie by chance.
    pairs = len(ranked) * (len(ranked) - 1)
    errors = by_chance(1, 1 - (1 - confidence) / pairs) if confidence else 0

    def chance(pair: tuple[Slice, Slice]) -> float:
        return errors * math.hypot(*(part.noise.get(name, 0) for part in pair))

    values = [(part, part.figures[name]) for part in ranked]
    gaps = ((b - a, (low, high)) for (low, a), (high, b) in itertools.combinations(values, 2))
    _, pair = max(gaps, key=lambda each: (exceeds(each[0], max(most, chance(each[1]))), each[0]))
    return *pair, chance(pair)


def reasons(checks: Sequence[Check]) -> tuple[str, ...]:
    """Why the model is refused, in a screenful. Empty if it passed."""
    overall = [check.sentence for check in checks if not check.passed and check.kind != "slice"]
    sliced = [check.sentence for check in checks if not check.passed and check.kind == "slice"]
    rest = " like these; the report lists the slices"
    return (*overall, *first_lines(sliced, _MAX_SLICE_REASONS, rest))


def describe_slice(table: SliceTable, part: Slice) -> str:
    return " and ".join(f'{column} is "{value}"' for column, value in table.key(part))


def _by(table: SliceTable) -> str:
    return " and ".join(f'"{column}"' for column in table.columns)


def _undefined(setting: str, metric: str, why: str) -> InputError:
    return InputError(
        f"{setting}: {FIGURES[metric].title} is not defined here, because {why}. "
        "Choose another metric, or other eval data."
    )


def _undefined_on(unscored: int, slices: int, name: str, table: SliceTable) -> str:
    return (
        f"{FIGURES[name].title} is not defined on {unscored:,} of {slices:,} slices by "
        f"{_by(table)}, whose labels are too alike for it. They were not checked."
    )


def _meets(metric: str, value: float, limit: float) -> bool:
    return METRICS[metric].drop(value, limit) <= 0


def _against(metric: str, value: float, limit: float) -> str:
    side, noun = ("above", "ceiling") if METRICS[metric].less_is_better else ("below", "floor")
    relation = "which meets" if _meets(metric, value, limit) else side
    return f"{apart(value, limit)[0]}, {relation} the {noun} of {plain(limit)}"
