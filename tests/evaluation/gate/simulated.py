"""Models that are only a table of answers, for testing the gate without TensorFlow."""

import collections

import numpy as np
from scipy.special import softmax

from tidegate.evaluation import slices
from tidegate.targets.classification.answers import ClassAnswers
from tidegate.targets.classification.evaluation import ClassLabels
from tidegate.targets.regression.metrics import RegressionLabels, Scores


def probabilities(actual, width, skill, seed=0):
    """Rounded, so that there are ties."""
    logits = np.random.default_rng(seed).normal(size=(len(actual), width))
    logits[np.arange(len(actual)), actual] += skill
    return softmax(logits, axis=1).round(2).astype(np.float32)


def classes_of(actual, names, positive=None):
    return ClassLabels.of(collections.Counter(names[i] for i in actual), positive, names)


def answers(classes, actual, table):
    known = np.arange(table.shape[1], dtype=np.int32)
    return ClassAnswers.of(
        classes, known, np.asarray(actual, np.int32), table.argmax(axis=1), table
    )


def regression_answers(actual, predicted, reach):
    """The labels and the answers of a model whose intervals reach this far to each side."""
    labels = RegressionLabels(float(np.mean(actual)))
    scores = Scores(*np.float32([predicted, predicted - reach, predicted + reach]))
    return labels, labels.mark(scores, actual, None)


def sliced(gate, groups, labels, candidate, served=None):
    """Every entry of `gate.slices`, by one column of text."""
    kept = slices.keep(np.array([group.encode() for group in groups], object))
    return [
        slices.tabulate(each, {each.by[0]: (kept, "category")}, candidate, served, labels)
        for each in gate.slices
    ]
