"""Measures `tidegate predict` with `auto` on census, beside importing TensorFlow and LightGBM.

    python benchmarks/predict.py FOLDER

An export holds no boosters, so the model is trained here first, and they are kept for LightGBM to
score. Each `predict` is a whole process, from a CSV file to a CSV file. LightGBM gets its numbers
ready in memory, and scores only the trees, which are a part of the model.
"""

import argparse
import contextlib
import dataclasses
import gzip
import itertools
import multiprocessing
import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib import resources
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from timing import TIDEGATE, Measured, measure

from tidegate.config import loading
from tidegate.pipeline import commands, process
from tidegate.pipeline.progress import Progress
from tidegate.pipeline.root import Root
from tidegate.records.manifest import Manifest

_LIGHTGBM_ROWS = 30_000


@dataclasses.dataclass(frozen=True)
class Booster:
    model: Any
    rounds: int
    columns: list[int]
    weight: float = 1.0


@dataclasses.dataclass(frozen=True)
class Exported:
    boosters: list[Booster]
    matrix: str
    scores: str
    """The names of the forest's input and output in the export."""


@contextlib.contextmanager
def exported_forests() -> Iterator[list[Exported]]:
    """Follows the boosters into the forests that are written to a graph."""
    from tidegate.modules.learners.forest import Forest

    of, add, score = Forest.of, Forest.sum, Forest.scores
    sources: dict[int, tuple[Forest, list[Booster]]] = {}
    exported: list[Exported] = []

    def noted(forest: Forest, boosters: list[Booster]) -> Forest:
        # A copy with another bias has the same splits.
        sources[id(forest.splits)] = forest, boosters
        return forest

    def noting_of(model: Any, rounds: int, columns: list[int]) -> Forest:
        return noted(of(model, rounds, columns), [Booster(model, rounds, columns)])

    def noting_sum(weighted: list[tuple[Forest, float]]) -> Forest:
        parts = ((b, weight) for each, weight in weighted for b in sources[id(each.splits)][1])
        boosters = [dataclasses.replace(b, weight=b.weight * weight) for b, weight in parts]
        return noted(add(weighted), boosters)

    def noting_scores(forest: Forest, matrix: Any) -> Any:
        scores = score(forest, matrix)
        exported.append(Exported(sources[id(forest.splits)][1], matrix.name, scores.name))
        return scores

    with mock.patch.multiple(Forest, of=noting_of, sum=noting_sum, scores=noting_scores):
        yield exported


def write_input(path: Path, rows: int) -> Path:
    packed = resources.files("tidegate.data").joinpath("census/adult.test.gz").read_bytes()
    people = [line for line in gzip.decompress(packed).splitlines(keepends=True) if b"," in line]
    with path.open("wb") as file:
        file.writelines(itertools.islice(itertools.cycle(people), rows))
    return path


def predict(root: Root, folder: Path, rows: int) -> Measured:
    source, out = write_input(folder / "people.csv", rows), folder / "predictions.csv"
    measured = measure(TIDEGATE, "predict", "census", source, "--out", out, "--root", root.path)
    with out.open("rb") as lines:
        if (written := sum(1 for _ in lines) - 1) != rows:
            sys.exit(f"{rows:,} rows went in, and {written:,} came out.")
    return measured


def trees_alone(root: Root, source: Path, forest: Exported) -> tuple[float, float]:
    """The rows a CPU second of LightGBM, and of the same trees in the export."""
    import tensorflow as tf

    from tidegate.dataset import new_data

    export = root.serving.path(1)
    manifest = Manifest.load(export)
    found = new_data.open_input(str(source), root.config.data, manifest, None)
    one_thread = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1, device_count={"GPU": 0}
    )
    with tf.compat.v1.Session(graph=tf.Graph(), config=one_thread) as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], export)
        inputs = graph.signature_def["serving_default"].inputs
        names = {column: inputs[tensor].name for column, tensor in manifest.tensors.items()}
        feeds = ({names[n]: values for n, values in b.values.items()} for b in found.batches)
        matrix = np.concatenate([session.run(forest.matrix, feed) for feed in feeds])
        session.run(forest.scores, {forest.matrix: matrix[:1]})
        start = time.process_time()
        ours = session.run(forest.scores, {forest.matrix: matrix})[:, 0]
        our_seconds = time.process_time() - start
    theirs, their_seconds = np.zeros(len(matrix)), 0.0
    for each in forest.boosters:
        numbers, start = np.ascontiguousarray(matrix[:, each.columns]), time.process_time()
        scores = each.model.predict(numbers, 0, each.rounds, raw_score=True, num_threads=1)
        their_seconds += time.process_time() - start
        theirs += each.weight * scores
    if np.ptp(ours - theirs) > 1e-4:
        sys.exit("LightGBM's scores are not those of the export's trees.")
    return len(matrix) / their_seconds, len(matrix) / our_seconds


def train(root: Root, source: Path) -> tuple[int, float, float]:
    """The number of trees that are served, and the rates of `trees_alone`."""
    process.set_environment(root.config, root.path)
    with process.quietly(), exported_forests() as exported:
        commands.run(root, Progress())
        # The model that is served is the last to be exported.
        forest = exported[-1]
        return sum(each.rounds for each in forest.boosters), *trees_alone(root, source, forest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="its census/ is made afresh")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the bulk input")
    parser.add_argument("--repeats", type=int, default=5, help="of the one-row measurement")
    arguments = parser.parse_args()

    shutil.rmtree(folder := arguments.folder / "census", ignore_errors=True)
    root = Root.of(loading.load("census", ["model.name=auto"]), str(folder))
    folder.mkdir(parents=True)
    process.limit_threads()
    # Apart, since a process that is started from a large one inherits its peak of memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        source = write_input(folder / "people.csv", _LIGHTGBM_ROWS)
        trees, theirs, ours = apart.submit(train, root, source).result()

    pairs = [
        (measure(sys.executable, "-c", "import tensorflow"), predict(root, folder, 1))
        for _ in range(arguments.repeats)
    ]
    loading_it, one = (
        statistics.median(m.cpu_seconds for m in each) for each in zip(*pairs, strict=True)
    )
    print(
        f"One row: {one:.2f} CPU s, {one / loading_it:.2f} times the {loading_it:.2f} of importing "
        f"TensorFlow. Peak {pairs[0][1].megabytes:.0f} MB."
    )
    bulk = predict(root, folder, rows := arguments.rows)
    print(f"{rows:,} rows: {bulk.seconds:.1f} s, peak {bulk.megabytes:.0f} MB.\n")
    print("| | Rows a CPU second | Times LightGBM's |\n|---|--:|--:|")
    for title, rate in {
        f"LightGBM's `predict`, {trees:,} trees": theirs,
        "The same trees in the export": ours,
        "`tidegate predict`, the whole process": rows / bulk.cpu_seconds,
        "`tidegate predict`, after loading": rows / (bulk.cpu_seconds - one),
    }.items():
        print(f"| {title} | {rate:,.0f} | {rate / theirs:.2f} |")


if __name__ == "__main__":
    main()
