"""Refuses an override that a command would ignore, as `predict` would `train.threshold`."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import pydantic

from tidegate.config import Config
from tidegate.errors import InputError
from tidegate.pipeline.root import Root


def _in(section: str, names: str) -> tuple[str, ...]:
    return tuple(f"{section}.{name}" for name in names.split())


# These find the root, or no config is whole without them. A run does not record `beam.args`.
_ALWAYS = ("name", "metadata", "beam.args", *_in("data", "train eval kind label"))
_READING = (
    *_in("data", "sheet columns separator encoding decimal date_order missing image image_path"),
    *_in("features.*", "decimal date_order optional"),
    *_in("related.*", "source query sheet columns separator encoding decimal date_order missing"),
    "related.*.max_silence",
    *_in("drift", "enabled columns"),
)
_APPLIED_BY = {
    "run": ("*",),
    "predict": _READING,
    "features": _READING,
    "monitor": (
        *_READING,
        *_in("data", "label_not_missing label_suffixes max_bad_rows ignore"),
        *_in("drift", "min_rows_share significance min_distance"),
        *_in("gate", "metric min_accuracy max_regression min_examples floors ceilings slices"),
        *("notify", "beam", "train.device"),
    ),
    "promote": ("gate", "steps", "beam", "data.schema"),
    "rollback": ("data.schema",),
    "runs": ("gate.metric", "data.task"),
}
_REFITS_NOTHING = "Give it to `tidegate run`, which releases it without training again."
_ADVICE = {
    "data.key": "Give --key.",
    "data.query": "Give --query.",
    "train.threshold": _REFITS_NOTHING,
    **dict.fromkeys(("costs", *_in("costs", "false_positive false_negative")), _REFITS_NOTHING),
}


def applies(command: str, key: str) -> bool:
    patterns = (*_ALWAYS, *_APPLIED_BY.get(command, ()))
    return any(fnmatchcase(f"{key}.", f"{pattern}.*") for pattern in patterns)


def refuse_ignored(
    command: str, root: Root, keys: Iterable[str], number: int | None = None
) -> None:
    """An override that only repeats what the model was trained with is accepted.

    So a script may give the same ones to every command.
    `number` is the run to promote, or the version to score with.
    """
    for key in keys:
        if applies(command, key):
            continue
        ignored = None
        for trained in _trained_with(command, root, number):
            changes = _changes(key, root.config, trained)
            if not (ignored := [name for name in changes if not applies(command, name)]):
                break
        if ignored:
            advice = _ADVICE.get(key) if command in ("predict", "monitor") else None
            raise InputError(
                f"{command} cannot apply the override of {key}, and the model was not trained "
                f"with this value.\n{advice or 'Leave it out, or give it to `tidegate run`.'}"
            )


def _trained_with(command: str, root: Root, number: int | None) -> Iterator[Config | None]:
    """The config of each model concerned, or None for one that cannot be read."""

    def stored() -> Iterator[Mapping[str, Any] | None]:
        versions = root.serving.versions()
        scores = command in ("predict", "features", "monitor", "serve")
        if command != "promote":
            chosen = [each for each in versions if number in (None, each)]
            for manifest in filter(None, map(root.serving.manifest, chosen[-1 * scores :])):
                yield manifest.config
        if not scores:
            runs = (run for run in root.existing().entries() if run.command == "run")
            yield from (run.config for run in runs if number in (None, run.number))

    for settings in stored():
        config = None
        with contextlib.suppress(pydantic.ValidationError):
            config = Config.model_validate(settings)
        yield config


def _changes(key: str, config: Config, trained: Config | None) -> list[str]:
    """The settings under `key` that are not as they were."""

    def given(config: Config) -> list[str]:
        return [name for name in flat(config.as_dict()) if f"{name}.".startswith(f"{key}.")]

    if trained is None:
        return given(config) or [key]
    now, then = (flat(each.model_dump(mode="json")) for each in (config, trained))
    # An override that gives nothing has removed what was there.
    return [name for name in given(config) or given(trained) if now.get(name) != then.get(name)]


def flat(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The settings by dotted key."""
    found: dict[str, Any] = {}
    for name, value in tree.items():
        is_section = isinstance(value, dict) and value
        found |= flat(value, f"{prefix}{name}.") if is_section else {f"{prefix}{name}": value}
    return found
