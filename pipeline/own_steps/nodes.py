"""Runs the user's code to make their step's node, and reads the step's outcome."""

import contextlib
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfx.dsl.components.base.base_component import BaseComponent
from tfx.types import Artifact, standard_artifacts

from tidegate.errors import message_of
from tidegate.modules.own_code import OwnFile
from tidegate.pipeline.own_steps import OwnStep
from tidegate.pipeline.result import Remark

_BLESSINGS = {
    standard_artifacts.ModelBlessing.TYPE_NAME,
    standard_artifacts.InfraBlessing.TYPE_NAME,
}
_MAX_SUMMARY_LENGTH = 500


def node(step: OwnStep, available: Mapping[str, object], after_pusher: bool) -> BaseComponent:
    """`available` holds every argument that the step could take."""
    arguments = {name: available[name] for name in step.arguments if name in available}
    try:
        with blamed(step):
            made = _function(step)(**arguments)
    except (TypeError, ValueError) as error:  # TFX has refused what a component was given.
        raise step.error(f"{message_of(error)}\nCorrect it.") from error
    if not isinstance(made, BaseComponent):
        raise step.error(
            f"{step.code.function} returned {type(made).__name__}, which is no TFX component.\n"
            "Decorate it with @component, or have it return one."
        )
    if after_pusher and any(each.type_name in _BLESSINGS for each in made.outputs.values()):
        raise step.error(
            f"{step.code.function} runs after the Pusher, so its blessing would come too late.\n"
            "Remove the blessing, or have it read nothing that comes of pushed_model."
        )
    return made.with_id(step.id)


@contextlib.contextmanager
def blamed(step: OwnStep) -> Iterator[None]:
    try:
        with _file(step).blamed():
            yield
    except SystemExit as error:
        # With code 0, it would end the whole run as if all were well.
        raise step.error("the step called exit(). Return, or raise an error.") from error


def remark(step: OwnStep, outputs: Iterable[Artifact]) -> Remark:
    made = list(outputs)
    summary = " ".join(filter(None, (each.get_string_custom_property("summary") for each in made)))
    blessings = (each for each in made if each.type_name in _BLESSINGS)
    return Remark(
        step=step.id,
        summary=summary[:_MAX_SUMMARY_LENGTH],
        refuses=not all(each.get_int_custom_property("blessed") for each in blessings),
    )


def _function(step: OwnStep) -> Any:
    """TFX imports an executor by name when it launches it, so each step has a lasting module."""
    name = f"tidegate_step_{step.id}"
    module = sys.modules[name] = types.ModuleType(name)
    _file(step).run_in(module)
    return getattr(module, step.code.function)


def _file(step: OwnStep) -> OwnFile:
    return OwnFile(step.code.file, step.code.setting, f"Correct the step {step.code.function}.")
