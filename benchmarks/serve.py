"""Measures `tidegate serve` on loopback, with one-row requests to `auto` on census.

    tidegate run census --root runs/auto --set model.name=auto
    python benchmarks/serve.py runs/auto

`--beside CHECKOUT ROOT` measures another checkout in turn, on a root that it has trained:

    git worktree add ../before COMMIT
    PYTHONPATH=../before/src tidegate run census --root runs/before --set model.name=auto
    python benchmarks/serve.py runs/auto --beside ../before runs/before

`--promote RUN` also pushes a held run and rolls back, while 16 clients go on asking:

    tidegate run census --root runs/auto --set model.name=auto --set train.seed=1 --no-push
    python benchmarks/serve.py runs/auto --promote 2
"""

import argparse
import asyncio
import contextlib
import gzip
import itertools
import json
import os
import re
import subprocess
import time
from collections.abc import Awaitable, Iterator
from importlib import resources
from pathlib import Path

import numpy as np
import psutil
from timing import TIDEGATE, measure

from tidegate.config import loading

CLIENTS = 16
_DISTINCT_REQUESTS = 1000


def requests() -> list[bytes]:
    """One for each of the first rows of the eval file."""
    config = loading.load("census")
    packed = resources.files("tidegate.data").joinpath("census/adult.test.gz").read_bytes()
    lines = (line for line in gzip.decompress(packed).decode().splitlines() if "," in line)
    made = []
    for line in itertools.islice(lines, _DISTINCT_REQUESTS):
        cells = dict(zip(config.data.columns or (), line.split(", "), strict=True))
        row = {
            name: float(cells[name]) if feature.type == "number" else cells[name]
            for name, feature in config.features.items()
        }
        body = json.dumps({"instances": [row]})
        head = "POST /v1/models/census:predict HTTP/1.1\r\nHost: localhost\r\n"
        made.append(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
    return made


class Load:
    """The clients speak HTTP themselves, since they share the server's cores."""

    def __init__(self, port: int, pid: int) -> None:
        self._port, self._server = port, psutil.Process(pid)
        self._requests = itertools.cycle(requests())

    async def during(self, title: str, clients: int, work: Awaitable[object]) -> float:
        """The server's CPU seconds for a request. A dropped connection ends the benchmark."""
        task, start, used = asyncio.ensure_future(work), time.perf_counter(), self._cpu_seconds()
        each = await asyncio.gather(*(self._client(task) for _ in range(clients)))
        seconds, failed = zip(*(one for client in each for one in client), strict=True)
        await task
        cpu = (self._cpu_seconds() - used) / len(seconds)
        rate = len(seconds) / (time.perf_counter() - start)
        median, slow = 1000 * np.quantile(seconds, [0.5, 0.99])
        print(
            f"| {title} | {1000 * cpu:.2f} | {rate:,.0f} | {median:.1f} | {slow:.1f} "
            f"| {sum(failed)} of {len(seconds):,} | {self._server.memory_info().rss >> 20} |",
            flush=True,
        )
        return cpu

    def _cpu_seconds(self) -> float:
        return sum(self._server.cpu_times()[:2])

    async def _client(self, task: asyncio.Future[object]) -> list[tuple[float, bool]]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        results = []
        while not task.done():
            start = time.perf_counter()
            writer.write(next(self._requests))
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            results.append((time.perf_counter() - start, head.split()[1] != b"200"))
        writer.close()
        return results


@contextlib.contextmanager
def server(root: str, checkout: str | None = None) -> Iterator[Load]:
    command = [TIDEGATE, "serve", "census", "--root", root, "--port", "0"]
    code = {"PYTHONPATH": str(Path(checkout, "src").resolve(strict=True))} if checkout else {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | code) as run:
        try:
            ports = (re.search(r":(\d+)/docs", line) for line in run.stdout or ())
            yield Load(int(next(filter(None, ports))[1]), run.pid)
        finally:
            run.terminate()


async def steady(load: Load, title: str, seconds: float) -> list[float]:
    return [
        await load.during(f"{title}{who}", clients, asyncio.sleep(seconds))
        for who, clients in (("1 client", 1), (f"{CLIENTS} clients", CLIENTS))
    ]


async def changing(load: Load, root: str, held: int, seconds: float) -> None:
    async def change(*command: object) -> None:
        await asyncio.to_thread(measure, TIDEGATE, *command, "--root", root)
        await asyncio.sleep(seconds)

    push = change("promote", "census", held, "--set", "model.name=auto", "--set", "train.seed=1")
    await load.during("Through a push", CLIENTS, push)
    await load.during("Through a rollback", CLIENTS, change("rollback", "census"))
    await load.during("Afterwards", CLIENTS, asyncio.sleep(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", help="a run root with a census model in service")
    parser.add_argument("--beside", nargs=2, metavar=("CHECKOUT", "ROOT"))
    parser.add_argument("--promote", type=int, metavar="RUN", help="a held run of the root")
    parser.add_argument("--seconds", type=float, default=5, help="of each steady phase")
    arguments = parser.parse_args()

    print("| | CPU ms a request | A second | Median ms | 99th percentile ms | Failed | MB |")
    print("|---" + "|--:" * 6 + "|")
    with server(arguments.root) as load:
        ours = asyncio.run(steady(load, "", arguments.seconds))
        if arguments.promote:
            asyncio.run(changing(load, arguments.root, arguments.promote, arguments.seconds))
    if arguments.beside:
        checkout, root = arguments.beside
        with server(root, checkout) as load:
            theirs = asyncio.run(steady(load, f"{Path(checkout).name}, ", arguments.seconds))
        one, many = np.divide(ours, theirs)
        print(f"\nOf that checkout's CPU: {one:.0%} with 1 client, and {many:.0%} with {CLIENTS}.")


if __name__ == "__main__":
    main()
