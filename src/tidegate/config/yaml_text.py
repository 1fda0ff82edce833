"""YAML as plain dictionaries, lists and text, within limits that no real config comes near.

Scalars stay text for pydantic to convert, so `no` and `007` stay class names.
"""

from typing import Any

import yaml

MOST_BYTES = 5_000_000
DEEPEST = 32
MOST_VALUES = 100_000
_CHARACTERS_A_VALUE = 1000


class LimitError(Exception):
    """The message names the limit, and the cure."""


def parse(text: str | bytes) -> tuple[Any, yaml.Node | None]:
    """The value, in which an alias is a copy, and the node, which knows each key's line."""
    if len(text) > MOST_BYTES:
        raise LimitError(
            f"it is longer than {MOST_BYTES:,} bytes, which is the limit for a config. "
            "If it is your data, give it to `tidegate init`."
        )
    try:
        node = yaml.compose(text, yaml.BaseLoader)
    except RecursionError:
        raise _too_deep() from None
    return node and _Builder().value(node, depth=1), node


class _Builder:
    def __init__(self) -> None:
        self._values = 0

    def value(self, node: yaml.Node, depth: int) -> Any:
        if depth > DEEPEST:
            raise _too_deep()
        self._count(node)
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in ("", "~", "null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        return self._mapping(node, depth)

    def _mapping(self, node: yaml.Node, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, inner in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in own:
                raise _invalid(key, "this key is given twice, or is not a plain name")
            self._count(key)
            value = self.value(inner, depth + 1)
            if key.value != "<<" or key.style or not isinstance(value, dict | list):
                own[key.value] = value
                continue
            for section in value if isinstance(value, list) else [value]:
                if not isinstance(section, dict):
                    raise _invalid(key, "`<<` takes a section, or a list of sections")
                merged |= {name: each for name, each in section.items() if name not in merged}
        return merged | own

    def _count(self, node: yaml.Node) -> None:
        self._values += 1 + len(node.value) // _CHARACTERS_A_VALUE
        if self._values > MOST_VALUES:
            raise LimitError(
                f"it holds more than {MOST_VALUES:,} keys and values, counting what its aliases "
                "stand for. That is the limit; use fewer aliases of aliases."
            )


def _too_deep() -> LimitError:
    return LimitError(
        f"it is nested more than {DEEPEST} deep, which is the limit. "
        "Look for stray brackets, or an alias inside its own anchor."
    )


def _invalid(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
