"""The RecordSet kind: a simple Route 53 record set, whose values are the members that serve."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from pulsemap.model.base import Invalid
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.fields import DnsName, Upper, ip_version, is_token, matching
from pulsemap.model.kinds.sink import Sink, SinkSpec
from pulsemap.model.kinds.workload import Workload

_VERSIONS = {"A": 4, "AAAA": 6}

HostedZoneId = Annotated[
    str,
    AfterValidator(lambda text: text.removeprefix("/hostedzone/")),  # As Route 53's API writes it.
    matching(r"[A-Z0-9]{1,32}", "a hosted zone's id", "It looks like Z0123456789ABCDEFGHIJ."),
]


class RecordSetSpec(SinkSpec):
    ADOPTED_BY = "adopt"

    hosted_zone_id: HostedZoneId
    name: DnsName
    type: Annotated[Literal["A", "AAAA"], Upper] = "A"
    ttl: int | None = Field(default=None, ge=0, le=2**31 - 1)
    adopt: bool = False
    discover: bool = False


class RecordSet(Sink):
    MOST_MEMBERS = 400  # Route 53's limit on the values of one set.

    kind: Literal["RecordSet"] = "RecordSet"
    spec: RecordSetSpec

    @property
    def given_id(self) -> str:
        return f"{self.spec.hosted_zone_id} {self.spec.name} {self.spec.type}"

    def require_fit(self, workload: Workload) -> None:
        record_value(workload, self.spec.type)

    def shown(self, at_provider: Mapping[str, Any]) -> dict[str, Any]:
        return {"values": at_provider.get("values", [])}


def record_value(workload: Workload, type_: str) -> Endpoint:
    address, version = workload.spec.address, _VERSIONS[type_]
    if ip_version(address) != version and not is_token(address):
        cause = f"{type_} records need an IPv{version} address, and {workload.name} has {address}"
        raise Invalid(cause, "Change the address, or leave it out of the selector.")
    return Endpoint(id=address)
