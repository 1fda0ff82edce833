"""The commands that change what is in service, or what is kept, without training."""

from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from tidegate.pipeline.cli import exits, process
from tidegate.pipeline.cli.options import (
    ConfigName,
    Json,
    RootPath,
    Sets,
    SkipComparison,
    Verbose,
    open_root,
)
from tidegate.pipeline.cli.terminal import Terminal
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.runner import local, preflight
from tidegate.pipeline.workspace import releases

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
    place, terminal = open_root(config, root, sets), Terminal()
    preflight.check_root_path(place)
    process.isolate(place.config, place.path)
    with exits.quietly():
        restored = releases.rollback(place, to)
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
    place, terminal = open_root(config, root, sets), Terminal(stderr=as_json, verbose=verbose)
    process.isolate(place.config, place.path)
    job = Job(place.config, place, Flags(skip_comparison=skip_comparison))
    exits.end_run(partial(local.promote, job, number, terminal), place, terminal, as_json)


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
    freed = releases.clean(open_root(config, root, sets), keep_versions)
    versions = f" and versions {', '.join(map(str, freed.versions))}" if freed.versions else ""
    Terminal().say(f"Freed {freed.size / 1e6:,.1f} MB: {freed.folders} artifacts{versions}.")
