"""The predictions that an interval is made from, for a model that has no folds to give them."""

import contextlib

import numpy as np
import tensorflow as tf

from tidegate.modules.learners import HeldOut, Predictor
from tidegate.modules.tables.encoding import FLOATS, IDS
from tidegate.modules.tables.row_cache import Rows
from tidegate.modules.task import Reading, Task
from tidegate.records.dataset import GROUP, Split

# For a table, and for images: the examples in a batch, and the most batches.
_LIGHT, _HEAVY = (1000, 20), (16, 250)


def on_validation(task: Task, predictor: Predictor) -> HeldOut:
    """Where that split is empty, the training split stands in for it."""
    split: Split = "validation" if task.dataset.size("validation") else "train"
    size, most = _HEAVY if task.is_heavy else _LIGHT
    v1, predictions, batches = tf.compat.v1, [], []
    config = v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = not task.is_heavy
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        v1.train.create_global_step()
        examples = task.read(Reading(split, size, training=False)).take(most)
        iterator = v1.data.make_initializable_iterator(examples)
        features, labels = iterator.get_next()
        logits = predictor.logits(features, session)
        matrices = {name: features[name] for name in (*FLOATS, IDS) if task.encoding.slots}
        wanted = logits, matrices, tf.ones_like(labels), labels, features.get(GROUP, 0 * labels)
        session.run(v1.tables_initializer())
        session.run(iterator.initializer)
        with contextlib.suppress(tf.errors.OutOfRangeError):
            while True:
                predicted, *parts = session.run(wanted)
                predictions.append(predicted[:, 0])
                batches.append(Rows(*parts))
    rows = Rows.concat(batches)
    return HeldOut(np.concatenate(predictions), rows, task.encoding, were_learnt=split == "train")
