"""The gate's rules: from numbers to checks, each with a sentence that says how it came out."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tidegate.components.gate.answers import Answers, Classes
from tidegate.config.gate import Gate, Slicing
from tidegate.config.section import Metric
from tidegate.records.evaluation import TITLES, Check, SliceTable

SKIP_FLAG = "--skip-comparison"

# 0.855 - 0.85 exceeds 0.005 in floating point. This is far below what one example is worth.
_ROUNDING = 1e-12
_MAX_SLICE_REASONS = 5


def floors(section: Gate | Slicing) -> Iterator[tuple[str, Metric, float]]:
    """(setting, metric, least value) for each floor in a section."""
    if section.min_accuracy is not None:
        yield "min_accuracy", "accuracy", section.min_accuracy
    for metric, least in section.floors.items():
        yield f"floors.{metric}", metric, least


def check_floors(gate: Gate, metrics: Mapping[str, float]) -> list[Check]:
    checks = []
    for setting, metric, least in floors(gate):
        value = metrics[metric]
        passed = value >= least - _ROUNDING
        sentence = f"{TITLES[metric]} is {_against_floor(value, least)} (gate.{setting})."
        checks.append(
            Check(
                kind="floor",
                passed=passed,
                sentence=sentence,
                metric=metric,
                value=value,
                threshold=least,
            )
        )
    return checks


def check_guess(metric: Metric, value: float, answers: Answers, classes: Classes) -> Check:
    """The floor where none is set: to beat a model that never looks at its input."""
    bar, guessing = _best_guess(metric, answers, classes)
    passed = value > bar + _ROUNDING
    shown, bar_shown = _apart(value, bar)
    relation = "above" if passed else "no better than"
    sentence = f"{TITLES[metric]} is {shown}, {relation} the {bar_shown} of {guessing}."
    if not passed:
        sentence += " A floor of your own (gate.min_accuracy or gate.floors) replaces this check."
    return Check(
        kind="guess", passed=passed, sentence=sentence, metric=metric, value=value, threshold=bar
    )


def _best_guess(metric: Metric, answers: Answers, classes: Classes) -> tuple[float, str]:
    shares = np.bincount(answers.actual, minlength=len(classes.names)) / len(answers)
    if metric == "auc":
        return 0.5, "guessing"
    if metric == "top5":
        return float(np.sort(shares)[-5:].sum()), "always guessing the five commonest classes"

    guess, averaged_over = int(shares.argmax()), np.count_nonzero(shares)
    guessing = f'always guessing the majority class, "{classes.names[guess]}"'
    if classes.positive is not None and metric in ("precision", "recall", "f1"):
        # Never saying yes scores 0 on these, which any model at all would beat.
        guess, averaged_over = classes.positive, 1
        guessing = f'always guessing "{classes.names[guess]}"'
        if metric == "recall":
            # Always saying yes has a recall of 1, which none could.
            rate = float(np.mean(answers.predicted == guess))
            return rate, f'guessing "{classes.names[guess]}" at random as often as the model does'
    share = float(shares[guess])
    if metric == "accuracy":
        return share, guessing
    of_guess = {"precision": share, "f1": 2 * share / (1 + share)}.get(metric, 1.0)
    return of_guess / averaged_over, guessing


def check_regression(gate: Gate, candidate: float, incumbent: float) -> Check:
    drop, allowed = incumbent - candidate, gate.max_regression
    passed = drop <= allowed + _ROUNDING
    shown, incumbent_shown = _apart(candidate, incumbent)
    sentence = (
        f"{TITLES[gate.metric]} is {shown}, against {incumbent_shown} for the version in service"
    )
    if drop > _ROUNDING:
        digits = max(_digits(drop, allowed), _digits(drop, 0))
        relation = "within" if passed else "more than"
        sentence += (
            f": a drop of {drop:.{digits}f}, {relation} the {_plain(allowed)} allowed"
            " (gate.max_regression)"
        )
    return Check(
        kind="comparison",
        passed=passed,
        sentence=f"{sentence}.",
        metric=gate.metric,
        value=candidate,
        threshold=incumbent - allowed,
    )


def cannot_compare(obstacle: str) -> Check:
    sentence = (
        f"The version in service cannot score today's eval data: {obstacle}. "
        f"To release on the floors alone, pass {SKIP_FLAG}."
    )
    return Check(kind="comparison", passed=False, sentence=sentence)


def check_output(answers: Answers) -> list[Check]:
    """A model that answers NaN is broken, however often its label is right."""
    if not (broken := np.count_nonzero(~answers.finite)):
        return []
    sentence = (
        f"The model's probabilities are not finite for {broken:,} of {len(answers):,} eval "
        "examples. Look for extreme values in the data, or lower train.learning_rate."
    )
    return [Check(kind="output", passed=False, sentence=sentence)]


def check_slices(slicing: Slicing, table: SliceTable) -> tuple[list[Check], list[str]]:
    """For each floor, the slices below it, or else the weakest; and what went unchecked."""
    checks, warnings = [], []
    large = [part for part in table.slices if part.size >= slicing.min_size]
    by = " and ".join(f'"{column}"' for column in table.columns)
    if not large:
        warnings.append(
            f"No slice by {by} has {slicing.min_size:,} eval examples, so none was checked. "
            "Lower its min_size in gate.slices, or give `buckets` if the column holds numbers."
        )
    for _, metric, least in floors(slicing):
        scored = sorted(
            (part for part in large if metric in part.metrics), key=lambda p: p.metrics[metric]
        )
        if unscored := len(large) - len(scored):
            warnings.append(
                f"{TITLES[metric]} is not defined on {unscored:,} of {len(large):,} slices by "
                f"{by}, which lack a class that it needs. They were not checked."
            )
        weak = [part for part in scored if part.metrics[metric] < least - _ROUNDING]
        for part in weak or scored[:1]:
            where = " and ".join(f'{column} is "{value}"' for column, value in table.key(part))
            rank = "" if weak else f", the weakest of {len(scored):,} slices"
            sentence = (
                f"{TITLES[metric]} where {where} ({part.size:,} examples{rank}) is "
                f"{_against_floor(part.metrics[metric], least)} (gate.slices)."
            )
            checks.append(
                Check(
                    kind="slice",
                    passed=not weak,
                    sentence=sentence,
                    metric=metric,
                    value=part.metrics[metric],
                    threshold=least,
                    slice=table.key(part),
                )
            )
    return checks, warnings


def reasons(checks: Sequence[Check]) -> tuple[str, ...]:
    """Why the model is refused, in a screenful. Empty if it passed."""
    overall = [check.sentence for check in checks if not check.passed and check.kind != "slice"]
    sliced = [check.sentence for check in checks if not check.passed and check.kind == "slice"]
    if (more := len(sliced) - _MAX_SLICE_REASONS) > 1:
        sliced[-more:] = [f"{more:,} more slice floors are missed; the report lists the slices."]
    return (*overall, *sliced)


def _against_floor(value: float, least: float) -> str:
    relation = "which meets" if value >= least - _ROUNDING else "below"
    return f"{_apart(value, least)[0]}, {relation} the floor of {_plain(least)}"


def _apart(first: float, second: float) -> tuple[str, str]:
    digits = _digits(first, second)
    return f"{first:.{digits}f}", f"{second:.{digits}f}"


def _digits(first: float, second: float) -> int:
    """Four decimals, or as many as it takes for two different numbers to look different."""
    if abs(first - second) <= _ROUNDING:
        return 4
    return next((n for n in range(4, 13) if f"{first:.{n}f}" != f"{second:.{n}f}"), 13)


def _plain(setting: float) -> str:
    return np.format_float_positional(setting, trim="-")
