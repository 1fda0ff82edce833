"""Runs an exported model the way a server does: through its signatures, on raw values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate.records.manifest import DEFAULT_SIGNATURE, EXAMPLES_SIGNATURE, KEY, Manifest
from tidegate.seams.data_kinds import DATA_KINDS
from tidegate.targets import Scores, target_of

Arrays = Mapping[str, npt.NDArray[Any]]


class ExportedModel:
    def __init__(self, folder: str) -> None:
        self.manifest = Manifest.load(folder)
        self._target = target_of(self.manifest)
        # A session loads an Estimator's export several times faster than tf.saved_model.load.
        config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        config.gpu_options.allow_growth = True
        # Rewriting a wide table's graph takes longer than scoring with it, and gains nothing.
        has_features = DATA_KINDS[self.manifest.kind].has_features
        config.graph_options.rewrite_options.disable_meta_optimizer = has_features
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
        return dict(self._session.run(fetches, feeds))

    def _scores(self, signature_name: str, inputs: Arrays) -> Scores:
        return self._target.code.read_scores(self.run(signature_name, inputs), self.manifest)
