"""`tidegate init` and `run` on public tables, beside LightGBM, CatBoost, a linear model, AutoGluon.

    peers/bin/python benchmarks/peers.py FOLDER
    python benchmarks/tables.py FOLDER [TABLE ...] [--models auto tabm]

peers.py writes the tables and scores the other tools. All get the same training file. The error
is RMSE for regression, 1 - AUC for two classes, and log loss for more. A result that is in FOLDER
is not measured again.
"""

import argparse
import json
import shutil
from pathlib import Path

import pandas as pd
from public_tables import LABEL, REPORT, TUNING
from timing import TIDEGATE, measure

SINGLE_PEERS = ["LightGBM", "CatBoost", "Linear"]


def tidegate(folder: Path, model: str, classes: int) -> dict[str, float]:
    """The error on eval.csv, and the CPU seconds of the whole run. A regression has no classes."""
    config, root, file = folder / f"{model}.yaml", folder / model, folder / f"{model}.json"
    if not file.exists():
        config.unlink(missing_ok=True)
        shutil.rmtree(root, ignore_errors=True)
        data = [folder / "train.csv", "--eval", folder / "eval.csv", "--label", LABEL]
        task = ["--task", "classification" if classes else "regression"]
        measure(TIDEGATE, "init", *data, *task, "--set", f"model.name={model}", "--out", config)
        run = measure(TIDEGATE, "run", config, "--root", root, "--json")
        metrics = json.loads(run.output)["metrics"]
        error = 1 - metrics["auc"] if classes == 2 else metrics["log_loss" if classes else "rmse"]
        result = {"error": error, "cpu_seconds": run.cpu_seconds}
        file.write_text(json.dumps({**result, "coverage": metrics.get("coverage")}))
    return json.loads(file.read_text())


def gain(errors: pd.Series, theirs: pd.Series) -> str:
    shares = 1 - errors / theirs
    return (
        f"ahead on {(shares > 0).sum()} of {shares.count()}, by {shares.mean():+.1%} of the error "
        f"on average and {shares.median():+.1%} at the median"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", help=f"by default all of {', '.join(REPORT)}")
    parser.add_argument("--models", nargs="+", default=["auto", "tabm"])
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
    best = errors.reindex(columns=SINGLE_PEERS).min(axis=1, skipna=False)
    rivals = {"the best of three": best, **errors.filter(["LightGBM", "AutoGluon"])}
    for model in arguments.models:
        print(f"\n{model}")
        for rival, theirs in rivals.items():
            print(f"  against {rival}: {gain(errors[model], theirs)}")
        if "AutoGluon" in seconds:
            ratio = seconds[model] / seconds["AutoGluon"]
            print(f"  CPU over AutoGluon's: median {ratio.median():.2f}, most {ratio.max():.2f}")


if __name__ == "__main__":
    main()
