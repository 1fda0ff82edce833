"""Curves of training, for TensorBoard and for the report."""

import math
import os
from collections.abc import Callable, Mapping

import tensorflow as tf

from tidegate.records.training import report_progress

Curves = dict[str, list[tuple[int, float]]]


class Board:
    """Event files for `train` and `validation`, and the same scalars as curves."""

    def __init__(
        self,
        folder: str,
        earlier: Curves,
        progress: Callable[[int, int, float], None] = report_progress,
    ) -> None:
        self._folder, self.progress = folder, progress
        self._writers: dict[str, tf.compat.v1.summary.FileWriter] = {}
        self.curves: Curves = {}
        # A resumed run has a new folder, and would show curves that start halfway.
        for name, points in earlier.items():
            split, _, tag = name.partition("/")
            for step, value in points:
                self.add(split, step, {tag: value})

    def add(self, split: str, step: int, scalars: Mapping[str, float]) -> None:
        summary = tf.compat.v1.Summary()
        for tag, value in scalars.items():
            if math.isfinite(value):
                summary.value.add(tag=tag, simple_value=value)
                self.curves.setdefault(f"{split}/{tag}", []).append((step, float(value)))
        self.writer(split).add_summary(summary, step)

    def writer(self, split: str) -> tf.compat.v1.summary.FileWriter:
        if split not in self._writers:
            with tf.Graph().as_default():
                path = os.path.join(self._folder, split)
                self._writers[split] = tf.compat.v1.summary.FileWriter(path, flush_secs=10)
        return self._writers[split]

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()

    def __enter__(self) -> "Board":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
