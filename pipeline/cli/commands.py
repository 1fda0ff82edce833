"""The `tidegate` command: each command's flags, and what it prints.

The work is done in pipeline/commands.py. Heavy imports wait, so that light commands stay quick.
"""

import contextlib
import ipaddress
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

from tidegate import defaults, files
from tidegate.config import Config, loading
from tidegate.pipeline import commands, overrides, process, summaries
from tidegate.pipeline.cli import cluster_commands, exits
from tidegate.pipeline.cli.options import (
    At,
    ConfigName,
    Input,
    Json,
    Query,
    RootPath,
    Sets,
    Sheet,
    SkipComparison,
    Verbose,
    Version,
    open_root,
    with_settings,
)
from tidegate.pipeline.display import Terminal
from tidegate.pipeline.result import MonitorResult, Outputs, Result
from tidegate.pipeline.root import Root, versions
from tidegate.pipeline.runner import workers
from tidegate.records.metrics import default_metric
from tidegate.version import VERSION

_NOT_RECORDED = re.compile(r"^kubeflow|=(null)?$")

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(cluster_commands.app)


def main() -> None:
    process.collect_garbage_rarely()
    exits.run_and_exit(app, as_json="--json" in sys.argv)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tidegate {VERSION}")
        raise typer.Exit


@app.callback()
def _tidegate(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """From a table, events or images to a model or a forecast that is safe to serve."""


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
    entity: Annotated[
        list[str] | None, Option(metavar="COL", help="A column that says whom a row is about.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="When a row's prediction is made, or an event was.")
    ] = None,
    horizon: Annotated[
        str | None, Option(metavar="28d", help="How long after that time the label is known.")
    ] = None,
    outcome: Annotated[
        str | None,
        Option(
            "--predict",
            metavar="OUTCOME",
            help='Make the rows and labels from DATA\'s events, as in "count() == 0".',
        ),
    ] = None,
    forecast: Annotated[
        int | None, Option(metavar="N", help="Forecast each entity's label so many periods ahead.")
    ] = None,
    related: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]SOURCE", help="A table of events to aggregate, or one to join."),
    ] = None,
) -> None:
    """Write a commented config from the data itself."""
    sets = with_settings(sets, entity=entity or None, time=time, horizon=horizon, predict=outcome)
    sets = with_settings(sets, forecast=forecast)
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
        related=related or (),
        overrides=with_settings(sets, query=query, sheet=sheet, task=task, image=image),
    )
    terminal = Terminal()
    terminal.warn(*warnings)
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
    run_root = open_root("run", config, root, sets)
    terminal = Terminal(stderr=as_json, verbose=verbose)
    work = partial(
        commands.run,
        run_root,
        terminal,
        push=not no_push,
        accept_data_changes=accept_data_changes,
        skip_comparison=skip_comparison,
        accept=tuple(accept or ()),
    )
    if workers.is_non_chief():
        terminal.say("Training beside the chief, which gives the verdict.")
        result = work()
        if as_json:
            exits.output(result.model_dump_json(indent=1))
        return

    def show(result: Result) -> None:
        promote = _promote_command(config, root, sets, run_root.config, result)
        _show_run(terminal, run_root, result, promote)

    exits.end_run(work, show, run_root, as_json)


@app.command()
def runs(
    config: ConfigName, root: RootPath = None, sets: Sets = None, as_json: Json = False
) -> None:
    """List each run's data digest, metrics, verdict and version."""
    run_root = open_root("runs", config, root, sets).existing()
    if as_json:
        exits.output(json.dumps({"runs": commands.runs(run_root)}, indent=1))
    else:
        entries = run_root.entries()
        # A monitor records its config as it was written, with nothing inferred.
        others = (each for each in reversed(entries) if each.command != "monitor")
        trained = (each.config for each in others if each.origin or each.result.metrics)
        job = defaults.completed(run_root.config, next(trained, None))
        first = default_metric(job.data.task)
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
    path = commands.report(open_root("report", config, root, sets), number)
    exits.output(path)
    if show and not files.is_remote(path):
        webbrowser.open(Path(path).as_uri())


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
    version: Version = None,
    strict: Annotated[
        bool, Option("--strict", help="Stop on any broken column, even one that matters little.")
    ] = False,
    accept: Annotated[
        list[str] | None, Option(metavar="COL", help="Score even if this column looks broken.")
    ] = None,
    at: At = None,
) -> None:
    """Score a file or folder with the version in service."""
    run_root = open_root("predict", config, root, with_settings(sets, sheet=sheet), version)
    terminal = Terminal()
    done = commands.predict(
        run_root,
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
        at=at,
    )
    terminal.warn(*done.warnings)
    terminal.say(f"Wrote {done.rows:,} predictions of version {done.version} to {out}.")


@app.command()
def features(
    config: ConfigName,
    source: Input,
    out: Annotated[str, Option(metavar="FILE", help="A .csv or .parquet file to write.")],
    root: RootPath = None,
    sets: Sets = None,
    query: Query = None,
    sheet: Sheet = None,
    version: Version = None,
    at: At = None,
    accept: Annotated[
        list[str] | None, Option(metavar="TABLE", help="Go on even if this table looks stale.")
    ] = None,
) -> None:
    """Write the export's inputs, with their aggregates, for a feature store or a client."""
    run_root = open_root("features", config, root, with_settings(sets, sheet=sheet), version)
    options: dict[str, Any] = {"version": version, "query": query, "at": at, "config_file": config}
    done = commands.features(run_root, source, out, accept=accept or (), **options)
    terminal = Terminal()
    terminal.warn(*done.warnings)
    terminal.say(f"Wrote the inputs of {done.rows:,} rows to {out}.")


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
    version: Version = None,
) -> None:
    """Judge the version in service on new data, with labels or without. It trains nothing."""
    run_root = open_root("monitor", config, root, with_settings(sets, sheet=sheet), version)
    terminal = Terminal(stderr=as_json, verbose=verbose)
    work = partial(commands.monitor, run_root, source, terminal, query=query, version=version)
    show = partial(summaries.show_monitor_result, terminal)
    exits.end_run(work, show, run_root, as_json, MonitorResult)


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
    terminal.warn(*restored.warnings)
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
    run_root = open_root("promote", config, root, sets, number)
    terminal = Terminal(stderr=as_json, verbose=verbose)
    work = partial(commands.promote, run_root, number, terminal, skip_comparison=skip_comparison)
    exits.end_run(work, partial(_show_run, terminal, run_root), run_root, as_json)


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


@app.command("serve")
def serve_over_http(
    config: ConfigName,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8501,
    max_request_mb: Annotated[
        int, Option(min=1, metavar="N", help="Refuse a larger request.")
    ] = 16,
    root: RootPath = None,
    sets: Sets = None,
) -> None:
    """Try the version in service over HTTP, on TensorFlow Serving's REST routes."""
    from tidegate.pipeline.serve import listen, serve

    run_root, terminal = open_root("serve", config, root, sets), Terminal()
    run_root.check_path()
    process.disable_gce_check(run_root.config, run_root.path)
    number = versions.chosen(run_root)
    with listen(host, port) as listener:
        if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            terminal.warn("Whoever can reach this address can use the model: there is no login.")
        with contextlib.suppress(KeyboardInterrupt), process.quietly():
            name, max_bytes = run_root.config.name, max_request_mb << 20
            serve(name, run_root.serving, number, listener, max_bytes, terminal.say)


def _show_run(terminal: Terminal, root: Root, result: Result, promote: str = "") -> None:
    try:
        outputs = root.outputs_of(root.history.entry(result.run))
        summaries.show_result(terminal, result, outputs, promote)
    except Exception:  # The history or a record cannot be read, and the verdict stands.
        summaries.show_result(terminal, result, Outputs(), promote)


def _promote_command(
    config: str, root: str | None, sets: list[str] | None, loaded: Config, result: Result
) -> str:
    options = []
    for setting in sets or ():
        key = setting.partition("=")[0].strip()
        if key.partition(".")[0] == "notify":  # Its URLs are secrets, and `promote` sends none.
            continue
        # It would refuse what it can neither apply nor find in the run's record.
        if not overrides.applies("promote", key) and _NOT_RECORDED.search(setting):
            continue
        if key in ("beam", "beam.args") or (
            "://" in setting and key.partition(".")[0] != "features"
        ):
            options += ["--set", _as_stored(key, loaded)]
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
