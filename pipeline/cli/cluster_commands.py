"""The commands that concern a cluster. They import KFP only when they run."""

import re
import tempfile
import time
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from tidegate.config import Config, loading
from tidegate.errors import Exit, InputError, writing_out
from tidegate.pipeline import steps
from tidegate.pipeline.cli import exits
from tidegate.pipeline.cli.options import ConfigName, Sets
from tidegate.pipeline.display import Terminal
from tidegate.pipeline.kubeflow.deployment import Deployment, secret_variables
from tidegate.pipeline.root import overwriting
from tidegate.pipeline.summaries import show_fields

if TYPE_CHECKING:
    from tidegate.pipeline.kubeflow.submission import Server

app = typer.Typer()

Image = Annotated[
    str | None,
    Option(
        "--image",
        metavar="IMAGE",
        help="Built from kubeflow/Dockerfile.",
        show_default="kubeflow.image",
    ),
]
ClusterRoot = Annotated[
    str | None,
    Option(
        "--root",
        metavar="DIR",
        help="The run root, as the steps see it.",
        show_default="runs/<name> on the volume",
    ),
]
Monitored = Annotated[
    str | None,
    Option("--monitor", metavar="INPUT", help="Judge the served model on this, and train nothing."),
]
Query = Annotated[
    str | None, Option("--query", metavar="SQL", help="What to read, if INPUT is a database.")
]


@app.command("compile")
def compile_definition(
    config: ConfigName,
    image: Image = None,
    out: Annotated[str, Option(metavar="FILE", help="Where to write.")] = "pipeline.yaml",
    root: ClusterRoot = None,
    sets: Sets = None,
    monitor: Monitored = None,
    query: Query = None,
) -> None:
    """Write the Kubeflow Pipelines definition."""
    deployment = _deployment(loading.load(config, sets or ()), image, root, monitor, query)
    terminal = Terminal()
    from tidegate.pipeline.kubeflow import definition

    reads = [("CONFIG", config), ("--monitor", monitor), *overwriting.read_by(deployment.config)]
    overwriting.refuse(out, reads)
    definition.check_target(out)
    with writing_out(out):
        definition.write(deployment, out)
    # Only a warning, since whoever starts a run can give it other paths.
    terminal.warn(*deployment.unreachable_paths())
    terminal.say(f"Wrote {out}.")
    _describe(deployment, terminal)


@app.command()
def submit(
    config: ConfigName,
    host: Annotated[str, Option(metavar="URL", help="The Kubeflow Pipelines server.")],
    image: Image = None,
    cron: Annotated[
        str | None, Option(metavar="WHEN", help='Run on a schedule in UTC, such as "0 3 * * 1".')
    ] = None,
    namespace: Annotated[
        str | None, Option(metavar="NAME", help="Your profile, on a server with several users.")
    ] = None,
    wait: Annotated[bool, Option(help="Follow the run, and exit with its verdict.")] = True,
    root: ClusterRoot = None,
    sets: Sets = None,
    monitor: Monitored = None,
    query: Query = None,
) -> None:
    """Run the pipeline on Kubeflow Pipelines, now or on a schedule."""
    deployment = _deployment(loading.load(config, sets or ()), image, root, monitor, query)
    terminal = Terminal()
    if problems := deployment.unreachable_paths():
        raise InputError("\n".join(problems))
    when = None if cron is None else _with_seconds(cron)
    from tidegate.pipeline.kubeflow import definition, submission

    name, account = deployment.name, deployment.config.kubeflow.service_account
    try:
        with tempfile.TemporaryDirectory() as scratch:
            definition.write(deployment, file := f"{scratch}/pipeline.yaml")
            server = submission.Server(host, namespace, experiment=deployment.config.name)
            if when:
                schedule, replaced = server.schedule(file, name, account, when)
                instead = " The earlier schedule is disabled." if replaced else ""
                terminal.say(f"Scheduled: {server.host}/#/recurringrun/details/{schedule}{instead}")
                show_fields(
                    terminal, {"when": f"{cron}, in UTC unless the server is set otherwise"}
                )
            else:
                run = server.start(file, f"{name} {time.strftime('%Y-%m-%d %H:%M')}", account)
                terminal.say(f"Started: {server.host}/#/runs/details/{run}")
        _describe(deployment, terminal)
        if wait and not when:
            raise exits.Ended(_follow(server, run, deployment, terminal))
    except submission.ServerError as error:
        Terminal(stderr=True).say(error, "red")
        raise exits.Ended(Exit.FAULT) from None


def _deployment(
    config: Config, image: str | None, root: str | None, monitor: str | None, query: str | None
) -> Deployment:
    if query and not monitor:
        raise InputError("--query goes with --monitor. Training reads data.query.")
    deployment = Deployment.of(config, image, root)
    return deployment.monitoring(monitor, query) if monitor else deployment


def _follow(server: "Server", run: str, deployment: Deployment, terminal: Terminal) -> Exit:
    def show(node: str, succeeded: bool) -> None:
        terminal.say(f"{'✓' if succeeded else '✗'} {node}")

    nodes = [step.id for step in steps.of(deployment.config, deployment.command)]
    try:
        ending = server.follow(run, show, nodes)
    except (KeyboardInterrupt, InputError) as error:
        # Not exit 2, which a script would take for the run's own verdict.
        terminal.say(f"{error}\nThe run goes on, and is no longer followed here.".strip())
        return Exit.FAULT
    terminal.say(ending.sentence, "bold red" if ending.code else "bold green")
    return ending.code


def _describe(deployment: Deployment, terminal: Terminal) -> None:
    cluster = deployment.config.kubeflow
    gpus = f"{deployment.gpus} (kubeflow.gpus)"
    volume = f"{cluster.volume}, at {cluster.mount}" if cluster.volume else "none"
    lines = {"image": deployment.image, "root": deployment.root, "volume": volume, "GPUs": gpus}
    show_fields(terminal, lines | {"account": cluster.service_account})
    sources = (source for _, source in deployment.sources)
    for variable, (secret, key) in secret_variables(deployment.config, sources).items():
        show_fields(terminal, {"secret": f"{variable}, from the key {key} of {secret}"})


def _with_seconds(cron: str) -> str:
    """KFP's first field is the second, so it would run a crontab's daily line every hour."""
    fields = cron.split()
    if re.fullmatch(r"@(yearly|annually|monthly|weekly|daily|midnight|hourly|every \S+)", cron):
        return cron
    if len(fields) not in (5, 6) or not all(re.fullmatch(r"[\w*?/,-]+", part) for part in fields):
        raise InputError(
            f'--cron "{cron}": give minute, hour, day, month and weekday, such as "0 3 * * 1".'
        )
    return " ".join(["0", *fields][-6:])
