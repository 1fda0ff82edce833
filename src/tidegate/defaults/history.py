"""The defaults of a job with a history: its snapshots, and what its related tables give.

They rest on a table that is made here, of a sample of the entities, as the History step would.
"""

import dataclasses
import math
import os
import tempfile
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from tidegate import files
from tidegate.columns.date import dates
from tidegate.config import Config, Feature, loading
from tidegate.config.aggregates import ALL, Aggregate
from tidegate.config.data import seconds_in
from tidegate.config.decision import Costs
from tidegate.config.related import Related, own_table_name
from tidegate.dataset import survey as dataset_survey
from tidegate.dataset.history import making, partitions, rows, settings
from tidegate.dataset.history.events import Events
from tidegate.dataset.history.partitions import TableSummary
from tidegate.defaults import inference, inherited_history, related_tables, series, tables
from tidegate.defaults.inference import Inference
from tidegate.errors import InputError
from tidegate.records.dataset import Survey
from tidegate.spellings import DAY

_WEEK = 7 * DAY
_SAMPLED_ROWS, _SAMPLED_EVENTS, _EVENTS_LOOKED_AT = 50_000, 2_000_000, 300_000
# Beyond this many rows, snapshots that overlap add time and little else.
_ENOUGH_ROWS = 100_000
_USUAL_GAP = 0.9
_CUMULATIVE = ("count", "active_days", "days_since_first", "max_gap", "sum")
# With this rank correlation with time, next month's values would be new to a model.
_GROWS = 0.15


def choose(found: Inference) -> None:
    data = found.config.data
    if data.time:
        found.choose("data.split_by", data.time, "the model is tested on the newest rows")
    if data.time and found.config.data.split_by == data.time:
        found.choose("train.refit", True, "what is served has learnt from the newest rows too")
    if data.outcome and data.outcome.comparison:
        found.choose("data.positive", "true", "the outcome that was asked about")
    if data.forecast:
        series.choose(found, _choose_for_rows)
    elif not data.predict:
        _choose_for_rows(found, found.config)
    if data.predict or "related" in found.open:
        with tempfile.TemporaryDirectory(prefix="tidegate-") as folder:
            try:
                _choose_by_sample(found, folder)
            except InputError as error:
                raise InputError(settings.without_folder(str(error), folder, data)) from None


def _choose_for_rows(found: Inference, config: Config) -> None:
    """Makes the choices of any table, on the rows without their made columns."""
    still_open = found.open - found.settings.keys()
    if config.data.predict:
        still_open -= {"features", "data.key", "data.missing"}
    unlabelled = {"unlabelled": "skip"} if config.data.horizon else {}
    plain = _without_made_features(config, config.related).model_copy(
        update={
            "data": config.data.model_copy(update=unlabelled),
            "gate": config.gate.model_copy(update={"slices": (), "baseline": None}),
            # Here it matters only that there are some. They may read made columns.
            "costs": config.costs and Costs(false_positive=1, false_negative=1),
            "model": config.model.model_copy(update={"crosses": ()}),
        }
    )
    inner = dataclasses.replace(found, config=plain, open=still_open, settings={})
    tables.choose(inner)
    for key, value in inner.settings.items():
        found.choose(key, value, inner.reasons.get(key, ""))
    found.set_aside, found.survey, found.summary = inner.set_aside, inner.survey, inner.summary


def _choose_by_sample(found: Inference, folder: str) -> None:
    data, related = found.config.data, dict(found.config.related)
    if data.predict and all(table.source for table in related.values()):
        related = {own_table_name(data, related): Related(), **related}
    unsettled = [name for name, table in related.items() if not table.is_settled]
    trial = {name: _with_columns(related[name], found.config) for name in unsettled}
    trial |= {n: t for n, t in related.items() if t.source is None and n not in trial}
    if data.predict:  # They are chosen once the events have been read.
        data = data.model_copy(update={"every": data.horizon, "active": data.horizon})
    config = found.config.model_copy(update={"data": data, "related": trial})
    reader = making.maker_of(_without_made_features(config, related), "train")
    read = making.read(reader, os.path.join(folder, "scratch"), making.in_process)

    own, rows_for_each = read.own["train"], 1.0
    if data.predict:
        rows_for_each = _choose_snapshots(found, own)
    for name in (name for name in unsettled if trial[name].has_events):
        trial[name] = _with_candidates(trial[name], read.related[name], own, reader)
    wanted = min(_SAMPLED_EVENTS, _SAMPLED_ROWS / rows_for_each)
    buckets = _buckets_with(own, wanted)
    config = reader.config.model_copy(update={"data": found.config.data, "related": trial})
    made = making.make(making.maker_of(config, "train"), read, folder, making.in_process, buckets)
    table = pa.concat_tables(map(parquet.read_table, files.walk(os.path.join(folder, "train"))))

    for name in (name for name in unsettled if name in made.joins):
        trial[name], notes = related_tables.without_later_dates(name, trial[name], made.joins[name])
        found.warnings += notes
    if unsettled:
        kept = _useful(table, config.model_copy(update={"related": trial}))
        chosen = {name: _keeping(name, trial[name], related[name], kept) for name in unsettled}
        found.choose("related", {n: inherited_history.inferred(t) for n, t in chosen.items()})
    if data.predict:
        questions = os.path.join(folder, "questions")
        with files.open_write(os.path.join(questions, "train", "rows.parquet")) as stream:
            parquet.write_table(table.select([*data.entity, data.time, data.label]), stream)
        update = {"data": found.config.data.made_in(questions).model_copy(update={"ignore": ()})}
        _choose_for_rows(found, found.config.model_copy(update=update))
        assert found.survey
        share = own.sizes[:buckets].sum() / own.rows
        size = (
            f"{len(table):,}" if share == 1 else f"about {float(f'{len(table) / share:.2g}'):,.0f}"
        )
        found.summary = (
            f"{own.rows:,} events give {size} rows; {inference.label_summary(found.survey)}."
        )
    assert found.survey
    warnings = (*made.problems.values(), *made.warnings, *found.survey.warnings)
    found.survey = found.survey.model_copy(update={"warnings": warnings})


def _without_made_features(config: Config, related: Mapping[str, Related]) -> Config:
    made = tuple(f"{table}: " for table in related)
    own = {
        name: each
        for name, each in config.features.items()
        if not any(column.startswith(made) for column in each.reads(name))
    }
    return config.model_copy(update={"features": own})


def _with_columns(table: Related, config: Config) -> Related:
    usable = related_tables.usable_columns(table, config.data)
    return table.model_copy(update={"features": usable | (table.features or {})})


def _buckets_with(table: TableSummary, wanted: float) -> int:
    return min(int(np.searchsorted(np.cumsum(table.sizes), wanted)) + 1, partitions.BUCKETS)


def _some_events(log: TableSummary) -> Events:
    return Events(partitions.load(log.spills, range(_buckets_with(log, _EVENTS_LOOKED_AT))))


def _choose_snapshots(found: Inference, log: TableSummary) -> float:
    """Returns about how many rows an event gives."""
    events, horizon = _some_events(log), seconds_in(found.config.data.horizon or "")
    usual = related_tables.nearest(float(np.quantile(related_tables.gaps(events), _USUAL_GAP)))
    active = max(3 * horizon, seconds_in(usual))
    reason = "an entity needs an event this recent to get a row"
    found.choose("data.active", _spelt(active), reason)

    # The time for which an entity is active, as a share of its events.
    until_next = np.where(np.diff(events.entities) == 0, np.diff(events.times), active)
    active_time = np.minimum(until_next, seconds_in(found.config.data.active or "")).sum() + active
    for_each = active_time / len(events.times)
    unit = _WEEK if horizon >= _WEEK else min(horizon, DAY)
    wanted = np.clip(for_each * log.rows / _ENOUGH_ROWS, horizon / 4, horizon)
    every = unit * max(1, math.floor(wanted / unit))
    found.choose("data.every", _spelt(every), "the time between snapshots")
    return float(for_each / seconds_in(found.config.data.every or ""))


def _spelt(seconds: int) -> str:
    return f"{seconds // 3600}h" if seconds % DAY else f"{seconds // DAY}d"


def _with_candidates(
    table: Related, log: TableSummary, own: TableSummary, maker: rows.RowMaker
) -> Related:
    tried = related_tables.candidates(table, _some_events(log), maker.horizon, log.last - log.first)
    update: dict[str, object] = {"aggregates": {n: tuple(w) for n, w in tried.items()}}
    # An event that has only a date may have happened later that day than the row.
    if maker.config.data.predict is None and own.has_clock and not (log.has_clock or table.delay):
        update["delay"] = "1d"
    return table.model_copy(update=update)


def _useful(table: pa.Table, config: Config) -> set[str]:
    """Judges by the older rows alone, since the gate will test on the newest."""
    data = config.data
    tried = [n for t, each in config.related.items() if each.has_events for n in each.made(t)]
    if not tried:
        return set()
    times = dates.seconds(table[data.time].combine_chunks()).to_numpy()
    growing = [
        name
        for name in _since_the_start(config)
        if abs(table[name].to_pandas().rank().corr(pd.Series(times).rank())) > _GROWS
    ]
    table = table.drop(growing)
    if not data.eval:
        table = table.filter(
            pa.array(times <= np.quantile(times, 1 - data.eval_share, method="lower"))
        )
    types = {name: each.type for name, each in config.features.items()} | config.made_columns
    known = [n for n in types if n in table.column_names and types[n] in ("number", "category")]
    groups = partitions.key_of(table, data.entity or [data.time or ""], len(table)).to_pandas()
    frame, label = table.select(known).to_pandas(), table[data.label].to_pandas()
    return related_tables.useful(frame, label, groups, tried)


def _since_the_start(config: Config) -> Iterator[str]:
    """The aggregates that can only grow. A young log makes them grow for every entity."""
    for name, table in config.related.items():
        for each, window in table.windows():
            if window == ALL and each.function in _CUMULATIVE:
                yield each.name(name, window)


def _keeping(name: str, tried: Related, given: Related, kept: set[str]) -> Related:
    if not tried.has_events:
        return tried
    chosen: dict[Aggregate, list[str]] = {}
    for each, window in tried.windows():
        if each.name(name, window) in kept:
            chosen.setdefault(each, []).append(window)
    aggregates = {str(each): sorted(windows, key=_length) for each, windows in chosen.items()}
    plain = Related.model_validate(tried.as_dict() | {"aggregates": aggregates, "features": {}})
    # Only what the aggregates do not imply.
    stated: dict[str, Feature] = {
        column: tried.read[column]
        for column, each in plain.read.items()
        if each != tried.read[column]
    }
    tree = {key: value for key, value in plain.as_dict().items() if key != "features"}
    if listed := stated | (given.features or {}):
        tree["features"] = {column: each.as_dict() for column, each in listed.items()}
    return Related.model_validate(tree)


def _length(window: str) -> tuple[int, int]:
    if window[-1] in "hdw":
        return 1, seconds_in(window)
    return (0, int(window)) if window.isdigit() else (2, 0)


def survey(config: Config) -> Survey:
    """`tidegate check`, on the whole table. `config` must be settled."""
    config = loading.with_settings(config, {"features": config.with_made_features()})
    with settings.HistorySettings.for_training(config).made_for_now() as (folder, made):
        data = config.data.made_in(folder, made.columns)
        found = dataset_survey.survey(config.model_copy(update={"data": data}))
    warnings = (*made.problems.values(), *made.warnings, *found.warnings)
    return found.model_copy(update={"warnings": warnings})
