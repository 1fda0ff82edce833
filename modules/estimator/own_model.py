"""The user's own model: `model.name: file.py:function`."""

import contextlib
import dataclasses
import functools
import inspect
import os
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tidegate import files
from tidegate.errors import InputError, did_you_mean

# The file's folder is a package of this name, so that `from . import` works in it.
_PACKAGE = "tidegate_own_code"
_MODULE = f"{_PACKAGE}.__model__"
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


class OwnModel:
    def __init__(self, path: str, function: str) -> None:
        if not files.is_file(path):
            raise InputError(f"model.name: there is no file {path}. Correct the path.")
        self.path, self._function = path, function
        # Read once, so that an edit during the run cannot split training from the export.
        self._source = files.read(path)
        # Last, so that a neighbour called `data.py` or `tokenize.py` cannot shadow a library.
        if (folder := os.path.dirname(path)) not in sys.path:
            sys.path.append(folder)
        # An earlier run in this process may have had other files, or these before an edit.
        for name in [name for name in sys.modules if name.startswith(f"{_PACKAGE}.")]:
            del sys.modules[name]
        package = sys.modules[_PACKAGE] = types.ModuleType(_PACKAGE)
        package.__path__ = [folder]

    def load(self) -> Functions:
        """Runs the file anew, so that layers at its top level belong to the current graph."""
        module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
        module.__file__, module.__package__ = self.path, _PACKAGE
        exec(self._code, vars(module))
        if not callable(getattr(module, self._function, None)):
            defined = [name for name, value in vars(module).items() if inspect.isfunction(value)]
            raise InputError(
                f'model.name: {self.path} has no function "{self._function}".'
                f"{did_you_mean(self._function, defined)}\n"
                f"Define {self._function}({', '.join(_ARGUMENTS['inference'])}) in it."
            )
        found = {role: getattr(module, role, None) for role in ("loss", "train", "metrics")}
        functions = {role: value for role, value in found.items() if inspect.isfunction(value)}
        functions["inference"] = getattr(module, self._function)
        return Functions(**{role: self._checked(role, f) for role, f in functions.items()})

    def mistake(self, function: Callable[..., Any], problem: str) -> InputError:
        """For a function that ran, but whose result is of no use."""
        code = getattr(function, "__code__", None)
        line = f", line {code.co_firstlineno}" if code and code.co_filename == self.path else ""
        return InputError(f"{self.path}{line}: {problem}")

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns an error that passed through the user's file into one that names their line."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            if (line := self._line_of(error)) is None:
                raise
            code = self._source.decode(errors="replace").splitlines()[line - 1 : line]
            raise InputError(
                f"{self.path}, line {line}: {type(error).__name__}: {_gist(error)}\n"
                f"    {''.join(code).strip()}\nCorrect your model's code."
            ) from error

    @functools.cached_property
    def _code(self) -> types.CodeType:
        return compile(self._source, self.path, "exec")

    def _checked(self, role: str, function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            inspect.signature(function).bind(*_ARGUMENTS[role])
        except TypeError:
            name = getattr(function, "__name__", role)
            wanted = f"{name}({', '.join(_ARGUMENTS[role])})"
            raise self.mistake(function, f"{name} has other arguments. Write {wanted}.") from None
        return function

    def _line_of(self, error: Exception) -> int | None:
        if isinstance(error, SyntaxError) and error.filename == self.path:
            return error.lineno or 1
        # AutoGraph runs a copy of a layer's code, and TensorFlow runs an op long after the line
        # that made it. Both put that line in their message.
        quoted = re.findall(rf'File "{re.escape(self.path)}", line (\d+)', str(error))
        frames = traceback.extract_tb(error.__traceback__)
        raised = [frame.lineno for frame in frames if frame.filename == self.path]
        return int(quoted[-1]) if quoted else raised[-1] if raised else None


def _gist(error: Exception) -> str:
    """The message, less the stack and the arguments that TensorFlow and Keras wrap it in."""
    if isinstance(error, SyntaxError):
        return error.msg
    text = str(error).partition("\nOriginal stack trace")[0].partition("Call arguments received")[0]
    if isinstance(error, tf.errors.OpError):
        text = re.split(r"\nNode: '[^']*'\n", text)[-1]
    if "in user code:" in text:
        text = re.split(rf"\n\s*{type(error).__name__}: ", text)[-1]
    noise = ("Exception encountered when calling", "[[")
    lines = (line.strip() for line in text.splitlines())
    return " ".join(line for line in lines if line and not line.startswith(noise))[:500]
