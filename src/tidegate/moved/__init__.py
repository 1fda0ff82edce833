"""Keeps the import paths of earlier releases working. Nothing else in tidegate uses them.

Users' programs name those paths, and so do compiled Kubeflow definitions. table.py says where
each is now. The other files here hold released functions that today's code has no use for.
"""

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from tidegate.moved.table import ARGUMENTS, MOVED

_OLD_MODULES = {f"tidegate.{old.partition(':')[0]}" for old in MOVED}


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _OLD_MODULES:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _Loader(name, spec.origin or "")
        return spec


class _Loader(SourceFileLoader):
    """Loads a module if there still is one, and has it look up the names that it has lost."""

    def exec_module(self, module: ModuleType) -> None:
        if self.path:
            super().exec_module(module)
        vars(module)["__getattr__"] = functools.partial(_find, module)


def _find(module: ModuleType, name: str) -> Any:
    old = module.__name__.removeprefix("tidegate.")
    new = MOVED.get(f"{old}:{name}") or (f"{MOVED[old]}:{name}" if old in MOVED else None)
    # Python asks a package for an attribute before it imports the file of that name.
    files = (file.name for file in pkgutil.iter_modules(vars(module).get("__path__", [])))
    if new is None or name.startswith("_") or name in files:
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
    found = pkgutil.resolve_name(f"tidegate.{new}")
    return _with_old_arguments(found) if inspect.isfunction(found) else found


def _with_old_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(function)
    old_names = {
        new: old
        for argument, new in ARGUMENTS.items()
        for owner, old in [argument.split(":")]
        if owner == function.__name__
    }
    if not old_names:
        return function

    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        new_names = {old: new for new, old in old_names.items()}
        return function(*arguments, **{new_names.get(key, key): named[key] for key in named})

    parameters = [p.replace(name=old_names.get(n, n)) for n, p in signature.parameters.items()]
    vars(call)["__signature__"] = signature.replace(parameters=parameters)
    return call
