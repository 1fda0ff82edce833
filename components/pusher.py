"""Pusher: puts a blessed model in service.

The stock one publishes by copying, never tries the model, and pushes the same one twice.
"""

import os

from tfx.components.util import model_utils
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import (
    Examples,
    ExampleStatistics,
    Model,
    ModelBlessing,
    ModelEvaluation,
    PushedModel,
)
from tfx.utils import path_utils

from tidegate import files
from tidegate.components.baseline import VERSION
from tidegate.records import seen_rows
from tidegate.records.backtest import Backtest
from tidegate.records.dataset import split_folder
from tidegate.records.evaluation import Evaluation, Standing
from tidegate.records.manifest import EXTRAS_FOLDER
from tidegate.records.training import REFIT_FOLDER, Refit
from tidegate.releases.release import Release, ReleaseRequest, release
from tidegate.releases.serving import Serving


@component
def Pusher(
    model: InputArtifact[Model],
    blessing: InputArtifact[ModelBlessing],
    baseline: InputArtifact[Model],
    statistics: InputArtifact[ExampleStatistics],
    request: Parameter[str],
    pushed_model: OutputArtifact[PushedModel],
    examples: InputArtifact[Examples] = None,
    evaluation: InputArtifact[ModelEvaluation] = None,
) -> None:
    parsed, outcome = ReleaseRequest.model_validate_json(request), Release(status="refused")
    is_blessed = model_utils.is_model_blessed(blessing)
    if evaluation and parsed.data_history and (periods := Backtest.find(evaluation.uri)):
        periods.carry_on(parsed.data_history, released=is_blessed and parsed.push)
    if is_blessed:
        refit = Refit.find(model.uri)
        refit = refit if refit and not refit.problem else None
        learnt_eval = bool(refit and refit.learnt_eval)
        seen = seen_rows.learnt_from(examples.uri, learnt_eval) if examples else None
        metrics = Evaluation.load(evaluation.uri).metrics if evaluation else {}
        measured = path_utils.serving_model_dir(model.uri)
        outcome = release(
            parsed,
            model=os.path.join(model.uri, REFIT_FOLDER) if refit else measured,
            statistics=os.path.join(split_folder(statistics.uri, "train"), "FeatureStats.pb"),
            compared_with=baseline.get_int_custom_property(VERSION) or None,
            facts={"metrics": metrics, "refit": bool(refit)},
            records=[seen, Standing.find(blessing.uri)],
            extras=os.path.join(evaluation.uri, EXTRAS_FOLDER) if evaluation else None,
        )
    outcome.save(pushed_model.uri)
    pushed_model.set_int_custom_property("pushed", int(outcome.status == "pushed"))
    if outcome.version:
        destination = Serving(parsed.serving).path(outcome.version)
        files.copy_folder(destination, pushed_model.uri)
        pushed_model.set_string_custom_property("pushed_destination", destination)
        pushed_model.set_string_custom_property("pushed_version", str(outcome.version))
