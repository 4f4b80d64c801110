"""Runs a real web server behind each instance and task of a subnet on the embedded AWS."""

import errno
import logging
import socket
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import IPv4Network
from typing import Any
from unittest.mock import patch

from moto.ec2.models import ec2_backends

from pulsemap.local.isolation import ACCOUNT, REGION
from pulsemap.local.patching import pace
from pulsemap.local.web import WebServer
from pulsemap.model.health import Reason, critical
from pulsemap.probes.dial import Dial
from pulsemap.probes.failure import Failure

BROKEN_IMAGE = "ami-broken"  # An instance of this image answers 503.
BOOT = 3  # Seconds from a launch until its server listens.

_NETWORKS = [f"127.77.{number}.0/24" for number in range(1, 256)]
_CLAIM_PORT = 45660  # A fleet listens here on its network's first address, to keep others off.


class CannotListen(Exception):
    pass


class Fleet:
    """Each server listens on its instance's own loopback address.

    A hidden fleet's servers have free ports of 127.0.0.1 instead, which works on any machine, but
    only the prober and the callers of `locate` can find them.
    """

    def __init__(self, undo: ExitStack, ports: Collection[int], is_hidden: bool = False) -> None:
        self.ports, self._is_hidden = sorted(ports), is_hidden
        self.network = IPv4Network(_NETWORKS[0]) if is_hidden else _claim_network(undo, ports)
        self.servers: dict[str, dict[int, WebServer]] = {}  # By address and port.
        self._booting: dict[
            tuple[str, str], float
        ] = {}  # When each address and interface appeared.
        undo.callback(self._stop, self.servers)
        if is_hidden:
            undo.enter_context(self._redirecting())

    def follow(self, boot: float = BOOT) -> None:
        """Starts and stops the servers to match the embedded AWS. It needs that server's lock."""
        running, now = dict(self._running()), pace.clock()
        self._stop([address for address, id_ in self._booting if (address, id_) not in running])
        self._booting = {key: self._booting.get(key, now) for key in running}
        for (address, id_), is_broken in running.items():
            if address not in self.servers and now >= self._booting[address, id_] + boot:
                self._start(address, is_broken)

    def locate(self, address: str, port: int) -> tuple[str, int]:
        """Returns where to dial for a server, or raises if it is hidden and does not listen."""
        if not self._is_hidden:
            return address, port
        server = self.servers.get(address, {}).get(port)
        if server is None or not server.is_running:
            raise ConnectionRefusedError
        return "127.0.0.1", server.port

    def _running(self) -> Iterator[tuple[tuple[str, str], bool]]:
        """Yields each running server's address and interface, and whether it is broken."""
        for interface in [*ec2_backends[ACCOUNT][REGION].enis.values()]:
            instance: Any = interface.instance  # A task's interface has none.
            is_off = instance and instance.state != "running"
            if interface.subnet.cidr == self.network and not is_off:
                is_broken = bool(instance and instance.image_id == BROKEN_IMAGE)
                yield (str(interface.private_ip_address), interface.id), is_broken

    def _start(self, address: str, is_broken: bool) -> None:
        started = self.servers[address] = {}
        for port in self.ports:
            try:
                started[port] = WebServer() if self._is_hidden else WebServer(address, port)
                started[port].is_failing = is_broken
            except OSError as error:
                logging.getLogger(__name__).warning("no server at %s:%s: %s", address, port, error)

    def _stop(self, addresses: Collection[str]) -> None:
        for address in [*addresses]:
            for server in self.servers.pop(address, {}).values():
                server.stop()

    @contextmanager
    def _redirecting(self) -> Iterator[None]:
        connect = Dial._connect_any

        async def redirected(dial: Any, host: str, port: int, protocol: Any) -> Any:
            with suppress(ConnectionRefusedError):
                return await connect(dial, *self.locate(host, port), protocol)
            raise Failure(critical(Reason.REFUSED, "connection refused"))

        with patch.object(Dial, "_connect_any", redirected):
            yield


def _claim_network(undo: ExitStack, ports: Collection[int]) -> IPv4Network:
    """Returns loopback addresses that no other fleet on this machine has, where the ports work."""
    for network in map(IPv4Network, _NETWORKS):
        try:
            undo.enter_context(socket.create_server((str(network[1]), _CLAIM_PORT)))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                continue
            alias = "for n in $(seq 1 40); do sudo ifconfig lo0 alias 127.77.1.$n; done"
            raise CannotListen(
                f"this machine has no address {network[1]}. On macOS: {alias}"
            ) from None
        for port in ports:
            try:
                socket.create_server((str(network[2]), port)).close()
            except OSError as error:
                hint = "Free it, or give the Discovery another port."
                raise CannotListen(
                    f"servers cannot listen on port {port}: {error.strerror}. {hint}"
                ) from None
        return network
    raise CannotListen(f"port {_CLAIM_PORT} is not free on any address of 127.77.0.0/16.")
