"""What a model must beat whatever is in service: a blind guess, and the user's present rule."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import special

from tidegate import names
from tidegate.dataset.stored import StoredSplit
from tidegate.errors import InputError, did_you_mean
from tidegate.evaluation.slices import Groups, Kept
from tidegate.records.backtest import Period
from tidegate.records.evaluation import Check
from tidegate.records.metrics import METRICS
from tidegate.targets.answers import Answers, Array, Labels
from tidegate.wording import apart, quote


def check_blind_guess(
    metric: str, answers: Answers, labels: Labels, earlier: Sequence[Period], has_rival: bool
) -> Check:
    """No model knows the class shares of a period that is still to come, so the guess may not
    either. Once a served model sets the bar for the probabilities, only the ranking is left."""
    shares = _usual_shares(earlier) if metric == labels.loss else {}
    if shares and has_rival and labels.ranking(answers):
        metric, shares = "auc", {}
    bar, guessing = labels.blind_guess(metric, answers)
    if shares:
        usual = [(shares.get(name), actual) for name, actual, _ in labels.levels(answers)]
        bar += _surprise(usual)
        guessing = "always giving each class its usual share"
    estimate = labels.estimate(metric, answers)
    assert estimate, "The gate has made sure of that."
    value = estimate.value
    check = _must_beat(metric, value, bar, guessing)
    if check.passed:
        return check
    own = (
        "ceiling of your own (gate.ceilings)"
        if METRICS[metric].less_is_better
        else ("floor of your own (gate.floors)")
    )
    return check.model_copy(update={"sentence": f"{check.sentence} A {own} replaces this check."})


def _usual_shares(earlier: Sequence[Period]) -> dict[str, float]:
    rates = defaultdict(list)
    for period in earlier:
        for name, level in period.levels.items():
            if period.last and level.is_rate:
                rates[name].append(level.actual.value)
    return {name: statistics.fmean(values) for name, values in rates.items()}


def _surprise(classes: Sequence[tuple[float | None, Array]]) -> float:
    """What the usual shares lose in log loss against the true ones. Other classes count as one."""
    known = np.array([(usual, actual.mean()) for usual, actual in classes if usual]).reshape(-1, 2)
    usual, actual = np.vstack([known, (1 - known.sum(axis=0)).clip(0)]).T
    return float(special.rel_entr(actual, usual.clip(1e-3) / usual.clip(1e-3).sum()).sum())


def rule_source(column: str, split: StoredSplit) -> str:
    """The name in the examples of the column that `gate.baseline` gives."""
    present = split.columns([column])
    if (source := names.match([column], present).get(column)) is None:
        raise InputError(
            f"gate.baseline: the eval data has no column {quote(column)}, or no value in it."
            f"{did_you_mean(column, present)}"
        )
    if source == split.dataset.label:
        raise InputError(
            f"gate.baseline: {quote(column)} is the label. Name a column that holds the answer of "
            "the rule that the model is to replace."
        )
    return source


def check_rule(column: str, values: Kept, metric: str, answers: Answers, labels: Labels) -> Check:
    """On the examples for which the rule has an answer."""
    if isinstance(values, Groups):
        spellings, index = values.labels, values.index
    else:
        distinct, index = np.unique(values, return_inverse=True)
        spellings = [
            "" if np.isnan(n) else np.format_float_positional(n, trim="-") for n in distinct
        ]
    is_given = np.array([bool(each.strip()) for each in spellings])
    rows, given = np.flatnonzero(is_given[index]), [s.strip() for s in spellings if s.strip()]
    where = "" if len(rows) == len(answers) else f", on the {len(rows):,} examples that have one"
    answers = answers.take(rows)
    try:
        rule, metric = labels.of_rule(given, (is_given.cumsum() - 1)[index[rows]], answers, metric)
    except ValueError as error:
        raise InputError(f"gate.baseline: in {quote(column)}, {error}.") from None
    own, bar = (labels.estimate(metric, each) for each in (answers, rule))
    if not (own and bar):
        raise InputError(
            f"gate.baseline: the {len(rows):,} eval examples that have a value in {quote(column)} "
            f"do not define {METRICS[metric].title}. Fill the column in for more rows."
        )
    rule_in_words = f"the answers in {quote(column)} (gate.baseline){where}"
    return _must_beat(metric, own.value, bar.value, rule_in_words)


def _must_beat(metric: str, value: float, bar: float, rival: str) -> Check:
    entry = METRICS[metric]
    # Answers come as float32, whose rounding could make the guess itself a hair better.
    passed = entry.drop(bar, value) > 1e-6 * (bar if entry.has_units else 1)
    shown, bar_shown = apart(value, bar)
    relation = ("below" if entry.less_is_better else "above") if passed else "no better than"
    sentence = f"{entry.title} is {shown}, {relation} the {bar_shown} of {rival}."
    return Check(
        kind="guess", passed=passed, sentence=sentence, metric=metric, value=value, threshold=bar
    )
