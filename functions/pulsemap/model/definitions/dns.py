"""A check of a DNS server, which asks it for one name."""

from ipaddress import ip_address
from typing import Annotated, Literal, Self

from pydantic import model_validator

from pulsemap.model.base import Invalid
from pulsemap.model.definitions.base import AddressCheck
from pulsemap.model.fields import DnsName, Listed, Lower, Upper, ip_version, is_token

RecordType = Literal["A", "AAAA", "CNAME", "MX", "NS", "PTR", "SOA", "SRV", "TXT"]


class DnsCheck(AddressCheck):
    TYPE, PORT = "dns", 53

    name: DnsName
    type: Annotated[RecordType, Upper] = "A"
    transport: Annotated[Literal["udp", "tcp"], Lower] = "udp"
    expect: Annotated[tuple[str, ...], Listed] = ()

    @model_validator(mode="after")
    def _expects_its_type(self) -> Self:
        version = {"A": 4, "AAAA": 6}.get(self.type)
        for index, value in enumerate(self.expect):
            if version and ip_version(value) != version and not is_token(value):
                cause = f"an {self.type} record holds an IPv{version} address, and not {value!r}"
                raise Invalid(cause, "Correct it, or give another type.", at=("expect", index))
        return self

    def spelled(self, value: str) -> str:
        """Returns the one spelling in which a record's value is compared."""
        if self.type == "TXT":
            return value
        if ip_version(value):
            return str(ip_address(value))
        return " ".join(word.removesuffix(".") for word in value.lower().split())
