"""Detects a server that rejects our client certificate. TLS 1.3 says so after the handshake."""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from pulsemap.model.health import Reason, critical
from pulsemap.probes.connection import TlsConnection
from pulsemap.probes.failure import Failure

# Each pair is a TLS record type and a message type, as RFC 8446 numbers them.
_CERTIFICATE_REQUEST, _SESSION_TICKET, _CLOSE_NOTIFY = (22, 13), (22, 4), (21, 0)


class _Session(ssl.SSLObject):
    asked = admitted = False


def watch(context: ssl.SSLContext) -> None:
    context.sslobject_class = _Session
    # `ssl` has no public way to tell that a server asked for a certificate.
    context._msg_callback = _record_message  # type: ignore[attr-defined]


def _record_message(
    session: _Session, way: str, version: int, record: int, message: int, _: bytes
) -> None:
    if way != "read":
        return
    if (record, message) == _CERTIFICATE_REQUEST:
        session.asked = True
    elif (record, message) in (_SESSION_TICKET, _CLOSE_NOTIFY):
        session.admitted = True


async def require_admission(
    connection: TlsConnection, has_spoken: Callable[[], bool], patience: float
) -> None:
    """Raises if a server that asked for a certificate closes. Silence counts as admission."""
    session = cast("_Session", connection.session)
    if not session.asked or session.version() == "TLSv1.2":
        return
    is_open = True
    with suppress(TimeoutError, ConnectionError):
        async with asyncio.timeout(patience):
            while is_open and not (session.admitted or has_spoken()):
                is_open = await connection.more()
    if connection.ended and not (session.admitted or has_spoken()):
        raise Failure(critical(Reason.TLS, "closed after asking for a client certificate"))
