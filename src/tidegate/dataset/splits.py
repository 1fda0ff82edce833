"""Cuts rows into train, validation and eval.

Every row has a position: a hash spread over [0, 1), or its date. Train takes the lowest
positions and eval the highest, so one pair of bounds describes any cut. Only an image that is
split by its own content has another rule, in `of_image`.
"""

import datetime
import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.columns.date import dates
from tidegate.config import Data
from tidegate.config.data import seconds_in
from tidegate.dataset import row_ids
from tidegate.records.base import Value
from tidegate.records.dataset import SPLITS, DateSpan, Split

Positions = npt.NDArray[np.float64]

# Before any date, so that rows without one are trained on.
UNDATED = -1e12

_QUANTILES = 512


def of_hashes(hashes: npt.NDArray[np.uint64]) -> Positions:
    return (hashes >> np.uint64(11)) / float(1 << 53)


def of_dates(iso: pa.Array) -> Positions:
    positions: Positions = dates.seconds(iso).cast(pa.float64()).fill_null(UNDATED).to_numpy()
    return positions


def of_groups(groups: pa.Array) -> Positions:
    """NaN for a row of no group."""
    hashes = row_ids.of_text(groups.cast(pa.string()))
    return np.where(hashes == 0, np.nan, of_hashes(hashes))


def of_image(digest: bytes, data: Data) -> Split:
    # The digest's first bytes order the shuffle. The two cuts start from opposite ends, so
    # that changing one leaves the other as it is.
    position = int.from_bytes(digest[-6:], "big") / 2**48
    if position < data.validation_share:
        return "validation"
    return "eval" if data.eval is None and position >= 1 - data.eval_share else "train"


def date_span(column: str, positions: Positions) -> DateSpan:
    dated = positions[positions != UNDATED]
    first, last = (to_datetime(float(end)).isoformat() for end in (dated.min(), dated.max()))
    return DateSpan(column=column, first=first, last=last)


def to_datetime(seconds: float) -> datetime.datetime:
    return datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds)


def format_date(seconds: float) -> str:
    return to_datetime(seconds).isoformat(" ").removesuffix(" 00:00:00")


class Quantiles(Value):
    """A weighted summary of positions: evenly spaced quantiles, each standing for `rows` rows."""

    positions: tuple[float, ...] = ()
    rows: tuple[float, ...] = ()

    @classmethod
    def of(cls, positions: Positions) -> "Quantiles":
        count = min(len(positions), _QUANTILES)
        chosen = np.sort(positions)[np.linspace(0, len(positions) - 1, count).round().astype(int)]
        return cls(positions=chosen.tolist(), rows=(len(positions) / max(count, 1),) * count)

    @classmethod
    def joined(cls, parts: list["Quantiles"]) -> "Quantiles":
        return cls(
            positions=tuple(position for part in parts for position in part.positions),
            rows=tuple(rows for part in parts for rows in part.rows),
        )


@dataclass(frozen=True)
class Cut:
    validation_from: float
    eval_from: float
    horizon: float = 0
    """A row that is less than this before the next split is in neither."""

    @classmethod
    def by_share(cls, data: Data) -> "Cut":
        """Fixed bounds, so that a row keeps its split when the data grows."""
        eval_from = 1.0 if data.eval else 1 - data.eval_share
        return cls(eval_from - data.validation_share, eval_from)

    @classmethod
    def by_rank(cls, data: Data, quantiles: Quantiles) -> "Cut":
        """The bounds nearest to the shares that keep ties together and leave no split empty."""
        distinct, index = np.unique(quantiles.positions, return_inverse=True)
        rows = np.bincount(index, quantiles.rows)
        below = (np.cumsum(rows) - rows) / rows.sum()
        shares = cls.by_share(data)

        def nearest(share: float, low: int, high: int) -> int:
            return max(0, min(max(low, int(np.abs(below - share).argmin())), high))

        end = len(distinct) if data.eval else nearest(shares.eval_from, 2, len(distinct) - 1)
        bounds = [*distinct.tolist(), math.inf]
        if not (
            horizon := seconds_in(data.horizon)
            if data.split_by == data.time and data.horizon
            else 0
        ):
            return cls(bounds[nearest(shares.validation_from, 1, end - 1)], bounds[end])

        def known_at(place: int) -> int:
            """How many of the distinct times are a horizon or more before this one."""
            return int(distinct.searchsorted(bounds[place] - horizon, "right"))

        # The earliest bounds that leave a time to train on, and then one to validate on.
        first = int(distinct.searchsorted(distinct[0] + horizon))
        if not data.eval and first < len(distinct):
            end = min(
                max(end, int(distinct.searchsorted(distinct[first] + horizon))), len(distinct) - 1
            )
        stop = known_at(end)
        start = nearest(np.append(below, 1)[stop] - data.validation_share, first, stop - 1)
        return cls(bounds[start], bounds[end], horizon)

    def assign(self, positions: Positions) -> npt.NDArray[np.intp]:
        """Each position's split, as an index into `SPLITS`, or the one after them for the gap."""
        bounds = np.array([self.validation_from, self.eval_from, math.inf])
        index = bounds.searchsorted(positions, side="right")
        return np.where(positions + self.horizon > bounds[index], len(SPLITS), index)

    def sizes(self, quantiles: Quantiles) -> dict[Split, float]:
        rows = np.bincount(self.assign(np.array(quantiles.positions)), quantiles.rows, len(SPLITS))
        return dict(zip(SPLITS, rows.tolist(), strict=False))
