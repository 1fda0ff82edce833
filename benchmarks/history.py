"""Predicting from a log of events: tidegate's three commands beside two LightGBM scripts.

    PEERS/bin/python benchmarks/history.py FOLDER --tidegate .venv/bin/tidegate [--only churn]

PEERS is an environment with featuretools, lightgbm, scikit-learn and pyarrow, and the data packages
that history_tasks.py names. Each tool sees only the events before a period, and is scored by its
AUC in that period. Scores that FOLDER already has are not computed again.
"""

import argparse
import functools
import json
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from history_tasks import TASKS, Task
from sklearn.metrics import roc_auc_score
from timing import measure

Features = Callable[[Task, pd.DataFrame, pd.DataFrame], pd.DataFrame]
"""From the events, and rows of entity and time: a row of features for each."""


def by_hand(task: Task, events: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Twelve aggregates: recency, tenure, the gaps, and days and amounts over four windows."""
    days = events.groupby([task.entity, events[task.time].dt.floor("D")])[task.numbers[1]].sum()
    days = days.rename("amount").reset_index()
    days["gap"] = days.groupby(task.entity)[task.time].diff().dt.days
    found = []
    for at, asked in rows.groupby("time", sort=False):
        past = days.assign(age=(at - days[task.time]).dt.days).query("age > 0")
        whole = past.groupby(task.entity)
        columns = {"recency": whole.age.min(), "tenure": whole.age.max()}
        columns |= {"mean_gap": whole.gap.mean(), "max_gap": whole.gap.max()}
        for window in (7, 28, 56, 84):
            recent = past[past.age <= window].groupby(task.entity).amount
            sums = recent.agg(["size", "sum"]).reindex(columns["recency"].index, fill_value=0)
            columns |= {f"days_{window}": sums["size"], f"amount_{window}": sums["sum"]}
        found.append(pd.DataFrame(columns).reindex(asked[task.entity]))
    return pd.concat(found).reset_index(drop=True)


def by_featuretools(task: Task, events: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Its default aggregates and its two of time, over all the past and over the last horizon."""
    import featuretools as ft

    log = events[[task.entity, task.time, *task.numbers, *task.categories]].reset_index(drop=True)
    types = dict.fromkeys(task.categories, "Categorical")
    tables = ft.EntitySet().add_dataframe(
        log, "events", "event", make_index=True, time_index=task.time, logical_types=types
    )
    tables.normalize_dataframe("events", "entities", task.entity)
    tables.add_last_time_indexes()
    primitives = ["count", "sum", "mean", "std", "min", "max", "skew", "mode", "num_unique"]
    synthesise = functools.partial(
        ft.dfs,
        entityset=tables,
        target_dataframe_name="entities",
        cutoff_time=rows,
        include_cutoff_time=False,
        agg_primitives=[*primitives, "time_since_last", "time_since_first"],
        trans_primitives=[],
    )
    found = [synthesise(training_window=w)[0] for w in (None, f"{task.horizon_days} days")]
    return pd.concat([each.reset_index(drop=True) for each in found], axis=1, ignore_index=True)


def with_lightgbm(
    features: Features, every: int, task: Task, events: pd.DataFrame, joined, at: pd.Timestamp
) -> pd.Series:
    """Stops early on held-out entities, and then learns from all rows."""
    labels = {time: task.labels(events, time) for time in (*task.snapshots(events, at, every), at)}
    rows = pd.concat(labels, names=["time", task.entity]).rename("label").reset_index()
    x = features(task, events, rows[[task.entity, "time"]])
    if joined is not None:
        own = joined.set_index(task.entity).reindex(rows[task.entity]).reset_index(drop=True)
        x = pd.concat([x, own], axis=1)
    x = x.set_axis(range(x.shape[1]), axis=1).apply(
        lambda c: c.astype(float if pd.api.types.is_numeric_dtype(c) else "category")
    )
    known, held = rows.time < at, pd.factorize(rows[task.entity])[0] % 5 == 0
    settings = {"objective": "binary", "learning_rate": 0.03, "num_leaves": 15, "verbose": -1}
    settings |= {"min_data_in_leaf": 100, "feature_fraction": 0.7, "num_threads": 1}
    fit, check, whole = (
        lightgbm.Dataset(x[each], rows.label[each]) for each in (known & ~held, known & held, known)
    )
    stop = lightgbm.early_stopping(50, verbose=False)
    rounds = lightgbm.train(settings, fit, 2000, [check], callbacks=[stop]).best_iteration
    scores = lightgbm.train(settings, whole, rounds).predict(x[~known])
    return pd.Series(scores, rows[task.entity][~known])


def with_tidegate(
    command: str, folder: Path, task: Task, events: pd.DataFrame, joined
) -> tuple[pd.Series, dict[str, float]]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    events.to_csv(log := folder / "events.csv", index=False)
    flags = ["--entity", task.entity, "--time", task.time, "--predict", task.predict]
    flags += ["--horizon", f"{task.horizon_days}d"]
    if joined is not None:
        joined.to_csv(folder / "entities.csv", index=False)
        flags += ["--related", folder / "entities.csv"]
    config, root, out = folder / "tidegate.yaml", ("--root", folder / "root"), folder / "out.csv"
    took = [
        measure(command, "init", log, *flags, "--out", config),
        measure(command, "run", config, *root, "--json"),
        measure(command, "predict", config, log, *root, "--out", out),
    ]
    scores = pd.read_csv(out, index_col=task.entity)["probability_true"]
    gate = json.loads(took[1].output)["metrics"]["auc"]
    return scores, {"gate": gate, "cpu_seconds": sum(each.cpu_seconds for each in took)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tidegate", default="tidegate")
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--tools", nargs="+", default=["script", "featuretools", "tidegate"])
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    given.folder.mkdir(parents=True, exist_ok=True)
    for name in given.only:
        task = TASKS[name]
        events, joined = task.load()
        for period, tool in ((period, tool) for period in task.periods for tool in given.tools):
            at, memo = pd.Timestamp(period), given.folder / f"{name}-{period}-{tool}.json"
            if not memo.exists():
                past, truth, more = events[events[task.time] < at], task.labels(events, at), {}
                if tool == "tidegate":
                    folder = given.folder / f"{name}-{period}"
                    scores, more = with_tidegate(given.tidegate, folder, task, past, joined)
                elif tool == "script":
                    scores = with_lightgbm(by_hand, 7, task, past, joined, at)
                else:
                    scores = with_lightgbm(by_featuretools, 28, task, past, joined, at)
                scores = scores.loc[truth.index]
                found = {"auc": roc_auc_score(truth, scores), **more, "entities": len(truth)}
                memo.write_text(json.dumps(found))
                np.save(memo.with_suffix(".npy"), np.stack([truth.to_numpy(float), scores]))
            shown = {key: round(value, 4) for key, value in json.loads(memo.read_text()).items()}
            print(name, period, tool, shown, flush=True)


if __name__ == "__main__":
    main()
