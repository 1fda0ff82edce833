"""A job's runs without TFX: the product's data check, backtest and gate, around a stand-in trainer.

The stand-in is one LightGBM model. Like the Trainer on the config that `init` writes, it fits the
oldest four fifths of the rows for the gate, and all of them for service.
"""

import dataclasses
import functools
import shutil
from collections import Counter
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
from weekly_cases import Table

from tidegate.checks import label_faults, schemas
from tidegate.checks.check import Evidence, check
from tidegate.checks.internals import Summarise
from tidegate.checks.review import Rules
from tidegate.columns.profiles import Statistics
from tidegate.config import Data, Gate
from tidegate.dataset import splits
from tidegate.dataset.stored import DatedRows
from tidegate.evaluation.backtest.kept_back import KeptBack, within
from tidegate.evaluation.backtest.rolling import BacktestRows
from tidegate.evaluation.gate import comparison, verdict
from tidegate.evaluation.gate.evaluating import reference
from tidegate.evaluation.gate.new_rows import Timeline
from tidegate.records.backtest import Backtest
from tidegate.records.dataset import NO_CLASS, SPLITS, Column, Dataset, Spread
from tidegate.records.evaluation import Evaluation, Standing
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Reference
from tidegate.targets import target_of
from tidegate.targets.regression.metrics import Scores

TIME = " seconds"
CLASSES = ("no", "yes")
_SOUND = {"num_leaves": 20, "learning_rate": 0.06, "min_data_in_leaf": 40, "num_iterations": 70}
_ALWAYS = {"feature_fraction": 0.7, "bagging_fraction": 0.8, "bagging_freq": 1, "max_bin": 127}
_SAMPLED = 5000


@dataclasses.dataclass(frozen=True)
class Case:
    """What one run is given."""

    name: str
    """Equal names mean equal rows and settings, so that their fits can be kept."""
    rows: pd.DataFrame
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    selected: float | None = None
    """The share of rows that a threshold makes positive."""


@dataclasses.dataclass(frozen=True)
class Model:
    booster: lightgbm.Booster
    levels: dict[str, pd.Index | None]
    """For each column that it reads, its categories."""
    threshold: float = 0.5

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return self.booster.predict(_matrix(rows, self.levels), num_threads=1)


def _matrix(rows: pd.DataFrame, levels: dict[str, pd.Index | None]) -> np.ndarray:
    rows = rows.reindex(columns=list(levels))
    columns = (
        rows[n] if known is None else known.get_indexer(rows[n]) for n, known in levels.items()
    )
    return np.column_stack([*columns, rows[TIME] // 86_400 % 7]).astype(float)


@dataclasses.dataclass(frozen=True)
class Version:
    model: Model
    until: float
    standing: Standing
    statistics: Statistics
    reference: Reference
    record: Backtest


@dataclasses.dataclass(frozen=True)
class Outcome:
    problems: tuple[str, ...]
    """Of the data check."""
    evaluation: Evaluation
    version: Version
    """What is served if it passes."""

    @property
    def pushed(self) -> bool:
        return self.evaluation.passed and not self.problems


class Job:
    def __init__(self, table: Table, root: Path, fits: MutableMapping[str, Any]) -> None:
        self.table, self.root, self._fits = table, root, fits
        self.served: Version | None = None
        self.measures_drift = False
        """The columns' usual movement stops no run, so only the monitor's replay needs it."""

    def run(self, case: Case, keep: bool, check_data: bool) -> Outcome:
        """Unless `keep`, the root stays as it was, and a model that the gate refuses is not put
        through the data check as well."""
        run, root = Run(self.table, case, self._fits), self.root
        if not keep:
            root = Path(shutil.copytree(root, f"{root}-copy", dirs_exist_ok=True))
        earlier = Backtest.carried(str(root)).before(self.table.label, case.name)
        evaluation, version = run.judge(self.served, earlier)
        is_checked = check_data and (keep or evaluation.passed)
        outcome = Outcome(
            run.check(self.served, root, self.measures_drift) if is_checked else (),
            evaluation,
            version,
        )
        if keep and not outcome.problems:
            evaluation.backtest.carry_on(str(root), evaluation.passed)
        if keep and outcome.pushed:
            self.served = version
        return outcome

    def loss(self, model: Model, rows: pd.DataFrame, of_decisions: bool = False) -> float:
        """Log loss or RMSE, or else the share of wrong decisions."""
        said, actual = model.predict(rows), rows[self.table.label].to_numpy()
        if self.table.is_regression:
            return float(np.sqrt(np.mean((said - actual) ** 2)))
        if of_decisions:
            return float(np.mean((said >= model.threshold) != (actual == "yes")))
        return float(-np.log(np.where(actual == "yes", said, 1 - said).clip(1e-7)).mean())


class Run:
    def __init__(self, table: Table, case: Case, fits: MutableMapping[str, Any]) -> None:
        self.table, self.case, self._fits = table, case, fits
        rows, times = case.rows, case.rows[TIME].to_numpy()
        cut = splits.Cut.by_rank(
            Data(train="rows.csv", label=table.label), splits.Quantiles.of(times)
        )
        self.parts = {name: rows[cut.assign(times) == n] for n, name in enumerate(SPLITS)}
        types = {n: "category" if v.dtype == object else "number" for n, v in rows.items()}
        types |= {table.date: "date"}
        label = {split: part[table.label] for split, part in self.parts.items()}
        self.dataset = Dataset(
            kind="table",
            task="regression" if table.is_regression else "classification",
            label=table.label,
            columns=[Column(name=n, type=types[n]) for n in types if n not in (table.label, TIME)],
            counts={
                split: {NO_CLASS: len(values)} if table.is_regression else Counter(values)
                for split, values in label.items()
            },
            spread=Spread.of(label["train"].to_numpy(float)) if table.is_regression else None,
            positive=None if table.is_regression else "yes",
            dates=splits.date_span(table.date, times),
        )
        self.target = target_of(self.dataset)
        self.manifest = Manifest(kind="table", classes=CLASSES, tensors={})
        self.labels = self.target.labels_of(self.dataset, self.manifest, None)

    def judge(self, served: Version | None, earlier: Backtest) -> tuple[Evaluation, Version]:
        rows, gate = self.case.rows, Gate(min_examples=100).for_task(self.dataset.task)
        found = KeptBack()
        if earlier.kept_back:
            batch = rows[TIME].to_numpy(), stored(rows[self.table.label])
            found = KeptBack.of(earlier.kept_back, [batch])
        train, validation, held_out = self.parts.values()
        measured = self._fit("measured", pd.concat([train, validation]))
        validation, held_out = (
            part[~within(found.unchecked, part[TIME].to_numpy())] for part in (validation, held_out)
        )
        whole = pd.concat([train, validation, held_out])
        refit = self._fit(f"refit {len(whole)}", whole)

        answers, times, old = self._answers(measured, held_out), held_out[TIME].to_numpy(), None
        if served:
            fair = comparison.fair_rows(gate, self.labels, answers, times > served.until)
            same_recipe = not (self.case.settings or self.case.selected)
            theirs = self._answers(served.model, held_out)
            same_features = measured.levels.keys() == served.model.levels.keys()
            old = comparison.Served(theirs, fair, served.standing, same_recipe, same_features)
        timeline = Timeline(earlier, self.case.name, times, self._dated_rows, found.revised)
        result = verdict.decide(gate, self.labels, answers, old, timeline=timeline, split="date")
        standing = Standing(metrics=result.metrics, ranking=result.ranking, split="date")
        for_monitor = reference(result, self.labels, answers), result.backtest
        return result, Version(
            refit, times.max(), standing, self._described[0]["train"], *for_monitor
        )

    def check(self, served: Version | None, root: Path, measures_drift: bool) -> tuple[str, ...]:
        statistics, leaks = self._described
        answers = {s: self._answers(served.model, self._sample(s)) for s in leaks} if served else {}
        released = served.standing.metrics if served else None
        sampled = label_faults.SampleScores.of(self.target, leaks, self.labels, answers, released)
        inferred = schemas.infer(self.dataset, statistics)
        dated = self._older_rows() if measures_drift else None
        evidence = Evidence(
            self.dataset, statistics, inferred, served and served.statistics, sampled, dated
        )
        rules = Rules(
            schema_path=str(root / "schema.pbtxt"), held_out_by_design=True, history=str(root)
        )
        return check(evidence, rules)[0].problems

    @functools.cached_property
    def _described(self) -> tuple[dict[str, Statistics], dict[str, Any]]:
        """The statistics of each split, and how well each column alone predicts the label."""
        if (key := f"{self.case.name} described") not in self._fits:
            names = [column.name for column in self.dataset.columns]
            leaks = {}
            for split in ("train", "eval"):
                rows = self._sample(split)
                columns = {n: pa.array(stored(rows[n]), mask=rows[n].isna().values) for n in names}
                leaks[split] = self.target.leaks(columns, stored(rows[self.table.label]))
            self._fits[key] = {s: self._statistics(part) for s, part in self.parts.items()}, leaks
        statistics, leaks = self._fits[key]
        return {split: Statistics.FromString(each) for split, each in statistics.items()}, leaks

    def _statistics(self, rows: pd.DataFrame) -> bytes:
        lists = {}
        for name in (column.name for column in self.dataset.described_columns):
            values, missing = stored(rows[name]), rows[name].isna().to_numpy()
            flat = pa.array(values[~missing], pa.large_binary() if values.dtype == object else None)
            offsets = pa.array(np.append(0, np.cumsum(~missing)), mask=np.append(missing, False))
            lists[name] = pa.LargeListArray.from_arrays(offsets, flat)
        summarise = Summarise(self.dataset.columns)
        batch = pa.RecordBatch.from_pydict(lists)
        return summarise.extract_output(summarise.add_input(summarise.create_accumulator(), batch))

    def _older_rows(self) -> DatedRows:
        rows = pd.concat([self.parts["train"], self.parts["validation"]])
        return DatedRows({name: stored(each) for name, each in rows.items()}, rows[TIME].to_numpy())

    def _sample(self, split: str) -> pd.DataFrame:
        return self.parts[split].sample(min(_SAMPLED, len(self.parts[split])), random_state=0)

    def _dated_rows(self) -> BacktestRows:
        rows = self.case.rows
        columns = {name: stored(values) for name, values in rows.items()}
        return BacktestRows.of(self.dataset, columns, rows[TIME].to_numpy(), self.labels)

    def _fit(self, role: str, rows: pd.DataFrame) -> Model:
        table, case = self.table, self.case
        if (key := f"{case.name} {role}") not in self._fits:
            levels = {
                name: pd.Index(values.dropna().unique()) if values.dtype == object else None
                for name, values in rows.drop(columns=[table.label, table.date]).items()
            }
            label = rows[table.label] if table.is_regression else rows[table.label] == "yes"
            codes = [index for index, known in enumerate(levels.values()) if known is not None]
            data = lightgbm.Dataset(_matrix(rows, levels), label, categorical_feature=codes)
            settings = {"objective": "l2" if table.is_regression else "binary", "seed": len(rows)}
            settings |= _SOUND | _ALWAYS | case.settings | {"num_threads": 1, "verbose": -1}
            self._fits[key] = Model(lightgbm.train(settings, data), levels)
        model = self._fits[key]
        if case.selected is None:
            return model
        threshold = np.quantile(model.predict(self.parts["validation"]), 1 - case.selected)
        return dataclasses.replace(model, threshold=threshold)

    def _answers(self, model: Model, rows: pd.DataFrame) -> Any:
        actual = stored(rows[self.table.label])
        return self.labels.mark(self.scores(model, rows), actual, self.manifest)

    def scores(self, model: Model, rows: pd.DataFrame) -> Any:
        said = model.predict(rows)
        if self.table.is_regression:
            return Scores(said, said, said)
        outputs = {
            "label": np.where(said >= model.threshold, b"yes", b"no"),
            "probabilities": np.float32([1 - said, said]).T,
        }
        return self.target.read_scores(outputs, self.manifest)


def stored(values: pd.Series) -> np.ndarray:
    """As examples hold a column."""
    if values.dtype != object:
        return values.to_numpy(np.float32)
    codes, distinct = pd.factorize(values)
    return np.array([*(each.encode() for each in distinct), b""], object)[codes]
