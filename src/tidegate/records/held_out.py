"""The measured model's answer to each eval row: Parquet files in the Evaluator's artifact."""

import io
import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tidegate import files

if TYPE_CHECKING:
    import pandas as pd

FOLDER = "held_out"
ACTUAL, CLASSES_KEY = "actual", b"classes"

_BOOLEANS = {"true": True, "false": False}
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def read(paths: Sequence[str]) -> "pd.DataFrame":
    import pyarrow as pa
    from pyarrow import parquet

    table = pa.concat_tables(parquet.read_table(io.BytesIO(files.read(path))) for path in paths)
    frame: pd.DataFrame = table.to_pandas()
    if typed := typed_classes(json.loads(table.schema.metadata[CLASSES_KEY])):
        for name in (ACTUAL, "prediction"):
            frame[name] = frame[name].map(typed)
    return frame


def typed_classes(classes: Sequence[str]) -> dict[str, object]:
    """Classes that are all whole numbers, or all booleans, as pandas would read them."""
    if all(map(_WHOLE_NUMBER.fullmatch, classes)):
        return {name: int(name) for name in classes}
    if all(name.lower() in _BOOLEANS for name in classes):
        return {name: _BOOLEANS[name.lower()] for name in classes}
    return {}
