"""`init --set`: the user's settings, written into a draft without losing its comments."""

import itertools
from collections.abc import Sequence
from typing import Any

import yaml

from tidegate.config import loading
from tidegate.pipeline.scaffold.drafts import flow, scalar


def write_into(text: str, overrides: Sequence[str]) -> str:
    """A draft has sections at the margin, and each of their settings on one line."""
    if not overrides:
        return text
    tree = {"name": "init", **yaml.safe_load(text)}
    keys = [loading.override(tree, override) for override in overrides]
    settled = loading.from_tree(tree).portable().as_dict()
    lines = text.removesuffix("\n").split("\n")
    for section, *inner in keys:
        if inner:
            _set(lines, str(section), str(inner[0]), settled.get(str(section), {}))
        else:
            _replace_section(lines, str(section), settled.get(str(section)))
    return "\n".join(lines) + "\n"


def _set(lines: list[str], section: str, name: str, settings: dict[str, Any]) -> None:
    if f"{section}:" not in lines:
        lines += ["", f"{section}:"]
    body = _body(lines, section)
    new = [f"  {scalar(name)}: {flow(settings[name])}"] if name in settings else []
    for number in body:
        if name in (yaml.safe_load(lines[number]) or {}):
            lines[number : number + 1] = new
            return
    # Above the comments that end a section, such as the columns that are set aside.
    written = [number for number in body if not lines[number].lstrip().startswith("#")]
    at = written[-1] + 1 if written else body.start
    lines[at:at] = new


def _replace_section(lines: list[str], section: str, value: Any) -> None:
    if f"{section}:" in lines:
        body = _body(lines, section)
        del lines[body.start - 1 : body.stop]
    if isinstance(value, dict):
        for name in value:
            _set(lines, section, name, value)
    elif value is not None:
        lines += ["", f"{section}: {flow(value)}"]


def _body(lines: list[str], section: str) -> range:
    start = lines.index(f"{section}:") + 1
    indented = itertools.takewhile(lambda line: line.startswith(" "), lines[start:])
    return range(start, start + len(list(indented)))
