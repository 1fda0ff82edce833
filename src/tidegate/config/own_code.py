"""The settings that name the user's own code, each as `file.py:function`."""

import dataclasses
import functools
import operator
from collections.abc import Iterator
from typing import Any

Key = tuple[str | int, ...]


@dataclasses.dataclass(frozen=True)
class OwnCode:
    key: Key
    """Where the config names it, such as `("features", "age", "function")`."""
    file: str
    function: str

    @property
    def section(self) -> str:
        return str(self.key[0])

    @property
    def setting(self) -> str:
        """As a message names it."""
        return ".".join(step for step in self.key if isinstance(step, str))

    def move(self, tree: dict[str, Any], file: str) -> None:
        """Points this setting of a config's tree at the same function in another file."""
        holder: Any = functools.reduce(operator.getitem, self.key[:-1], tree)  # type: ignore[arg-type]
        holder[self.key[-1]] = f"{file}:{self.function}"


def split(text: object) -> tuple[str, str] | None:
    """The file and the function, if the text names them."""
    file, _, function = str(text).rpartition(":")
    return (file, function) if isinstance(text, str) and file.endswith(".py") else None


def named_in(tree: dict[str, Any]) -> list[OwnCode]:
    """The tree need not be a valid config yet."""
    return [OwnCode(key, *named) for key, value in _candidates(tree) if (named := split(value))]


def _candidates(tree: dict[str, Any]) -> Iterator[tuple[Key, object]]:
    model, features, steps = map(tree.get, ("model", "features", "steps"))
    if isinstance(model, dict):
        yield ("model", "name"), model.get("name")
    for name, feature in features.items() if isinstance(features, dict) else ():
        if isinstance(feature, dict):
            yield ("features", name, "function"), feature.get("function")
    if isinstance(steps, str):
        yield ("steps",), steps
    for place, step in enumerate(steps) if isinstance(steps, list) else ():
        yield ("steps", place), step
