"""Measures what explanations cost on the census, and how near the reasons are to exact ones.

tidegate run census --root runs/census
python benchmarks/explain.py runs/census
"""

import argparse
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from predict import write_input
from timing import TIDEGATE, measure

from tidegate.columns.values import Floats
from tidegate.config import loading
from tidegate.dataset.stored import StoredSplit
from tidegate.evaluation.explain import importance, reasons
from tidegate.evaluation.explain.reasons import Explainer
from tidegate.pipeline.root import Root
from tidegate.scoring import Scorer, take


def in_a_run(root: Root) -> None:
    """The step's time is an upper bound, since it includes the gate's."""
    seconds = root.entries()[0].result.seconds
    print(f"The Evaluator took {seconds['Evaluator']:.1f} s of run 1's {seconds['total']:.1f} s.")


def of_the_command(root: Root) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_input(source := Path(folder, "people.csv"), 1000)
        command = TIDEGATE, "predict", "census", source, "--out", f"{folder}/out.csv"
        run = measure(*command, "--root", root.path, "--explain", 3)
    print(f"predict --explain 3, 1,000 rows: {run.seconds:.1f} s, {run.megabytes:.0f} MB.")


def against_exact(root: Root, count: int) -> None:
    explainer = Explainer(model := Scorer(root.serving.path(1)))
    names = sorted(model.manifest.tensors)
    split = StoredSplit.of(root.outputs_of(root.entries()[0]).folder("examples"))
    rows = take(importance.draw_sample(split, names, 1000).columns, slice(count))

    def effects() -> Floats:
        written, ranks = (
            explainer.columns(rows, model.score(rows), len(names)),
            range(1, len(names) + 1),
        )
        chosen = np.column_stack([written[f"reason_{rank}"] for rank in ranks])
        values = np.column_stack([written[f"effect_{rank}"] for rank in ranks])
        return np.take_along_axis(values, chosen.argsort(axis=1), axis=1)

    given = effects()
    with mock.patch.object(reasons, "MOST_EXACT", len(names)):
        exact = effects()
    errors, same = abs(given - exact), abs(given).argmax(axis=1) == abs(exact).argmax(axis=1)
    print(
        f"Against exact values: mean error {errors.mean():.4f}, largest {errors.max():.4f}, "
        f"where the first reason's effect averages {abs(exact).max(axis=1).mean():.4f}. "
        f"The first reason is the same in {same.sum()} of {count} rows."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", help="a run root whose first run pushed a census model")
    parser.add_argument("--exact", type=int, default=30, metavar="ROWS", help="0 leaves that out")
    arguments = parser.parse_args()

    root = Root.of(loading.load("census", ()), arguments.root)
    in_a_run(root)
    of_the_command(root)
    if arguments.exact:
        against_exact(root, arguments.exact)


if __name__ == "__main__":
    main()
