"""`tidegate init`: writes down the defaults of a user's data, each with its reason."""

import contextlib
import glob
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tidegate import defaults, files, names
from tidegate.config import Config, database_urls, loading
from tidegate.config.related import named_source, table_name
from tidegate.dataset import row_ids, split_plan
from tidegate.defaults import related_tables, table_label
from tidegate.defaults.inference import Inference
from tidegate.errors import InputError, did_you_mean
from tidegate.sources.databases import by_setting
from tidegate.sources.related import fetched_for_now
from tidegate.wording import quote

UNNAMED = "init"
"""Such a config takes the name of its file."""
_DEFAULT_NAME = "tidegate"
_NO_SUBJECT = ("data", "dataset", "train", "training", "table", "input")
_FIRST = ("kind", "train", "eval", "columns", "image", "image_path", "label", "task", "name")
_OF_A_FORECAST = {
    "data": "The newest periods are held out, for a rolling backtest.",
    "features": "These are read for the period that is forecast, so they must be known ahead.",
}
_OF_RELATED = {
    "aggregates": "each over its windows: a length of time, a number of events, or all",
    "features": "how aggregates read these columns",
}


@dataclass(frozen=True)
class Draft:
    text: str
    warnings: tuple[str, ...]


def draft_config(
    source: str,
    *,
    label: str | None = None,
    eval_source: str | None = None,
    ignore: Sequence[str] = (),
    columns: Sequence[str] | None = None,
    out: Path,
    max_bad_rows: int = 0,
    split_by: str | None = None,
    related: Sequence[str] = (),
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
    given = _given(flags, [each for each in overrides if each not in edits], related)
    found = defaults.with_kind(given)
    asked = found.config
    with fetched_for_now(asked) as found.config:
        readable = found.config.data
        if not readable.has_images or readable.image:
            found.config = _as_the_file_spells(found.config)
            if readable.label is None:  # A run never guesses what to predict.
                found.open.add("data.label")
        found.feature_edits = edits
        with _no_config_yet():
            _recognise_related(found)
            defaults.infer(found)
            if not (readable.has_images or readable.time):
                from tidegate.defaults import unnamed_series

                unnamed_series.refuse(found)
    assert found.survey
    # Each run gives the dates of its own splits.
    of_data = (each for each in found.survey.warnings if not each.startswith(split_plan.DATE_CUT))
    warnings = map(by_setting, (*found.warnings, *of_data))
    return Draft(_config_text(found, asked, out), tuple(warnings))


def _given(flags: dict[str, Any], overrides: Sequence[str], related: Sequence[str]) -> Config:
    data = {key: value for key, value in flags.items() if value}
    tables: dict[str, Any] = {}
    for each in related:
        name, source = named_source(each)
        tables[name or table_name(source, tables, "related")] = {"source": source}
    tree = {"name": UNNAMED, "data": data} | ({"related": tables} if tables else {})
    try:
        config = loading.from_tree(tree, overrides)
    except InputError as error:  # The setting may as well have come from a flag of its own.
        raise InputError(str(error).removeprefix("--set: ")) from None
    # Files keep the names that the user gave them, for the sake of messages.
    overridden = {each.partition("=")[0].strip() for each in overrides}
    kept = {
        key: path
        for key in ("train", "eval")
        if (path := flags[key]) and f"data.{key}" not in overridden
        if not files.is_remote(path) and not database_urls.is_database(path)
    }
    return config.model_copy(update={"data": config.data.model_copy(update=kept)})


def _recognise_related(found: Inference) -> None:
    """In a config, a table without a `time` is joined. Here it is one that has yet to be seen."""
    data = found.config.data
    for name, table in found.config.related.items():
        if table.source and not table.is_settled:
            header = data.entity if data.predict else row_ids.layouts(data, data.sources)[0].names
            settings, warnings = related_tables.recognise(name, table, data, header)
            found.config = loading.with_settings(found.config, {"related": {name: settings}})
            found.warnings += warnings


def _as_the_file_spells(config: Config) -> Config:
    """With the sheet too, so that one put before it later changes nothing."""
    data = config.data
    with _no_config_yet():
        layout = row_ids.layouts(data, data.sources)[0]
    named = [("--time", data.time), ("--split-by", data.split_by)]
    named += [("--ignore", name) for name in data.ignore]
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
        flags = "--label, --columns, --max-bad-rows or --set KEY=VALUE"
        raise InputError(f"{error}\nGive init a setting with {flags}.") from None


def _config_text(found: Inference, asked: Config, out: Path) -> str:
    """`asked` names the data as the user did, where `found` may have a database's fetched rows."""
    tree = found.config.portable().as_dict()
    data = asked.data
    for name, table in asked.related.items():
        if table.source:
            tree["related"][name]["source"] = _path_from(out, table.source)
    if data.predict:  # They follow from it.
        tree["data"] = {k: v for k, v in tree["data"].items() if k not in ("label", "task")}
    for key, paths in (("train", data.sources), ("eval", (data.eval,) if data.eval else ())):
        if written := [_path_from(out, path) for path in paths]:
            tree["data"][key] = written if written[1:] else written[0]
    if found.settings.get("data.kind") == "table":
        del tree["data"]["kind"]
    if tree["name"] == UNNAMED:
        del tree["name"]
        tree |= {"name": job} if (job := _job_name(asked, found.config, out)) else {}
    sections = [_section(name, tree[name], found) for name in Config.model_fields if name in tree]
    return f"# {_printable(found.summary)}\n" + "\n".join(
        "".join(f"{line}\n" for line in section) for section in sections
    )


def _job_name(asked: Config, config: Config, out: Path) -> str | None:
    """None for the file's own. A name gives the root, so a job that exists keeps the one it has."""
    if out.exists():
        with contextlib.suppress(yaml.YAMLError, OSError):
            tree = yaml.load(out.read_bytes(), yaml.BaseLoader)
            name = tree.get("name") if isinstance(tree, dict) else None
            return name if isinstance(name, str) else None
        return None
    folders = (Path(), out.parent)
    if out.stem != _DEFAULT_NAME or any((each / "runs" / out.stem).exists() for each in folders):
        return None
    name = table_name(asked.data.sources[0], (), "data")
    name = re.sub(r"([ _-]+w?\d+)+$", "", name)  # Next week's file has another date.
    if name.lower() in _NO_SUBJECT:
        name = config.data.label or ""
    name = re.sub(r"[^\w.-]+|^\W", "_", name)
    is_taken = name in loading.presets() or out.with_name(f"{name}.yaml").exists()
    return None if is_taken else name or None


def _section(section: str, settings: Any, found: Inference) -> Iterator[str]:
    if not settings or not isinstance(settings, dict):
        yield f"{section}: {_yaml_flow(settings)}"
        return
    yield f"{section}:"
    if section == "related":
        yield from _related(settings)
        return
    first = () if section == "features" else [name for name in _FIRST if name in settings]
    for name in dict.fromkeys([*first, *settings]):
        key, value = f"{section}.{name}", settings[name]
        if section == "features" and list(value) == ["type"]:
            value = value["type"]
        if value is not None or key not in found.settings:
            reason = _comment(found.reasons.get(key, ""))
            yield f"  {_yaml_scalar(name)}: {_yaml_flow(value)}{reason}"
    yield from map(_comment, _hints(section, found))


def _related(tables: dict[str, Any]) -> Iterator[str]:
    for name, settings in tables.items():
        own = "" if "source" in settings else "the events of data.train"
        yield f"  {_yaml_scalar(name)}:{_comment(own)}"
        for key, value in sorted(settings.items(), key=lambda each: each[0] != "source"):
            if key not in _OF_RELATED or not value:
                yield f"    {key}: {_yaml_flow(value)}"
                continue
            yield f"    {key}:{_comment(_OF_RELATED[key] * ('time' in settings or bool(own)))}"
            for entry, each in value.items():
                if key == "aggregates":
                    short = [int(window) if window.isdigit() else window for window in each]
                else:
                    short = each["type"] if list(each) == ["type"] else each
                yield f"      {_yaml_scalar(entry)}: {_yaml_flow(short)}"


def _hints(section: str, found: Inference) -> Iterator[str]:
    config = found.config
    if config.data.forecast and section in _OF_A_FORECAST:
        yield _OF_A_FORECAST[section]
    elif section == "data" and not config.data.eval:
        yield f"With no `eval`, {config.data.eval_share:.0%} of the data is held out for the gate."
    aside = {name: why for name, why in found.set_aside.items() if name != config.data.key}
    if section == "features" and aside:
        yield "Set aside:"
        yield from (f"{_yaml_scalar(name)}: {reason}" for name, reason in aside.items())
    if section == "gate" and not (
        config.data.forecast or config.gate.floors or config.gate.min_accuracy
    ):
        yield "With no floor, a model must beat a blind guess."
        is_regression = found.survey and found.survey.spread
        yield "floors: {r2: 0.5, coverage: 0.85}" if is_regression else "min_accuracy: 0.8"


def _comment(text: str) -> str:
    return f"  # {_printable(text)}" if text else ""


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _yaml_scalar(text: str) -> str:
    """YAML that any parser reads back as exactly this text, as a key, a value or in a list."""
    if re.fullmatch(r"[^\W\d][\w./ ()-]*(?<! )|\.\.?/[\w./-]+|\d+[hdw]", text):
        read_back: Any = yaml.safe_load(text)
        if read_back == text:
            return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=1 << 30).strip()


def _yaml_flow(value: Any) -> str:
    """Any setting, on one line."""
    if isinstance(value, dict):
        pairs = (f"{_yaml_scalar(key)}: {_yaml_flow(each)}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_yaml_flow, value))}]"
    return _yaml_scalar(value) if isinstance(value, str) else json.dumps(value)


def _path_from(out: Path, source: str) -> str:
    """Relative where the data lies near the config, so that the two can move together."""
    if files.is_remote(source) or database_urls.is_database(source):
        return database_urls.anchored(source, ".")
    absolute, folder = os.path.abspath(source), os.path.abspath(out.parent)
    relative = os.path.relpath(absolute, folder)
    # The folder's own name would become part of a pattern.
    is_safe = os.path.exists(source) or not glob.has_magic(folder)
    if not is_safe or relative.startswith("../../"):
        return absolute
    return f"./{relative}" if relative.startswith("~") else relative
