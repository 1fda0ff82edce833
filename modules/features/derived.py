"""Features that are computed from columns: by an `expression`, or by the user's own `function`.

An expression of a missing value is missing. A function is traced into the Transform graph: only its
ops reach Beam's workers and the export, so neither needs the user's file.
"""

import contextlib
import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from tidegate.columns import COLUMN_TYPES
from tidegate.columns.category.graph import CategoryGraph
from tidegate.columns.date.graph import calendar
from tidegate.columns.graph import exactly
from tidegate.config import Feature, expression
from tidegate.modules.own_code import OwnFile
from tidegate.modules.task import Features
from tidegate.records.dataset import Column

_SCOPE = "own_feature"
_CALLS_PYTHON = "this runs Python, which an export cannot. Use TensorFlow's own ops."
_HOLDS_WEIGHTS = "nothing trains the variables of a feature. Put them in a model of your own."
_REFUSED = {
    **dict.fromkeys(("PyFunc", "PyFuncStateless", "EagerPyFunc"), _CALLS_PYTHON),
    **dict.fromkeys(("VarHandleOp", "VariableV2"), _HOLDS_WEIGHTS),
}
# How TensorFlow's messages name the op that failed, after what went wrong.
_FAILED_OP = re.compile(rf"([^\n]*)\n\s*\[\[(?:\{{\{{)?node [^\s}}]*?({_SCOPE}[^\s}}]*)")


def computed(text: str, inputs: Features, columns: Mapping[str, Column]) -> tf.Tensor:
    read = _in_one_precision({name: inputs[name] for name in expression.columns(text)})
    dtype = tf.float64 if any(each.dtype == tf.float64 for each in read.values()) else tf.float32
    constant, ops = functools.partial(tf.constant, dtype=dtype), _GraphOps(read, columns, dtype)
    return tf.cast(expression.evaluate(text, read.__getitem__, constant, ops), tf.float32)


def _in_one_precision(inputs: Features) -> Features:
    """TensorFlow does no arithmetic between a float32 and a float64."""
    if all(each.dtype != tf.float64 for each in inputs.values()):
        return inputs
    return {n: v if v.dtype == tf.string else tf.cast(v, tf.float64) for n, v in inputs.items()}


@dataclasses.dataclass(frozen=True)
class _GraphOps:
    inputs: Features
    columns: Mapping[str, Column]
    dtype: tf.DType

    def apply(self, function: str, *values: tf.Tensor) -> tf.Tensor:
        op = getattr(tf.math, function)
        result = (
            exactly(op, *values) if self.dtype == tf.float32 else tf.cast(op(*values), self.dtype)
        )
        are_finite = functools.reduce(tf.logical_and, map(tf.math.is_finite, values))
        return tf.where(are_finite, result, math.nan)

    def day(self, column: str) -> tf.Tensor:
        return tf.cast(calendar(self.inputs[column])[..., -1], self.dtype)

    def holds(self, column: str, value: str) -> tf.Tensor:
        found, wanted = (
            CategoryGraph().tidy(values, self.columns[column])
            for values in (self.inputs[column], tf.constant(value))
        )
        # To compare with "" is to ask whether it is missing, and that is always known.
        is_unknown = tf.equal(found, "") & tf.not_equal(wanted, "")
        holds = tf.where(is_unknown, math.nan, tf.cast(tf.equal(found, wanted), tf.float32))
        return tf.cast(holds, self.dtype)


class OwnFeatures:
    """Traces functions, and remembers the line that made each op."""

    def __init__(self) -> None:
        self._origins: dict[str, tuple[OwnFile, int]] = {}

    @property
    def were_traced(self) -> bool:
        return bool(self._origins)

    def traced(self, name: str, feature: Feature, columns: Features) -> tf.Tensor:
        """From `[batch]` values of each column to `[batch, 1]` values of the feature."""
        assert feature.own_code
        (path, called), setting = feature.own_code, f"features.{name}.function"
        file = OwnFile(path, setting, f"Correct the code of {setting}.")
        arguments = [re.sub(r"\W+", "_", column) for column in columns]
        graph = tf.compat.v1.get_default_graph()
        before = len(graph.get_operations())
        with file.blamed(), tf.name_scope(_SCOPE):
            function = file.checked(file.run(called, arguments)[called], arguments)
            result = function(*_in_one_precision(columns).values())
            values = _checked_result(result, feature, file, function)
            rows = tf.size(next(iter(columns.values())))
            values = tf.reshape(values, [rows, 1], name="one_value_a_row")
        for op in graph.get_operations()[before:]:
            lines = [frame.lineno for frame in op.traceback if frame.filename == path]
            line = lines[-1] if lines else file.first_line(function) or 1
            self._origins[op.name] = file, line
            if problem := next(filter(None, map(_REFUSED.get, _op_types(op))), None):
                raise file.at(line, problem)
        return values

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Reports a failure of one of these ops, on any worker, at the user's line that made it."""
        try:
            yield
        except Exception as error:
            for problem, op in _FAILED_OP.findall(str(error)):
                if callers := [each for each in self._origins if _comes_from(op, each)]:
                    file, line = self._origins[callers[-1]]
                    raise file.at(
                        line,
                        f"it fails on the data: {problem.strip()[:500]}\n"
                        'It must give one value for every row, even a missing one (NaN or "").',
                    ) from error
            raise


def _comes_from(op: str, traced: str) -> bool:
    """An op in a loop is named after its caller, and one that Grappler rewrote ends in its name."""
    scope, _, name = traced.rpartition("/")
    was_rewritten = op.startswith(f"{scope}/") and op.endswith(f"_{name}")
    return was_rewritten or f"{op}/".startswith(f"{traced}/")


def _checked_result(
    result: Any, feature: Feature, file: OwnFile, function: Callable[..., Any]
) -> tf.Tensor:
    """Checks what a function returned, and casts it to the dtype of the feature's type."""
    name = getattr(function, "__name__", "it")
    if not isinstance(result, tf.Tensor) or not _has_a_value_a_row(result.shape):
        got = f"shape {result.shape}" if isinstance(result, tf.Tensor) else type(result).__name__
        raise file.mistake(function, f"{name} returns {got}. Return a tensor of shape [batch].")
    if COLUMN_TYPES[feature.type].is_numeric:
        if result.dtype != tf.string:
            return tf.cast(result, tf.float32)
        advice = "Return numbers, or give the feature `type: category`."
    elif result.dtype == tf.string:
        return result
    elif result.dtype.is_integer or result.dtype.is_bool:
        return tf.strings.as_string(result)
    else:
        advice = "Return strings or whole numbers, or give the feature `type: number`."
    problem = f"{name} returns {result.dtype.name}, and the feature is a {feature.type}."
    raise file.mistake(function, f"{problem} {advice}")


def _has_a_value_a_row(shape: tf.TensorShape) -> bool:
    return bool(shape.is_compatible_with([None]) or shape.is_compatible_with([None, 1]))


def _op_types(op: tf.Operation) -> Iterator[str]:
    """The op's type and, if it calls a function, those of all ops in the graph's functions."""
    yield op.type
    if any(attribute.HasField("func") for attribute in op.node_def.attr.values()):
        for function in op.graph.as_graph_def().library.function:
            yield from (node.op for node in function.node_def)
