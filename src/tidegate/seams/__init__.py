"""The tables whose entries have code in several layers: feature types and kinds of data.

An entry holds the facts that every layer may ask for. Its code lies with the layer that runs it,
in a file or a package of the entry's name, so that `init` and `check` never load TensorFlow.
"""

import dataclasses
import importlib
from typing import Any


@dataclasses.dataclass(frozen=True)
class Entry:
    module: str
    """What this entry's file, or its package, is called in each layer."""

    def load(self, pattern: str) -> Any:
        """Imports this entry's part of a layer, such as "tidegate.components.{}.ingest".

        Write the pattern out: a step's cache key covers every file that such a string matches.
        """
        return importlib.import_module(pattern.format(self.module))
