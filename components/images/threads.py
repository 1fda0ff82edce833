"""Decoding on every core. Pillow and hashlib release the interpreter lock while they work."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = min(os.cpu_count() or 1, 8)
# Below this, an image is decoded sooner than it is handed to another thread.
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
