"""`predict --explain`: the columns that moved each row's answer most, and by how much."""

import numpy as np

from tidegate.columns import COLUMN_TYPES
from tidegate.errors import InputError
from tidegate.evaluation.explain import shapley
from tidegate.records.explanation import Background
from tidegate.releases.serving import holder
from tidegate.scoring import Columns, Rows, Scorer, Values, length
from tidegate.targets import target_of


class Explainer:
    """Made before the model is loaded, so that one which cannot be explained is refused at once."""

    def __init__(self, model: Scorer) -> None:
        self._model, export = model, model.folder
        if model.manifest.has_images:
            raise InputError(
                "--explain names a table's columns, and this model reads images.\n"
                "The run's report shows where the network looked in its worst mistakes."
            )
        if not (stored := Background.find(holder(export, Background.FILE))):
            raise InputError(
                f"{export} has no background for --explain: an earlier tidegate made it, "
                "or the root's private/ folder is missing or is another account's.\n"
                "`tidegate run` releases a version that has one."
            )
        self._background = {
            column.name: np.array(stored.columns[column.name], np.float32)
            if COLUMN_TYPES[column.type].is_numeric
            else np.array([value or "" for value in stored.columns[column.name]], object)
            for column in model.manifest.columns
        }

    def columns(self, values: Columns, count: int) -> dict[str, Values]:
        """`baseline`, then a reason and its effect for each of the `count` largest."""
        names, usual = self._model.numbers(self._background)
        outputs = _explained(self._model, values, names)
        effects = shapley.values(
            lambda blends: self._model.numbers(blends)[1], values, self._background, outputs
        )
        reasons, rows = np.array(list(self._background), object), np.arange(len(outputs))
        columns = {"baseline": usual.mean(axis=0)[outputs].astype(np.float32)}
        for rank, chosen in enumerate(np.argsort(-abs(effects), kind="stable").T[:count], 1):
            columns[f"reason_{rank}"] = reasons[chosen]
            columns[f"effect_{rank}"] = effects[rows, chosen].astype(np.float32)
        return columns


def _explained(model: Scorer, values: Columns, names: list[str]) -> Rows:
    """Which of the model's numbers is each row's answer: of many classes, the predicted one's."""
    if len(names) == 1:
        return np.zeros(length(values), np.intp)
    written = target_of(model.manifest).prediction_columns(model.score(values), model.manifest)
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers[name] for name in written["prediction"]])
