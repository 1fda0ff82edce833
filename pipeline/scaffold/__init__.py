"""`tidegate init`: writes down the defaults of a user's data, each with its reason."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tidegate import files
from tidegate.components.tables import databases, names
from tidegate.components.tables.splitting import identity
from tidegate.config import Config, database_urls, loading
from tidegate.errors import InputError, did_you_mean
from tidegate.pipeline import defaults
from tidegate.pipeline.defaults import table_label
from tidegate.pipeline.scaffold import writing
from tidegate.wording import quote


@dataclass(frozen=True)
class Draft:
    text: str
    warnings: tuple[str, ...]


def draft(
    source: str,
    *,
    label: str | None = None,
    eval_source: str | None = None,
    ignore: Sequence[str] = (),
    columns: Sequence[str] | None = None,
    out: Path,
    max_bad_rows: int = 0,
    split_by: str | None = None,
    overrides: Sequence[str] = (),
) -> Draft:
    """Paths in the text are relative to the folder of `out`."""
    flags: dict[str, Any] = {
        "train": source,
        "eval": eval_source,
        "label": label,
        "columns": columns,
    }
    flags |= {"ignore": ignore, "split_by": split_by, "max_bad_rows": max_bad_rows}
    edits = [each for each in overrides if each.strip().startswith("features.")]
    given = _given(flags, [each for each in overrides if each not in edits])
    found = defaults.with_kind(given)
    asked = found.config.data
    with databases.fetched_for_now(asked) as readable:
        found.config = found.config.model_copy(update={"data": readable})
        if readable.kind == "table" or readable.image:
            found.config = _as_the_file_spells(found.config)
            if readable.label is None:  # A run never guesses what to predict.
                found.open.add("data.label")
        found.feature_edits = edits
        with _no_config_yet():
            defaults.infer(found)
    assert found.survey
    return Draft(writing.config_text(found, asked, out), (*found.warnings, *found.survey.warnings))


def _given(flags: dict[str, Any], overrides: Sequence[str]) -> Config:
    data = {key: value for key, value in flags.items() if value}
    config = loading.from_tree({"name": writing.UNNAMED, "data": data}, overrides)
    # Files keep the names that the user gave them, for the sake of messages.
    overridden = {each.partition("=")[0].strip() for each in overrides}
    kept = {
        key: path
        for key in ("train", "eval")
        if (path := flags[key]) and f"data.{key}" not in overridden
        if not files.is_remote(path) and not database_urls.is_database(path)
    }
    return config.model_copy(update={"data": config.data.model_copy(update=kept)})


def _as_the_file_spells(config: Config) -> Config:
    """With the sheet too, so that one put before it later changes nothing."""
    data = config.data
    with _no_config_yet():
        layout = identity.layouts(data, data.sources)[0]
    named = [("--split-by", data.split_by), *(("--ignore", name) for name in data.ignore)]
    for flag, name in named:
        if name and not names.match([name], layout.names):
            hint = did_you_mean(name, layout.names)
            raise InputError(f"{flag}: {layout.path} has no column {quote(name)}.{hint}")
    data = table_label.as_spelt(data, layout.names)
    sheet = {"sheet": layout.sheet} if layout.sheet else {}
    return config.model_copy(update={"data": data.model_copy(update=sheet)})


@contextlib.contextmanager
def _no_config_yet() -> Iterator[None]:
    """The reader's errors name settings, which the user of `init` has nowhere to write."""
    try:
        yield
    except InputError as error:
        flags = "--set KEY=VALUE, or --label, --columns or --max-bad-rows"
        raise InputError(f"{error}\nGive init a setting with {flags}.") from None
