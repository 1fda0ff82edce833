"""Arithmetic on columns, as written in a feature's `expression`.

The text is parsed and walked, never evaluated as Python. A column whose name is not an
identifier goes in backticks: `Body Mass (g)` / 1000.
"""

import ast
import datetime
import functools
import itertools
import operator
import re
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from tidegate.errors import did_you_mean

T = TypeVar("T")
Operator = Callable[[Any, Any], Any]

_OPERATORS: dict[type[ast.operator], Operator] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_COMPARISONS: dict[type[ast.cmpop], str] = {
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_USAGES = {
    "log": "log(a)",
    "abs": "abs(a)",
    "min": "min(a, b, ...)",
    "max": "max(a, b, ...)",
    "days_between": 'days_between(start, end), each a column or a day such as "2024-03-09"',
}
_NAME = re.compile(r"""`([^`]+)`|"[^"]*"|'[^']*'|(?<![\w.])([^\W\d]\w*)""")
_MAX_LENGTH = 500
_LARGEST = 3.4e38


class Operations(Protocol):
    """What an expression can do beyond the operators. Each gives a number, or a missing one."""

    def apply(self, function: str, *values: Any) -> Any:
        """A function or a comparison, by its name in NumPy."""

    def day(self, column: str) -> Any:
        """A date, in days since 1970."""

    def holds(self, column: str, value: str) -> Any:
        """1 where a category has this value, and otherwise 0."""


def evaluate(
    text: str,
    column: Callable[[str], T],
    constant: Callable[[float], T],
    operations: Operations | None = None,
) -> T:
    """Computes the expression over whatever type the callbacks return."""
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"an expression may be {_MAX_LENGTH} characters long at most")
    evaluator = _Evaluator(column, constant, operations)
    try:
        tree = ast.parse(_NAME.sub(evaluator.placeholder, text).strip(), mode="eval")
        result: T = evaluator.number(tree.body)
    except SyntaxError:
        raise ValueError(
            f'"{text}" is not arithmetic on columns. Use column names, numbers, + - * / **, '
            f"comparisons, brackets and the functions {', '.join(_USAGES)}; "
            "put a name that has spaces or signs in `backticks`"
        ) from None
    return result


def columns(text: str) -> tuple[str, ...]:
    """The columns that an expression reads. Raises ValueError if it is not arithmetic."""
    return tuple(column_types(text))


def column_types(text: str) -> dict[str, str]:
    """The type that an expression takes each of its columns for."""
    recorder = _ColumnRecorder()
    evaluate(text, functools.partial(recorder.note, "number"), lambda _: recorder, recorder)
    return recorder.types


class _Evaluator:
    def __init__(self, column: Callable[[str], Any], constant: Any, operations: Any) -> None:
        self._column, self._constant, self._operations = column, constant, operations
        self._names: dict[str, str] = {}

    def placeholder(self, match: re.Match[str]) -> str:
        """Replaces a name, which also lets a column be called `class` or `yield`."""
        if not (name := match[1] or match[2]):
            return match[0]
        self._names[key := f"_{len(self._names)}"] = name
        return f" {key} "

    def number(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name):
                return self._column(self._names[name])
            case ast.Constant(value=int() | float() as value):
                if value > _LARGEST:
                    raise ValueError(f"a number in an expression may be {_LARGEST:g} at most")
                return self._constant(float(value))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self.number(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.number(left), self.number(right))
            case ast.Compare(left=left, ops=ops, comparators=others) if self._operations:
                each = map(self._comparison, ops, itertools.pairwise([left, *others]))
                return functools.reduce(operator.mul, each)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if self._operations:
                return self._call(self._names[name], arguments)
        raise SyntaxError

    def _comparison(self, op: ast.cmpop, sides: tuple[ast.expr, ast.expr]) -> Any:
        match op, *sides:
            case ast.Eq() | ast.NotEq(), ast.Name(id=name), ast.Constant(value=str(value)):
                holds = self._operations.holds(self._names[name], value)
                return holds if isinstance(op, ast.Eq) else self._constant(1.0) - holds
        return self._operations.apply(_COMPARISONS[type(op)], *map(self.number, sides))

    def _call(self, function: str, arguments: list[ast.expr]) -> Any:
        match function, arguments:
            case "log" | "abs", [argument]:
                return self._operations.apply(function, self.number(argument))
            case "min" | "max", [_, _, *_]:
                of_two = functools.partial(self._operations.apply, f"{function}imum")
                return functools.reduce(of_two, map(self.number, arguments))
            case "days_between", [start, end]:
                first = self._day(start)
                return self._day(end) - first
        if function in _USAGES:
            raise ValueError(f"write {_USAGES[function]}")
        raise ValueError(
            f'"{function}" is not a function of expressions.{did_you_mean(function, _USAGES)} '
            f"They have {', '.join(_USAGES)}; for anything else, give the feature a `function`"
        )

    def _day(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name):
                return self._operations.day(self._names[name])
            case ast.Constant(value=str(day)) if re.fullmatch(r"\d{4}-\d\d-\d\d", day):
                since = datetime.date.fromisoformat(day) - datetime.date(1970, 1, 1)
                return self._constant(float(since.days))
        raise ValueError(f"write {_USAGES['days_between']}")


class _ColumnRecorder:
    """Stands in for every value and every operation, and notes only which columns they read."""

    def __init__(self) -> None:
        self.types: dict[str, str] = {}

    def note(self, column_type: str, column: str) -> "_ColumnRecorder":
        if (known := self.types.setdefault(column, column_type)) != column_type:
            raise ValueError(f'it reads "{column}" as a {known} and as a {column_type}. Choose one')
        return self

    def day(self, column: str) -> "_ColumnRecorder":
        return self.note("date", column)

    def holds(self, column: str, value: str) -> "_ColumnRecorder":
        return self.note("category", column)

    def apply(self, function: Any = None, *values: Any) -> "_ColumnRecorder":
        return self

    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __neg__ = apply
