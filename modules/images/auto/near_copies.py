"""Eval images that were learnt from in another form: resized, compressed again or brightened."""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from tidegate.modules.images.auto.ridge import Floats

_SIDE = 24
# Distances are 1 less the correlation of two sketches.
_SAME, _NEAR = 0.0005, 0.02
# Where all images are alike, as scans of one part are, a copy must stand out from the rest:
# it must be this many times nearer than the last of so many neighbours.
_TIMES_NEARER, _NEIGHBOURS = 12, 6


def sketch(image: tf.Tensor) -> tf.Tensor:
    """A grey miniature of an RGB image, with a mean of 0 and a length of 1 unless it is flat."""
    levels = tf.reduce_mean(tf.image.resize(image, [_SIDE, _SIDE], "area"), axis=2)
    centred = tf.reshape(levels - tf.reduce_mean(levels), [-1])
    return centred / tf.maximum(tf.norm(centred), _SIDE)


def pairs(held_out: Floats, learnt: Iterable[Floats]) -> list[tuple[int, int]]:
    """The index of each near copy and of its original, the closest first. `learnt` is batches."""
    nearest = np.ones((len(held_out), _NEIGHBOURS), np.float32)
    originals, before = np.zeros(len(held_out), int), 0
    for batch in learnt:
        distances = 1 - held_out @ batch.T
        is_nearer = distances.min(axis=1) < nearest[:, 0]
        originals[is_nearer] = before + distances.argmin(axis=1)[is_nearer]
        nearest = np.sort(np.hstack([nearest, distances]), axis=1)[:, :_NEIGHBOURS]
        before += len(batch)
    is_copy = nearest[:, 0] < np.clip(nearest[:, -1] / _TIMES_NEARER, _SAME, _NEAR)
    rows = np.argsort(nearest[:, 0], kind="stable")
    return [(int(row), int(originals[row])) for row in rows if is_copy[row]]
