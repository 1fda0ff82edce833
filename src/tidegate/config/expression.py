"""Arithmetic on columns, as written in a feature's `expression`.

The text is parsed and walked, never evaluated as Python. A column whose name is not an
identifier goes in backticks: `Body Mass (g)` / 1000.
"""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_NAME = re.compile(r"`([^`]+)`|(?<![\w.])([^\W\d]\w*)")
_MAX_LENGTH = 500
_LARGEST = 3.4e38


def evaluate(text: str, column: Callable[[str], T], constant: Callable[[float], T]) -> T:
    """Computes the expression over whatever type the two callbacks return."""
    names: list[str] = []

    def stand_in(match: re.Match[str]) -> str:
        # Also lets a column be called `class` or `yield`.
        names.append(match[1] or match[2])
        return f" _{len(names) - 1} "

    def walk(node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name):
                return column(names[int(name[1:])])
            case ast.Constant(value=int() | float() as value):
                if value > _LARGEST:
                    raise ValueError(f"a number in an expression may be {_LARGEST:g} at most")
                return constant(float(value))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -walk(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](walk(left), walk(right))
        raise SyntaxError

    if len(text) > _MAX_LENGTH:
        raise ValueError(f"an expression may be {_MAX_LENGTH} characters long at most")
    try:
        result: T = walk(ast.parse(_NAME.sub(stand_in, text).strip(), mode="eval").body)
    except SyntaxError:
        raise ValueError(
            f'"{text}" is not arithmetic on columns. Use column names, numbers, + - * / ** '
            "and brackets; put a name that has spaces or signs in `backticks`"
        ) from None
    return result


class _Operands(tuple[str, ...]):
    """Stands in for a value, and remembers only which columns went into it."""

    def _join(self, other: Any) -> "_Operands":
        return _Operands(dict.fromkeys((*self, *other)))

    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = _join

    def __neg__(self) -> "_Operands":
        return self


def columns(text: str) -> tuple[str, ...]:
    """The columns that an expression reads. Raises ValueError if it is not arithmetic."""
    return tuple(evaluate(text, lambda name: _Operands([name]), lambda _: _Operands()))
