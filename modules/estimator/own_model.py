"""The user's own model: `model.name: file.py:function`."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tidegate.modules.own_code import OwnFile

_ARGUMENTS = {
    "inference": ("inputs", "classes", "training"),
    "loss": ("logits", "labels"),
    "train": ("loss", "settings"),
    "metrics": ("logits", "labels"),
}
_OF_AN_ESTIMATOR = ["columns", "given"]


@dataclasses.dataclass(frozen=True)
class Functions:
    inference: Callable[..., Any]
    loss: Callable[..., Any] | None = None
    train: Callable[..., Any] | None = None
    metrics: Callable[..., Any] | None = None


class OwnModel(OwnFile):
    def __init__(self, path: str, function: str) -> None:
        super().__init__(path, "model.name", "Correct your model's code.")
        self._function = function

    def load(self) -> Functions:
        defined = self.run(self._function, _ARGUMENTS["inference"])
        found = {role: defined.get(role) for role in ("loss", "train", "metrics")}
        functions = {role: value for role, value in found.items() if inspect.isfunction(value)}
        checked = {role: self.checked(each, _ARGUMENTS[role]) for role, each in functions.items()}
        named = defined[self._function]

        def for_tables_alone(*_: Any) -> None:
            wanted = f"{self._function}({', '.join(_ARGUMENTS['inference'])})"
            raise self.mistake(named, f"only a table has feature columns. Write {wanted}.")

        if _makes_estimator(named):
            # A table's task hands over the Estimator, which then stands in for `inference`.
            return Functions(for_tables_alone, **checked)
        return Functions(self.checked(named, _ARGUMENTS["inference"]), **checked)

    def estimator(self, columns: Any, given: dict[str, Any]) -> tf.estimator.Estimator | None:
        """None unless the function is one that makes an Estimator."""
        with self.blamed():
            # In a graph of its own, so that layers at the file's top level end up in no other.
            with tf.Graph().as_default():
                function = self.run(self._function, _ARGUMENTS["inference"])[self._function]
            if not _makes_estimator(function):
                return None
            made = function(columns, given)
        if not isinstance(made, tf.estimator.Estimator):
            problem = f"{self._function} returns {type(made).__name__}. Return an Estimator."
            raise self.mistake(function, problem)
        return made


def _makes_estimator(function: Callable[..., Any]) -> bool:
    return list(inspect.signature(function).parameters) == _OF_AN_ESTIMATOR
