"""From both models' answers to an `Evaluation`: measure, apply the rules, explain."""

from collections.abc import Sequence

from tidegate import metrics
from tidegate.components.gate import comparison, verdict
from tidegate.config.gate import Gate, limits
from tidegate.errors import InputError
from tidegate.metrics import FIGURES, METRICS
from tidegate.records.evaluation import Evaluation, SliceTable, SplitKind, Standing
from tidegate.targets import Answers, Labels


def require_decidable(gate: Gate, labels: Labels) -> None:
    """Stops, before anything is scored, at a rule that this eval data cannot decide."""
    for setting, metric in gate.metrics_named():
        if why := FIGURES[metric].why_undefined(labels):
            raise _undefined(setting, metric, why)


def _undefined(setting: str, metric: str, why: str) -> InputError:
    return InputError(
        f"{setting}: {FIGURES[metric].title} is not defined here, because {why}. "
        "Choose another metric, or other eval data."
    )


def decide(
    gate: Gate,
    labels: Labels,
    candidate: Answers,
    served: Answers | None = None,
    obstacle: str | None = None,
    slices: Sequence[SliceTable] = (),
    fair: comparison.Mask | None = None,
    standing: Standing | None = None,
    split: SplitKind = "random",
) -> Evaluation:
    """`obstacle` says why a served model gave no answers, and `fair` on which examples to compare
    it, if not on all."""
    scores, intervals = {}, {}
    for name, estimate in metrics.estimate_each(candidate, labels):
        scores[name], intervals[name] = estimate.value, estimate.interval()
    for setting, metric in gate.metrics_named():
        if setting != "gate.slices" and metric not in scores:
            raise _undefined(setting, metric, "all eval examples have the same label")
    checks = verdict.check_size(gate, len(candidate)) + verdict.check_output(candidate)
    checks += verdict.check_limits(gate, scores)
    if not any(METRICS[metric].ranks_models for _, metric, _ in limits(gate)):
        checks.append(
            verdict.check_blind_guess(gate.metric, scores[gate.metric], candidate, labels)
        )

    compared = comparison.Comparison()
    if obstacle:
        checks.append(verdict.cannot_compare(obstacle))
    elif served:
        compared = comparison.compare(gate, labels, candidate, served, fair, standing, split)
    checks += compared.checks
    warnings = [*compared.warnings, *labels.doubts(candidate)]
    for slicing, table in zip(gate.slices, slices, strict=True):
        for made, unchecked in (
            verdict.check_slices(slicing, table),
            verdict.check_gaps(gate, slicing, table),
        ):
            checks += made
            warnings += unchecked

    return Evaluation(
        passed=all(check.passed for check in checks),
        reasons=verdict.reasons(checks),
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
        shortfall=compared.shortfall,
        slices=tuple(slices),
        **labels.diagnose(candidate, compared.answers),
    )
