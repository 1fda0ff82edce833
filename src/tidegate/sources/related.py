"""Fetches the queries of a whole config: those of its data, and those of its related tables."""

import contextlib
import os
from collections.abc import Iterator

from tidegate.config import Config
from tidegate.config.database_urls import is_database
from tidegate.sources import databases


def located(config: Config, folder: str) -> Config:
    """With each database replaced by the file in `folder` that its rows are fetched to."""
    moved = {
        name: config.related[name].model_copy(update={"source": path})
        for name, path in _paths(config, folder).items()
    }
    related = {"related": config.related | moved} if moved else {}
    return config.model_copy(update={"data": databases.located(config.data, folder), **related})


def fetch_related(config: Config, folder: str) -> None:
    for name, path in _paths(config, folder).items():
        table = config.related[name]
        databases.fetch(table.source or "", table.query, f"related.{name}.query", path)


def fetched(config: Config, folder: str) -> Config:
    databases.fetched(config.data, folder)
    fetch_related(config, folder)
    return located(config, folder)


@contextlib.contextmanager
def fetched_for_now(config: Config) -> Iterator[Config]:
    """Fetches into a temporary folder, for a command that has no run root."""
    with databases.temporary_folder() as folder:
        yield fetched(config, folder)


def _paths(config: Config, folder: str) -> dict[str, str]:
    return {
        name: os.path.join(folder, f"related.{name}.query")
        for name, table in config.related.items()
        if is_database(table.source or "")
    }
