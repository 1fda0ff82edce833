"""A frozen backbone, its features at several depths, and the file that caches them.

The last layer knows what ImageNet's objects are. Earlier ones know textures and shapes, which
matter more the less the images resemble ImageNet (Evci and others, 2022).
"""

import dataclasses
import functools
import itertools
import math
import os
import time
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate import threads
from tidegate.modules import sessions
from tidegate.modules.images import networks
from tidegate.modules.images.auto import stored
from tidegate.modules.images.pixels import View
from tidegate.modules.images.shapes import ResNetShape, TransformerShape
from tidegate.modules.images.task import ImageTask
from tidegate.modules.images.weights import Weights
from tidegate.targets.answers import Floats, Indices

# Indices among the four stages. Adding the first stage gains nothing.
_EARLIER_STAGES = (1, 2)
_MOST_REGIONS_A_SIDE, _WIDEST_PART = 3, 2400
DEPTHS: Final = ("last layer", "3 depths", "3 depths by region")

Squares = npt.NDArray[np.uint8]

# Larger batches are no faster on a CPU, and their feature maps would not fit in its cache.
_BATCH_ON_CPU, _BATCH_ON_GPU = 4, 64


class Part(NamedTuple):
    """A block of features: the last layer's, or a stage's feature map mean-pooled over a grid."""

    stage: int | None
    grid: int = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    weights: Weights
    size: int
    """The side of its square input, in pixels."""

    @property
    def name(self) -> str:
        """As in `resnet18` or `dinov2-small`."""
        if self.weights.transformer and self.weights.pinned:
            return self.weights.pinned.partition("@")[0].rpartition("/")[2]
        return str(self.weights.network)

    @property
    def gigaflops(self) -> float:
        return 2 * self._shape.multiplications(self.size) / 1e9

    @property
    def megabytes(self) -> float:
        return 4 * sum(map(math.prod, self._shape.shapes().values())) / 1e6

    def parts(self, depths: str) -> list[Part]:
        """For one of `DEPTHS`."""
        pooled = [Part(stage) for stage in _EARLIER_STAGES]
        by_region = [Part(stage, self._finest_grid(stage)) for stage in _EARLIER_STAGES]
        return [Part(None), *dict(zip(DEPTHS, ([], pooled, by_region), strict=True))[depths]]

    @functools.cached_property
    def all_parts(self) -> list[Part]:
        return list(dict.fromkeys(part for depths in DEPTHS for part in self.parts(depths)))

    def width(self, part: Part) -> int:
        return self._channels(part.stage) * part.grid**2

    def features(
        self, squares: tf.Tensor, parts: Sequence[Part], session: tf.compat.v1.Session
    ) -> tf.Tensor:
        """From a uint8 batch. Adds the network to the session's graph, and sets its variables."""
        earlier, preprocessing = len(tf.compat.v1.global_variables()), self.weights.preprocessing
        with tf.name_scope("backbone"):
            if squares.shape[1] != self.size:
                squares = tf.image.resize(squares, [self.size] * 2, "bicubic", antialias=True)
            view = View(self.size, mean=preprocessing.mean, deviation=preprocessing.std)
            last, maps = networks.frozen(self._stages, view.standardise(squares))
            made = [last if p.stage is None else _pooled(maps[p.stage], p.grid) for p in parts]
            features = tf.concat(made, axis=1, name="features")
        own = tf.compat.v1.global_variables()[earlier:]
        sessions.assign(session, networks.pretrained_values(self.weights, own))
        return features

    @functools.cached_property
    def _shape(self) -> ResNetShape | TransformerShape:
        return self.weights.shape_of(str(self.weights.network))

    def _stages(self, images: tf.Tensor, training: bool) -> tuple[tf.Tensor, list[tf.Tensor]]:
        if isinstance(self._shape, TransformerShape):
            return networks.transformer_stages(self._shape, images)
        return networks.resnet_stages(self._shape, images, training)

    def _channels(self, stage: int | None) -> int:
        if stage is None or isinstance(self._shape, TransformerShape):
            return self._shape.features
        return self._shape.convolutions(stage)[-1][1]

    def _finest_grid(self, stage: int) -> int:
        return max(1, min(_MOST_REGIONS_A_SIDE, math.isqrt(_WIDEST_PART // self._channels(stage))))


def _pooled(maps: tf.Tensor, grid: int) -> tf.Tensor:
    """Where the grid does not divide the map, neighbouring regions overlap."""
    _, side, _, channels = maps.shape
    shares = np.zeros((grid, side), np.float32)
    for region, row in enumerate(shares):
        start, end = region * side // grid, math.ceil((region + 1) * side / grid)
        row[start:end] = 1 / (end - start)
    means = tf.matmul(np.kron(shares, shares), tf.reshape(maps, [-1, side * side, channels]))
    return tf.reshape(means, [-1, grid * grid * channels])


class FeatureFile:
    """A row of float32 for each image. It only grows, so a killed run's rows stay good."""

    def __init__(self, backbone: Backbone, path: str) -> None:
        self.backbone, self._path = backbone, path
        ends = np.cumsum([backbone.width(part) for part in backbone.all_parts])
        columns = np.split(np.arange(ends[-1]), ends[:-1])
        self._columns = dict(zip(backbone.all_parts, columns, strict=True))
        self._width = int(ends[-1])
        self.seconds_each = 0.0
        """CPU seconds for one image, measured by the last `extend`."""

    def __len__(self) -> int:
        return os.path.getsize(self._path) // (4 * self._width) if os.path.exists(self._path) else 0

    def read(self, parts: Sequence[Part], rows: Indices) -> Floats:
        # Mapped anew each time, or every page that was ever read would count as the run's memory.
        mapped = np.memmap(self._path, np.float32, "r", shape=(len(self), self._width))
        return np.asarray(mapped[rows][:, np.concatenate([self._columns[part] for part in parts])])

    def extend(
        self,
        task: ImageTask,
        count: int,
        config: tf.compat.v1.ConfigProto,
        progress: Callable[[int], None],
    ) -> None:
        """Computes features up to image `count`. `progress` is called with each increment."""
        on_gpu = config.device_count["GPU"] > 0
        size = _BATCH_ON_GPU if on_gpu else _BATCH_ON_CPU
        # The last batch is always computed, to measure the cost of an image.
        done = min(len(self), count - 1) // size * size
        progress(done)
        with (
            tf.Graph().as_default(),
            tf.compat.v1.Session(config=config) as session,
            open(self._path, "ab") as file,
        ):
            file.truncate(4 * self._width * done)
            squares = stored.squares(
                task.view, task.records(*stored.TRAINING_SPLITS).take(count).skip(done), size
            )
            features = self.backbone.features(squares, self.backbone.all_parts, session)

            def compute(batch: Squares) -> Floats:
                rows: Floats = session.run(features, {squares: batch})
                return rows

            batches = sessions.batches(session, squares)
            batches = itertools.chain([first := next(batches)], batches)
            # One pass leaves cores idle between its large ops, so on a CPU several run at once.
            overlapping = threads.in_order(compute, batches, np.size)
            for rows in map(compute, batches) if on_gpu else overlapping:
                file.write(rows.tobytes())
                progress(len(rows))
            start = time.process_time()
            compute(first)
            self.seconds_each = (time.process_time() - start) / len(first)
