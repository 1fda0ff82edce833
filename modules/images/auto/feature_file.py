"""What a backbone makes of each image: computed once, and kept on disk."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tidegate.modules.images.auto import stored
from tidegate.modules.images.auto.backbone import Backbone, Part
from tidegate.modules.images.auto.ridge import Floats, Indices
from tidegate.modules.images.task import ImageTask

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
        # The last few are computed again, which says what an image costs.
        size = _BATCH_ON_GPU if config.device_count["GPU"] else _BATCH_ON_CPU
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
            seconds = []
            with contextlib.suppress(tf.errors.OutOfRangeError):
                while True:
                    start = time.process_time()
                    rows = session.run(features)
                    seconds.append((time.process_time() - start) / len(rows))
                    file.write(rows.tobytes())
                    progress(len(rows))
        self.seconds_each = float(np.median(seconds))
