"""Stops `init` where a plain regression's rows are plainly series.

Such a model has no past values to go by. It can score a high R² from the sizes of the series alone,
and still be worse than repeating last year.
"""

import itertools
import shlex
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from tidegate.columns.date import dates
from tidegate.dataset.history.series import periods
from tidegate.dataset.history.series.periods import Grid, Integers
from tidegate.dataset.sample import TextSample
from tidegate.defaults import table_label
from tidegate.defaults.inference import Inference
from tidegate.errors import InputError
from tidegate.wording import quote, some

_LEAST_PERIODS, _LEAST_FILLED, _MOST_CANDIDATES, _MOST_KEYS = 12, 0.5, 8, 3


def refuse(found: Inference) -> None:
    """Only warns a user who has said that this is a regression."""
    data, survey = found.config.data, found.survey
    if not (survey and survey.spread and data.split_by):
        return
    drawn: TextSample = table_label.draw(found)
    others = {name: text for name, text in drawn.columns.items() if name != data.label}
    if data.split_by not in others:
        return
    if not (keys := series_keys(others.pop(data.split_by), others, survey.rows["train"])):
        return
    flags = [word for key in keys for word in ("--entity", key)]
    sentence = (
        f"The rows are series: one for each {some(keys)} in each period of {quote(data.split_by)}. "
        "A plain regression would not see their past.\nTo forecast N periods ahead, give init "
        f"{shlex.join([*flags, '--time', data.split_by])} --forecast N."
    )
    if "data.task" in found.open:
        plain = "For a plain one, set data.task (init --task regression)."
        raise InputError(f"{data.place}: {sentence} {plain}")
    found.warnings.append(sentence.replace("\n", " "))


def series_keys(time: pa.Array, columns: Mapping[str, pa.Array], rows: int) -> tuple[str, ...]:
    """The fewest columns that have one row in most of the periods. The arrays are of a sample."""
    readings = (dates.parse(time, order) for order in ("dmy", "mdy"))
    if (iso := min(readings, key=lambda each: each.null_count)).null_count:
        return ()
    distinct, period = np.unique(dates.seconds(iso).to_numpy(), return_inverse=True)
    if len(distinct) < _LEAST_PERIODS:
        return ()
    grid = Grid.through(periods.likeliest(distinct, np.diff(distinct)), distinct)
    most = rows / _LEAST_FILLED / (np.ptp(grid.number(distinct)) + 1)
    if most < 2 or not grid.holds(distinct).all():
        return ()
    codes = {name: text.dictionary_encode().indices.to_numpy() for name, text in columns.items()}
    candidates = [name for name in codes if 0 < codes[name].max() < most][:_MOST_CANDIDATES]
    for size in range(1, _MOST_KEYS + 1):
        for keys in itertools.combinations(candidates, size):
            series = _combined(*(codes[name] for name in keys))
            is_one_each = _combined(series, period).max() + 1 == len(period) > len(distinct)
            if is_one_each and series.max() < most:
                return keys
    return ()


def _combined(*codes: Integers) -> Integers:
    places = np.ravel_multi_index(codes, [each.max() + 1 for each in codes])
    return np.unique(places, return_inverse=True)[1]
