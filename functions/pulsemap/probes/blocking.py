"""Runs a library that blocks on its socket as if it were a coroutine.

It runs in a greenlet, which hands each read to the event loop. A server that hangs then holds no
thread, and the probe's deadline interrupts the library wherever it waits.
"""

from collections.abc import Awaitable, Callable
from typing import Any, Self, TypeVar, cast

from greenlet import getcurrent, greenlet

from pulsemap.model.definitions.base import Tls
from pulsemap.probes.wire import Wire

T = TypeVar("T")


async def run(work: Callable[[], T]) -> T:
    child = greenlet(work)
    handed = child.switch()
    while not child.dead:
        try:
            result = await handed
        except BaseException as error:
            handed = child.throw(error)
        else:
            handed = child.switch(result)
    return cast("T", handed)


def _wait_for(awaitable: Awaitable[T]) -> T:
    loop = getcurrent().parent
    assert loop, "this works only inside `run`"
    return cast("T", loop.switch(awaitable))


class Socket:
    """As much of a socket, its file and an SSL context as the libraries use."""

    def __init__(self, wire: Wire, tls: Tls) -> None:
        self._wire, self._tls, self._unsent = wire, tls, bytearray()

    def read(self, size: int) -> bytes:
        return _wait_for(self._wire.read(size))

    def write(self, data: bytes) -> None:
        self._unsent += data

    def flush(self) -> None:
        self._wire.write(bytes(self._unsent))
        self._unsent.clear()

    def sendall(self, data: bytes) -> None:
        self._wire.write(data)

    def wrap_socket(self, *_: Any, **__: Any) -> Self:
        _wait_for(self._wire.start_tls(self._tls))
        return self

    def awaiting(self, what: str) -> None:
        self._wire.awaiting(what)

    def makefile(self, *_: Any, **__: Any) -> Self:
        return self

    def settimeout(self, seconds: float | None) -> None:
        """The probe has one deadline."""

    def close(self) -> None:
        """The engine closes the connection."""
