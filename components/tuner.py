"""Tuner: searches for the Trainer's settings, by the scores of models on held-out training rows.

The stock one takes only Keras models, and forgets its trials when it is killed.
"""

import json
import os
from typing import Any

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types import Artifact
from tfx.types.standard_artifacts import Examples, HyperParameters, TransformGraph, TunerResults

from tidegate import files, hashing
from tidegate.config.tune import Tune, applied
from tidegate.modules import trainer
from tidegate.modules.tuning import search, validated


@component
def Tuner(
    examples: InputArtifact[Examples],
    transform_graph: InputArtifact[TransformGraph],
    tune: Parameter[str],
    settings: Parameter[str],
    digest: Parameter[str],
    hyperparameters: OutputArtifact[HyperParameters],
    tuning: OutputArtifact[TunerResults],
) -> None:
    """`settings` are the config's `model` and `train`, and `digest` covers the code they run."""
    parsed, sections = Tune.model_validate_json(tune), json.loads(settings)

    def validate(of_trial: dict[str, Any], folder: str) -> dict[str, float]:
        request = trainer.TrainingRequest(
            examples=examples.uri,
            transform=transform_graph.uri,
            settings=_for_trainer(of_trial),
            folder=folder,
        )
        return trainer.validate(request)

    # Without the number of trials, so that raising it adds to those already made.
    what = parsed.model_dump_json(exclude={"trials"})
    name = hashing.of_text(what, settings, digest, *map(_identity, (examples, transform_graph)))
    folder = os.path.join(tuning.uri.rsplit("/", 2)[0], "resume", name[:16])
    found = search(parsed, sections, validate, folder)
    found.save(tuning.uri)
    best = _for_trainer(validated(applied(sections, found.best.settings)))
    files.write(os.path.join(hyperparameters.uri, "best_hyperparameters.txt"), json.dumps(best))


def _for_trainer(sections: dict[str, Any]) -> dict[str, str]:
    return {name: json.dumps(section) for name, section in sections.items()}


def _identity(artifact: Artifact) -> tuple[int, int]:
    """An artifact's number survives a move of the root; the time tells a reused number apart."""
    return artifact.id, artifact.mlmd_artifact.create_time_since_epoch
