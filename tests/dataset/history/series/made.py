"""Made-up series, and the rows that a forecast makes of them."""

import numpy as np
import pandas as pd

from tidegate.config import loading
from tidegate.dataset.history.settings import HistorySettings

SERIES = {"period": "1d", "seasons": [7], "lags": [1, 2], "means": [4], "start": 20}
SERIES |= {"calendar": ["day of week"], "lagged": ["visits"]}


def sales(shops=6, days=90, seed=0):
    """A week's season, a promotion that is known ahead, and visits that are not."""
    random = np.random.default_rng(seed)
    shop, day = np.divmod(np.arange(shops * days), days)
    promoted = (random.random(len(day)) < 0.15).astype(int)
    size = np.exp(random.normal(3, 1.5, shops))[shop]
    units = random.poisson(size * (1 + 0.5 * np.sin(day * 2 * np.pi / 7)) * (1 + promoted))
    return pd.DataFrame(
        {
            "shop": [f"shop {number}" for number in shop],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
            "promoted": promoted,
            "visits": random.poisson(20 + units / 5),
            "units": units.astype(float),
        }
    )


def rows_of(frame, folder, purpose="train", at=None, features=None, entity="shop", **series):
    """The table, and its record."""
    folder.mkdir(exist_ok=True)
    frame.to_csv(path := folder / "sales.csv", index=False)
    data = {"train": str(path), "label": "units", "time": "day", "forecast": 5}
    tree = {"name": "sales", "data": data | ({"entity": entity} if entity else {})}
    tree["features"] = {"promoted": "number"} if features is None else features
    config = loading.from_tree(tree | {"series": SERIES | series}, ())
    settings = HistorySettings.for_input(config, str(path), purpose, at)
    with settings.made_for_now() as (made_in, record):
        rows = pd.read_parquet(f"{made_in}/train")
    rows["day"] = pd.to_datetime(rows.day)
    rows["origin"] = rows.day - pd.to_timedelta(rows["steps ahead"], "D")
    return rows, record


def until(frame, last_day, ahead=5):
    """As it stood on that day: later rows have only what is known ahead."""
    frame = frame[frame.day <= pd.Timestamp(last_day) + pd.Timedelta(days=ahead)].copy()
    frame.loc[frame.day > last_day, ["units", "visits"]] = np.nan
    return frame
