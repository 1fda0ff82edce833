"""What a backbone makes of each image: computed once, and kept on disk."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate import threads
from tidegate.modules.images.auto import stored
from tidegate.modules.images.auto.backbone import Backbone, Part
from tidegate.modules.images.auto.ridge import Floats, Indices
from tidegate.modules.images.task import ImageTask

Squares = npt.NDArray[np.uint8]

# More at once are no faster on a CPU, and their maps would not stay in its cache.
_BATCH_ON_CPU, _BATCH_ON_GPU = 4, 64


class FeatureFile:
    """A row of float32 for each image. It only grows, so a killed run's rows stay good."""

    def __init__(self, backbone: Backbone, path: str) -> None:
        self.backbone, self._path = backbone, path
        ends = np.cumsum([backbone.width(part) for part in backbone.all_parts])
        columns = np.split(np.arange(ends[-1]), ends[:-1])
        self._columns = dict(zip(backbone.all_parts, columns, strict=True))
        self._width = int(ends[-1])
        self.seconds_each = 0.0
        """Of processor time for an image, when some were last computed."""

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
        """To the first `count` images. `progress` hears how many more are done."""
        on_gpu = config.device_count["GPU"] > 0
        size = _BATCH_ON_GPU if on_gpu else _BATCH_ON_CPU
        # The last few are computed again, which says what an image costs.
        done = min(len(self), count - 1) // size * size
        progress(done)
        with (
            tf.Graph().as_default(),
            tf.compat.v1.Session(config=config) as session,
            open(self._path, "ab") as file,
        ):
            file.truncate(4 * self._width * done)
            squares = stored.squares(task.view, stored.records(task).take(count).skip(done), size)
            features = self.backbone.features(squares, self.backbone.all_parts, session)

            def compute(batch: Squares) -> Floats:
                rows: Floats = session.run(features, {squares: batch})
                return rows

            batches = _until_the_end(session, squares)
            batches = itertools.chain([first := next(batches)], batches)
            # One pass leaves cores idle between its large ops, so on a CPU several run at once.
            overlapping = threads.in_order(compute, batches, np.size)
            for rows in map(compute, batches) if on_gpu else overlapping:
                file.write(rows.tobytes())
                progress(len(rows))
            start = time.process_time()
            compute(first)
            self.seconds_each = (time.process_time() - start) / len(first)


def _until_the_end(session: tf.compat.v1.Session, squares: tf.Tensor) -> Iterator[Squares]:
    with contextlib.suppress(tf.errors.OutOfRangeError):
        while True:
            yield session.run(squares)
