"""The `tidegate` command. Each command imports what it needs, so that the light ones stay quick."""

import json
import re
import shlex
import sys
import webbrowser
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import tidegate
from tidegate import files
from tidegate.config import Config, loading
from tidegate.defaults import kept
from tidegate.errors import InputError
from tidegate.pipeline import commands, overrides, summaries
from tidegate.pipeline.cli import (
    cluster_commands,
    exits,
    monitor_commands,
    release_commands,
    serve_command,
)
from tidegate.pipeline.cli.options import (
    ConfigName,
    Json,
    Query,
    RootPath,
    Sets,
    Sheet,
    SkipComparison,
    Verbose,
    open_root,
    with_settings,
)
from tidegate.pipeline.job import Flags
from tidegate.pipeline.result import Result
from tidegate.pipeline.runner import workers
from tidegate.pipeline.runner.run import result_of
from tidegate.pipeline.terminal import Terminal
from tidegate.targets import TARGETS

_NOT_RECORDED = re.compile(r"^kubeflow|=(null)?$")

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(monitor_commands.app)
app.add_typer(release_commands.app)
app.add_typer(serve_command.app)
app.add_typer(cluster_commands.app)


def main() -> None:
    exits.conclude(app, as_json="--json" in sys.argv)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tidegate {tidegate.__version__}")
        raise typer.Exit


@app.callback()
def _tidegate(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """From a table or a set of images to a model that is safe to serve."""


@app.command()
def init(
    data: Annotated[str, Argument(help="A table or database, a folder of images, or TFRecords.")],
    label: Annotated[str | None, Option(metavar="COL", help="The column to predict.")] = None,
    eval_data: Annotated[
        str | None, Option("--eval", metavar="DATA", help="Data that only the gate sees.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COL", help="A column to leave out.")
    ] = None,
    columns: Annotated[
        str | None, Option(metavar="A,B,…", help="Column names, for a file with no header.")
    ] = None,
    max_bad_rows: Annotated[
        int, Option(min=0, metavar="N", help="How many unreadable rows may be set aside.")
    ] = 0,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write.")] = Path("tidegate.yaml"),
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    split_by: Annotated[
        str | None,
        Option(
            metavar="COL", help="A date, to judge on the latest rows, or a group to keep whole."
        ),
    ] = None,
    sets: Sets = None,
    query: Query = None,
    sheet: Sheet = None,
    task: Annotated[
        str | None,
        Option(metavar="classification|regression", help="By default, what the label shows."),
    ] = None,
    image: Annotated[
        str | None, Option(metavar="COL", help="The table's column of image files.")
    ] = None,
) -> None:
    """Write a commented config from the data itself."""
    warnings = commands.init(
        data,
        out,
        force=force,
        label=label,
        eval_source=eval_data,
        ignore=ignore or (),
        columns=[name.strip() for name in columns.split(",")] if columns else None,
        max_bad_rows=max_bad_rows,
        split_by=split_by,
        overrides=with_settings(sets, query=query, sheet=sheet, task=task, image=image),
    )
    terminal = Terminal()
    for warning in warnings:
        terminal.warn(warning)
    terminal.say(f"Wrote {out}. Read it, then: {shlex.join(['tidegate', 'run', str(out)])}")


@app.command()
def check(
    config: ConfigName, root: RootPath = None, sets: Sets = None, as_json: Json = False
) -> None:
    """Read the data as a run would, and say what is in it."""
    found = commands.check(loading.load(config, sets or ()))
    if as_json:
        exits.output(found.model_dump_json(indent=1))
    else:
        summaries.show_survey(Terminal(), found)


@app.command()
def run(
    config: ConfigName,
    root: RootPath = None,
    sets: Sets = None,
    as_json: Json = False,
    verbose: Verbose = False,
    no_push: Annotated[
        bool, Option("--no-push", help="Give the verdict and the report, and hold the model.")
    ] = False,
    accept_data_changes: Annotated[
        bool,
        Option(
            "--accept-data-changes",
            help="Accept changes in the data, except inverted labels and leaks.",
        ),
    ] = False,
    skip_comparison: SkipComparison = False,
    accept: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Accept this column's change, even inverted labels or a leak."),
    ] = None,
) -> None:
    """Check the data, train, compare with the version in service, and push if it passes."""
    place = open_root("run", config, root, sets)
    terminal = Terminal(stderr=as_json, verbose=verbose)
    flags = Flags(not no_push, accept_data_changes, skip_comparison, tuple(accept or ()))
    work = partial(commands.run, place, flags, terminal)
    if workers.is_assistant():
        terminal.say("Training beside the chief, which gives the verdict.")
        result = work()
        if as_json:
            exits.output(result.model_dump_json(indent=1))
        return
    promote = partial(_promote_command, config, root, sets, place.config)
    exits.end_run(work, place, terminal, as_json, promote)


@app.command()
def runs(
    config: ConfigName, root: RootPath = None, sets: Sets = None, as_json: Json = False
) -> None:
    """List each run's data digest, metrics, verdict and version."""
    place = open_root("runs", config, root, sets).used()
    if as_json:
        exits.output(json.dumps({"runs": commands.runs(place)}, indent=1))
    else:
        entries = place.entries()
        trained = (each.config for each in reversed(entries) if each.origin or each.result.metrics)
        job = kept.completed(place.config, next(trained, None))
        first = TARGETS[job.data.task].default_metric
        summaries.show_history(Terminal(), entries, job.gate.metric, first)


@app.command()
def report(
    config: ConfigName,
    number: Annotated[
        int | None, Argument(metavar="[RUN]", help="By default the newest that has one.")
    ] = None,
    show: Annotated[bool, Option("--open", help="Open it in a browser.")] = False,
    root: RootPath = None,
    sets: Sets = None,
) -> None:
    """Print the path of a run's HTML report, or open it."""
    place = open_root("report", config, root, sets).used()
    entries = [entry for entry in place.entries() if number in (None, entry.number)]
    path = next(filter(None, (result_of(place, entry).report for entry in entries[::-1])), None)
    if path is None:
        raise InputError("There is no such report. `tidegate runs` lists the runs.")
    exits.output(path)
    if show and not files.is_remote(path):
        webbrowser.open(Path(path).as_uri())


def _promote_command(
    config: str, root: str | None, sets: list[str] | None, settled: Config, result: Result
) -> str:
    options = []
    for setting in sets or ():
        key = setting.partition("=")[0].strip()
        if key.partition(".")[0] == "notify":  # Its URLs are secrets, and `promote` sends none.
            continue
        # It would refuse what it can neither apply nor find in the run's record.
        if not overrides.honours("promote", key) and _NOT_RECORDED.search(setting):
            continue
        if key in ("beam", "beam.args") or (
            "://" in setting and key.partition(".")[0] != "features"
        ):
            options += ["--set", _as_stored(key, settled)]
        else:
            options += ["--set", setting]
    options += ["--root", root] if root else []
    return shlex.join(["tidegate", "promote", config, str(result.run), *options])


def _as_stored(key: str, config: Config) -> str:
    """The `--set`, with variables in the place of its secrets."""
    value: Any = config.portable().as_dict()
    for name in (names := key.split(".")[:2]):
        value = (value or {}).get(name)
    return f"{'.'.join(names)}={value if isinstance(value, str) else json.dumps(value)}"
