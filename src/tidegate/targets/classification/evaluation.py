"""Evaluates a classifier, for the gate and in training, and computes the report's diagnostics."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tidegate.records.evaluation import (
    ClassScore,
    Confusion,
    Curves,
    Mistake,
    OperatingPoint,
    RuleCost,
)
from tidegate.records.manifest import Manifest
from tidegate.records.metrics import METRICS
from tidegate.records.monitoring import Calibration, Histogram
from tidegate.targets.answers import (
    Array,
    Estimate,
    Floats,
    Indices,
    Labels,
    Mask,
    Measured,
    Ranking,
)
from tidegate.targets.classification import metrics, thresholds
from tidegate.targets.classification.answers import ClassAnswers, Classes, CostedScores, Scores
from tidegate.targets.classification.labels import is_lopsided, known_class
from tidegate.targets.classification.rule import Rule
from tidegate.wording import quote, some

# AUC ranks every example for every class, so it is left out where these would not fit in memory.
_MOST_RANKED_IN_TRAINING = 25_000_000

_MAX_WHOLE_MATRIX, _EXCERPT, _COMMONEST = 20, 12, 10
# Denser at the start, where a good model's curve does all of its climbing.
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 81) ** 2
_TENTHS = np.linspace(0, 1, 11)[1:-1]


class ClassLabels(Classes, Labels):
    formulas = metrics.FORMULAS
    loss = "log_loss"

    def mark(self, scores: Scores, actual: npt.NDArray[Any], manifest: Manifest) -> ClassAnswers:
        right = self.number([name.decode(errors="replace") for name in actual])
        known = self.number(manifest.classes)
        answers = ClassAnswers.of(self, known, right, scores.predicted, scores.probabilities)
        if not isinstance(scores, CostedScores):
            return answers
        stakes = np.where(right == self.positive, scores.costs[:, 1], scores.costs[:, 0])
        return dataclasses.replace(answers, stakes=stakes)

    def encode(self, actual: Array) -> Array:
        numbers = {name.encode(): number for number, name in enumerate(self.names)}
        return np.array([numbers.get(name, -1) for name in actual], np.int32)

    def plain_answers(self, actual: Array, outputs: Floats) -> ClassAnswers:
        known = np.arange(self.width, dtype=np.int32)
        return ClassAnswers.of(self, known, actual, outputs.argmax(axis=1), outputs)

    def of_rule(
        self, spellings: Sequence[str], index: Indices, like: ClassAnswers, metric: str
    ) -> tuple[ClassAnswers, str]:
        named = [known_class(spelling, self.names) for spelling in spellings[: 4 * self.width]]
        if len(named) == len(spellings) and set(named) <= set(self.names):
            if not METRICS[metric].of_decisions:
                metric = "f1" if is_lopsided(self.counts) else "accuracy"
            return dataclasses.replace(like, predicted=self.number(named)[index]), metric
        with contextlib.suppress(ValueError):
            chances = np.array(spellings, float)
            if self.binary and self.positive is not None and (abs(chances - 0.5) <= 0.5).all():
                outputs = np.zeros((len(index), self.width))
                outputs[:, 1 - self.positive], outputs[:, self.positive] = (
                    1 - chances[index],
                    chances[index],
                )
                return self.plain_answers(like.actual, outputs).with_costs_of(like), metric
        odd = some(each for each in spellings if each not in self.names)
        raise ValueError(
            f"there is {odd}. Give one of the classes {some(self.names)} in each row, or else the "
            "probability of the positive one of two"
        )

    def decision_allowances(
        self, new: Mapping[str, float], old: Mapping[str, float]
    ) -> dict[str, float]:
        """More errors are a fair price for finding more of a rare class, but no accuracy makes up
        for losing that class."""
        # Costs say what a mistake of each kind is worth, and have a comparison of their own.
        if self.has_costs or "accuracy" not in old:
            return {}
        errors = max(0.02, (1 - old["accuracy"]) / 4)
        if "f1" not in old:
            return {"accuracy": errors}
        return {"accuracy": max(errors, new["f1"] - old["f1"]), "f1": max(0.15, old["f1"] / 2)}

    def why_undefined(self, figure: str) -> str | None:
        return metrics.why_undefined(figure, self)

    def tendencies(self, answers: ClassAnswers) -> dict[str, Estimate]:
        is_selected = answers.predicted == self.positive
        return {} if self.positive is None else {"selected": Estimate.mean(is_selected)}

    def rankings(self, answers: ClassAnswers) -> Iterator[tuple[str, Floats, Mask]]:
        for scores, is_class in answers.rankings(self):
            yield self.names[answers.actual[is_class.argmax()]], scores, is_class

    def levels(self, answers: ClassAnswers) -> Iterator[tuple[str, Mask, Floats]]:
        for column, number in enumerate(self.ranked):
            yield self.names[number], answers.actual == number, answers.ranked[:, column]

    def warnings(self, who: str, manifest: Manifest) -> Iterator[str]:
        if unknown := sorted(set(self.counts) - set(manifest.classes)):
            examples = sum(self.counts[name] for name in unknown)
            yield (
                f"{who} has no class for {examples:,} of the eval examples ({some(unknown)}), "
                "which count as wrong."
            )

    def mistake(self, answers: ClassAnswers, row: int) -> Mistake:
        return Mistake(
            actual=self.names[answers.actual[row]],
            predicted=self.names[answers.predicted[row]],
            confidence=float(answers.confidence[row]),
        )

    def diagnose(self, candidate: ClassAnswers, served: ClassAnswers | None) -> dict[str, Any]:
        return {
            "positive": self.positive_name,
            "classes": by_class(candidate, served, self),
            "confusion": confusion(candidate, self),
            "curves_class": curves_class(self),
            "curves": curves(candidate, self),
            "served_curves": curves(served, self) if served else None,
            "operating_points": operating_points(candidate, self),
            "rule_costs": rule_costs(candidate, self),
        }

    def histogram(self, answers: ClassAnswers) -> Histogram:
        if self.binary:
            return Histogram.by_tenths(answers.ranked[:, 0])
        return Histogram.of(answers.predicted, range(1, self.width))

    def calibration(self, answers: ClassAnswers) -> Calibration:
        """Centred isotonic regression: each step is replaced by a point at its centre.

        The steps themselves would tie the predictions on each, and so change their ranking.
        """
        from sklearn.isotonic import IsotonicRegression

        said, outcomes = answers.confidence, answers.correct
        if self.binary:
            said, outcomes = answers.ranked[:, 0], answers.actual == self.ranked[0]
        said = said.astype(float)
        fitted = IsotonicRegression().fit_transform(said, outcomes)
        seen, step = np.unique(fitted, return_inverse=True)
        centres = np.bincount(step, said) / np.bincount(step)
        about = curves_class(self) if self.binary else None
        return Calibration(about=about, said=centres.tolist(), seen=seen.tolist())


class ClassTally:
    """Keeps a few numbers of each example, however many classes there are."""

    def __init__(self, classes: int, rule: Rule) -> None:
        self._rule, positive = rule, rule.positive
        ranked = (1 if positive is None else positive,) if classes == 2 else tuple(range(classes))
        names = tuple(map(str, range(classes)))
        self._classes = ClassLabels(names, positive, ranked, top5=classes > 5, binary=classes == 2)
        self._parts: list[ClassAnswers] = []
        self._positive_scores: list[Floats] = []
        self._runners_up: list[npt.NDArray[np.intp]] = []

    def add(self, probabilities: Floats, labels: npt.NDArray[np.integer[Any]], /) -> None:
        classes, positive = self._classes, self._classes.positive
        known = np.arange(classes.width, dtype=np.int32)
        weighted = probabilities * (self._rule.class_weights or 1)
        likeliest = weighted.argmax(axis=1)
        self._parts.append(
            ClassAnswers.of(classes, known, labels.astype(np.int32), likeliest, probabilities)
        )
        if positive is not None:
            self._positive_scores.append(probabilities[:, positive].copy())
            self._runners_up.append(np.where(known == positive, -1, weighted).argmax(axis=1))
        kept = sum(map(len, self._parts)) * classes.width if len(classes.ranked) > 1 else 0
        if kept > _MOST_RANKED_IN_TRAINING:
            self._classes = dataclasses.replace(classes, ranked=())
            self._parts = [dataclasses.replace(p, ranked=p.ranked[:, []]) for p in self._parts]

    def measure(self) -> Measured:
        if not any(self._parts):
            return Measured({})
        answers, positive = ClassAnswers.join(self._parts), self._classes.positive
        if positive is None:
            return Measured(self._classes.measure(answers))
        ranking = Ranking(np.concatenate(self._positive_scores), answers.actual == positive)
        if (threshold := self._rule.choose_threshold(*ranking)) is not None:
            others = np.concatenate(self._runners_up)
            predicted = np.where(ranking.chances >= np.float32(threshold), positive, others)
            answers = dataclasses.replace(answers, predicted=predicted)
        return Measured(self._classes.measure(answers), ranking)


def by_class(
    candidate: ClassAnswers, served: ClassAnswers | None, classes: Classes
) -> tuple[ClassScore, ...]:
    sizes, predicted = classes.count(candidate.actual), classes.count(candidate.predicted)
    hits = classes.count(candidate.actual[candidate.correct])
    old_sizes = classes.count(served.actual) if served else 0 * sizes
    old_hits = classes.count(served.actual[served.correct]) if served else old_sizes
    return tuple(
        ClassScore(
            name=name,
            size=int(sizes[i]),
            precision=hits[i] / predicted[i] if predicted[i] else None,
            recall=hits[i] / sizes[i],
            f1=2 * hits[i] / (sizes[i] + predicted[i]),
            served_recall=old_hits[i] / old_sizes[i] if old_sizes[i] else None,
        )
        for i, name in enumerate(classes.names)
        if sizes[i]
    )


def confusion(answers: ClassAnswers, classes: Classes) -> Confusion:
    names, width = classes.names, len(classes.names)
    codes, counts = np.unique(
        answers.actual.astype(np.int64) * width + answers.predicted, return_counts=True
    )
    cells = {divmod(c, width): n for c, n in zip(codes.tolist(), counts.tolist(), strict=True)}
    wrong = sorted((pair for pair in cells if pair[0] != pair[1]), key=lambda pair: -cells[pair])

    shown = sorted({number for pair in cells for number in pair})
    if not (complete := len(shown) <= _MAX_WHOLE_MATRIX):
        shown = list(dict.fromkeys(number for pair in wrong for number in pair))[:_EXCERPT]
    return Confusion(
        classes=tuple(names[number] for number in shown),
        counts=tuple(tuple(cells.get((row, column), 0) for column in shown) for row in shown),
        totals=tuple(classes.count(answers.actual)[shown].tolist()),
        complete=complete,
        commonest=tuple((names[a], names[p], cells[a, p]) for a, p in wrong[:_COMMONEST]),
    )


def curves_class(classes: Classes) -> str | None:
    return classes.names[classes.ranked[0]] if len(classes.ranked) == 1 else None


def curves(answers: ClassAnswers, classes: Classes) -> Curves:
    if curves_class(classes) is None:
        calibration = _calibration(answers.confidence, answers.correct)
    else:
        calibration = _calibration(answers.ranked[:, 0], answers.actual == classes.ranked[0])
    each = [_true_positive_rates(*ranking) for ranking in answers.rankings(classes)]
    if not each:
        return Curves(calibration=calibration)
    points = np.column_stack([_FALSE_POSITIVE_RATES, np.mean(each, axis=0)]).round(5)
    ranking = answers.positive_ranking(classes)
    return Curves(
        roc=((0, 0), *map(tuple, points.tolist())),
        calibration=calibration,
        precision_recall=thresholds.precision_recall_curve(*ranking) if ranking else (),
    )


def operating_points(answers: ClassAnswers, classes: Classes) -> tuple[OperatingPoint, ...]:
    if not (ranking := answers.positive_ranking(classes)):
        return ()
    return thresholds.operating_points(*ranking, answers.predicted == classes.positive)


def rule_costs(answers: ClassAnswers, classes: Classes) -> tuple[RuleCost, ...]:
    """The model's decisions, and then the rules that it has to beat."""
    if (stakes := answers.stakes) is None:
        return ()
    is_positive = answers.actual == classes.positive
    rules = {"This model": answers.predicted == classes.positive}
    if classes.binary and (ranking := answers.positive_ranking(classes)):
        rules["Its likeliest class"] = ranking[0] > 0.5
    for word, decision in (("Always", True), ("Never", False)):
        rules[f"{word} {quote(classes.positive_name or '')}"] = np.full(len(answers), decision)
    return tuple(
        RuleCost(
            rule=rule,
            selected=int(selected.sum()),
            false_positives=stakes[selected & ~is_positive].sum(dtype=float) / len(answers),
            false_negatives=stakes[~selected & is_positive].sum(dtype=float) / len(answers),
        )
        for rule, selected in rules.items()
    )


def _true_positive_rates(scores: Floats, is_class: Mask) -> Floats:
    # TFX has loaded scikit-learn by now, but `predict` would wait for it.
    from sklearn.metrics import roc_curve

    false, true, _ = roc_curve(is_class, scores)
    return np.interp(_FALSE_POSITIVE_RATES, false, true)


def _calibration(probabilities: Floats, outcomes: Mask) -> tuple[tuple[float, float, int], ...]:
    from sklearn.calibration import calibration_curve

    seen, said = calibration_curve(outcomes, probabilities.clip(0, 1), n_bins=len(_TENTHS) + 1)
    _, sizes = np.unique(_TENTHS.searchsorted(probabilities), return_counts=True)
    return tuple(zip(said.tolist(), seen.tolist(), sizes.tolist(), strict=True))
