"""Once a version is in service, the settings that were inferred for it stay.

Otherwise one odd week could change the task, the split or the features of a job that nobody reads.
"""

from collections.abc import Collection
from typing import Any

import pydantic

from tidegate.config import Config, inferred, loading
from tidegate.config.features import raw_columns
from tidegate.records.manifest import Manifest
from tidegate.releases.earlier import inferred_keys, trained_with


def for_training(config: Config, served: Manifest | None) -> dict[str, Any]:
    """What the config leaves out and the served version's left out too. None stands for none."""
    if served is None or (trained := _opened(served.config)) is None:
        return {}
    return _kept(config, trained, inferred_keys(served))


def completed(config: Config, stored: dict[str, Any] | None) -> Config:
    """For a command that does not train: all that is left out is as a version or a run had it."""
    kept = _kept(config, trained, inferred.KEYS) if (trained := _opened(stored)) else {}
    return loading.with_settings(config, stated(kept))


def stated(kept: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in kept.items() if value is not None}


def _opened(stored: dict[str, Any] | None) -> Config | None:
    """A version still scores if today's rules refuse its config, say for a password in a path."""
    try:
        return trained_with(stored) if stored else None
    except pydantic.ValidationError:
        return None


def _kept(config: Config, earlier: Config, keys: Collection[str]) -> dict[str, Any]:
    data, left_out = config.data, config.left_out()
    stated = {"label", *({"kind", "task"} & data.model_fields_set)}
    is_same = all(getattr(data, key) == getattr(earlier.data, key) for key in stated)
    if not is_same or earlier.data.task not in config.tasks():
        return {}
    tree = earlier.as_dict()
    kept = {key: _value(tree, key) for key in left_out.intersection(keys)}
    if config.model.name not in (None, earlier.model.name):
        kept = {key: value for key, value in kept.items() if not key.startswith("model.")}

    # A column that the user has given another job since is let go.
    taken = {*data.ignore, data.key, data.weight}
    if kept.get("data.key") in {*taken, *raw_columns(config.features)} - {None}:
        kept["data.key"] = None
    if kept.get("data.split_by") in {*data.ignore, data.weight} - {None}:
        del kept["data.split_by"]
    if kept.get("features"):
        if data.split_by != earlier.data.split_by and not _is_date(data.split_by, earlier):
            taken.add(data.split_by)
        kept["features"] = {n: each for n, each in kept["features"].items() if n not in taken}
        if not kept["features"]:
            del kept["features"]
    return kept


def _value(tree: dict[str, Any], key: str) -> Any:
    section, _, name = key.rpartition(".")
    return (tree.get(section, {}) if section else tree).get(name)


def _is_date(column: str | None, config: Config) -> bool:
    return raw_columns(config.features).get(column or "") == "date"
