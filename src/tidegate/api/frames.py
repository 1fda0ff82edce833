"""Converts DataFrames to Parquet files, and predictions and runs to DataFrames."""

import contextlib
import datetime
import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from tidegate import files
from tidegate.columns import values
from tidegate.config import Config
from tidegate.config.database_urls import without_password
from tidegate.errors import InputError
from tidegate.records.dataset import OWN_CLOCKS
from tidegate.records.held_out import typed_classes
from tidegate.wording import quote

PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = pd.DataFrame | PathLike
Column: TypeAlias = pd.Series | pa.ChunkedArray
Files: TypeAlias = dict[str, bytes]
"""Parquet files, each named by the hash of its content."""

_FIRST_IN_HISTORY = ("run", "command", "started", "status", "version")


class FrameStore:
    """Holds the DataFrames of one call."""

    def __init__(self, image: str | None = None) -> None:
        """`image` is the column of image files, whose paths must outlive the table's move."""
        self.image = image
        self.files: Files = {}

    def name(self, data: Data) -> str:
        """The name by which a config or a command refers to the data."""
        if isinstance(data, str | os.PathLike):
            return without_password(os.path.expanduser(data))
        if not is_frame(data):
            raise InputError(
                f"The data is a {type(data).__name__}. Give a DataFrame, or the path of a file."
            )
        content = as_parquet(data, self.image)
        name = f"DataFrame-{hashlib.sha256(content).hexdigest()[:12]}.parquet"
        self.files[name] = content
        return name


def is_frame(data: object) -> bool:
    """Whether it is a pandas DataFrame, or converts to one as Arrow's and Polars's do."""
    return isinstance(data, pd.DataFrame) or hasattr(data, "to_pandas")


def as_parquet(frame: Any, image: str | None = None) -> bytes:
    """An index that has a name becomes a column."""
    columns = _columns(frame)
    if not columns or not len(frame):
        raise InputError(f"The DataFrame has no {'rows' if columns else 'columns'}.")
    if image and image in columns:
        columns[image] = _as_series(columns[image]).astype(object).map(_absolute, "ignore")
    table = pa.table({name: _as_arrow(column) for name, column in columns.items()})
    parquet.write_table(table, sink := io.BytesIO(), row_group_size=100_000, version="2.6")
    return sink.getvalue()


def located(source: str, contents: Files, folder: str) -> str:
    """A source's path, once the DataFrames lie in this folder."""
    name = os.path.basename(source)
    return os.path.join(folder, name) if name in contents else source


def moved(config: Config, contents: Files, folder: str) -> Config:
    """The config, with the DataFrames that it names taken from this folder."""
    tree = config.as_dict()
    for key in tree["data"].keys() & {"train", "eval"}:
        if isinstance(source := tree["data"][key], list):
            tree["data"][key] = [located(each, contents, folder) for each in source]
        elif source:
            tree["data"][key] = located(source, contents, folder)
    for table in (table for table in tree.get("related", {}).values() if table.get("source")):
        table["source"] = located(table["source"], contents, folder)
    return Config.model_validate(tree)


@contextlib.contextmanager
def stored(contents: Files, folder: str) -> Iterator[None]:
    """Writes them for a command. If that fails, they are removed, and its error has no path."""
    new = [path for name in contents if not os.path.exists(path := os.path.join(folder, name))]
    try:
        files.write_missing(folder, contents)
        yield
    except BaseException as error:
        for path in filter(os.path.exists, new):
            os.remove(path)
        if isinstance(error, InputError):
            raise InputError(*without_paths([str(error)], contents, folder)) from None
        raise


def without_paths(messages: Iterable[str], contents: Files, folder: str) -> Iterator[str]:
    """Writes "DataFrame" for the path of each file, which the user has never seen."""
    for message in messages:
        for name in contents:
            message = message.replace(os.path.abspath(os.path.join(folder, name)), "DataFrame")
        yield message


def predictions(content: bytes, classes: Sequence[str], data: Data) -> pd.DataFrame:
    """Of the Parquet file that `predict` wrote. Keys and classes get their types back."""
    scores: pd.DataFrame = parquet.read_table(io.BytesIO(content)).to_pandas()
    if typed := typed_classes(classes):
        scores["prediction"] = scores["prediction"].map(typed)
    if isinstance(data, str | os.PathLike):
        return scores
    own = _columns(data)
    if len(data) != len(scores):
        if len(places := _scored_rows(own)) != len(scores):
            return scores
        scores = scores.set_axis(places).reindex(range(len(data)))
        if scores.columns[0] == "row":
            scores["row"] = scores.index + 1
    copied = scores.columns[: scores.columns.get_loc("prediction")]
    # Rows are numbered under this name, unless the data has a key.
    for name in copied.drop("row", errors="ignore"):
        # One that has the name of an output was given a prefix.
        if (given := name if name in own else re.sub("^(key|kept)_", "", name)) in own:
            with contextlib.suppress(pa.ArrowInvalid):  # A date that pandas cannot hold stays text.
                scores[name] = _as_series(own[given]).array
    if isinstance(data, pd.DataFrame):
        # A name that is both a level and a column would make every sort and merge ambiguous.
        scores.index = data.index.set_names([None if n in scores else n for n in data.index.names])
    return scores


def with_own_types(
    made: pd.DataFrame, data: Data, config: Config, zone: str | None
) -> pd.DataFrame:
    """Gives the entity's columns and a forecast's time their types in `data`, so that a merge
    works. `zone` is the one whose clock the made times are on."""
    own = {} if isinstance(data, str | os.PathLike) else _columns(data)
    for name in (name for name in config.data.entity if name in own and name in made):
        distinct = _as_series(own[name]).drop_duplicates()
        keys = _as_keys(distinct)
        is_first = ~keys.duplicated()
        places = keys[is_first].get_indexer(_as_keys(made[name]))
        if (places >= 0).all():
            made[name] = distinct[is_first].array[places]
    if config.data.forecast and (time := config.data.time) in own and time in made:
        made[time] = _as_times(made[time], _as_series(own[time]), zone)
    return made


def _as_keys(column: pd.Series) -> pd.Index:
    held = values.unwrapped(pa.table([_as_arrow(column)], ["key"])[0].combine_chunks())
    text = pc.utf8_trim_whitespace(values.as_text(held))
    return pd.Index(values.as_categories(text).to_pandas())


def _as_times(text: pd.Series, like: pd.Series, zone: str | None) -> pd.Series:
    """Of the type of `like`, if that is a type of times."""
    if pd.api.types.infer_dtype(like) == "date":
        return text.map(pd.Timestamp).dt.date
    if not pd.api.types.is_datetime64_any_dtype(like):
        return text
    times = text.map(pd.Timestamp)
    if like.dt.tz is None:
        return times
    clock = like.dt.tz if zone in (None, OWN_CLOCKS) else zone
    localised = times.dt.tz_localize(clock, ambiguous="NaT", nonexistent="shift_forward")
    return localised.dt.tz_convert(like.dt.tz)


def _scored_rows(columns: Mapping[str, Column]) -> npt.NDArray[np.int64]:
    """The places of the rows that get a prediction: those that are neither empty nor the header."""
    is_filled, is_unlike_header = False, len(columns) == 1
    for name, column in columns.items():
        held = values.unwrapped(pa.table([_as_arrow(column)], [name])[0].combine_chunks())
        text = pc.utf8_trim_whitespace(values.as_text(held)).to_numpy(zero_copy_only=False)
        is_filled, is_unlike_header = is_filled | (text != ""), is_unlike_header | (text != name)
    return np.flatnonzero(is_filled & is_unlike_header)


def history(runs: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    rows = [{key: run[key] for key in _FIRST_IN_HISTORY} for run in runs]
    first = pd.DataFrame(rows, columns=_FIRST_IN_HISTORY).astype({"version": "Int64"})
    first["started"] = pd.to_datetime(first["started"], utc=True)
    metrics = pd.DataFrame([run["metrics"] or {} for run in runs])
    others = pd.DataFrame(runs).drop(columns=list(_FIRST_IN_HISTORY), errors="ignore")
    return pd.concat([first, metrics, others], axis="columns")


def _columns(frame: Any) -> dict[str, Column]:
    """An Arrow or Polars table does not pass through pandas, which would make floats of its ids."""
    if isinstance(frame, pd.DataFrame):
        held = [(heading, frame.iloc[:, place]) for place, heading in enumerate(frame.columns)]
    elif isinstance(frame, pa.Table | pa.RecordBatch):
        table = frame if isinstance(frame, pa.Table) else pa.Table.from_batches([frame])
        held = list(zip(table.column_names, table.columns, strict=True))
    else:
        return _columns(frame.to_arrow() if hasattr(frame, "to_arrow") else frame.to_pandas())
    columns: dict[str, Column] = {}
    for heading, column in held:
        parts = heading if isinstance(heading, tuple) else (heading,)
        name = "_".join(filter(None, map(str, parts)))
        if name in columns:
            raise InputError(f"The DataFrame has two columns called {quote(name)}. Rename one.")
        columns[name] = column
    if not isinstance(frame, pd.DataFrame):
        return columns
    levels = {
        str(name): frame.index.get_level_values(level).to_series()
        for level, name in enumerate(frame.index.names)
        if name is not None and str(name) not in columns
    }
    return levels | columns


def _as_series(column: Column) -> pd.Series:
    return column if isinstance(column, pd.Series) else column.to_pandas(integer_object_nulls=True)


def _as_arrow(column: Column) -> pa.Array | pa.ChunkedArray:
    """In a type that Parquet holds. What has none becomes text, as it would in a CSV file."""
    if isinstance(column, pa.ChunkedArray):
        if not (pa.types.is_nested(column.type) or column.type == pa.float16()):
            return column
        column = _as_series(column)
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype == "float16":
        column = column.astype("float32")
    try:
        array = pa.array(column, from_pandas=True)
        is_compound = pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType)
        if not is_compound and not (pa.types.is_temporal(array.type) and _has_mixed_times(column)):
            return array
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        pass
    cells = zip(column, column.isna(), strict=True)
    texts = [None if blank else str(cell).encode(errors="replace") for cell, blank in cells]
    return pa.array(texts, pa.string())


def _has_mixed_times(column: pd.Series) -> bool:
    """Arrow would give every cell the zone of the first, and no time of day if that is a date."""
    cells = column.dropna() if column.dtype == object else ()
    kinds = {(isinstance(c, datetime.datetime), str(getattr(c, "tzinfo", None))) for c in cells}
    return len(kinds) > 1


def _absolute(path: object) -> str:
    text = str(path)
    return text if files.is_remote(text) or not text else os.path.abspath(os.path.expanduser(text))
