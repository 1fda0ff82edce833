"""Decider: builds the rule that picks each row's label into the Trainer's exports.

It is a step of its own so that the Trainer stays cached when costs or a threshold change.
"""

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, Model, TunerResults

from tidegate import files
from tidegate.config.decision import Decision
from tidegate.config.tune import applied
from tidegate.modules.decision import decide
from tidegate.records.training import Tuning


@component
def Decider(
    examples: InputArtifact[Examples],
    trained: InputArtifact[Model],
    model: OutputArtifact[Model],
    settings: Parameter[str],
    tuning: InputArtifact[TunerResults] = None,
) -> None:
    """`settings` is `Decision` as JSON. The Tuner's choice takes the place of its settings."""
    given = Decision.model_validate_json(settings).as_dict()
    tuned = Tuning.load(tuning.uri).best.settings if tuning else {}
    of_train = {key: value for key, value in tuned.items() if key.startswith("train.")}
    files.copy_folder(trained.uri, model.uri)
    decide(examples.uri, model.uri, Decision.model_validate(applied(given, of_train)))
