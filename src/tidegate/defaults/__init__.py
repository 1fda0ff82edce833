"""The one set of defaults: what a config leaves out is inferred from its data.

`run` and `check` use the inferred settings, and `init` writes them down with the reasons.
Once a version is served, later runs inherit the settings that were inferred for it. Otherwise one
unusual week could change the task, the split or the features of an unattended job.
"""

import contextlib
from collections.abc import Collection
from typing import Any

import pydantic

from tidegate import names
from tidegate.config import INFERRED_KEYS, Config, loading
from tidegate.config.database_urls import is_database
from tidegate.config.features import raw_columns
from tidegate.defaults import inherited_history
from tidegate.defaults.inference import Inference
from tidegate.errors import InputError
from tidegate.records.dataset import Survey
from tidegate.records.manifest import Manifest
from tidegate.releases import earlier

_FOLLOWING_COSTS = ("gate.metric", "train.threshold", "train.class_weights")


def with_kind(config: Config) -> Inference:
    """Decides from the names of its files whether the data is a table or images."""
    found, source = Inference.of(config), config.data.train
    may_be_images = "data.kind" in found.open and not (config.features or config.has_history)
    if may_be_images and isinstance(source, str) and _are_images(source):
        from tidegate.defaults import images

        found.choose("data.kind", "images")
        images.divide_folder(found)
    else:
        found.choose("data.kind", "table")
    return found


def _are_images(source: str) -> bool:
    from tidegate.sources.images import folders

    return not is_database(source) and folders.looks_like_images(source)


def infer(found: Inference) -> None:
    """Decides the open settings of a config whose kind is known, and whose rows are in files."""
    from tidegate.defaults import history, images, tables

    if found.config.has_history or found.config.data.time:
        history.choose(found)
    else:
        (images if found.config.data.has_images else tables).choose(found)


def survey(found: Inference) -> Survey:
    """`tidegate check`: the data as a first run would read it."""
    import tidegate.dataset.survey
    from tidegate.defaults import history

    infer(found)
    if found.config.has_history and not found.config.data.forecast:
        found.survey = history.survey(found.config)
    # Inference has surveyed a table already, and has only sampled images.
    has_images = found.config.data.has_images
    surveyed = tidegate.dataset.survey.survey(found.config) if has_images else found.survey
    assert surveyed
    aside = [f'"{name}" is set aside: {reason}.' for name, reason in found.set_aside.items()]
    return surveyed.model_copy(update={"warnings": (*surveyed.warnings, *found.warnings, *aside)})


def inherited(config: Config, served: Manifest | None) -> dict[str, Any]:
    """By dotted key, the served version's value of each setting that both configs leave out.

    The value is None where inference chose nothing for that version.
    """
    if served is None or (trained := parsed(served.config)) is None:
        return {}
    return _carried_over(config, trained, earlier.inferred_keys(served))


def completed(config: Config, stored: dict[str, Any] | None) -> Config:
    """For a command that does not train: fills the config in from that of a version or a run."""
    kept = _carried_over(config, trained, INFERRED_KEYS) if (trained := parsed(stored)) else {}
    whole = _with_those_that_suit(config, stated(kept))
    return inherited_history.as_trained(whole, trained) if trained else whole


def _with_those_that_suit(config: Config, settings: dict[str, Any]) -> Config:
    """A config that was edited for the next run must still serve the version of the last."""
    with contextlib.suppress(InputError):
        return loading.with_settings(config, settings)
    for key in (key for key in INFERRED_KEYS if key in settings):
        with contextlib.suppress(InputError):
            config = loading.with_settings(config, {key: settings[key]})
    return config


def stated(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def parsed(stored: dict[str, Any] | None) -> Config | None:
    """A version still scores if today's rules refuse its config, say for a password in a path."""
    try:
        return earlier.trained_with(stored) if stored else None
    except pydantic.ValidationError:
        return None


def _outdated(config: Config, trained: Config) -> Collection[str]:
    """The settings of `trained` that do not suit the way in which `config` decides a row."""
    if bool(config.costs) != bool(trained.costs):
        return _FOLLOWING_COSTS
    return ["train.threshold"] if config.train.class_weights else []


def _carried_over(config: Config, trained: Config, keys: Collection[str]) -> dict[str, Any]:
    """The values in `trained` of those `keys` that `config` leaves out, if both are one job."""
    data = config.data
    defining = {"label", "forecast", *({"kind", "task"} & data.model_fields_set)}
    is_same = all(getattr(data, key) == getattr(trained.data, key) for key in defining)
    if not is_same or trained.data.task not in config.tasks():
        return {}
    tree = trained.as_dict()
    open_keys = config.left_out().intersection(keys).difference(_outdated(config, trained))
    kept = {key: _value(tree, key) for key in open_keys}
    if "related" in kept:
        kept["related"] = inherited_history.related(config, trained)
        if kept["related"] is None:
            del kept["related"]
    if kept.get("features") and (made := trained.made_columns):
        kept["features"] = {
            n: each for n, each in kept["features"].items() if n not in made
        } or None
    if config.model.name not in (None, trained.model.name):
        kept = {key: value for key, value in kept.items() if not key.startswith("model.")}

    # A column loses its inferred role if the user has since given it another.
    types = raw_columns(trained.features)
    known = [*types, *filter(None, [trained.data.key, trained.data.split_by])]

    def stored_names(*columns: str | None) -> set[str]:
        """The user may spell a column in another case than the file does."""
        return {name for c in columns if c for name in names.match([c], known).values()}

    if kept.get("data.key") in stored_names(
        *data.ignore, data.weight, *raw_columns(config.features)
    ):
        kept["data.key"] = None
    if kept.get("data.split_by") in stored_names(*data.ignore, data.weight):
        del kept["data.split_by"]
    if kept.get("features"):
        groups = stored_names(data.split_by) - stored_names(trained.data.split_by)
        taken = stored_names(*data.ignore, data.key, data.weight)
        taken |= {name for name in groups if types.get(name) != "date"}
        kept["features"] = {n: each for n, each in kept["features"].items() if n not in taken}
        if not kept["features"]:
            del kept["features"]
    return kept


def _value(tree: dict[str, Any], key: str) -> Any:
    section, _, name = key.rpartition(".")
    return (tree.get(section, {}) if section else tree).get(name)
