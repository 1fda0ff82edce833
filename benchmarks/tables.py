"""`run` and `predict` on public tables, beside LightGBM, CatBoost, a linear model and AutoGluon.

    peers/bin/python benchmarks/peers.py FOLDER
    python benchmarks/tables.py FOLDER [TABLE ...] [--models auto tabm]

peers.py writes the tables and scores the other tools. All get the same training file, and none
sees the test file before it predicts. A result that is in FOLDER is not measured again.
The test file is a random part of its table, so any alarm that `monitor` raises on it is false.
"""

import argparse
import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
from public_tables import LABEL, REPORT, TUNING, error
from timing import TIDEGATE, measure

SINGLE_PEERS = ["LightGBM", "CatBoost", "Linear"]


def tidegate(folder: Path, model: str, classes: int) -> dict[str, float]:
    """The error on test.csv, and the CPU seconds of the whole run. A regression has no classes."""
    config, root, file = folder / f"{model}.yaml", folder / model, folder / f"{model}.json"
    if not file.exists():
        shutil.rmtree(root, ignore_errors=True)
        task = "classification" if classes else "regression"
        data = {"train": "train.csv", "label": LABEL, "task": task}
        config.write_text(json.dumps({"data": data, "model": {"name": model}}))
        run, out = measure(TIDEGATE, "run", config, "--root", root), root / "predictions.csv"
        measure(TIDEGATE, "predict", config, folder / "test.csv", "--root", root, "--out", out)
        labels, found = pd.read_csv(folder / "test.csv")[LABEL], pd.read_csv(out)
        names = [f"probability_{n}" for n in sorted(labels.unique())] if classes else "prediction"
        result = {"error": error(labels, found[names].to_numpy()), "cpu_seconds": run.cpu_seconds}
        coverage = None if classes else labels.between(found["low"], found["high"]).mean()
        rows = pd.read_csv(folder / "test.csv", dtype=str, keep_default_na=False)
        rows.drop(columns=LABEL).to_csv(unlabelled := root / "unlabelled.csv", index=False)
        alarms = {
            "alarm with labels": has_alarm(config, root, folder / "test.csv"),
            "alarm without": has_alarm(config, root, unlabelled),
        }
        file.write_text(json.dumps({**result, "coverage": coverage, **alarms}))
    return json.loads(file.read_text())


def has_alarm(config: Path, root: Path, rows: Path) -> bool:
    command = [TIDEGATE, "monitor", config, rows, "--root", root, "--json"]
    result = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    if result["status"] != "healthy":
        print(rows, result["status"], *result["reasons"], sep="\n  ")
    return result["status"] != "healthy"


def gain(errors: pd.Series, theirs: pd.Series) -> str:
    shares = 1 - errors / theirs
    return (
        f"ahead on {(shares > 0).sum()} of {shares.count()}, by {shares.mean():+.1%} of the error "
        f"on average and {shares.median():+.1%} at the median; the worst is {shares.min():+.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", help=f"by default all of {', '.join(REPORT)}")
    parser.add_argument("--models", nargs="+", default=["auto"])
    arguments = parser.parse_args()
    shapes, results = {}, {}
    for name in arguments.tables or REPORT:
        folder = arguments.folder.resolve() / name
        train = pd.read_csv(folder / "train.csv")
        classes = 0 if (REPORT | TUNING)[name].is_regression else train[LABEL].nunique()
        shapes[name] = {"Rows": len(train), "Columns": train.shape[1] - 1, "Classes": classes}
        ours = {model: tidegate(folder, model, classes) for model in arguments.models}
        results[name] = pd.DataFrame({**json.loads((folder / "peers.json").read_text()), **ours})
    both = pd.concat(results).swaplevel().astype(float)
    errors, seconds = both.loc["error"], both.loc["cpu_seconds"]
    print("Error", pd.DataFrame(shapes).T.join(errors.round(4)).to_string(), sep="\n")
    print("\nCPU seconds", seconds.round().to_string(), sep="\n")
    coverage = both.loc["coverage", arguments.models].dropna()
    print("\nCoverage of the intervals", coverage.round(3).to_string(), sep="\n")
    for kind in ("alarm with labels", "alarm without"):
        print(f"\nTables with a false {kind}", both.loc[kind, arguments.models].sum(), sep="\n")
    best = errors.reindex(columns=SINGLE_PEERS).min(axis=1, skipna=False)
    rivals = {"the best of three": best, **errors.filter(["LightGBM", "AutoGluon"])}
    for model in arguments.models:
        print(f"\n{model}")
        for rival, theirs in rivals.items():
            print(f"  against {rival}: {gain(errors[model], theirs)}")
        if "AutoGluon" in seconds:
            ours, theirs = seconds[model].mean(), seconds["AutoGluon"].mean()
            print(f"  mean CPU seconds: {ours:.0f}, against AutoGluon's {theirs:.0f}")


if __name__ == "__main__":
    main()
