"""Small logs of events, and the table that the History step makes of them."""

import tempfile

import numpy as np
import pandas as pd

from tidegate.config import loading
from tidegate.dataset.history.settings import HistorySettings

START = pd.Timestamp("2024-01-01")


def orders(customers=150, days=240, seed=0):
    """Each customer has a rate of orders of their own, so the past tells of the future."""
    random = np.random.default_rng(seed)
    counts = random.poisson(random.lognormal(np.log(days / 12), 1, customers))
    seconds = random.integers(days * 86_400, size=counts.sum())
    columns = {
        "customer": np.repeat(np.arange(customers), counts),
        "at": START + pd.to_timedelta(seconds, "s"),
        "amount": random.lognormal(3, 1, counts.sum()).round(2),
        "shop": random.choice(["web", "town", "phone"], counts.sum()),
    }
    return pd.DataFrame(columns).sort_values("at", ignore_index=True)


def config(folder, data, related=None, **frames):
    """Writes each frame as NAME.csv, which the settings call NAME."""
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)

    def located(section):
        paths = {key: section[key] for key in section.keys() & {"train", "eval", "source"}}
        return section | {key: str(folder / f"{name}.csv") for key, name in paths.items()}

    tables = {name: located(table) for name, table in (related or {}).items()}
    return loading.from_tree({"name": "job", "data": located(data), "related": tables})


def for_training(config, served=None):
    with tempfile.TemporaryDirectory() as folder:
        made = HistorySettings.for_training(config, served).make(folder)
        return pd.read_parquet(f"{folder}/train"), made


def for_input(config, purpose="predict", at=None, time=None):
    settings = HistorySettings.for_input(config, config.data.train, purpose, at, time)
    with settings.made_for_now() as (folder, made):
        return pd.read_parquet(f"{folder}/train"), made
