"""The command that answers requests over HTTP."""

import contextlib
import ipaddress
from typing import Annotated

import typer
from typer import Option

from tidegate.pipeline import process
from tidegate.pipeline.cli.options import ConfigName, RootPath, Sets, open_root
from tidegate.pipeline.root import versions
from tidegate.pipeline.runner import preflight
from tidegate.pipeline.terminal import Terminal

app = typer.Typer()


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

    place, terminal = open_root("serve", config, root, sets), Terminal()
    preflight.check_root_path(place)
    process.isolate(place.config, place.path)
    number = versions.chosen(place)
    with listen(host, port) as listener:
        if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            terminal.warn("Whoever can reach this address can use the model: there is no login.")
        with contextlib.suppress(KeyboardInterrupt), process.quietly():
            name, most_bytes = place.config.name, max_request_mb << 20
            serve(name, place.serving, number, listener, most_bytes, terminal.say)
