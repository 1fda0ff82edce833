"""What a job takes over from a model's history, whose aggregates are that model's inputs."""

import contextlib
from collections.abc import Mapping
from typing import Any

import pydantic

from tidegate.config import Config
from tidegate.config.data import FileFormat, HistoryData
from tidegate.config.features import SPELLING_SETTINGS
from tidegate.config.related import Related

_INFERRED = {"aggregates", "features", "delay"}
_WHERE_IT_IS = {"source", "max_silence", *FileFormat.model_fields}
_OF_ITS_MODEL = {"model", "train", "tune", "costs", "gate"}
_OF_AN_INPUT = {"train", "max_bad_rows", "schema", *FileFormat.model_fields}


def inferred(table: Related) -> dict[str, Any]:
    """Its settings that may have been inferred. They never say where it is."""
    return {key: value for key, value in table.as_dict().items() if key in _INFERRED}


def related(config: Config, trained: Config) -> dict[str, Any] | None:
    """The `related` setting that completes the config. None if some table is new."""
    tables: Mapping[str, Related] = config.related
    if config.data.predict and all(table.source for table in tables.values()):
        own = {name: Related() for name, table in trained.related.items() if not table.source}
        if not own:
            return None
        tables = own | config.related
    found = {}
    for name, table in tables.items():
        earlier = trained.related.get(name)
        if table.is_settled:
            continue
        if earlier is None or earlier.has_events != table.has_events:
            return None
        found[name] = inferred(earlier) | inferred(table)
    return found


def as_trained(config: Config, trained: Config) -> Config:
    """The model's own history and features. Its tables are where today's config has them."""
    if not (config.has_history or trained.has_history):
        return config
    tree, then = config.as_dict(), trained.as_dict()
    defining = {*HistoryData.model_fields, *(["label", "task"] * bool(trained.data.predict))}
    tree["data"] = _replaced(tree["data"], then["data"], defining)
    tree["series"] = then.get("series", {})
    tree["features"] = then.get("features", {})
    for name, today in config.features.items():
        if name in trained.features and trained.features[name].type == today.type:
            tree["features"][name] = tree["features"][name] | today.model_dump(
                include=SPELLING_SETTINGS, exclude_unset=True
            )
    tree["related"] = {
        name: _replaced(table, today, _WHERE_IT_IS)
        if (today := tree.get("related", {}).get(name)) is not None
        else table
        for name, table in then.get("related", {}).items()
    }
    with contextlib.suppress(pydantic.ValidationError):
        return Config.model_validate(tree)
    # The config has been edited for a model that is yet to come, and does not suit this one.
    without_eval = _replaced(then["data"], {}, {"eval", "eval_query"})
    tree["data"] = _replaced(without_eval, tree["data"], _OF_AN_INPUT)
    return Config.model_validate(_replaced(tree, then, _OF_ITS_MODEL))


def _replaced(settings: dict[str, Any], others: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    kept = {key: value for key, value in settings.items() if key not in keys}
    return kept | {key: value for key, value in others.items() if key in keys}
