"""The arguments that several commands share."""

import json
from typing import Annotated

import typer

from tidegate.config import loading
from tidegate.pipeline import commands
from tidegate.pipeline.root import Root

ConfigName = Annotated[
    str,
    typer.Argument(
        metavar="CONFIG",
        help=f"A YAML file, or a preset: {', '.join(loading.presets())}.",
        show_default=False,
    ),
]
Input = Annotated[str, typer.Argument(metavar="INPUT", help="A file, folder, glob or database.")]
RootPath = Annotated[
    str | None,
    typer.Option("--root", metavar="DIR", help="The run root.", show_default="runs/<name>"),
]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting, such as train.epochs=5."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object; progress to stderr.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="Show what TensorFlow and Beam print.")]
SkipComparison = Annotated[
    bool,
    typer.Option(
        "--skip-comparison", help="Judge by the floors alone, not against the version in service."
    ),
]
Query = Annotated[
    str | None, typer.Option("--query", metavar="SQL", help="The rows to read from a database.")
]
Version = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="By default the version in service.")
]
At = Annotated[
    str | None,
    typer.Option(
        metavar="TIME", help="With data.predict: as of this time, and not the end of the last day."
    ),
]
Sheet = Annotated[
    str | None, typer.Option("--sheet", metavar="NAME", help="The sheet to read of a workbook.")
]


def with_settings(sets: list[str] | None, **data: str | int | list[str] | None) -> list[str]:
    """The `--set`s, and one more for each flag that stands for a key of `data`."""
    given = {key: value for key, value in data.items() if value is not None}
    texts = {key: json.dumps(value, ensure_ascii=False) for key, value in given.items()}
    return [*(sets or ()), *(f"data.{key}={text}" for key, text in texts.items())]


def open_root(
    command: str, config: str, root: str | None, sets: list[str] | None, number: int | None = None
) -> Root:
    """`number` is the run or the version that the command is about."""
    keys = (setting.partition("=")[0].strip() for setting in sets or ())
    return commands.open_root(command, loading.load(config, sets or ()), root, keys, number)
