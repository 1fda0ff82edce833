"""How many cores there are to use, and work on several of them.

Arrow, Pillow, hashlib and TensorFlow release the interpreter lock.
"""

import collections
import contextlib
import math
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores(system: Path = Path("/")) -> int:
    """`OMP_NUM_THREADS` if it is set, or else what affinity and cgroups allow this process.

    Not joblib's count: importing joblib starts the threads of NumPy that this is to limit.
    """
    given = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if given.isdecimal() and int(given):
        return int(given)
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min([allowed, *_quotas(system)])


def _quotas(system: Path) -> Iterator[int]:
    """The CPU limit of each cgroup that the process is in, directly or not, rounded up."""
    memberships = _words(system / "proc/self/cgroup")
    for controllers, _, path in (line.partition(":")[2].partition(":") for line in memberships):
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A container may be told its path on the host, and have only the top folder.
        for group in (own := Path(path.lstrip("/")), *own.parents):
            folder = system / "sys/fs/cgroup" / controllers / group
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            match [word for file in files for word in _words(folder / file)]:
                case [quota, period] if quota.isdecimal():
                    yield math.ceil(int(quota) / int(period))


def _words(file: Path) -> list[str]:
    try:
        return file.read_text(errors="replace").split()
    except OSError:
        return []


def environment() -> dict[str, str]:
    """This process's variables, and defaults with which thread pools fit the cores and never spin.

    Each library reads them as it loads. A thread that spins takes the core from one that works.
    """
    # OpenBLAS and Arrow follow OpenMP's count.
    counts = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS")
    waiting = {"OMP_WAIT_POLICY": "passive", "OPENBLAS_THREAD_TIMEOUT": "4"}
    # Otherwise a process's first session sets the size of the pool for all that follow.
    own_pools = {"TF_OVERRIDE_GLOBAL_THREADPOOL": "true"}
    return dict.fromkeys(counts, str(cores())) | waiting | own_pools | dict(os.environ)


CORES = cores()
_THREADS = min(CORES, 8)
# Below this, an item is dealt with sooner than it is handed to another thread.
_SMALL_BYTES = 8 << 10


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], size: Callable[[Item], int]
) -> Iterator[Result]:
    """Like `map`. Unlike `Executor.map`, it holds only a few items at a time."""
    pending: collections.deque[Future[Result]] = collections.deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            if size(item) < _SMALL_BYTES and not pending:
                yield work(item)
                continue
            pending.append(pool.submit(work, item))
            while pending and (pending[0].done() or len(pending) > 2 * _THREADS):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def ahead(items: Generator[Item, None, None]) -> Iterator[Item]:
    """Makes each item while the one before it is in use. An error comes in the item's turn."""
    with contextlib.closing(items), ThreadPoolExecutor(1) as pool:
        following = pool.submit(next, items, None)
        while (item := following.result()) is not None:
            following = pool.submit(next, items, None)
            yield item
