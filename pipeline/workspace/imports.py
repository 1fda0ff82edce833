"""The source files that a piece of code may run, found without running it."""

import ast
import functools
import re
from collections.abc import Iterator
from pathlib import Path

# A module of tidegate that is named in a string, with `{}` where a seam's entry puts its name.
_NAMED_MODULE = re.compile(r"(tidegate(?:\.(?:\w+|\{\}))+)(?::\w+)?")
# Only programs written against an earlier release run this package, and it names every other.
_OLD_PATHS = "tidegate.moved"


def closure(start: Path, base: Path, package: str = "") -> list[Path]:
    """A source file and all that it imports from the folder `base`, or from one package there."""
    found = [start]
    for path in found:
        for name in _imports(path.read_bytes()):
            if name.startswith(package) and not name.startswith(_OLD_PATHS):
                found += [file for file in files_of(name, base) if file not in found]
    return found


def files_of(name: str, base: Path) -> list[Path]:
    """The files that importing a dotted name executes, for any value of a `{}` in it."""
    if "{}" in name:
        stem = name.replace(".", "/").replace("{}", "*")
        matches = sorted([*base.glob(f"{stem}.py"), *base.glob(f"{stem}/__init__.py")])
        names = (".".join(match.relative_to(base).with_suffix("").parts) for match in matches)
        return list(dict.fromkeys(file for name in names for file in files_of(name, base)))
    parts = name.split(".")
    stems = (base.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1))
    candidates = (path for stem in stems for path in (stem / "__init__.py", Path(f"{stem}.py")))
    return [path for path in candidates if path.is_file()]


@functools.cache
def _imports(source: bytes) -> list[str]:
    try:
        return [name for node in ast.walk(ast.parse(source)) for name in _names(node)]
    except SyntaxError:  # The Trainer will show the user the line.
        return []


def _names(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Import():
            yield from (alias.name for alias in node.names)
        case ast.ImportFrom(module=str(module)):
            yield from (f"{module}.{alias.name}" for alias in node.names)
        case ast.Constant(value=str(text)) if named := _NAMED_MODULE.fullmatch(text):
            yield named[1]
