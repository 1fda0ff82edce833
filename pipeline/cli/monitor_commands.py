"""The commands that put new data through a released model."""

from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from tidegate.pipeline import commands
from tidegate.pipeline.cli import exits, monitor_summary
from tidegate.pipeline.cli.options import (
    ConfigName,
    Json,
    Query,
    RootPath,
    Sets,
    Sheet,
    Verbose,
    open_root,
    with_settings,
)
from tidegate.pipeline.result import MonitorResult
from tidegate.pipeline.terminal import Terminal

app = typer.Typer()

Input = Annotated[str, Argument(metavar="INPUT", help="A file, folder, glob or database.")]


@app.command()
def predict(
    config: ConfigName,
    source: Input,
    out: Annotated[str, Option(metavar="FILE", help="A .csv or .parquet file to write.")],
    key: Annotated[str | None, Option(metavar="COL", help="The column that names rows.")] = None,
    verbatim: Annotated[
        bool, Option("--verbatim", help="Keep text that a spreadsheet would run as a formula.")
    ] = False,
    root: RootPath = None,
    sets: Sets = None,
    query: Query = None,
    sheet: Sheet = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="A column to carry into the output.")
    ] = None,
    explain: Annotated[
        int, Option(min=0, metavar="N", help="Add the N columns that moved each answer most.")
    ] = 0,
    version: Annotated[
        int | None, Option(min=1, metavar="N", help="By default the version in service.")
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="Stop on any broken column, even one that matters little.")
    ] = False,
    accept: Annotated[
        list[str] | None, Option(metavar="COL", help="Score even if this column looks broken.")
    ] = None,
) -> None:
    """Score a file or folder with the version in service."""
    place = open_root("predict", config, root, with_settings(sets, sheet=sheet), version)
    terminal = Terminal()
    done = commands.predict(
        place,
        source,
        out,
        key=key,
        verbatim=verbatim,
        query=query,
        version=version,
        strict=strict,
        accept=accept or (),
        keep=keep or (),
        explain=explain,
        config_file=config,
    )
    for warning in done.warnings:
        terminal.warn(warning)
    terminal.say(f"Wrote {done.rows:,} predictions of version {done.version} to {out}.")


@app.command()
def monitor(
    config: ConfigName,
    source: Input,
    root: RootPath = None,
    sets: Sets = None,
    as_json: Json = False,
    verbose: Verbose = False,
    query: Query = None,
    sheet: Sheet = None,
) -> None:
    """Judge the version in service on new data, with labels or without. It trains nothing."""
    place = open_root("monitor", config, root, with_settings(sets, sheet=sheet))
    terminal = Terminal(stderr=as_json, verbose=verbose)
    work = partial(commands.monitor, place, source, terminal, query=query)
    show = partial(monitor_summary.show, terminal)
    exits.end_run(work, place, terminal, as_json, show=show, failure=MonitorResult)
