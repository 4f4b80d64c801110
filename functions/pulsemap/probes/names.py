"""Resolves host names. The probes of one invocation share one lookup of each name."""

import asyncio
import errno
import os
import socket
from collections.abc import Callable

from pulsemap.model.health import Reason, critical, prober_error
from pulsemap.probes.failure import Failure
from pulsemap.probes.threads import RESOLVER

Resolve = Callable[[str], list[str]]


def system_resolver(host: str) -> list[str]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


def _known_name() -> str | None:
    """Returns a host name that resolves wherever the prober can work."""
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return region and f"dynamodb.{region}.amazonaws.com{'.cn' if region.startswith('cn-') else ''}"


class Names:
    def __init__(self, resolve: Resolve) -> None:
        self._resolve = resolve
        self._lookups: dict[str, asyncio.Future[list[str] | OSError]] = {}

    async def addresses(self, host: str) -> list[str]:
        if host not in self._lookups:
            self._lookups[host] = RESOLVER.run(self._look_up, host)
        found = await asyncio.shield(self._lookups[host])
        if not isinstance(found, OSError):
            return found
        if found.errno in (socket.EAI_NONAME, socket.EAI_NODATA):
            raise Failure(critical(Reason.DNS, f"there is no host {host}"))
        raise Failure(prober_error(f"the resolver failed on {host}: {found.strerror}"))

    def _look_up(self, host: str) -> list[str] | OSError:
        """Resolves a host. Lambda is reported to give EBUSY for a name that does not exist.

        Overload gives EBUSY too. The name therefore counts as missing only if it fails twice, and
        a known name resolves right after each failure.
        """
        for _ in range(2):
            found = self._ask(host)
            if not (isinstance(found, OSError) and found.errno == errno.EBUSY):
                return found
            known = _known_name()
            if not known or isinstance(self._ask(known), OSError):
                return found
        return socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    def _ask(self, host: str) -> list[str] | OSError:
        try:
            return self._resolve(host)
        except OSError as error:
            return error
