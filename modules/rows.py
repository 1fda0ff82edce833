"""Transformed rows: in memory, with added columns, and cached so that no epoch parses anything.

The cache spreads rows at random over chunks that each fit in memory. A chunk is then a sample of
the whole split, however the data was sorted, and an epoch needs to shuffle only within chunks.
"""

import contextlib
import dataclasses
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate import files
from tidegate.modules.task import Features
from tidegate.records.encoding import FLOATS, IDS, MISSING, NUMBERS, RANKS, Encoding, Slot
from tidegate.targets.answers import Floats

CHUNK_BYTES = 16 << 20
# All chunks are open while they are written.
_MOST_CHUNKS = 512


@dataclasses.dataclass(frozen=True)
class Rows:
    """Transformed rows in memory."""

    features: Mapping[str, npt.NDArray[Any]]
    """The four matrices of records/encoding.py."""
    weights: npt.NDArray[np.float32]
    labels: npt.NDArray[Any]
    """As the head encodes them, in four bytes."""
    groups: npt.NDArray[np.float32]
    """Equal for the rows of one group where whole groups are held out, and otherwise 0."""

    @classmethod
    def concat(cls, batches: Iterable["Rows"]) -> "Rows":
        parts = list(batches)
        return cls(
            {name: np.concatenate([p.features[name] for p in parts]) for name in parts[0].features},
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.groups for part in parts]),
        )

    def take(self, index: Any) -> "Rows":
        features = {name: matrix[index] for name, matrix in self.features.items()}
        return Rows(features, self.weights[index], self.labels[index], self.groups[index])

    def packed(self) -> npt.NDArray[np.int32]:
        """The bits of all parts side by side, as the cache holds them."""
        matrices = [self.features[name] for name in (*FLOATS, IDS)]
        parts = (*matrices, self.weights, self.labels, self.groups)
        return np.column_stack([part.view(np.int32) for part in parts])

    def __len__(self) -> int:
        return len(self.labels)


@dataclasses.dataclass(frozen=True)
class RowCache:
    chunks: tuple[str, ...]
    width: int

    @classmethod
    def write(
        cls, folder: str, batches: Iterable[npt.NDArray[np.int32]], rows: int, width: int
    ) -> "RowCache":
        """Takes `[any, width]` matrices, of about `rows` rows in all."""
        count = min(max(1, math.ceil(4 * rows * width / CHUNK_BYTES)), _MOST_CHUNKS)
        chunks = tuple(os.path.join(folder, f"chunk-{index:03}") for index in range(count))
        random = np.random.default_rng(0)
        with contextlib.ExitStack() as stack:
            streams = [stack.enter_context(files.open_write(chunk)) for chunk in chunks]
            for batch in batches:
                shares = np.array_split(random.permutation(batch), count)
                for chunk, share in zip(random.permutation(count), shares, strict=True):
                    streams[chunk].write(share.tobytes())
        return cls(chunks, width)

    def matrices(self) -> Iterator[npt.NDArray[np.int32]]:
        """Each chunk in turn."""
        for chunk in self.chunks:
            yield np.frombuffer(files.read(chunk), np.int32).reshape(-1, self.width)

    def once(self, batch_size: int) -> tf.data.Dataset:
        """Every row, the last batch short."""
        return self._paths().map(self._load).rebatch(batch_size)

    def shuffled(self, batch_size: int, seed: int) -> tf.data.Dataset:
        """Endless full batches, every row once an epoch."""
        if len(self.chunks) == 1:
            chunks = self._paths().map(self._load).cache().repeat()
        else:
            chunks = self._paths().shuffle(len(self.chunks), seed).repeat().map(self._load)

        def shuffle(turn: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
            draws = tf.random.stateless_uniform(tf.shape(rows)[:1], tf.stack([seed, turn]))
            return tf.gather(rows, tf.argsort(draws))

        return chunks.enumerate().map(shuffle).rebatch(batch_size, drop_remainder=True)

    def _paths(self) -> tf.data.Dataset:
        return tf.data.Dataset.from_tensor_slices(list(self.chunks))

    def _load(self, path: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.io.decode_raw(tf.io.read_file(path), tf.int32), [-1, self.width])


@dataclasses.dataclass(frozen=True)
class AddedNumbers:
    """Columns of numbers that another model made, put in front of a table's own."""

    to: Encoding
    """It has no slots where the data is not a table."""
    names: tuple[str, ...]

    @property
    def encoding(self) -> Encoding:
        added = (Slot(name=name, kind="number") for name in self.names)
        return Encoding(slots=(*added, *self.to.slots))

    def features(self, features: Mapping[str, Any], values: Floats) -> dict[str, Any]:
        """Takes a column of values for each name, on about the scale of a standard score."""
        values = values.astype(np.float32)
        return self._joined(features, values, np.zeros(values.shape, np.int32), np.concatenate)

    def tensors(self, features: Features, values: tf.Tensor) -> Features:
        """`features`, in the serving graph."""
        return self._joined(features, values, tf.zeros_like(values, tf.int32), tf.concat)

    def _joined(self, features: Any, values: Any, zeros: Any, concat: Any) -> dict[str, Any]:
        added = {
            NUMBERS: values,
            # Any rising curve from 0 to 1 will do for a rank, and this one needs no library.
            RANKS: 0.5 + 0.5 * values / (1 + values * values) ** 0.5,
            MISSING: 0 * values,
            IDS: zeros + np.arange(len(self.names), dtype=np.int32),
        }
        if not self.to.slots:
            return added
        own = {**features, IDS: features[IDS] + len(self.names)}
        return {name: concat([part, own[name]], axis=1) for name, part in added.items()}
