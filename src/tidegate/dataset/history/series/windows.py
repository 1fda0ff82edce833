"""The features of a forecast. They are computed from a window that ends at its origin, so no
later value can reach them.

Most are other forecasts of the same step, measured from the smoothed one in units of its usual
error. That puts series of every size on one scale.
"""

import numpy as np

from tidegate.config import series as names
from tidegate.config.series import Series
from tidegate.dataset.history.series import smoothing
from tidegate.dataset.history.series.smoothing import Seasons, Smoothed, filled, mean, ratio
from tidegate.targets.answers import Floats

RECENT = 13
_FEWEST_PERIODS, _SHORT_SEASON = 48, 12
_LEAST_ERROR = 0.002
_FEW_NEGATIVES = 0.05
_LEAST_FOR_MASE = 4


def width(settings: Series) -> int:
    """How many periods a forecast looks back."""
    seasons = (length * (8 if length <= _SHORT_SEASON else 4) for length in settings.seasons)
    return max(_FEWEST_PERIODS, *seasons, *settings.lags, *settings.means, 0)


def features(windows: Floats, settings: Series, steps: int) -> dict[str, Floats]:
    """Each broadcasts to `[windows, steps]`."""
    step, history = np.arange(1, steps + 1), _column((~np.isnan(windows)).sum(axis=1))
    seasons = Seasons.of(windows, settings.seasons, steps)
    adjusted = seasons.removed(windows)
    smoothed, trend = Smoothed.of(adjusted), _column(smoothing.slope(adjusted))
    rate = _column(smoothed.rate)
    # A smoothed level lags behind a trend.
    ahead = step + np.minimum((1 - rate) / rate, 4)
    base = seasons.applied(_column(smoothed.level) + trend / 2 * ahead * history / (history + 4))
    is_floored = _column((windows < 0).sum(axis=1)) <= _FEW_NEGATIVES * history
    base = filled(np.where(is_floored, np.maximum(base, 0), base), settings.start)

    level = _level(windows, settings)
    naive, naive_error = _naive(windows, settings, steps)
    error = _column(smoothed.error)
    # The first few values say little of how much a series varies.
    error = filled(0.75 * error + 0.25 * filled(naive_error, error), 0)
    error += level * np.maximum(0.5 / np.maximum(history, 1) ** 2 - _LEAST_ERROR, 0)
    scale = np.maximum(error, _LEAST_ERROR * level) * np.sqrt(seasons.growth)
    scale = scale * np.sqrt(1 + (step - 1) * np.maximum(rate, 0.15) ** 2)

    newest = smoothing.carried_forward(adjusted)
    others = {
        names.NAIVE: naive,
        names.LAST: smoothing.carried_forward(windows)[:, -1:],
        names.MEDIAN: _column(smoothing.median(windows[:, -RECENT:])),
        names.OVERALL: seasons.applied(mean(adjusted)),
        **{names.lag_name(n): seasons.applied(newest[:, -n]) for n in settings.lags},
        **{names.mean_name(n): seasons.applied(mean(adjusted[:, -n:])) for n in settings.means},
    }
    changes = {
        names.TREND: trend * step,
        names.RECENT_TREND: _column(smoothing.slope(adjusted[:, -RECENT:])) * step,
        names.CHANGE: _column(mean(abs(np.diff(adjusted[:, -7:])))),
        names.NAIVE_ERROR: np.where(history >= _LEAST_FOR_MASE, naive_error, np.nan),
    }
    if settings.seasons:
        changes[names.SEASONAL] = seasons.applied(smoothed.level) - _column(smoothed.level)
    for length in settings.seasons:
        one, two, growth = names.season_names(length)
        places, span = (step - 1) % length - length, min(length, 8)
        changes[growth] = _column(mean(windows[:, -span:] - windows[:, -span - length : -length]))
        others[one] = windows[:, places] + filled(changes[growth], 0)
        others[two] = windows[:, places - length]
    recent = windows[:, -2 * RECENT :]
    return {
        names.STEP: step.astype(float),
        names.BASE: base,
        names.SCALE: scale,
        names.FLOOR: is_floored.astype(float),
        names.HISTORY: history.astype(float),
        names.NOISE: scale / np.maximum(abs(base), level / 100),
        names.ZEROS: _column(mean(np.where(np.isnan(recent), np.nan, recent == 0))),
        names.RATE: rate,
        **{name: (values - base) / scale for name, values in others.items()},
        **{name: values / scale for name, values in changes.items()},
    }


def against_mean(values: Floats, past: Floats) -> Floats:
    """How far values of another column lie from its recent mean, between -1 and 1."""
    usual = _column(mean(past))
    return np.where(values == usual, 0, ratio(values - usual, abs(values) + abs(usual)))


def _level(windows: Floats, settings: Series) -> Floats:
    """The size of a series, always above 0."""
    recent, overall = mean(abs(windows[:, -RECENT:])), mean(abs(windows))
    level = np.where(recent > 0, recent, np.where(overall > 0, overall, abs(settings.start) or 1))
    return _column(level)


def _naive(windows: Floats, settings: Series, steps: int) -> tuple[Floats, Floats]:
    """The seasonal naive forecast, and its mean absolute error in the window.

    Where a season ago has no value, the last value stands in.
    """
    length, newest = (*settings.seasons, 1)[0], smoothing.carried_forward(windows)
    naive = filled(windows[:, np.arange(steps) % length - length], newest[:, -1:])
    errors = mean(abs(windows[:, length:] - windows[:, :-length]))
    return naive, _column(filled(errors, mean(abs(windows[:, 1:] - newest[:, :-1]))))


def _column(values: Floats) -> Floats:
    return values[:, np.newaxis]
