"""The user's TensorFlow code: running a file or a model, and naming the line that failed."""

import contextlib
import dataclasses
import functools
import inspect
import os
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tidegate import files
from tidegate.errors import InputError, did_you_mean

# The file's folder is a package of this name, so that `from . import` works in it.
_PACKAGE = "tidegate_own_code"
_MODULE = f"{_PACKAGE}.__file__"

_ARGUMENTS = {
    "inference": ("inputs", "classes", "training"),
    "loss": ("logits", "labels"),
    "train": ("loss", "settings"),
    "metrics": ("logits", "labels"),
}
_ESTIMATOR_ARGUMENTS = ["columns", "given"]


class OwnFile:
    def __init__(self, path: str, setting: str, advice: str) -> None:
        """`setting` is the key that names the file, and `advice` ends every message of an error."""
        if not files.is_file(path):
            raise InputError(f"{setting}: there is no file {path}. Correct the path.")
        self.path, self._setting, self._advice = path, setting, advice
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

    def run(self, function: str, arguments: Sequence[str]) -> dict[str, Any]:
        """What the file defines, which must include `function`.

        Runs it anew, so that layers at its top level belong to the current graph.
        """
        module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
        self.run_in(module)
        if not callable(getattr(module, function, None)):
            defined = [name for name, value in vars(module).items() if inspect.isfunction(value)]
            raise InputError(
                f'{self._setting}: {self.path} has no function "{function}".'
                f"{did_you_mean(function, defined)}\n"
                f"Define {function}({', '.join(arguments)}) in it."
            )
        return vars(module)

    def run_in(self, module: types.ModuleType) -> None:
        module.__file__, module.__package__ = self.path, _PACKAGE
        exec(self._code, vars(module))

    def checked(self, function: Callable[..., Any], arguments: Sequence[str]) -> Callable[..., Any]:
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError:
            name = getattr(function, "__name__", "the function")
            wanted = f"{name}({', '.join(arguments)})"
            raise self.mistake(function, f"{name} has other arguments. Write {wanted}.") from None
        return function

    def mistake(self, function: Callable[..., Any], problem: str) -> InputError:
        """An error that points at the line where a function is defined."""
        line = self.first_line(function)
        return InputError(f"{self.path}{f', line {line}' if line else ''}: {problem}")

    def first_line(self, function: Callable[..., Any]) -> int | None:
        code = getattr(inspect.unwrap(function), "__code__", None)
        return code.co_firstlineno if code and code.co_filename == self.path else None

    def at(self, line: int, problem: str) -> InputError:
        code = "".join(self._source.decode(errors="replace").splitlines()[line - 1 : line])
        place = f"{self.path}, line {line}"
        return InputError(f"{place}: {problem}\n    {code.strip()}\n{self._advice}")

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
            raise self.at(line, f"{type(error).__name__}: {_short_message(error)}") from error

    @functools.cached_property
    def _code(self) -> types.CodeType:
        return compile(self._source, self.path, "exec")

    def _line_of(self, error: Exception) -> int | None:
        if isinstance(error, SyntaxError) and error.filename == self.path:
            return error.lineno or 1
        # AutoGraph runs a copy of a layer's code, and TensorFlow runs an op long after the line
        # that made it. Both put that line in their message.
        quoted = re.findall(rf'File "{re.escape(self.path)}", line (\d+)', str(error))
        frames = traceback.extract_tb(error.__traceback__)
        raised = [frame.lineno for frame in frames if frame.filename == self.path]
        return int(quoted[-1]) if quoted else raised[-1] if raised else None


def _short_message(error: Exception) -> str:
    """The message without the stack and the arguments that TensorFlow and Keras add."""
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


@dataclasses.dataclass(frozen=True)
class ModelFunctions:
    inference: Callable[..., Any]
    loss: Callable[..., Any] | None = None
    train: Callable[..., Any] | None = None
    metrics: Callable[..., Any] | None = None


class OwnModel(OwnFile):
    """`model.name: file.py:function`."""

    def __init__(self, path: str, function: str) -> None:
        super().__init__(path, "model.name", "Correct your model's code.")
        self._function = function

    def load(self) -> ModelFunctions:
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
            return ModelFunctions(for_tables_alone, **checked)
        return ModelFunctions(self.checked(named, _ARGUMENTS["inference"]), **checked)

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
    return list(inspect.signature(function).parameters) == _ESTIMATOR_ARGUMENTS
