"""Measures `tidegate serve` on loopback with one-row census requests, beside the bare model.

    tidegate run census --root runs/census
    python benchmarks/serve.py runs/census

With a held run, it also pushes that and rolls back, while 16 clients go on asking:

    tidegate run census --root runs/census --set train.seed=1 --no-push
    python benchmarks/serve.py runs/census --promote 2
"""

import argparse
import asyncio
import json
import re
import subprocess
import time
import urllib.request
from collections.abc import Awaitable, Sequence
from pathlib import Path

import numpy as np
from timing import TIDEGATE, measure

from tidegate.releases.serving import Serving

CLIENTS = 16


class Load:
    """The clients speak HTTP themselves, since they share the server's cores."""

    def __init__(self, port: int, pid: int) -> None:
        self._port, self._pid = port, pid
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/openapi.json") as response:
            ((path, route), *_) = json.load(response)["paths"].items()
        examples = route["post"]["requestBody"]["content"]["application/json"]["examples"]
        self.body = json.dumps(examples["By row"]["value"]).encode()
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(self.body)}"
        self._request = f"{head}\r\n\r\n".encode() + self.body

    async def during(self, title: str, clients: int, work: Awaitable[object]) -> None:
        """A dropped connection ends the benchmark."""
        task, start = asyncio.ensure_future(work), time.perf_counter()
        each = await asyncio.gather(*(self._client(task) for _ in range(clients)))
        seconds, failed, answers = zip(*(one for client in each for one in client), strict=True)
        await task
        status = Path(f"/proc/{self._pid}/status").read_text()
        megabytes = int(status.partition("VmRSS:")[2].split()[0]) // 1024
        row(title, seconds, time.perf_counter() - start, sum(failed), len(set(answers)), megabytes)

    async def _client(self, task: asyncio.Future[object]) -> list[tuple[float, bool, bytes]]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        results = []
        while not task.done():
            start = time.perf_counter()
            writer.write(self._request)
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            results.append((time.perf_counter() - start, head.split()[1] != b"200", answer))
        writer.close()
        return results


def row(title: str, seconds: Sequence[float], total: float, *more: object) -> None:
    median, slow = 1000 * np.quantile(seconds, [0.5, 0.99])
    figures = f"{len(seconds):,}", f"{len(seconds) / total:,.0f}", f"{median:.1f}", f"{slow:.1f}"
    print("|", " | ".join(map(str, [title, *figures, *more])), "|", flush=True)


def bare(serving: Serving, body: bytes) -> None:
    from tidegate.scoring import Scorer

    model, (example,) = (
        Scorer(serving.path(max(serving.versions()))),
        json.loads(body)["instances"],
    )
    inputs = {
        name: np.array([value], object if isinstance(value, str) else np.float32)
        for name, value in example.items()
    }
    seconds = []
    for _ in range(1001):
        start = time.perf_counter()
        model.run("serving_default", inputs)
        seconds.append(time.perf_counter() - start)
    row("The bare model, in Python", seconds[1:], sum(seconds[1:]), "", "", "")


async def phases(load: Load, root: str, held: int | None, seconds: float) -> None:
    async def change(*command: object) -> None:
        await asyncio.to_thread(measure, TIDEGATE, *command, "--root", root)
        await asyncio.sleep(seconds)

    await load.during("1 client", 1, asyncio.sleep(seconds))
    await load.during(f"{CLIENTS} clients", CLIENTS, asyncio.sleep(seconds))
    if held:
        push = change("promote", "census", held, "--set", "train.seed=1")
        await load.during("Through a push", CLIENTS, push)
        await load.during("Through a rollback", CLIENTS, change("rollback", "census"))
        await load.during("Afterwards", CLIENTS, asyncio.sleep(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", help="a run root with a census model in service")
    parser.add_argument("--promote", type=int, metavar="RUN", help="a held run of that root")
    parser.add_argument("--seconds", type=float, default=5, help="of each steady phase")
    arguments = parser.parse_args()

    print("| | Requests | A second | Median ms | 99th ms | Failed | Distinct answers | MB |")
    print("|---" + "|---:" * 7 + "|")
    command = [TIDEGATE, "serve", "census", "--root", arguments.root, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            ports = (re.search(r":(\d+)/docs", line) for line in server.stdout or ())
            load = Load(int(next(filter(None, ports))[1]), server.pid)
            asyncio.run(phases(load, arguments.root, arguments.promote, arguments.seconds))
        finally:
            server.terminate()
    bare(Serving(f"{arguments.root}/serving"), load.body)


if __name__ == "__main__":
    main()
