"""How the manifests and the configs that release 0.1 stored are read today.

Its other files open as they are, since every field that was added since has a default.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from tidegate import hashing
from tidegate.config import Config, loading
from tidegate.config.tune import applied
from tidegate.records.manifest import Manifest

# It stored no name for these.
_DEFAULT_MODELS = {"table": "wide_deep", "images": "cnn"}


def trained_with(stored: dict[str, Any]) -> Config:
    """The config of a version or a run, with the kind, the task and the model made explicit."""
    config = Config.model_validate(stored)
    explicit = {
        "data.kind": config.data.kind,
        "data.task": config.data.task,
        "model.name": config.model.name or _DEFAULT_MODELS[config.data.kind],
    }
    return loading.with_settings(config, explicit)


def inferred_keys(manifest: Manifest) -> Collection[str]:
    """0.1 kept no list of them, and stored the features that it chose as if they were listed."""
    if manifest.origin and manifest.origin.inferred is not None:
        return manifest.origin.inferred
    return {"features", *Config.model_validate(manifest.config).left_out()}


def without_inferred_model_name(manifest: Manifest) -> Manifest:
    """As 0.1 would have stored it, so that a model which 0.1 withdrew is recognised."""
    if not manifest.origin or "model.name" not in (manifest.origin.inferred or ()):
        return manifest
    unnamed = applied(manifest.config or {}, {"model.name": None})
    return manifest.model_copy(update={"config": unnamed})


def model_files_digest(manifest: Manifest, config: Config) -> str | None:
    """The first versions have no `origin`, and record only their pretrained weights."""
    if manifest.origin:
        return manifest.origin.model_files
    if config.model.own_code:
        return None
    return hashing.of_text(*filter(None, [manifest.weights_digest]))


def withdrawn_among(
    manifests: Iterable[Manifest], withdrawn: Collection[str]
) -> Iterator[Manifest]:
    """A rollback of one of the first versions listed only the digest of the model's files."""
    return (each for each in manifests if not each.origin and each.model_digest in withdrawn)
