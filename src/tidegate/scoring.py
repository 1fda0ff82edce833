"""Runs an exported model the way a server does: through its signatures, on raw values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate.records.manifest import DEFAULT_SIGNATURE, EXAMPLES_SIGNATURE, KEY, Manifest
from tidegate.seams.feature_types import FEATURE_TYPES
from tidegate.targets import Scores, target_of

Arrays = Mapping[str, npt.NDArray[Any]]

# Each character of a text takes some 200 bytes on its way through the graph.
_CHARACTERS_AT_ONCE = 1_000_000


class Scorer:
    def __init__(self, folder: str) -> None:
        self.manifest = Manifest.load(folder)
        self._target = target_of(self.manifest)
        # A session loads an Estimator's export several times faster than tf.saved_model.load.
        config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        config.gpu_options.allow_growth = True
        # Rewriting a wide table's graph takes longer than scoring with it, and gains nothing.
        config.graph_options.rewrite_options.disable_meta_optimizer = not self.manifest.has_images
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        graph = tf.compat.v1.saved_model.load(self._session, [tf.saved_model.SERVING], folder)
        self.signatures = graph.signature_def

    def score(self, columns: Arrays) -> Scores:
        """Takes float32 (NaN if missing) or object arrays ("" if missing), by column name."""
        inputs = {tensor: columns[name] for name, tensor in self.manifest.tensors.items()}
        if self.manifest.key:
            inputs[KEY] = np.full(len(next(iter(inputs.values()))), b"", dtype=object)
        return self._scores(DEFAULT_SIGNATURE, inputs)

    def score_examples(self, serialized: list[bytes]) -> Scores:
        (name,) = self.signatures[EXAMPLES_SIGNATURE].inputs
        return self._scores(EXAMPLES_SIGNATURE, {name: np.array(serialized, dtype=object)})

    def close(self) -> None:
        self._session.close()

    def run(self, signature_name: str, inputs: Arrays) -> Arrays:
        """All of a signature's outputs, for inputs by its own names."""
        signature = self.signatures[signature_name]
        fetches = {name: tensor.name for name, tensor in signature.outputs.items()}
        feeds = {signature.inputs[name].name: values for name, values in inputs.items()}
        if not any(FEATURE_TYPES[column.type].has_words for column in self.manifest.columns):
            return dict(self._session.run(fetches, feeds))
        parts = [self._session.run(fetches, part) for part in _in_parts(feeds)]
        return {name: np.concatenate([part[name] for part in parts]) for name in fetches}

    def _scores(self, signature_name: str, inputs: Arrays) -> Scores:
        return self._target.code.read_scores(self.run(signature_name, inputs), self.manifest)


def _in_parts(feeds: Arrays) -> list[Arrays]:
    """Runs of rows, each with about `_CHARACTERS_AT_ONCE` in its strings."""
    strings = [values for values in feeds.values() if values.dtype.kind in "OSU"]
    if not strings or len({len(values) for values in feeds.values()}) > 1:
        return [feeds]
    lengths = np.sum([list(map(len, values)) for values in strings], axis=0)
    starts = 1 + np.flatnonzero(np.diff(np.cumsum(lengths) // _CHARACTERS_AT_ONCE))
    columns = (np.split(values, starts) for values in feeds.values())
    return [dict(zip(feeds, part, strict=True)) for part in zip(*columns, strict=True)]
