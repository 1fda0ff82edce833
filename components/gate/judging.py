"""From both models' answers to an `Evaluation`: measure, apply the rules, explain."""

from collections.abc import Sequence

from tidegate import metrics
from tidegate.components.gate import verdict
from tidegate.config.gate import Gate
from tidegate.errors import InputError
from tidegate.metrics import METRICS
from tidegate.records.evaluation import Evaluation, SliceTable
from tidegate.targets import Answers, Labels


def require_decidable(gate: Gate, labels: Labels) -> None:
    """Stops, before anything is scored, at a rule that this eval data cannot decide."""
    asked = [("metric", gate.metric)]
    asked += [(setting, metric) for setting, metric, _ in verdict.floors(gate)]
    asked += [("slices", metric) for each in gate.slices for _, metric, _ in verdict.floors(each)]
    for setting, metric in asked:
        if why := METRICS[metric].why_undefined(labels):
            raise InputError(
                f"gate.{setting}: {METRICS[metric].title} is not defined here, because {why}. "
                "Choose another metric, or other eval data."
            )


def decide(
    gate: Gate,
    labels: Labels,
    candidate: Answers,
    served: Answers | None = None,
    obstacle: str | None = None,
    slices: Sequence[SliceTable] = (),
) -> Evaluation:
    """`obstacle` says why a served model gave no answers."""
    new = metrics.estimate_all(candidate, labels)
    old = metrics.estimate_all(served, labels) if served else {}
    scores = {name: estimate.value for name, estimate in new.items()}
    old_scores = {name: old[name].value for name in new if name in old}
    differences = {name: new[name].minus(old[name]) for name in old_scores}

    checks, warnings = verdict.check_output(candidate), []
    checks += verdict.check_floors(gate, scores) or [
        verdict.check_blind_guess(gate.metric, scores[gate.metric], candidate, labels)
    ]
    if obstacle:
        checks.append(verdict.cannot_compare(obstacle))
    elif served:
        checks.append(verdict.check_drop(gate, scores[gate.metric], old_scores[gate.metric]))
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
        metrics=scores,
        intervals={name: estimate.interval() for name, estimate in new.items()},
        served=old_scores or None,
        differences=differences,
        slices=tuple(slices),
        **labels.diagnose(candidate, served),
    )
