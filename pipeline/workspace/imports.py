"""The source files that a piece of code may run, found without running it."""

import ast
import functools
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

# A module of tidegate that is named in a string, with `{}` where a seam's entry puts its name.
_NAMED_MODULE = re.compile(r"(tidegate(?:\.(?:\w+|\{\}))+)(?::\w+)?")
# No step runs this package, and it names every other.
_NOT_RUN = "tidegate.api"


def closure(start: Path, base: Path, package: str = "") -> list[Path]:
    """A source file and all that it imports from the folder `base`, or from one package there."""
    found, tried = [start], set()
    for path in found:
        for name in _imports(path.read_bytes(), path.relative_to(base).parent.parts):
            if name.startswith(package) and not name.startswith(_NOT_RUN):
                for module in _executed(name, base):
                    if module not in tried:
                        tried.add(module)
                        found += [file for file in files_of(module, base) if file != start]
    return found


def files_of(module: str, base: Path) -> list[Path]:
    """The source of a package or a module. Empty if the name is neither."""
    stem = os.path.join(base, *module.split("."))
    return [Path(path) for path in (f"{stem}/__init__.py", f"{stem}.py") if os.path.isfile(path)]


def _executed(name: str, base: Path) -> Iterator[str]:
    """The modules that importing a dotted name executes, for any value of a `{}` in it."""
    if "{}" not in name:
        yield from itertools.accumulate(name.split("."), "{}.{}".format)
        return
    stem = name.replace(".", "/").replace("{}", "*")
    packages = (file.parent for file in base.glob(f"{stem}/__init__.py"))
    for match in sorted([*base.glob(f"{stem}.py"), *packages]):
        yield from _executed(".".join(match.relative_to(base).with_suffix("").parts), base)


@functools.cache
def _imports(source: bytes, folders: tuple[str, ...]) -> list[str]:
    """`folders` lead from the base to the source, for its relative imports."""
    try:
        return [name for node in ast.walk(ast.parse(source)) for name in _names(node, folders)]
    except SyntaxError:  # The Trainer will show the user the line.
        return []


def _names(node: ast.AST, folders: tuple[str, ...]) -> Iterator[str]:
    match node:
        case ast.Import():
            yield from (alias.name for alias in node.names)
        case ast.ImportFrom(level=level) if level <= len(folders) + 1:
            parents = folders[: len(folders) + 1 - level] if level else ()
            for alias in node.names:
                yield ".".join(filter(None, [*parents, node.module, alias.name]))
        case ast.Constant(value=str(text)) if named := _NAMED_MODULE.fullmatch(text):
            yield named[1]
