"""What a related table is, and which aggregates of its events are worth having.

Many are tried on a sample of the entities. Those stay that help a small model on entities which it
has not seen.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import names
from tidegate.columns import values
from tidegate.columns.date import dates
from tidegate.columns.roles import Role
from tidegate.columns.values import Floats
from tidegate.config import Data, Feature
from tidegate.config.aggregates import ALL, Aggregate
from tidegate.config.data import seconds_in
from tidegate.config.related import Related
from tidegate.dataset import sample
from tidegate.dataset.history.events import Events
from tidegate.dataset.sample import TextSample
from tidegate.defaults import column_roles
from tidegate.defaults.table_label import as_numbers
from tidegate.errors import InputError
from tidegate.records.encoding import LEAST_ROWS
from tidegate.records.history import Join
from tidegate.wording import percent, quote, some

DURATIONS = ("1h", "6h", "1d", "3d", "7d", "14d", "28d", "56d", "84d", "182d", "364d", "728d")

_MOST_NUMBERS, _MOST_CATEGORIES = 12, 8
_MOST_LEVELS, _MOST_SHARES, _LEAST_SHARE = 50, 4, 0.03
# A week's number or a running id says only when an event was.
_FOLLOWS_TIME = 0.98
_DUPLICATE = 0.995
_FEW_LATER, _NEARLY_ALL = 0.01, 0.9
_FOLDS, _MOST_CLASSES, _ROWS_TO_JUDGE = 3, 3, 200
_MOST_KEPT, _LEAST_IMPORTANCE = 40, 0.002
_SMALL_MODEL = {
    "num_leaves": 8,
    "max_bin": 31,
    "feature_fraction": 0.3,
    "extra_trees": True,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


def draw(table: Related, data: Data) -> TextSample:
    plain = {"label": None, "key": None, "eval": None, "unlabelled": "stop"}
    return sample.draw(table.as_data(data).model_copy(update=plain))


def recognise(
    name: str, table: Related, data: Data, row_columns: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """For `init`: finds the key and the time of a table that was only named. Returns warnings."""
    drawn, settings = draw(table, data), dict[str, Any]()
    header = list(drawn.columns)
    keys = list(table.keys(data).values())
    if table.by is None and not (keys and len(names.match(keys, header)) == len(keys)):
        shared = [each for each in row_columns if each not in (data.time, data.label)]
        keys = list(names.match(data.entity, header) or names.match(shared, header))
        if not keys:
            raise InputError(
                f"{drawn.layout.path}: none of its columns is {some(data.entity or shared)}. "
                f"It has {some(header, 20)}.\nName its key with --set related.{name}.by=COLUMN."
            )
        settings["by"] = keys
    key = pd.DataFrame(
        {n: drawn.columns[n].to_pandas() for n in names.match(keys, header).values()}
    )
    roles = column_roles.roles(drawn, table.as_data(data))
    times = [n for n, role in roles.items() if role.type == "date" and n not in key]
    if table.time or not times or not key[(key != "").all(axis=1)].duplicated().any():
        return settings, []
    # Every event has its own time. Other dates, as of a delivery, may be still to come.
    times.sort(key=lambda n: (values.without_markers(drawn.columns[n]).null_count, n != data.time))
    warning = (
        f"Took {quote(times[0])} for the time of the events in {name}, and not {some(times[1:])}. "
        f"If their other columns are known only later, change related.{name}.time."
    )
    return settings | {"time": times[0]}, [warning] if times[1:] else []


def usable_columns(table: Related, data: Data) -> dict[str, Feature]:
    """The columns that could be joined or aggregated, as they are to be read."""
    drawn, time = draw(table, data), table.time or (None if table.source else data.time)
    spelt = names.match([*table.keys(data).values(), *filter(None, [time])], list(drawn.columns))
    roles = column_roles.roles(drawn, table.as_data(data).model_copy(update={"label": None}))
    # A copy of the label is the outcome itself or, within a horizon, one that was not known yet.
    label = [data.label] if data.label and (data.horizon or not table.has_events) else []
    ignored = names.match(label if table.source else data.ignore, list(roles))
    roles = {n: r for n, r in roles.items() if n not in (*spelt.values(), *ignored.values())}
    if table.has_events:
        roles = _worth_aggregating(drawn, roles, spelt.get(time or ""))
    return {
        name: _feature(role)
        for name, role in roles.items()
        if role.type and (data.time or role.type != "date")
    }


def without_later_dates(name: str, table: Related, join: Join) -> tuple[Related, list[str]]:
    """A date such as that of the last order is missing just where another order is to come.

    Returns warnings too.
    """
    later = {each: share for each, share in join.later.items() if share > _FEW_LATER * join.matched}
    found = [
        f"{quote(column)} of {name} is after the row's time in {percent(share)} of the rows"
        for column, share in later.items()
    ]
    if found and join.matched < _NEARLY_ALL:
        raise InputError(
            f"{found[0]}, and only {percent(join.matched)} have a match there, so a match may tell "
            f"the future.\nIf its rows are events, name their time in related.{name}.time. "
            f"Otherwise list the columns that were known all along in related.{name}.features."
        )
    advice = (
        "so it was left out. If it never changes once it has passed, list it in "
        f"related.{name}.features. Remove from there any column that shows today's state."
    )
    kept = {column: each for column, each in table.read.items() if column not in later}
    return table.model_copy(update={"features": kept}), [f"{each}, {advice}" for each in found]


def _feature(role: Role) -> Feature:
    missing = [*role.settings.get("missing", ()), *role.placeholders]
    return Feature.model_validate(
        {"type": role.type, **role.settings, **({"missing": missing} if missing else {})}
    )


def _worth_aggregating(
    drawn: TextSample, roles: dict[str, Role], time: str | None
) -> dict[str, Role]:
    times = dates.seconds(dates.parse_either_way(drawn.columns[time])).to_pandas() if time else None

    def follows_time(name: str) -> bool:
        numbers = as_numbers(values.without_markers(drawn.columns[name])).to_pandas()
        return times is not None and abs(numbers.rank().corr(times.rank())) > _FOLLOWS_TIME

    numbers = [n for n, role in roles.items() if role.type == "number" and not follows_time(n)]
    levels = [
        name
        for name, role in roles.items()
        if role.type == "category" and len(drawn.columns[name].unique()) <= _MOST_LEVELS
    ]
    # An aggregate could not spell such a name.
    kept = [n for n in (*numbers[:_MOST_NUMBERS], *levels[:_MOST_CATEGORIES]) if "==" not in n]
    return {name: roles[name] for name in kept}


def gaps(events: Events) -> Floats:
    """The seconds between one entity's events, without those of one visit."""
    within = np.diff(events.times)[np.diff(events.entities) == 0].astype(float)
    apart = within[within >= seconds_in(DURATIONS[0])]
    return apart if len(apart) else np.array([float(seconds_in("7d"))])


def nearest(seconds: float) -> str:
    return min(DURATIONS, key=lambda each: abs(np.log(seconds_in(each) / seconds)))


def candidates(table: Related, events: Events, horizon: int, span: int) -> dict[str, list[str]]:
    """The aggregates to try. Windows follow the horizon, or the events' spacing if it is longer."""
    base = max(horizon, float(np.median(gaps(events))) * (1 if horizon else 4))
    short, half, whole, long, longest = (nearest(base * n) for n in (0.25, 0.5, 1, 3, 12))

    def windows(*lengths: str) -> list[str]:
        fits = (n for n in lengths if n == ALL or n.isdigit() or seconds_in(n) <= span / 2)
        return list(dict.fromkeys(fits))

    tried = {
        "days_since_last()": [ALL],
        "count()": windows(whole, long, short, half, longest, ALL),
        "active_days()": windows(whole, long, short, half, longest, ALL),
        "days_since_first()": [ALL],
        "mean_gap()": windows(long, ALL),
        "max_gap()": windows(long, ALL),
    }
    for name, feature in table.read.items():
        tried[str(Aggregate("last", name))] = [ALL]
        if feature.type == "number":
            tried[str(Aggregate("sum", name))] = windows(whole, long, longest, ALL)
            tried[str(Aggregate("mean", name))] = windows("3", "10", whole, long, ALL)
            tried |= {str(Aggregate(f, name)): windows(long) or [ALL] for f in ("min", "max")}
        else:
            for value in _commonest(events.table[name]):
                tried[str(Aggregate("share", name, value))] = windows(long, ALL)
    return {text: lengths for text, lengths in tried.items() if lengths}


def _commonest(column: pa.ChunkedArray) -> Iterator[str]:
    counts = sorted(pc.value_counts(column.drop_null()).to_pylist(), key=lambda e: -e["counts"])
    # Of two values, the share of one gives the other's.
    for entry in counts[: 1 if len(counts) == 2 else _MOST_SHARES]:
        if entry["counts"] >= max(_LEAST_SHARE * len(column), LEAST_ROWS):  # It is in a name.
            yield entry["values"]


def useful(rows: pd.DataFrame, label: pd.Series, groups: Any, tried: Collection[str]) -> set[str]:
    """Which of the `tried` columns to keep. The other columns of `rows` are features anyway."""
    coded = rows.apply(lambda c: c if c.dtype.kind == "f" else _by_frequency(c))
    ranks = coded.rank(pct=True).fillna(-0.1)
    distinct = _without_duplicates(ranks.loc[:, ranks.nunique() > 1])
    found = [name for name in distinct if name in tried]
    if len(rows) < _ROWS_TO_JUDGE or len(set(groups)) < _FOLDS:
        return set(found[:_MOST_KEPT])
    if label.dtype.kind == "f":
        targets = [label.rank(pct=True)]
    else:
        classes = label.value_counts().index
        targets = [label == each for each in classes[: 1 if len(classes) == 2 else _MOST_CLASSES]]
    folds = pd.factorize(groups)[0] % _FOLDS
    gains = sum(_importance(ranks[distinct].to_numpy(), y.to_numpy(float), folds) for y in targets)
    importance = pd.Series(gains, distinct)[found].sort_values(ascending=False, kind="stable")
    helps = importance[importance > _LEAST_IMPORTANCE * importance.clip(lower=0).sum()]
    return set(helps.index[:_MOST_KEPT]) or set(found[:1])


def _by_frequency(column: pd.Series) -> pd.Series:
    return column.map({value: float(n) for n, value in enumerate(column.value_counts().index)})


def _without_duplicates(ranks: pd.DataFrame) -> list[str]:
    """Of columns that put the rows in the same order, the first."""
    alike = np.abs(np.atleast_2d(np.corrcoef(ranks.to_numpy(), rowvar=False))) > _DUPLICATE
    kept: list[int] = []
    for place in range(ranks.shape[1]):
        kept += [] if alike[place, kept].any() else [place]
    return list(ranks.columns[kept])


def _importance(matrix: Floats, target: Floats, folds: Any) -> Floats:
    """What the squared error of held-out rows gains without each column's contribution."""
    import lightgbm  # Slow to import, and most jobs have no related tables.

    gains = np.zeros(matrix.shape[1])
    for fold in range(_FOLDS):
        held = folds == fold
        model = lightgbm.train(_SMALL_MODEL, lightgbm.Dataset(matrix[~held], target[~held]), 100)
        parts = np.asarray(model.predict(matrix[held], pred_contrib=True, num_threads=1))
        residuals = (target[held] - parts.sum(axis=1))[:, None]
        gains += ((residuals + parts[:, :-1]) ** 2 - residuals**2).sum(axis=0)
    return gains
