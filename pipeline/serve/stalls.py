"""Time limits on a request's way in. Uvicorn has one only between requests."""

import asyncio
import time
from collections.abc import AsyncIterator

from uvicorn.protocols.http.h11_impl import H11Protocol

SECONDS = 20.0
_SLOWEST_BYTES_A_SECOND = 10_000


async def in_time(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Raises asyncio's TimeoutError if the body pauses for `SECONDS`, or only trickles."""
    deadline = time.monotonic() + SECONDS
    while chunk := await asyncio.wait_for(anext(chunks, b""), deadline - time.monotonic()):
        deadline = min(deadline + len(chunk) / _SLOWEST_BYTES_A_SECOND, time.monotonic() + SECONDS)
        yield chunk


class Protocol(H11Protocol):
    """Drops a connection that stalls where no route sees it: in headers, or in a refused body."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(SECONDS, transport.abort)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle is None or self.cycle.response_complete:
            self._timer = self._timer or self.loop.call_later(SECONDS, self.transport.abort)
        elif self._timer:
            self._timer.cancel()
            self._timer = None
