"""The commands that concern a cluster."""

import typer

app = typer.Typer()
