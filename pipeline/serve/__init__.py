"""`tidegate serve`: the version in service, behind TensorFlow Serving's REST routes."""

import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import uvicorn

from tidegate.errors import InputError
from tidegate.releases.serving import Serving
from tidegate.threads import CORES

# More would only queue inside TensorFlow, each holding a decoded request.
_WORKERS = max(2, min(CORES, 8))
# Longer than clients and proxies keep an idle connection, so none is closed under a request.
_KEEP_ALIVE_SECONDS, _SHUTDOWN_SECONDS = 120, 30


def listen(host: str, port: int) -> socket.socket:
    """Call it before the model is loaded, so that a port in use is refused at once."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error}.\nChoose another --host or --port."
        ) from None
    # Or an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    name: str,
    serving: Serving,
    number: int,
    listener: socket.socket,
    max_bytes: int,
    log: Callable[[str], None],
) -> None:
    """Starts with version `number`. After a signal, it finishes the requests that it has."""
    from tidegate.pipeline.serve import routes, version

    watcher = version.VersionWatcher(serving, number, log)
    host, port = listener.getsockname()[:2]
    origin = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    log(
        f"Version {number} is in service. Ctrl-C stops the server.\n"
        f"  predict  {origin}/v1/models/{name}:predict\n"
        f"  try it   {origin}/docs"
    )
    with ThreadPoolExecutor(_WORKERS) as workers, watcher.watching():
        config = uvicorn.Config(
            routes.application(name, watcher, workers, max_bytes),
            http=routes.Protocol,
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        uvicorn.Server(config).run([listener])
