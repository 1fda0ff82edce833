"""The commands that change what is in service, or what is kept, without training."""

from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from tidegate.pipeline import commands
from tidegate.pipeline.cli import exits
from tidegate.pipeline.cli.options import (
    ConfigName,
    Json,
    RootPath,
    Sets,
    SkipComparison,
    Verbose,
    open_root,
)
from tidegate.pipeline.job import Flags
from tidegate.pipeline.root import versions
from tidegate.pipeline.terminal import Terminal

app = typer.Typer()


@app.command()
def rollback(
    config: ConfigName,
    to: Annotated[
        int | None, Option(metavar="VERSION", help="By default the model before this one.")
    ] = None,
    root: RootPath = None,
    sets: Sets = None,
) -> None:
    """Put an earlier model back in service, as a new highest version."""
    restored = commands.rollback(open_root("rollback", config, root, sets), to)
    terminal = Terminal()
    for warning in restored.warnings:
        terminal.warn(warning)
    terminal.say(f"Version {restored.version} is in service: a copy of {restored.copy_of}.")


@app.command()
def promote(
    config: ConfigName,
    number: Annotated[int, Argument(metavar="RUN", help="The run whose model is held.")],
    root: RootPath = None,
    sets: Sets = None,
    as_json: Json = False,
    verbose: Verbose = False,
    skip_comparison: SkipComparison = False,
) -> None:
    """Release a held model, if it still passes against what is in service now."""
    place = open_root("promote", config, root, sets, number)
    terminal = Terminal(stderr=as_json, verbose=verbose)
    flags = Flags(skip_comparison=skip_comparison)
    work = partial(commands.promote, place, number, flags, terminal)
    exits.end_run(work, place, terminal, as_json)


@app.command()
def clean(
    config: ConfigName,
    keep_versions: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Also delete served versions but the newest N."),
    ] = None,
    root: RootPath = None,
    sets: Sets = None,
) -> None:
    """Free old artifacts, but never what is in service, held, or kept for rollback."""
    freed = versions.clean(open_root("clean", config, root, sets), keep_versions)
    deleted = f" and versions {', '.join(map(str, freed.versions))}" if freed.versions else ""
    Terminal().say(f"Freed {freed.size / 1e6:,.1f} MB: {freed.folders} artifacts{deleted}.")
