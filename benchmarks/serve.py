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
from typing import NamedTuple

import numpy as np
import psutil
from timing import TIDEGATE, measure

from tidegate.config import loading
from tidegate.wording import count

CLIENTS = 16
_DISTINCT_REQUESTS, _TURNS = 1000, 10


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


class Phase(NamedTuple):
    answers: list[tuple[float, bool]]
    """How long each took, and whether it was an error."""
    seconds: float
    cpu_seconds: float
    """The server's."""
    megabytes: int


def row(title: str, *phases: Phase) -> float:
    """Prints it, and returns the CPU seconds of a request."""
    seconds, failed = zip(*(one for phase in phases for one in phase.answers), strict=True)
    cpu = sum(phase.cpu_seconds for phase in phases) / len(seconds)
    rate = len(seconds) / sum(phase.seconds for phase in phases)
    median, slow = 1000 * np.quantile(seconds, [0.5, 0.99])
    print(
        f"| {title} | {1000 * cpu:.2f} | {rate:,.0f} | {median:.1f} | {slow:.1f} "
        f"| {sum(failed)} of {len(seconds):,} | {phases[-1].megabytes} |",
        flush=True,
    )
    return cpu


class Load:
    """The clients speak HTTP themselves, since they share the server's cores."""

    def __init__(self, port: int, pid: int) -> None:
        self._port, self._server = port, psutil.Process(pid)
        self._requests = itertools.cycle(requests())

    async def during(self, clients: int, work: Awaitable[object]) -> Phase:
        """A dropped connection ends the benchmark."""
        task, start, used = asyncio.ensure_future(work), time.perf_counter(), self._cpu_seconds()
        each = await asyncio.gather(*(self._client(task) for _ in range(clients)))
        await task
        seconds, cpu_seconds = time.perf_counter() - start, self._cpu_seconds() - used
        answers = [one for client in each for one in client]
        return Phase(answers, seconds, cpu_seconds, self._server.memory_info().rss >> 20)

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


async def steady(load: Load, other: Load | None, clients: int, seconds: float) -> None:
    """The servers take short turns, so that a change in the machine's speed falls on both."""
    phases: dict[Load, list[Phase]] = {each: [] for each in (load, other) if each}
    for each in [*phases] * _TURNS:
        phases[each].append(await each.during(clients, asyncio.sleep(seconds / _TURNS)))
    ours = row(count(clients, "client"), *phases[load])
    if other:
        theirs = row("The other checkout", *phases[other])
        print(f"| Share of its CPU | {ours / theirs:.0%} |")


async def changing(load: Load, root: str, held: int, seconds: float) -> None:
    async def change(*command: object) -> None:
        await asyncio.to_thread(measure, TIDEGATE, *command, "--root", root)
        await asyncio.sleep(seconds)

    push = change("promote", "census", held, "--set", "model.name=auto", "--set", "train.seed=1")
    row("Through a push", await load.during(CLIENTS, push))
    row("Through a rollback", await load.during(CLIENTS, change("rollback", "census")))
    row("Afterwards", await load.during(CLIENTS, asyncio.sleep(seconds)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", help="a run root with a census model in service")
    parser.add_argument("--beside", nargs=2, metavar=("CHECKOUT", "ROOT"))
    parser.add_argument("--promote", type=int, metavar="RUN", help="a held run of the root")
    parser.add_argument("--seconds", type=float, default=5, help="of each steady phase")
    arguments = parser.parse_args()

    print("| | CPU ms a request | A second | Median ms | 99th percentile ms | Failed | MB |")
    print("|---" + "|--:" * 6 + "|")
    other = server(*arguments.beside[::-1]) if arguments.beside else contextlib.nullcontext()
    with server(arguments.root) as load, other as beside:
        for clients in (1, CLIENTS):
            asyncio.run(steady(load, beside, clients, arguments.seconds))
        if arguments.promote:
            asyncio.run(changing(load, arguments.root, arguments.promote, arguments.seconds))


if __name__ == "__main__":
    main()
