"""The target of a forecast: a regression that is judged against the naive forecast."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from tidegate.config import Train
from tidegate.records.dataset import Dataset
from tidegate.records.manifest import HIGH, LOW, PREDICTION, Manifest
from tidegate.targets.answers import Array
from tidegate.targets.forecast.metrics import ECHOED, ForecastLabels, ForecastScores
from tidegate.targets.regression import Regression

if TYPE_CHECKING:
    from tidegate.targets.graph import Head


class Forecast(Regression):
    outputs = (PREDICTION, LOW, HIGH, *ECHOED)
    report_sections: ClassVar = {"forecasts": "Forecasts", **Regression.report_sections}

    def head(self, dataset: Dataset, train: Train, classes: tuple[str, ...]) -> "Head":
        from tidegate.targets.forecast.graph import HEADS

        assert dataset.spread
        return HEADS[train.loss or "squared"](dataset.spread)

    def read_scores(self, outputs: Mapping[str, Array], manifest: Manifest) -> ForecastScores:
        return ForecastScores(*(outputs[name] for name in self.outputs))

    def labels_of(
        self, dataset: Dataset, candidate: Manifest, served: Manifest | None
    ) -> ForecastLabels:
        return ForecastLabels(super().labels_of(dataset, candidate, served).mean)
