"""The `series` section, and the names of the columns that are made from it."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from tidegate.config.section import Section
from tidegate.wording import count, quote

STEP, BASE, SCALE, FLOOR = "steps ahead", "smoothed forecast", "usual error", "never negative"
"""A model learns the label less `BASE`, over `SCALE`. `FLOOR` is 1 or 0."""
NAIVE, NAIVE_ERROR = "naive forecast", "naive error"
"""Like most features, these are measured from `BASE` in units of `SCALE`."""
SERIES = "series name"
"""For the report. No model reads it."""

HISTORY, NOISE, ZEROS = "periods of history", "usual error, as a share", "share of zeros"
LAST, MEDIAN, OVERALL = "last value", "recent median", "long-run mean"
TREND, RECENT_TREND = "long-run trend", "recent trend"
RATE, CHANGE = "smoothing rate", "recent changes"
SEASONAL = "seasonal effect"
_ALWAYS = (
    *(STEP, BASE, SCALE, FLOOR, HISTORY, NOISE, ZEROS, LAST, MEDIAN, OVERALL),
    *(TREND, RECENT_TREND, RATE, CHANGE, NAIVE, NAIVE_ERROR),
)
_CHANGE = ": against its mean"
_LISTS = ("lags", "means", "calendar")

Calendar = Literal["hour of day", "day of week", "day of month", "week of year", "month of year"]
Periods = Annotated[int, Field(ge=1, le=10_000)]


def _period(value: Any) -> Any:
    if not re.fullmatch(r"[1-9][0-9]{0,3}(s|min|h|d|w|mo)|weekday", str(value)):
        raise ValueError(
            f"{quote(str(value))} is not a period. Give one such as 15min, 1h, 1d, 1w, 1mo or 3mo, "
            "or weekday for days without weekends"
        )
    return value


class Series(Section):
    period: Annotated[str, BeforeValidator(_period)] = "1d"
    """The time between a series' rows: such as `15min`, `1h`, `1d`, `weekday`, `1w` or `3mo`."""
    seasons: tuple[Annotated[int, Field(ge=2, le=10_000)], ...] = ()
    """The lengths of the cycles, in periods. The naive forecast repeats the first, or else the last
    value."""
    gaps: Literal["unknown", "zero"] = "unknown"
    """What the label is in a period that has no row, once a series has begun."""
    start: float = 1
    """The forecast that a series with no past starts from."""
    lags: tuple[Periods, ...] = ()
    """Values so many periods back, where 1 is the newest that is known."""
    means: tuple[Periods, ...] = ()
    """Rolling means over so many of the newest periods."""
    calendar: tuple[Calendar, ...] = ()
    """Parts of the date that is forecast."""
    lagged: tuple[str, ...] = ()
    """Columns of numbers that are not known ahead, so that only their past is read. Those in
    `features` are known ahead."""
    static: tuple[str, ...] = ()
    """Those of `features` that never change within a series, and so need no future values."""

    def with_those_of(self, other: "Series") -> "Series":
        """Gives the other's lags, means and calendar too."""
        lists = {key: (*getattr(self, key), *getattr(other, key)) for key in _LISTS}
        return self.model_copy(update={key: tuple(dict.fromkeys(v)) for key, v in lists.items()})

    def made_columns(self, numbers: Iterable[str]) -> list[str]:
        """Each is a number, and a feature. `numbers` are the features of that type so far."""
        own = [
            *_ALWAYS,
            *map(lag_name, self.lags),
            *map(mean_name, self.means),
            *([SEASONAL] if self.seasons else []),
            *(name for season in self.seasons for name in season_names(season)),
            *self.calendar,
            *map(lagged_name, self.lagged),
        ]
        known = (n for n in numbers if n not in (*own, *self.static) and _CHANGE not in n)
        return [*own, *map(change_name, known)]


def lag_name(lag: int) -> str:
    return f"lag {lag}"


def mean_name(periods: int) -> str:
    return f"mean of the last {count(periods, 'period')}"


def season_names(season: int) -> tuple[str, str, str]:
    cycle = f"of {season}"
    return f"a season {cycle} ago", f"two seasons {cycle} ago", f"growth over a season {cycle}"


def lagged_name(column: str) -> str:
    return f"{column}, last{_CHANGE}"


def change_name(column: str) -> str:
    return column + _CHANGE
