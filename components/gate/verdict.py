"""The gate's rules: from numbers to checks, each with a sentence that says how it came out."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tidegate.config.gate import Gate, Slicing
from tidegate.metrics import METRICS
from tidegate.records.evaluation import Check, SliceTable
from tidegate.targets import Answers, Labels
from tidegate.wording import first_lines

SKIP_FLAG = "--skip-comparison"

# 0.855 - 0.85 exceeds 0.005 in floating point. This is far below what one example is worth.
_ROUNDING = 1e-12
_MAX_SLICE_REASONS = 5


def floors(section: Gate | Slicing) -> Iterator[tuple[str, str, float]]:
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
        sentence = f"{METRICS[metric].title} is {_against_floor(value, least)} (gate.{setting})."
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


def check_blind_guess(metric: str, value: float, answers: Answers, labels: Labels) -> Check:
    """The floor where none is set: to beat a model that never looks at its input."""
    bar, guessing = METRICS[metric].blind_guess(answers, labels)
    passed = value > bar + _ROUNDING
    shown, bar_shown = _apart(value, bar)
    relation = "above" if passed else "no better than"
    sentence = f"{METRICS[metric].title} is {shown}, {relation} the {bar_shown} of {guessing}."
    if not passed:
        sentence += " A floor of your own (gate.min_accuracy or gate.floors) replaces this check."
    return Check(
        kind="guess", passed=passed, sentence=sentence, metric=metric, value=value, threshold=bar
    )


def check_drop(gate: Gate, candidate: float, served: float) -> Check:
    drop, allowed = served - candidate, gate.max_regression
    passed = drop <= allowed + _ROUNDING
    shown, served_shown = _apart(candidate, served)
    title = METRICS[gate.metric].title
    sentence = f"{title} is {shown}, against {served_shown} for the version in service"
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
        threshold=served - allowed,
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
                f"{METRICS[metric].title} is not defined on {unscored:,} of {len(large):,} "
                f"slices by {by}, which lack a class that it needs. They were not checked."
            )
        weak = [part for part in scored if part.metrics[metric] < least - _ROUNDING]
        for part in weak or scored[:1]:
            where = " and ".join(f'{column} is "{value}"' for column, value in table.key(part))
            rank = "" if weak else f", the weakest of {len(scored):,} slices"
            sentence = (
                f"{METRICS[metric].title} where {where} ({part.size:,} examples{rank}) is "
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
    rest = " below a slice's floor; the report lists the slices"
    return (*overall, *first_lines(sliced, _MAX_SLICE_REASONS, rest))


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
