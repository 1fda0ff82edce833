"""From both models' answers to an `Evaluation`: measure, apply the rules, explain."""

from collections.abc import Mapping, Sequence

from tidegate.components.gate import diagnostics, metrics, verdict
from tidegate.components.gate.answers import MAX_RANKED_PROBABILITIES, Answers, Classes
from tidegate.config.gate import Gate
from tidegate.config.section import Metric
from tidegate.errors import InputError
from tidegate.records.evaluation import TITLES, Difference, Evaluation, Interval, SliceTable


def require_defined(gate: Gate, classes: Classes, counts: Mapping[str, int]) -> None:
    """Stops, before anything is scored, at a rule that this eval data cannot decide."""
    asked: list[tuple[str, Metric]] = [("metric", gate.metric)]
    asked += [(setting, metric) for setting, metric, _ in verdict.floors(gate)]
    asked += [("slices", metric) for each in gate.slices for _, metric, _ in verdict.floors(each)]
    for setting, metric in asked:
        if why := _why_undefined(metric, classes, counts):
            raise InputError(
                f"gate.{setting}: {TITLES[metric]} is not defined here, because {why}. "
                "Choose another metric, or other eval data."
            )


def _why_undefined(metric: Metric, classes: Classes, counts: Mapping[str, int]) -> str | None:
    positive = None if classes.positive is None else classes.names[classes.positive]
    if metric == "top5" and not classes.top5:
        return "the model has no more than five classes"
    if metric == "auc" and sum(count > 0 for count in counts.values()) < 2:
        return "the eval data has only one class"
    if metric == "auc" and not classes.ranked:
        return f"eval examples times classes is over {MAX_RANKED_PROBABILITIES:,}"
    if metric in ("precision", "recall", "f1") and positive and not counts.get(positive):
        return f'the eval data has no example of the positive class, "{positive}"'
    return None


def judge(
    gate: Gate,
    classes: Classes,
    candidate: Answers,
    incumbent: Answers | None = None,
    obstacle: str | None = None,
    slices: Sequence[SliceTable] = (),
) -> Evaluation:
    """`obstacle` says why a version that is in service gave no answers."""
    scores: dict[str, float] = {}
    old_scores: dict[str, float] = {}
    intervals: dict[str, Interval] = {}
    differences: dict[str, Difference] = {}
    for metric in metrics.METRICS:
        if new := metrics.estimate(metric, candidate, classes):
            scores[metric], intervals[metric] = new.value, new.interval()
            if incumbent and (old := metrics.estimate(metric, incumbent, classes)):
                old_scores[metric], differences[metric] = old.value, new.minus(old)

    checks, warnings = verdict.check_output(candidate), []
    checks += verdict.check_floors(gate, scores) or [
        verdict.check_guess(gate.metric, scores[gate.metric], candidate, classes)
    ]
    if obstacle:
        checks.append(verdict.cannot_compare(obstacle))
    elif incumbent:
        checks.append(verdict.check_regression(gate, scores[gate.metric], old_scores[gate.metric]))
        low, high = differences[gate.metric].interval
        if not checks[-1].passed and high >= 0:
            warnings.append(
                f"The drop may be chance: on {len(candidate):,} eval examples, the 95% interval "
                f"of the difference is {low:+.4f} to {high:+.4f}. More eval data would tell."
            )
    for slicing, table in zip(gate.slices, slices, strict=True):
        slice_checks, unchecked = verdict.check_slices(slicing, table)
        checks += slice_checks
        warnings += unchecked

    return Evaluation(
        passed=all(check.passed for check in checks),
        reasons=verdict.reasons(checks),
        warnings=tuple(warnings),
        checks=tuple(checks),
        size=len(candidate),
        metric=gate.metric,
        positive=None if classes.positive is None else classes.names[classes.positive],
        metrics=scores,
        intervals=intervals,
        incumbent=old_scores or None,
        differences=differences,
        slices=tuple(slices),
        classes=diagnostics.by_class(candidate, incumbent, classes),
        confusion=diagnostics.confusion(candidate, classes),
        curves_class=diagnostics.curves_class(classes),
        curves=diagnostics.curves(candidate, classes),
        incumbent_curves=diagnostics.curves(incumbent, classes) if incumbent else None,
    )
