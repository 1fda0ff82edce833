"""DataFrames on their way in, as Parquet files, and answers on their way out."""

import dataclasses
import hashlib
import io
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from tidegate import files
from tidegate.config.database_urls import without_password
from tidegate.errors import InputError
from tidegate.wording import quote

PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = pd.DataFrame | PathLike
Held: TypeAlias = dict[str, bytes]
"""Parquet files, each by a name that tells its content."""

_TRUTHS = {"true": True, "false": False}
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FIRST_IN_HISTORY = ("run", "command", "started", "status", "version")


class Shelf:
    """Holds the DataFrames of one call."""

    def __init__(self, image: str | None = None) -> None:
        """`image` is the column of image files, whose paths must outlive the table's move."""
        self.image = image
        self.held: Held = {}

    def name(self, data: Data) -> str:
        """What a config or a command would call the data."""
        if isinstance(data, str | os.PathLike):
            return without_password(os.path.expanduser(data))
        if not is_frame(data):
            raise InputError(
                f"The data is a {type(data).__name__}. Give a DataFrame, or the path of a file."
            )
        content = as_parquet(_as_pandas(data), self.image)
        name = f"DataFrame-{hashlib.sha256(content).hexdigest()[:12]}.parquet"
        self.held[name] = content
        return name


def is_frame(data: object) -> bool:
    """That of pandas, or one that can become it, as those of Arrow and Polars can."""
    return isinstance(data, pd.DataFrame) or hasattr(data, "to_pandas")


def as_parquet(frame: pd.DataFrame, image: str | None = None) -> bytes:
    """An index that has a name becomes a column."""
    columns = _columns(frame)
    if not columns or not len(frame):
        raise InputError(f"The DataFrame has no {'rows' if columns else 'columns'}.")
    if image and image in columns:
        columns[image] = columns[image].astype(object).map(_absolute, na_action="ignore")
    table = pa.table({name: _as_arrow(column) for name, column in columns.items()})
    parquet.write_table(table, sink := io.BytesIO(), row_group_size=100_000, version="2.6")
    return sink.getvalue()


def moved(tree: dict[str, Any], held: Held, folder: str) -> dict[str, Any]:
    """A config's tree, with the held files that it names taken from this folder."""

    def place(path: Any) -> Any:
        if isinstance(path, list):
            return list(map(place, path))
        name = os.path.basename(path or "")
        return os.path.join(folder, name) if name in held else path

    sources = {key: place(tree["data"][key]) for key in ("train", "eval") if key in tree["data"]}
    return {**tree, "data": {**tree["data"], **sources}}


@dataclasses.dataclass(frozen=True)
class Answer:
    predictions: bytes
    """The Parquet file that `predict` wrote."""
    version: int
    classes: tuple[str, ...]
    warnings: tuple[str, ...]

    def as_frame(self, data: Data) -> pd.DataFrame:
        """Files spell keys and classes as text. Here they get their types back."""
        scores: pd.DataFrame = parquet.read_table(io.BytesIO(self.predictions)).to_pandas()
        if classes := _typed(self.classes):
            scores["prediction"] = scores["prediction"].map(classes)
        if is_frame(data) and len(given := _as_pandas(data)) == len(scores):
            own = _columns(given)
            copied = scores.columns[: scores.columns.get_loc("prediction")]
            # Rows are numbered under this name, unless the data has a key.
            for name in (name for name in copied if name in own and name != "row"):
                scores[name] = own[name].array
            # A name that is both a level and a column would make every sort and merge ambiguous.
            names = [None if name in scores else name for name in given.index.names]
            scores.index = given.index.set_names(names)
        scores.attrs["version"] = self.version
        return scores


def history(runs: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    rows = [{key: run[key] for key in _FIRST_IN_HISTORY} for run in runs]
    first = pd.DataFrame(rows, columns=_FIRST_IN_HISTORY).astype({"version": "Int64"})
    first["started"] = pd.to_datetime(first["started"], utc=True)
    metrics = pd.DataFrame([run["metrics"] or {} for run in runs])
    others = pd.DataFrame(runs).drop(columns=list(_FIRST_IN_HISTORY), errors="ignore")
    return pd.concat([first, metrics, others], axis="columns")


def _as_pandas(data: Any) -> pd.DataFrame:
    return data if isinstance(data, pd.DataFrame) else data.to_pandas()


def _columns(frame: pd.DataFrame) -> dict[str, pd.Series]:
    columns: dict[str, pd.Series] = {}
    for place, heading in enumerate(frame.columns):
        parts = heading if isinstance(heading, tuple) else (heading,)
        name = "_".join(filter(None, map(str, parts)))
        if name in columns:
            raise InputError(f"The DataFrame has two columns called {quote(name)}. Rename one.")
        columns[name] = frame.iloc[:, place]
    levels = {
        str(name): frame.index.get_level_values(level).to_series()
        for level, name in enumerate(frame.index.names)
        if name is not None and str(name) not in columns
    }
    return levels | columns


def _as_arrow(column: pd.Series) -> pa.Array:
    """In a type that Parquet holds. What has none becomes text, as it would in a CSV file."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype == "float16":
        column = column.astype("float32")
    try:
        array = pa.array(column, from_pandas=True)
        if not (pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType)):
            return array
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        pass
    cells = zip(column, column.isna(), strict=True)
    texts = [None if blank else str(cell).encode(errors="replace") for cell, blank in cells]
    return pa.array(texts, pa.string())


def _absolute(path: object) -> str:
    text = str(path)
    return text if files.is_remote(text) or not text else os.path.abspath(os.path.expanduser(text))


def _typed(classes: Sequence[str]) -> dict[str, object]:
    """Classes that are all whole numbers, or all truth values, as pandas would read them."""
    if all(map(_WHOLE_NUMBER.fullmatch, classes)):
        return {name: int(name) for name in classes}
    if all(name.lower() in _TRUTHS for name in classes):
        return {name: _TRUTHS[name.lower()] for name in classes}
    return {}
