"""Work on several cores. Arrow, Pillow, hashlib and TensorFlow release the interpreter lock."""

import collections
import contextlib
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = os.cpu_count() or 1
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
