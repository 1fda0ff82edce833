"""From a YAML file or a preset's name, and `--set` flags, to a validated `Config`.

YAML is read within limits that no real config comes near. Its scalars stay text for pydantic to
convert, so `no` and `007` stay class names.
"""

import copy
import os
import re
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic
import yaml
from pydantic_core import ErrorDetails

import tidegate.data
from tidegate import files, urls
from tidegate.config import NULL_VALUES, Config, database_urls, own_code
from tidegate.config.own_code import Key
from tidegate.config.tune import Range, applied
from tidegate.errors import InputError, did_you_mean
from tidegate.wording import quote

PRESETS = Path(tidegate.data.__file__).parent

_MAX_BYTES = 5_000_000
_MAX_DEPTH = 32
_MAX_VALUES = 100_000
_CHARACTERS_PER_VALUE = 1000


def presets() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def load(source: str, overrides: Sequence[str] = ()) -> Config:
    """Every path in the result is absolute or remote."""
    path = _locate(source)
    tree, node = _read_file(path, source)
    tree.setdefault("name", re.sub(r"[^\w.-]+|^\W", "_", path.stem))
    _anchor_paths(tree, path.parent)
    return _validated(tree, overrides, source, node)


def from_tree(tree: dict[str, Any], overrides: Sequence[str] = (), source: str = "--set") -> Config:
    """As `load`, with no file. Paths are relative to the working directory."""
    return _validated(copy.deepcopy(tree), overrides, source, None)


def with_settings(config: Config, settings: Mapping[str, Any]) -> Config:
    """With these dotted keys set. Paths stay as they are spelt."""
    tree = config.as_dict()
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        if key == "related":  # It completes the tables that are there.
            given = tree.get(key, {})
            value = given | {table: given.get(table, {}) | more for table, more in value.items()}
        (tree.setdefault(section, {}) if section else tree)[name] = value
    return _checked(tree, lambda key, in_file: "config") if settings else config


def _validated(
    tree: dict[str, Any], overrides: Sequence[str], source: str, node: yaml.Node | None
) -> Config:
    overridden = [override(tree, setting) for setting in overrides]
    _anchor_paths(tree, Path.cwd())

    def place(key: Key, in_file: bool) -> str:
        from_flag = any(key[: len(flag)] == flag[: len(key)] for flag in overridden)
        if key and from_flag and not in_file:
            return "--set"
        return f"{source}, line {line}" if node and (line := _line(node, key)) else source

    return _checked(tree, place)


def _checked(tree: dict[str, Any], place: Callable[[Key, bool], str]) -> Config:
    """`place` says where a key was written, or with True where it should have been."""
    try:
        config = Config.model_validate(tree)
    except pydantic.ValidationError as invalid:
        key, problem, is_missing = _first_error(invalid, tree)
        raise InputError(f"{place(key, is_missing)}: {problem}") from None
    for dotted, tried in _each_tuned_value(config):
        try:
            Config.model_validate(tried)
        except pydantic.ValidationError as invalid:
            _, problem, _ = _first_error(invalid, tried)
            where = place(("tune", "space", dotted), False)
            raise InputError(f"{where}: tune.space: {problem}") from None
    return config


def _each_tuned_value(config: Config) -> Iterator[tuple[str, dict[str, Any]]]:
    """The config with one value of its search in it, so that a bad one is found before a run."""
    for dotted, values in config.tune.space.items() if config.tune else ():
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            yield dotted, applied(config.as_dict(), {"tune": None, dotted: value})


def _first_error(invalid: pydantic.ValidationError, tree: Any) -> tuple[Key, str, bool]:
    """Where it is, what it is, and whether it is that a key is missing."""
    # A misspelt key is also a missing one; the spelling is what to correct.
    error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    key = _key_as_written(error["loc"], tree, keep_last=error["type"] == "missing")
    return key, _explain(error, key), error["type"] == "missing"


def _locate(source: str) -> Path:
    if os.path.isfile(source):
        return Path(source).absolute()
    if source in presets():
        return PRESETS / f"{source}.yaml"
    nearby = [str(path) for path in Path(source).parent.glob("*.y*ml")]
    raise InputError(
        f"{urls.shown(source)}: no such config file.{did_you_mean(source, [*presets(), *nearby])}\n"
        f"Write one with `tidegate init DATA`, or name a preset: {', '.join(presets())}."
    )


def _read_file(path: Path, shown: str) -> tuple[dict[str, Any], yaml.Node]:
    try:
        with path.open("rb") as file:
            tree, node = _parse_yaml(file.read(_MAX_BYTES + 1))
    except _LimitError as error:
        raise InputError(f"{shown}: {error}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{shown}{line}: this is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, OSError) as error:
        raise InputError(f"{shown}: cannot be read as UTF-8 YAML: {error}") from None
    if node is None or not isinstance(tree, dict):
        raise InputError(
            f"{shown}: this is not a config, which has sections such as `data:`.\n"
            f"If it is your data, run `tidegate init {shown}`."
        )
    # A section whose lines are all commented out counts as absent.
    return {key: value for key, value in tree.items() if value is not None}, node


def override(tree: dict[str, Any], setting: str) -> Key:
    """Applies one `--set`. A value of null removes the key, unless it would then be inferred."""
    dotted, equals, text = setting.partition("=")
    if not equals or not dotted.strip():
        raise InputError(
            f"--set {urls.shown(setting)}: write it as key=value, such as train.epochs=5."
        )
    try:
        # Only brackets and quotes are YAML here, so that a value may hold `#`, `:` or `*`.
        is_yaml = text.startswith(("[", "{", '"', "'")) or text in ("", "null")
        value = _parse_yaml(text)[0] if is_yaml else text
    except _LimitError as error:
        raise InputError(f"--set {dotted}: {error}") from None
    except yaml.YAMLError:
        raise InputError(f"--set {dotted}: a bracket or quote is not closed.") from None

    key: list[str] = []
    section, rest = tree, dotted.strip()
    while True:
        # A column's name may itself have dots.
        known = (name for name in section if f"{rest}.".startswith(f"{name}."))
        name = max(known, key=len, default=rest.partition(".")[0])
        key.append(name)
        if not (rest := rest[len(name) + 1 :]):
            break
        if not isinstance(inner := section.get(name), dict):
            section[name] = {"type": inner} if key[0] == "features" and inner else {}
        section = section[name]
    if value is None and ".".join(key) in NULL_VALUES:
        section[name] = copy.copy(NULL_VALUES[".".join(key)])
    elif value is None:
        section.pop(name, None)
    else:
        section[name] = value
    return tuple(key)


def _anchor_paths(tree: dict[str, Any], base: Path) -> None:
    def anchored(path: Any) -> Any:
        if isinstance(path, list):
            return list(map(anchored, path))
        if not path or not isinstance(path, str):
            return path
        if files.is_remote(path) or database_urls.is_database(path):
            return database_urls.without_password(database_urls.anchored(path, str(base)))
        return urls.require_path(os.path.normpath(base / os.path.expanduser(path)))

    for section, key in _path_keys(tree, base):
        tree[section][key] = anchored(tree[section][key])
    for table in tree["related"].values() if isinstance(tree.get("related"), dict) else ():
        if isinstance(table, dict) and "source" in table:
            table["source"] = anchored(table["source"])
    for code in own_code.named_in(tree):
        code.move(tree, anchored(code.file))


def _path_keys(tree: dict[str, Any], base: Path) -> Iterator[tuple[str, str]]:
    is_path = {
        ("data", "train"): bool,
        ("data", "eval"): bool,
        ("data", "schema"): bool,
        ("model", "classes"): lambda classes: not re.fullmatch(r"-?\d+", classes),
        ("model", "weights"): lambda name: (
            bool(re.search(r"\.safetensors$|://", name)) or (base / name).exists()
        ),
        ("metadata", "sqlite"): bool,
    }
    for (section, key), applies in is_path.items():
        value = tree[section].get(key) if isinstance(tree.get(section), dict) else None
        if (isinstance(value, str) or applies is bool) and applies(value):
            yield section, key


def _key_as_written(location: Key, tree: Any, keep_last: bool) -> Key:
    """An error's location, less the names that pydantic gives to the branches of a union."""
    for depth, step in enumerate(location):
        try:
            tree = tree[step]
        except (KeyError, IndexError, TypeError):
            return location[: depth + keep_last]
    return location


def _line(node: yaml.Node, key: Key) -> int | None:
    line = None
    for step in key:
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        if found := [(name, value) for name, value in pairs if name.value == step]:
            name, node = found[0]
            line = name.start_mark.line + 1
    return line


def _explain(error: ErrorDetails, key: Key) -> str:
    dotted = ".".join(map(str, key))
    match error["type"]:
        case "extra_forbidden":
            known = _keys_beside(key)
            advice = did_you_mean(str(key[-1]), known) or f" Known here: {', '.join(known)}."
            return f"{dotted} is not a setting.{advice}"
        case "missing" if key[0] == "data":
            return (
                "data.train is missing. Give the training data (a file, folder or glob) in the "
                "config or as --set data.train=PATH, and any held-out data as data.eval."
            )
        case "missing":
            return f"{dotted} is missing. Add it."
        case "value_error":
            sentence = str(error["ctx"]["error"]).rstrip(".?")
            end = "?" if str(error["ctx"]["error"]).endswith("?") else "."
            return f"{dotted}: {sentence}{end}" if key else f"{sentence}{end}"
        case "model_type" | "dict_type":
            return f"{dotted} should be a section of `key: value` lines."
        case "tuple_type":
            return f"{dotted} should be a list, such as [a, b]."
    rule = error["msg"].partition(", unable to")[0].replace("Input should", "It should")
    return f"{dotted} cannot be {quote(urls.shown(str(error['input'])))}. {rule}."


def _keys_beside(key: Key) -> list[str]:
    """The settings of the section in which `key` was written."""
    section: type[pydantic.BaseModel] = Config
    for step in key[:-1]:
        if field := section.model_fields.get(str(step)):
            section = next(_sections_in(field.annotation), section)
    return [field.alias or name for name, field in section.model_fields.items()]


def _sections_in(annotation: Any) -> Iterator[type[pydantic.BaseModel]]:
    for argument in typing.get_args(annotation):
        yield from _sections_in(argument)
    if typing.get_origin(annotation) is None and hasattr(annotation, "model_fields"):
        yield annotation


class _LimitError(Exception):
    """The message names the limit, and what to do."""


def _parse_yaml(text: str | bytes) -> tuple[Any, yaml.Node | None]:
    """The value, in which an alias is a copy, and the node, which knows each key's line."""
    if len(text) > _MAX_BYTES:
        raise _LimitError(
            f"it is longer than {_MAX_BYTES:,} bytes, which is the limit for a config. "
            "If it is your data, give it to `tidegate init`."
        )
    try:
        node = yaml.compose(text, yaml.BaseLoader)
    except RecursionError:
        raise _too_deep() from None
    return node and _TreeBuilder().value(node, depth=1), node


class _TreeBuilder:
    def __init__(self) -> None:
        self._values = 0

    def value(self, node: yaml.Node, depth: int) -> Any:
        if depth > _MAX_DEPTH:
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
                raise _yaml_error(key, "this key is given twice, or is not a plain name")
            self._count(key)
            value = self.value(inner, depth + 1)
            if key.value != "<<" or key.style or not isinstance(value, dict | list):
                own[key.value] = value
                continue
            for section in value if isinstance(value, list) else [value]:
                if not isinstance(section, dict):
                    raise _yaml_error(key, "`<<` takes a section, or a list of sections")
                merged |= {name: each for name, each in section.items() if name not in merged}
        return merged | own

    def _count(self, node: yaml.Node) -> None:
        self._values += 1 + len(node.value) // _CHARACTERS_PER_VALUE
        if self._values > _MAX_VALUES:
            raise _LimitError(
                f"it holds more than {_MAX_VALUES:,} keys and values, counting what its aliases "
                "stand for. That is the limit; use fewer aliases of aliases."
            )


def _too_deep() -> _LimitError:
    return _LimitError(
        f"it is nested more than {_MAX_DEPTH} deep, which is the limit. "
        "Look for stray brackets, or an alias inside its own anchor."
    )


def _yaml_error(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
