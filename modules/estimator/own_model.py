"""The user's own model: `model.name: file.py:function`."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

from tidegate.modules.own_code import OwnFile

_ARGUMENTS = {
    "inference": ("inputs", "classes", "training"),
    "loss": ("logits", "labels"),
    "train": ("loss", "settings"),
    "metrics": ("logits", "labels"),
}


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
        functions["inference"] = defined[self._function]
        return Functions(**{r: self.checked(f, _ARGUMENTS[r]) for r, f in functions.items()})
