"""Training rows made from arrays, with no Transform graph."""

import numpy as np
import tensorflow as tf
from scipy import stats

from tidegate.modules.tables.blend.training_rows import TrainingRows
from tidegate.modules.tables.encoding import Encoding, Slot
from tidegate.modules.tables.row_cache import Rows
from tidegate.targets.objectives import CrossEntropy


def training_rows(labels, numbers=(), categories=(), *, groups=None, weights=None, **fields):
    """`numbers` and `categories` are lists of columns. Category 0 stands for unknown values."""
    rows = len(labels)
    numbers = np.reshape(numbers, (-1, rows)).T
    codes = np.hstack([np.zeros_like(numbers), np.reshape(categories, (-1, rows)).T]).astype(int)
    kinds = ["number"] * numbers.shape[1] + ["category"] * len(categories)
    encoding = Encoding(
        slots=tuple(
            Slot(name=f"column {n}", kind=kind, vocabulary=tuple(range(codes[:, n].max())))
            for n, kind in enumerate(kinds)
        )
    )
    missing, known = np.isnan(numbers), np.nan_to_num(numbers)
    features = {
        "numbers": np.float32(known),
        "ranks": np.float32(np.where(missing, 0.5, stats.norm.cdf(known))),
        "missing": np.float32(missing),
        "ids": np.int32(codes + encoding.first_ids),
    }
    weights = np.ones(rows) if weights is None else weights
    groups = np.zeros(rows) if groups is None else groups
    table = Rows(features, np.float32(weights), np.int32(labels), np.float32(groups))
    return TrainingRows(table, encoding, CrossEntropy(int(max(labels)) + 1), **fields)


def served(graph, features):
    """What `graph(tensors)` gives for these features, fed in a batch of unknown size."""
    v1 = tf.compat.v1
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        fed = {name: v1.placeholder(m.dtype, (None, m.shape[1])) for name, m in features.items()}
        return session.run(graph(fed), {fed[name]: matrix for name, matrix in features.items()})


def unheard(share, loss):
    """A listener to progress."""
