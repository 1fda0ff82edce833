"""The Python API: the commands, with DataFrames in and out.

TensorFlow, Beam and ML Metadata take over the logging, the streams and the environment of any
process that loads them. So each call does its work in a process of its own: see worker.py.
"""

import datetime
import os
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from tidegate.api import configs, frames, messages, worker
from tidegate.api.configs import ConfigLike, Overrides, Related
from tidegate.api.frames import Data, Files, PathLike
from tidegate.api.worker import RootRequest
from tidegate.config import Config, loading
from tidegate.errors import DataWarning, writing_out
from tidegate.pipeline import display
from tidegate.pipeline.result import FailedError, MonitorResult, Predictions, Result, StoppedError
from tidegate.records.dataset import Survey

__all__ = [
    "Config",
    "FailedError",
    "MonitorResult",
    "Result",
    "StoppedError",
    "Survey",
    "check",
    "features",
    "init",
    "monitor",
    "predict",
    "promote",
    "rollback",
    "run",
    "runs",
]


def init(
    data: Data,
    label: str | None = None,
    *,
    eval: Data | None = None,
    task: Literal["classification", "regression"] | None = None,
    ignore: str | Sequence[str] = (),
    split_by: str | None = None,
    columns: Sequence[str] | None = None,
    max_bad_rows: int = 0,
    query: str | None = None,
    sheet: str | None = None,
    image: str | None = None,
    entity: str | Sequence[str] = (),
    time: str | None = None,
    horizon: str | None = None,
    predict: str | None = None,
    forecast: int | None = None,
    related: Related | None = None,
    overrides: Overrides | None = None,
    out: PathLike | None = None,
    force: bool = False,
) -> Config:
    """Makes a config from the data itself. What deserves a look comes as a `DataWarning`.

    Args:
        data: A DataFrame, or a file, folder, glob or database URL.
        label: The column to predict.
        eval: Data that only the gate sees. By default it is cut from `data`.
        task: By default, what the label shows.
        ignore: Columns to leave out.
        split_by: A date, to judge on the latest rows, or a group to keep whole.
        columns: Column names, for a file with no header.
        max_bad_rows: How many unreadable rows may be set aside.
        query: The rows to read from a database.
        sheet: The sheet to read of a workbook.
        image: The table's column of image files.
        entity: The columns that say whom a row is about.
        time: When a row's prediction is made, or with `predict` when an event happened.
        horizon: How long after that time the label is known, such as "28d".
        predict: Makes the rows and labels from the events in `data`, as in "count() == 0".
        forecast: Forecasts each entity's label so many periods ahead.
        related: Tables of events to aggregate, and tables to join, each under a name.
        overrides: Settings by dotted key, such as `{"train.seed": 1}`.
        out: Where to write the commented config. A DataFrame is written beside it, as Parquet.
            Without it nothing is written, and the config carries a copy of the DataFrame.
        force: Replace `out` if it exists.
    """
    of_data: dict[str, object] = {"task": task, "query": query, "sheet": sheet, "image": image}
    of_data |= {
        "entity": _names(entity) or None,
        "time": time,
        "horizon": horizon,
        "predict": predict,
        "forecast": forecast,
    }
    given = {f"data.{key}": value for key, value in of_data.items() if value is not None}
    settings = {**(overrides or {}), **given}
    # A draft holds no secret, and a config that is never written may.
    private = [key for key in settings if key.partition(".")[0] in ("notify", "beam", "kubeflow")]
    later = {} if out else {key: settings.pop(key) for key in private}
    store = frames.FrameStore(image)
    source, held_out = store.name(data), None if eval is None else store.name(eval)
    tables = {name: store.name(table) for name, table in (related or {}).items()}
    flags = configs.as_flags(settings, store)
    with tempfile.TemporaryDirectory(prefix="tidegate-") as scratch:
        target = Path(out).expanduser() if out else Path(scratch, "tidegate-draft.yaml")
        folder = str(target.parent)
        with messages.errors_reworded(), writing_out(target), frames.stored(store.files, folder):
            found = worker.call(
                "init",
                source=frames.located(source, store.files, folder),
                out=target,
                force=force,
                label=None if label is None else str(label),
                eval_source=held_out and frames.located(held_out, store.files, folder),
                ignore=_names(ignore),
                columns=None if columns is None else _names(columns),
                max_bad_rows=max_bad_rows,
                split_by=split_by,
                related=[
                    f"{n}={frames.located(t, store.files, folder)}" for n, t in tables.items()
                ],
                overrides=flags,
            )
        config = loading.load(str(target)) if out else configs.detached(target, store, later)
    _warn(frames.without_paths(found, store.files, folder))
    return config


def check(
    config: ConfigLike,
    data: Data | None = None,
    *,
    root: PathLike | None = None,
    overrides: Overrides | None = None,
    related: Related | None = None,
) -> Survey:
    """Reads the data as a run would, and says what is in it: the fields of `check --json`.

    It takes the arguments of `run`, and writes nothing to `root`.
    """
    resolved, contents = configs.resolve(config, overrides, related, train=data)
    with tempfile.TemporaryDirectory(prefix="tidegate-") as folder, frames.stored(contents, folder):
        found: Survey = worker.call("check", config=frames.moved(resolved, contents, folder))
    shown = tuple(frames.without_paths(found.warnings, contents, folder))
    return found.model_copy(update={"warnings": shown})


def run(
    config: ConfigLike,
    data: Data | None = None,
    *,
    eval: Data | None = None,
    related: Related | None = None,
    root: PathLike | None = None,
    overrides: Overrides | None = None,
    push: bool = True,
    accept_data_changes: bool = False,
    accept: str | Sequence[str] = (),
    skip_comparison: bool = False,
    progress: bool | None = None,
) -> Result:
    """Checks the data, trains, compares with the version in service, and pushes if it passes.

    Args:
        config: A `Config`, the path of one, a preset's name, or its settings as a dictionary.
        data: In the place of the config's `data.train`, such as this week's DataFrame.
        eval: In the place of its `data.eval`.
        related: In the place of the sources of its related tables, by their names.
        root: The run root. By default `runs/<name>`.
        overrides: Settings by dotted key, such as `{"train.seed": 1}`. None removes one.
        push: If false, a model that passes is held for `promote`.
        accept_data_changes: Accept changes in the data, except inverted labels and leaks.
        accept: Columns whose change is accepted, whatever it is.
        skip_comparison: Judge by the floors alone, not against the version in service.
        progress: Whether to show a bar. By default in a notebook and on a terminal.

    Returns:
        The fields of `run --json`. Its status is `pushed`, `held`, `unchanged` or `refused`.

    Raises:
        InputError: The config or the data is bad. Once the run has begun, a `StoppedError`.
        RootBusyError: Another process is working in the root.
        FailedError: Something else went wrong. The version in service is intact.
    """
    resolved, contents = configs.resolve(config, overrides, related, train=data, eval=eval)
    return _call_with_progress(
        "run",
        progress,
        root=_root(resolved, root, overrides, files=contents),
        push=push,
        accept_data_changes=accept_data_changes,
        accept=_names(accept),
        skip_comparison=skip_comparison,
    )


def predict(
    config: ConfigLike,
    data: Data,
    *,
    root: PathLike | None = None,
    overrides: Overrides | None = None,
    key: str | None = None,
    keep: str | Sequence[str] = (),
    explain: int = 0,
    version: int | None = None,
    strict: bool = False,
    accept: str | Sequence[str] = (),
    query: str | None = None,
    related: Related | None = None,
    at: str | datetime.date | None = None,
) -> pd.DataFrame:
    """Scores data with the version in service, which stays loaded for the next call.

    Args:
        config: As for `run`, like `root`, `overrides` and `related`.
        data: A DataFrame, or a file, folder, glob or database URL.
        key: The column that names rows.
        keep: Other columns of `data` to copy.
        explain: How many reasons to give for each row.
        version: A version other than the one in service.
        strict: Raise for any broken column, even one that hardly changes the answers.
        accept: Columns that may look broken.
        query: The rows to read from a database.
        at: With `data.predict`, the time to predict at. By default the end of the last day.

    Returns:
        The columns that `tidegate predict` writes, on the index of a DataFrame that was given.
        From events there is a row for each active entity instead, and in a forecast one for each
        series and step.
        `attrs["version"]` is the version that answered.

    Raises:
        InputError: A column that the answers depend on looks broken, or an override cannot apply.
    """
    resolved, source, contents = configs.for_input(config, overrides, related, data)
    with tempfile.TemporaryDirectory(prefix="tidegate-") as folder, frames.stored(contents, folder):
        out = Path(folder, "predictions.parquet")
        done: Predictions = worker.call_persistent(
            "predict",
            root=_root(frames.moved(resolved, contents, folder), root, overrides, version),
            source=frames.located(source, contents, folder),
            out=str(out),
            key=key,
            keep=_names(keep),
            explain=explain,
            version=version,
            strict=strict,
            accept=_names(accept),
            query=query,
            at=at and str(at),
        )
        has_own_rows = resolved.data.predict or resolved.data.forecast
        scores = frames.predictions(
            out.read_bytes(), done.classes, source if has_own_rows else data
        )
    if has_own_rows:
        scores = frames.with_own_types(scores, data, resolved, done.zone)
    _warn(frames.without_paths(done.warnings, contents, folder))
    scores.attrs["version"] = done.version
    return scores


def features(
    config: ConfigLike,
    data: Data,
    *,
    root: PathLike | None = None,
    overrides: Overrides | None = None,
    version: int | None = None,
    accept: str | Sequence[str] = (),
    query: str | None = None,
    related: Related | None = None,
    at: str | datetime.date | None = None,
) -> pd.DataFrame:
    """The inputs that the export takes for this data, with the aggregates of its history.

    The arguments are those of `predict`. Before any version is served, the config defines them.
    """
    resolved, source, contents = configs.for_input(config, overrides, related, data)
    with tempfile.TemporaryDirectory(prefix="tidegate-") as folder, frames.stored(contents, folder):
        done: Predictions = worker.call_persistent(
            "features",
            root=_root(frames.moved(resolved, contents, folder), root, overrides, version),
            source=frames.located(source, contents, folder),
            out=(out := os.path.join(folder, "features.parquet")),
            version=version,
            accept=_names(accept),
            query=query,
            at=at and str(at),
        )
        made = pd.read_parquet(out)
    _warn(frames.without_paths(done.warnings, contents, folder))
    made.attrs["version"] = done.version
    return frames.with_own_types(made, data, resolved, done.zone)


def monitor(
    config: ConfigLike,
    data: Data,
    *,
    root: PathLike | None = None,
    overrides: Overrides | None = None,
    query: str | None = None,
    version: int | None = None,
    related: Related | None = None,
    progress: bool | None = None,
) -> MonitorResult:
    """Judges the version in service on new data, with or without labels, and trains nothing.

    The arguments and the errors are those of `run` and `predict`.

    Returns:
        The fields of `monitor --json`. Its status is `healthy`, `drifted` or `degraded`.
    """
    resolved, source, contents = configs.for_input(config, overrides, related, data)
    request = _root(resolved, root, overrides, version, files=contents)
    return _call_with_progress(
        "monitor", progress, root=request, source=source, query=query, version=version
    )


def runs(
    config: ConfigLike, *, root: PathLike | None = None, overrides: Overrides | None = None
) -> pd.DataFrame:
    """A row for each run, oldest first: the fields of `runs --json`, and each metric."""
    resolved, _ = configs.resolve(config, overrides)
    return frames.history(worker.call("runs", root=_root(resolved, root, overrides)))


def promote(
    config: ConfigLike,
    run: int,
    *,
    root: PathLike | None = None,
    overrides: Overrides | None = None,
    skip_comparison: bool = False,
    progress: bool | None = None,
) -> Result:
    """Releases the model that a run has held, if it still passes against what is in service."""
    resolved, _ = configs.resolve(config, overrides)
    request = _root(resolved, root, overrides, run)
    return _call_with_progress(
        "promote", progress, root=request, number=run, skip_comparison=skip_comparison
    )


def rollback(
    config: ConfigLike,
    to: int | None = None,
    *,
    root: PathLike | None = None,
    overrides: Overrides | None = None,
) -> Result:
    """Puts an earlier model back in service, as a new highest version, which the result gives.

    `to` is its version. By default it is the model before the one in service.
    """
    resolved, _ = configs.resolve(config, overrides)
    return worker.call("rollback", root=_root(resolved, root, overrides), to=to)


def _root(
    config: Config,
    path: PathLike | None,
    overrides: Overrides | None,
    number: int | None = None,
    files: Files | None = None,
) -> RootRequest:
    expanded = None if path is None else os.path.expanduser(path)
    return RootRequest(config, expanded, tuple(overrides or ()), number, files or {})


def _call_with_progress(command: str, progress: bool | None, **arguments: Any) -> Any:
    """Raises if the run ends without a verdict, so that a scheduler's task fails."""
    with display.in_python(progress) as show:
        result = worker.call(command, show, **arguments)
    if error := {"stopped": StoppedError, "failed": FailedError}.get(result.status):
        raise error(result)
    return result


def _names(columns: str | Iterable[object]) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(map(str, columns))


def _warn(found: Iterable[str]) -> None:
    for message in found:
        warnings.warn(message, DataWarning, stacklevel=3)
