"""Turns a caller's config, in any of its forms, and its overrides into a `Config`."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pydantic

from tidegate.api import frames, messages
from tidegate.api.frames import Data, Files, PathLike
from tidegate.config import Config, loading
from tidegate.errors import InputError

ConfigLike: TypeAlias = Config | PathLike | Mapping[str, Any]
Overrides: TypeAlias = Mapping[str, object]
Related: TypeAlias = Mapping[str, Data]


class ConfigWithData(Config):
    """A config that carries the DataFrames that it names, also when it is copied or pickled."""

    _frames: Files = pydantic.PrivateAttr(default_factory=dict)


def detached(draft: Path, store: frames.FrameStore, overrides: Overrides) -> Config:
    """The config of a draft that is about to be deleted, named for what it predicts."""
    config = _with_flags(draft, overrides, store)
    tree = config.as_dict()
    if tree["name"] == draft.stem:
        subject = config.data.label or Path(config.data.sources[0]).stem
        tree["name"] = re.sub(r"[^\w.-]+|^\W", "_", subject) or draft.stem
    config = frames.moved(Config.model_validate(tree), store.files, "")
    if not store.files:
        return config
    carrying = ConfigWithData.model_validate(config.as_dict())
    carrying._frames.update(store.files)
    return carrying


def resolve(
    config: ConfigLike,
    overrides: Overrides | None,
    related: Related | None = None,
    **data: Data | None,
) -> tuple[Config, Files]:
    """The config, and the DataFrames that it names. `data` are keys of its `data` section."""
    store = frames.FrameStore(config.data.image if isinstance(config, Config) else None)
    given = {f"data.{key}": value for key, value in data.items() if value is not None}
    given |= {f"related.{name}.source": table for name, table in (related or {}).items()}
    resolved = _with_flags(config, {**(overrides or {}), **given}, store)
    if resolved.data.image != store.image:  # Only now is it known which column holds paths.
        store = frames.FrameStore(resolved.data.image)
        resolved = _with_flags(config, {**(overrides or {}), **given}, store)
    given_files = store.files | (config._frames if isinstance(config, ConfigWithData) else {})
    sources = (*resolved.data.sources, resolved.data.eval or "", *resolved.related_sources.values())
    named = set(map(os.path.basename, sources))
    return resolved, {name: content for name, content in given_files.items() if name in named}


def for_input(
    config: ConfigLike, overrides: Overrides | None, related: Related | None, data: Data
) -> tuple[Config, str, Files]:
    """For a command that does not train: the config, the input's name, and what is to be read."""
    resolved, contents = resolve(config, overrides, related)
    store = frames.FrameStore(resolved.data.image)
    source, read = store.name(data), set(map(os.path.basename, resolved.related_sources.values()))
    return resolved, source, store.files | {n: c for n, c in contents.items() if n in read}


def as_flags(overrides: Overrides, store: frames.FrameStore) -> list[str]:
    """Each as `--set` would take it."""
    return [f"{key}={_as_json(key, value, store)}" for key, value in overrides.items()]


def _with_flags(config: ConfigLike, overrides: Overrides, store: frames.FrameStore) -> Config:
    flags = as_flags(overrides, store)
    with messages.errors_reworded():
        if isinstance(config, Config):
            return loading.from_tree(config.as_dict(), flags, source="config")
        if isinstance(config, Mapping):
            tree = {"name": "tidegate", **json.loads(_as_json("config", config, store))}
            return loading.from_tree(tree, flags, source="config")
        if isinstance(config, str | os.PathLike):
            return loading.load(os.path.expanduser(config), flags)
    raise InputError(
        f"config is a {type(config).__name__}. Give a Config, which tidegate.init makes from "
        "data, the path of one, or a preset's name."
    )


def _as_json(key: str, value: object, store: frames.FrameStore) -> str:
    def serializable(item: Any) -> object:
        if isinstance(item, os.PathLike) or frames.is_frame(item):
            return store.name(item)
        if isinstance(item, Mapping):
            return dict(item)
        if hasattr(item, "tolist"):  # NumPy's numbers and arrays, and an Index of pandas.
            return item.tolist()
        if hasattr(item, "as_dict"):  # A section of another config.
            return item.as_dict()
        raise InputError(f"{key}: a {type(item).__name__} cannot be a setting.")

    return json.dumps(value, default=serializable, ensure_ascii=False)
