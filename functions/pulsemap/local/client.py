"""A client that sends requests to whatever a name resolves to, and counts those that are lost."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException

from pulsemap.aws import Aws
from pulsemap.context import Clock

Answer = tuple[Sequence[str], float]  # The addresses, and the seconds for which they are cached.


def record_set(aws: Aws, zone: str, name: str) -> Answer:
    sets = aws.route53.list_resource_record_sets(HostedZoneId=zone)["ResourceRecordSets"]
    for each in (each for each in sets if (each["Name"], each["Type"]) == (f"{name}.", "A")):
        return [record["Value"] for record in each["ResourceRecords"]], each["TTL"]
    return [], 0


@dataclass
class Client:
    """It takes the addresses in turn, keeps an answer for its whole TTL, and never retries."""

    resolve: Callable[[], Answer]
    locate: Callable[[str], tuple[str, int]]  # Where to dial for an address.
    clock: Clock
    sent: int = 0
    lost: int = 0
    addresses: Sequence[str] = ()
    _cached_until: float = 0

    def send(self) -> None:
        if self.clock() >= self._cached_until:
            self.addresses, ttl = self.resolve()
            self._cached_until = self.clock() + ttl
        self.sent += 1
        self.lost += not (
            self.addresses and self._get(self.addresses[self.sent % len(self.addresses)])
        )

    def _get(self, address: str) -> bool:
        try:
            with closing(HTTPConnection(*self.locate(address), timeout=10)) as connection:
                connection.request("GET", "/")
                return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
