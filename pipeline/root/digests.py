"""Digests of the data, the code and the settings behind a run.

TFX keys its cache on a file's size and time, and on the import path of code. A changed byte
of either would go unnoticed. The code that a step may run is found by following its imports,
those inside functions too. So no module of tidegate may be imported by a name in a string.
"""

import ast
import functools
import importlib.metadata
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tidegate import files, hashing
from tidegate.config import Config
from tidegate.config.own_code import OwnCode
from tidegate.errors import InputError, did_you_mean
from tidegate.pipeline.root.repair import read_memo
from tidegate.records.manifest import Origin
from tidegate.releases import identity
from tidegate.releases.serving import Serving

# Those whose upgrade can change what a step writes.
_LIBRARIES = (
    *("tfx", "tfx-bsl", "tensorflow-transform", "tensorflow-data-validation", "apache-beam"),
    *("tensorflow", "tensorflow-estimator", "tensorflow-model-analysis", "keras"),
    *("numpy", "scipy", "scikit-learn", "lightgbm", "optuna"),
    *("pyarrow", "pandas", "pillow", "charset-normalizer"),
)
_PACKAGE = Path(files.__file__).parent

# An import of tidegate's own, as its formatter lays it out.
_OWN_IMPORT = re.compile(rb"^ *((?:from|import) tidegate\b(?:[^\n(]*\([^)]*\)|[^\n]*))", re.M)

# A file that changed this recently could change again within one tick of its clock.
_SETTLED_NS = 2_000_000_000


def data_files(config: Config) -> dict[str, list[str]]:
    """The files behind each setting that names data. Raises if a setting names none."""
    classes = None if "model.classes" in config.ignored() else config.model.classes
    first, *more = config.data.sources
    sources = {
        "data.train": first,
        **{f"data.train, entry {place}": source for place, source in enumerate(more, 2)},
        "data.eval": config.data.eval,
        **config.related_sources,
        "model.classes": classes if isinstance(classes, str) else None,
    }
    found = {key: existing(key, source) for key, source in sources.items() if source}
    if config.data.image and "data.image" not in config.ignored():
        from tidegate.sources.images import label_table

        found |= label_table.image_files(config.data)
    return found


def of_data(sources: dict[str, list[str]], memo_file: str) -> str:
    """Covers content and relative names, so that moving the data changes nothing."""
    memo = read_memo(memo_file, str)
    fresh: dict[str, str] = {}

    def of_file(path: str) -> str:
        if files.is_remote(path):
            return files.checksum(path)
        # Unlike the modification time, the change time cannot be set back.
        stat = os.stat(path)
        stamp = f"{path}:{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
        digest = memo.get(stamp) or hashing.of_file(path)
        if time.time_ns() - stat.st_ctime_ns > _SETTLED_NS:
            fresh[stamp] = digest
        return digest

    parts: list[object] = []
    for key, paths in sources.items():
        parts.append(key)
        base = os.path.commonpath(paths)
        try:
            with ThreadPoolExecutor(32) as pool:  # A remote file costs a round trip.
                contents = (pool.map if files.is_remote(paths[0]) else map)(of_file, paths)
                parts += zip((os.path.relpath(p, base) for p in paths), contents, strict=True)
        except (PermissionError, FileNotFoundError) as error:
            raise InputError(f"{key}: {error.filename}: {error.strerror}.") from None
    if fresh != memo:
        files.write(memo_file, json.dumps(fresh))
    return hashing.of_text(*parts)


def of_model_files(config: Config) -> str:
    """Covers the user's own model and features, and pretrained weights."""
    parts = _own_parts(config, ("model", "features"))
    if config.data.has_images and (config.model.name or config.model.weights):
        from tidegate.modules.images import weights

        parts += [each.digest for each in weights.weights_of(config.model)]
    return hashing.of_text(*parts)


def of_own_code(config: Config, section: str) -> str:
    """Covers the functions that one section of the config names."""
    return hashing.of_text(*_own_parts(config, (section,)))


def sources_of(code: OwnCode) -> list[str]:
    """The user's file, and then the files beside it that it imports."""
    file = existing(code.setting, code.file)[0]
    if files.is_remote(file):
        return [file]
    return list(map(str, closure(Path(file), Path(file).parent)))


def of_settings(config: Config) -> str:
    """Leaves out where the job runs, and paths, since other digests cover what they point to."""
    left_out = identity.path_settings(config) | identity.WHERE_IT_RUNS
    return hashing.of_text(config.model_dump_json(exclude_unset=True, exclude=left_out))


def of_schema(path: str) -> str | None:
    return hashing.of_file(path) if files.is_file(path) else None


def origin(serving: Serving, config: Config, model_files: str, inferred: tuple[str, ...]) -> Origin:
    """The origin of the model that a run is about to train."""
    base = serving.manifest(serving.current()) if config.train.warm_start else None
    started_from = base.model_digest if base else None
    return Origin(
        model_files=model_files, code=of_all_code(), started_from=started_from, inferred=inferred
    )


def of_code(module: str) -> str:
    """Covers a module of tidegate, those that it imports, and the libraries' versions."""
    return _of_sources(closure(_files_of(module, _PACKAGE.parent)[-1], _PACKAGE.parent, "tidegate"))


def of_all_code() -> str:
    return _of_sources([Path(path) for path in files.walk(str(_PACKAGE)) if path.endswith(".py")])


def existing(key: str, source: str) -> list[str]:
    """The files that `source` names. `key` tells the user where they wrote it."""
    if found := files.expand(source):
        return found
    if os.path.isdir(source):
        raise InputError(f"{key}: the folder {source} holds no files. Correct the path.")
    folder, name = os.path.split(source)
    hint = did_you_mean(name, os.listdir(folder) if os.path.isdir(folder) else ())
    raise InputError(f"{key}: there is no file {source}.{hint or ' Correct the path.'}")


def _own_parts(config: Config, sections: tuple[str, ...]) -> list[str]:
    return [
        part
        for code in config.own_code
        if code.section in sections
        for part in (code.function, *map(hashing.of_file, sources_of(code)))
    ]


def _of_sources(sources: list[Path]) -> str:
    return hashing.of_text(*_versions(), *(hashing.of_file(str(path)) for path in sources))


@functools.cache
def _versions() -> list[str]:
    return [importlib.metadata.version(name) for name in _LIBRARIES]


def closure(start: Path, base: Path, package: str = "") -> list[Path]:
    """A source file and all that it imports from the folder `base`, or from one package there."""
    found, known = [start], {start}
    for path in found:
        if package and path == base / package / "__init__.py":
            continue  # It offers the API, which no step runs and which imports all the rest.
        if base / package == _PACKAGE:
            imported = _own_imports(path, base)
        else:
            imported = _imported_files(path.read_bytes(), path, base, package)
        found += [file for file in imported if file not in known]
        known.update(imported)
    return found


@functools.cache
def _own_imports(path: Path, base: Path) -> list[Path]:
    """Parses only the import statements, since every run follows them for each of its steps."""
    statements = b"\n".join(_OWN_IMPORT.findall(path.read_bytes()))
    return _imported_files(statements, path, base, _PACKAGE.name)


def _imported_files(source: bytes, path: Path, base: Path, package: str) -> list[Path]:
    names = _imports(source, path.relative_to(base).parent.parts)
    # An import also executes each package on the way to the module.
    each = (itertools.accumulate(name.split("."), "{}.{}".format) for name in names)
    modules = dict.fromkeys(itertools.chain.from_iterable(each))
    return [file for name in modules if name.startswith(package) for file in _files_of(name, base)]


def _files_of(module: str, base: Path) -> list[Path]:
    """The source of a package or a module. Empty if the name is neither."""
    stem = os.path.join(base, *module.split("."))
    return [Path(path) for path in (f"{stem}/__init__.py", f"{stem}.py") if os.path.isfile(path)]


def _imports(source: bytes, folders: tuple[str, ...]) -> list[str]:
    """`folders` lead from the base to the source, for its relative imports."""
    try:
        return list(_names(ast.parse(source), folders))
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
        case _:
            for child in ast.iter_child_nodes(node):
                # Most of a tree is expressions, and none can hold an import.
                if not isinstance(child, ast.expr):
                    yield from _names(child, folders)
