"""Identifies a model by its inputs: data, settings, code and the model that it started from.

Two trainings on the same data give the same weights, but not the same `saved_model.pb`.
"""

from typing import Any

import pydantic

from tidegate import hashing
from tidegate.config import Config
from tidegate.records.manifest import Manifest
from tidegate.releases import earlier

WHERE_IT_RUNS = dict.fromkeys(("beam", "kubeflow", "metadata", "notify", "monitor"), True)
_NOT_OF_TRAINING = dict.fromkeys(("name", "drift", "gate", "steps"), True)


def path_settings(config: Config) -> dict[str, Any]:
    """The keys that name files. A digest takes what they point to instead, so files may move."""
    paths = {"data": {"train", "eval", "schema_file"}, "model": {"weights"}}
    if config.model.own_code:
        paths["model"].add("name")
    if isinstance(config.model.classes, str):
        paths["model"].add("classes")
    functions = {c.key[1]: {"function"} for c in config.own_code if c.section == "features"}
    related = {"__all__": {"source"}}
    return paths | {"features": functions, "related": related, "steps": True}


def is_same(one: Manifest, other: Manifest) -> bool:
    """Whether training the one again would give the other."""
    return bool(_training_digests(one) & _training_digests(other))


def digests(manifest: Manifest) -> set[str]:
    """What a rollback withdraws. The recipe's digest keeps it withdrawn after an upgrade."""
    recipes = (_recipe(manifest), _recipe(earlier.without_inferred_model_name(manifest)))
    return _training_digests(manifest) | set(filter(None, recipes))


def _training_digests(manifest: Manifest) -> set[str]:
    recipe, origin = _recipe(manifest), manifest.origin
    training = recipe and origin and hashing.of_text(recipe, origin.code, origin.started_from)
    return {digest for digest in (manifest.model_digest, training) if isinstance(digest, str)}


def _recipe(manifest: Manifest) -> str | None:
    """A digest of the data, settings and model files. None if the manifest lacks one of them."""
    try:
        config = Config.model_validate(manifest.config)
    except pydantic.ValidationError:
        return None
    if (model_files := earlier.model_files_digest(manifest, config)) is None:
        return None
    left_out = path_settings(config) | WHERE_IT_RUNS | _NOT_OF_TRAINING
    settings = config.model_dump(mode="json", exclude_defaults=True, exclude=left_out)
    return hashing.of_text(manifest.data_digest, model_files, _sorted(settings))


def _sorted(tree: Any) -> Any:
    """Without order or empty sections, which another release may spell differently."""
    if not isinstance(tree, dict):
        return tree
    return [(key, _sorted(value)) for key, value in sorted(tree.items()) if value != {}]
