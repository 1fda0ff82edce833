"""The defaults of a forecast: its period, seasons and lags, and which columns are known ahead."""

import dataclasses
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow.compute as pc

from tidegate.columns import COLUMN_TYPES
from tidegate.columns.roles import words_of
from tidegate.config import Config, Feature, loading
from tidegate.config.series import Calendar, Series
from tidegate.dataset.history import making
from tidegate.dataset.history.partitions import KEY, TIME, TableSummary
from tidegate.dataset.history.series import maker, periods, seasons
from tidegate.dataset.history.series.panel import NEVER, Panel
from tidegate.dataset.history.series.periods import Grid, Integers
from tidegate.dataset.history.series.smoothing import mean
from tidegate.defaults.inference import Inference
from tidegate.defaults.tables import IF_A_LEAK
from tidegate.errors import InputError
from tidegate.spellings import DAY
from tidegate.targets.answers import Floats
from tidegate.wording import percent, quote, some

_MOST_CELLS = 2_000_000
_PLANNED = re.compile(
    r"\b(is)?(holiday|promo|price|discount|markdown|campaign|event|open|closed|plan|schedul|"
    r"week(day|end)|working)"
)
_LEAST_GAPS, _FEW_ZEROS, _OFTEN_MISSING, _LEAST_USUAL = 0.005, 0.002, 0.01, 0.05


def choose(found: Inference, for_any_table: Callable[[Inference, Config], None]) -> None:
    found.choose("data.task", "regression")
    found.choose("model.name", "auto", "trees and a linear model, blended")
    if found.config.model.is_blend:
        found.choose("model.effort", "quick", "most of a forecast is in its features")
    # Which of the usable columns are known ahead shows only once they have been read as series.
    usable = dataclasses.replace(found, open=found.open - {"data.key"}, settings={**found.settings})
    made = found.config.made_columns.keys()
    own = {n: each for n, each in found.config.features.items() if made.isdisjoint(each.reads(n))}
    usable.config = found.config.model_copy(update={"series": Series(), "features": own})
    for_any_table(usable, loading.with_settings(usable.config, {"data.unlabelled": "skip"}))
    for key in usable.settings.keys() - found.settings.keys() - {"features", "gate.metric"}:
        found.choose(key, usable.settings[key], usable.reasons[key])
    found.set_aside = usable.set_aside
    with tempfile.TemporaryDirectory(prefix="tidegate-") as scratch:
        reader = making.maker_of(usable.config.model_copy(update={"related": {}}), "train")
        log = making.read(reader, scratch, making.in_process).own["train"]
        series = _choose_by_series(found, log, usable.config.features)
        notes = making.maker_of(found.config, "train").placed({"train": log}, None).notes
    # A column that follows the label, as revenue does units, is no leak if only its past is read.
    found.warnings[:] = [
        each
        for each in found.warnings
        if not each.endswith(IF_A_LEAK) or any(quote(n) in each for n in found.config.features)
    ]
    # The survey's own warnings are about a cut that a forecast does not make.
    assert usable.survey
    found.survey = usable.survey.model_copy(update={"warnings": (*log.notes, *notes)})
    found.summary = f"{series} in {usable.summary}"


def _choose_by_series(found: Inference, log: TableSummary, usable: Mapping[str, Feature]) -> str:
    """Looks at the first partition, and says how many series there are."""
    config = found.config
    grid = _choose_period(found, log)
    panel = Panel.of(next(maker.parts_of(log)), config.data, Series(), grid)
    panel = dataclasses.replace(panel, end=int(panel.last_labelled.max()))
    if panel.end == NEVER:
        raise InputError(f"{config.data.place}: too few series have a label. Fill it in.")
    _choose_gaps(found, panel)
    panel = dataclasses.replace(panel, settings=found.config.series)
    series = _side_by_side(panel)
    _choose_features(found, grid, series)
    _choose_loss(found, series)
    codes = {name: _codes(panel, name) for name in usable if name in panel.table.column_names}
    static = [n for n in codes if n not in config.data.entity and _is_constant(codes[n], panel)]
    if static:
        found.choose("series.static", static, "these need no future values")
    if "features" in found.open:
        _sort_columns(found, panel, usable, codes)
    about = "" if len(panel.table) == log.rows else "About "
    return f"{about}{len(panel.first) * log.rows / len(panel.table):,.0f} series"


def _choose_period(found: Inference, log: TableSummary) -> Grid:
    data, part = found.config.data, next(maker.parts_of(log))
    ordered = part.select([KEY, TIME]).sort_by([(KEY, "ascending"), (TIME, "ascending")])
    times = ordered[TIME].to_numpy()
    is_same = pc.equal(ordered[KEY][1:], ordered[KEY][:-1]).to_numpy()
    if not len(gaps := np.diff(times)[is_same & (np.diff(times) > 0)]):
        raise InputError(
            f"{data.place}: no series has rows at two times.\nIn data.entity (init --entity), name "
            "only the columns that tell one series from another."
        )
    if "series.period" in found.open:
        grid = Grid.through(periods.likeliest(times, gaps), times)
        if grid.holds(times).mean() < 0.5 or (gaps < 1.5 * grid.seconds).mean() < _LEAST_USUAL:
            raise _irregular(found)
        found.choose("series.period", grid.period, "the commonest gap between rows")
    return Grid.through(found.config.series.period, times)


def _irregular(found: Inference) -> InputError:
    return InputError(
        f"{found.config.data.place}: the periods are irregular: no gap between a series' rows is "
        "usual.\nSum the rows into regular periods, or set series.period."
    )


def _choose_gaps(found: Inference, panel: Panel) -> None:
    """A sum over sales has no row where nothing was sold. So it has no 0, and its gaps lie in the
    small series."""
    is_inside = panel.cell_periods > panel.first[panel.cell_series]
    is_inside &= panel.cell_periods < panel.last_labelled[panel.cell_series]
    is_gap, labels = is_inside & (panel.rows < 0), panel.labels[~np.isnan(panel.labels)]
    if (share := is_gap.sum() / max(is_inside.sum(), 1)) < _LEAST_GAPS:
        return
    least = np.fmin.reduceat(
        abs(panel.labels), panel.cell(np.arange(len(panel.first)), panel.first)
    )
    is_near_zero = np.median(least[panel.cell_series[is_gap]]) <= max(np.median(labels) / 10, 1)
    gaps = f"{percent(share)} of the periods have no row"
    if is_near_zero and (labels == 0).mean() < _FEW_ZEROS and np.median(labels) > 0:
        found.choose("series.gaps", "zero", f"{gaps}, and no row says 0; or `unknown`")
        if "series.gaps" in found.open:
            found.warnings.append(f"{gaps}. Took them for 0; if not, set series.gaps: unknown.")
    elif share > 2 / 3 and {"series.period", "series.gaps"} <= found.open:
        raise _irregular(found)  # Any dates lie on a grid of days.
    else:
        found.choose("series.gaps", "unknown", f"{gaps}; write `zero` if that means 0")


def _side_by_side(panel: Panel) -> Floats:
    """`[series, periods]`, each up to its own end."""
    (labelled,) = np.nonzero(panel.known_until != NEVER)
    width = min(int((panel.known_until - panel.first)[labelled].max()) + 1, _MOST_CELLS)
    labelled = labelled[: _MOST_CELLS // width]
    return panel.windows(panel.labels, panel.cell(labelled, panel.known_until[labelled]), width)


def _choose_features(found: Inference, grid: Grid, series: Floats) -> None:
    lengths = seasons.found_in(series, grid.cycles)
    reason = "changes recur after so many periods" if lengths else "the data shows none"
    found.choose("series.seasons", lengths, reason)
    lengths = list(found.config.series.seasons)
    start = float(f"{np.median(mean(series)):.3g}")
    found.choose("series.start", start, "where a new series starts: the median one's mean")
    found.choose("series.lags", [1, 2, 3], "1 is the newest value that is known")
    spans = sorted({4, 13, *lengths[:1]})
    found.choose("series.means", spans, "rolling means of the newest periods")
    found.choose(
        "series.calendar", list(_calendar(grid, lengths)), "of the period that is forecast"
    )


def _calendar(grid: Grid, lengths: list[int]) -> Iterator[Calendar]:
    """Only what recurs. A month that is seen once would stand for the trend."""
    days = [length * grid.seconds / DAY for length in lengths]
    if grid.seconds < DAY and days:
        yield "hour of day"
    if any(round(each) == 7 for each in days):
        yield "day of week"
    if any(each > 350 for each in days):
        yield "week of year" if grid.seconds < 28 * DAY else "month of year"


def _choose_loss(found: Inference, series: Floats) -> None:
    if found.config.model.name == "canned_wide_deep":
        found.choose("train.loss", "squared", "a canned Estimator has no other")
    elif (zeros := (series == 0).sum() / (~np.isnan(series)).sum()) > 0.5:
        reason = f"{percent(zeros)} of the values are 0, so the median would mostly be too"
        found.choose("train.loss", "squared", reason)
    else:
        found.choose("train.loss", "absolute", "forecasts the median; `squared` gives the mean")
    is_median = found.config.train.loss == "absolute"
    reason = "the model must beat the seasonal naive forecast by it"
    found.choose("gate.metric", "mase" if is_median else "rmse", reason)


def _sort_columns(
    found: Inference, panel: Panel, usable: Mapping[str, Feature], codes: Mapping[str, Integers]
) -> None:
    """A column is known ahead only on evidence. Any other might be measured with the label."""
    data, static, known, lagged = found.config.data, found.config.series.static, {}, []
    is_ahead = panel.periods > np.maximum(panel.last_labelled[panel.series], panel.end)
    edited = {re.split(r"[.=]", edit.strip())[1] for edit in found.feature_edits}
    for name, feature in usable.items():
        reason = None
        if name in edited:
            known[name] = feature
            continue
        if name in (data.time, *found.config.series.lagged) or (name,) == data.entity:
            continue
        if name in data.entity:
            feature, reason = Feature(type="category"), "what its series have in common"
        elif name in static:
            reason = "the same throughout a series"
        elif is_ahead.any():
            is_given = (codes[name][is_ahead] >= 0).any()
            reason = "known ahead: the rows to come have it" if is_given else None
        elif _PLANNED.search(" ".join(words_of(name))):
            reason = "known ahead, by its name; if not, move it to series.lagged"
        if reason:
            is_gappy = name not in static and (codes[name] < 0).mean() > _OFTEN_MISSING
            known[name] = feature.model_copy(update={"optional": True}) if is_gappy else feature
            found.reasons[f"features.{name}"] = reason
        elif COLUMN_TYPES[feature.type].is_numeric and "series.lagged" in found.open:
            lagged.append(name)
        else:
            found.set_aside[name] = f"if it is known ahead, list it as a {feature.type}"
    found.choose("features", {name: each.as_dict() for name, each in known.items()})
    if lagged:
        found.choose("series.lagged", lagged, "only their past is read")
        found.warnings.append(
            f"Only the past of {some(lagged)} is read. Move any that is known ahead from "
            "series.lagged to `features`."
        )


def _codes(panel: Panel, name: str) -> Integers:
    """-1 for a missing value."""
    encoded = panel.table[name].combine_chunks().dictionary_encode()
    codes: Integers = encoded.indices.fill_null(-1).to_numpy()
    return codes


def _is_constant(codes: Integers, panel: Panel) -> bool:
    is_same_series = np.diff(panel.series[panel.is_labelled]) == 0
    return not np.diff(codes[panel.is_labelled])[is_same_series].any()
