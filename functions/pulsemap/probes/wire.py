"""A connection for protocols that talk back and forth, with a bound on what a server may send."""

import asyncio
import time
from contextlib import suppress

from pulsemap.model.definitions.base import Tls
from pulsemap.model.health import Reason, Verdict, critical
from pulsemap.probes.connection import Connection
from pulsemap.probes.dial import Dial
from pulsemap.probes.failure import Failure, verdict_for

_MOST_BYTES = 65 * 1024  # The most that one probe receives. The longest DNS message fits.
_CLOSE_GRACE = 0.25  # Seconds to wait for the server to close after the session ends.


class Wire:
    """Turns socket errors into Failure, because a database library would catch an OSError."""

    _connection: Connection

    def __init__(self, dial: Dial, host: str, port: int) -> None:
        self._dial, self._host, self._port = dial, host, port
        self._unread, self._received = bytearray(), 0

    async def open(self, tls: Tls | None = None) -> None:
        self._connection = await self._dial.connect(self._host, self._port, self._receive, tls)

    async def start_tls(self, tls: Tls) -> None:
        if self._unread:  # These plain bytes would later be trusted as if they were encrypted.
            raise Failure(critical(Reason.PROTOCOL, "the server sent more before TLS began"))
        try:
            self._connection = await self._dial.start_tls(self._host, self._receive, tls)
        except OSError as error:
            raise Failure(verdict_for(error)) from None

    def awaiting(self, what: str) -> None:
        self._dial.awaiting(what)

    def write(self, data: bytes) -> None:
        self._connection.write(data)

    async def read(self, size: int) -> bytes:
        while len(self._unread) < size:
            await self._more(size - len(self._unread))
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    async def line(self) -> bytes:
        while (end := self._unread.find(b"\n")) < 0:
            await self._more(1)
        return (await self.read(end + 1)).rstrip(b"\r\n")

    async def finish(self, verdict: Verdict) -> None:
        """Waits for the server to close first, or it would count the session as aborted."""
        self._dial.settle(verdict)
        self._dial.answered_at = time.perf_counter()
        with suppress(OSError):  # TimeoutError is one.
            async with asyncio.timeout(_CLOSE_GRACE):
                while await self._connection.more():
                    pass

    def _receive(self, data: bytes) -> None:
        self._unread += data[: max(_MOST_BYTES - self._received, 0)]
        self._received += len(data)

    async def _more(self, needed: int) -> None:
        if self._received + needed > _MOST_BYTES:
            cause = "the reply is of another protocol, or longer than 64 KiB"
            raise Failure(critical(Reason.PROTOCOL, cause))
        try:
            is_open = await self._connection.more()
        except OSError as error:
            raise Failure(verdict_for(error)) from None
        if not is_open:
            raise Failure(critical(Reason.CONNECTION, "closed before its reply was complete"))
