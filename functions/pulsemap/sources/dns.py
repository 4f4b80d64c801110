"""The source of the addresses behind a DNS name: its A, AAAA or SRV records."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from dns.exception import DNSException
from dns.name import root
from dns.resolver import NXDOMAIN, LifetimeTimeout, NoNameservers, Resolver

from pulsemap.aws import side_by_side
from pulsemap.model.base import printable
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.kinds.discovery import DnsSource
from pulsemap.model.kinds.workload import WorkloadSpec
from pulsemap.sources.base import Found, Source, SourceError

_PAYLOAD = 4096  # Bytes that an answer over UDP may have.


class Dns(Source):
    _has_tcp = True

    @property
    def _source(self) -> DnsSource:
        assert self.discovery.spec.dns
        return self.discovery.spec.dns

    def _find(self) -> Iterator[Found]:
        name, ports = self._source.name, self.discovery.spec.ports
        try:
            records = self._ask(name, self._source.type)
            if self._source.type == "SRV":
                yield from self._services(records)
            else:
                for record in records:
                    spec = WorkloadSpec(address=record.address, ports=ports)
                    yield Found(Endpoint(id=spec.address), spec)
        except NXDOMAIN:
            raise SourceError("NotFound", f"DNS has no name {name} (NXDOMAIN).") from None
        except DNSException as error:
            raise SourceError("ListingFailed", f"{str(error)[:400].rstrip('.')}.") from error

    def _services(self, records: list[Any]) -> Iterator[Found]:
        """Yields the addresses of the records' hosts, since most sinks take no host name."""
        offered = [each for each in records if each.port and each.target != root]
        hosts = sorted({str(each.target) for each in offered})
        addresses = dict(zip(hosts, side_by_side(self._addresses, hosts), strict=True))
        for host in (each for each in hosts if not addresses[each]):
            self.notices.append(f"The host {printable(host)} has no address. It is left out.")
        for record in offered:
            for address in addresses[str(record.target)]:
                spec = WorkloadSpec(address=address, ports={"main": record.port})
                yield Found(Endpoint(id=spec.address, port=record.port), spec)

    def _addresses(self, host: str) -> list[str]:
        with suppress(NXDOMAIN):
            return [each.address for each in self._ask(host, "A") or self._ask(host, "AAAA")]
        return []

    def _ask(self, name: str, type_: str) -> list[Any]:
        """Prefers TCP, because over UDP Consul gives three records and no sign of any more."""
        resolve = partial(
            self._resolver.resolve, name, type_, raise_on_no_answer=False, search=False
        )
        if self._has_tcp:
            with suppress(NoNameservers, LifetimeTimeout):
                return [*resolve(tcp=True)]
        records, had_tcp, self._has_tcp = [*resolve()], self._has_tcp, False
        if had_tcp:
            self.notices.append("The server gave no answer over TCP, and UDP may not carry all.")
        return records

    @cached_property
    def _resolver(self) -> Resolver:
        server = self._source.nameserver
        if server and (refusal := self.policy.refusal(server[0])):
            raise SourceError("AddressRefused", f"The server was not asked: {refusal}.")
        resolver = Resolver(configure=server is None)
        resolver.use_edns(payload=_PAYLOAD)
        if server:
            resolver.nameservers, resolver.port = [server[0]], server[1]
        return resolver
