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
        for name in _imports(path.read_bytes(), path.relative_to(base).parent.parts):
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
