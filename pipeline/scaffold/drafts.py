"""What `init` is asked and what it answers, for every kind of data."""

import glob
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import yaml

from tidegate import files
from tidegate.config import database_urls


@dataclass(frozen=True)
class InitOptions:
    source: str
    out: Path
    label: str | None = None
    eval_source: str | None = None
    ignore: Sequence[str] = ()
    columns: Sequence[str] | None = None
    max_bad_rows: int = 0
    split_by: str | None = None
    overrides: Sequence[str] = ()
    """Each as KEY=VALUE."""


@dataclass(frozen=True)
class Draft:
    text: str
    warnings: tuple[str, ...]


class Scaffold(Protocol):
    """What this package's file for a kind of data has."""

    def recognises(self, source: str) -> bool:
        """Data that no kind recognises goes to the first."""

    def write_draft(self, options: InitOptions) -> Draft: ...


def scalar(text: str) -> str:
    """YAML that any parser reads back as exactly this text, as a key, a value or in a list."""
    if re.fullmatch(r"[^\W\d][\w./ ()-]*(?<! )|\.\.?/[\w./-]+", text):
        read_back: Any = yaml.safe_load(text)
        if read_back == text:
            return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=1 << 30).strip()


def flow(value: Any) -> str:
    """Any setting, on one line."""
    if isinstance(value, dict):
        pairs = (f"{scalar(key)}: {flow(each)}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(flow, value))}]"
    return scalar(value) if isinstance(value, str) else json.dumps(value)


def path_from(out: Path, source: str) -> str:
    """Relative where the data lies near the config, so that the two can move together."""
    if files.is_remote(source) or database_urls.is_database(source):
        return scalar(database_urls.anchored(source, "."))
    absolute, folder = os.path.abspath(source), os.path.abspath(out.parent)
    relative = os.path.relpath(absolute, folder)
    # The folder's own name would become part of a pattern.
    is_safe = os.path.exists(source) or not glob.has_magic(folder)
    if not is_safe or relative.startswith("../../"):
        return scalar(absolute)
    return scalar(f"./{relative}" if relative.startswith("~") else relative)
