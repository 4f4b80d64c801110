"""TCP and UDP checks, which send bytes and look for bytes in the reply."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pulsemap.model.base import Invalid
from pulsemap.model.definitions.base import AddressCheck, OptionalTlsCheck
from pulsemap.model.fields import matching

_HEX = r"\s*(?:[0-9a-fA-F]{2}\s*)+"
Hex = Annotated[str, matching(_HEX, "hexadecimal", "Write pairs of digits, like 2a0d0a.")]


class Exchange(AddressCheck):
    """Bytes to send and bytes to look for in the reply."""

    send: str | None = None
    send_hex: Hex | None = None
    expect: str | None = Field(default=None, min_length=1)
    expect_hex: Hex | None = None

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        for text in ("send", "expect"):
            if getattr(self, text) is not None and getattr(self, f"{text}_hex") is not None:
                raise Invalid(f"both {text} and {text}Hex are given", "Keep one.", at=(text,))
        return self

    @property
    def request(self) -> bytes:
        return bytes.fromhex(self.send_hex) if self.send_hex else (self.send or "").encode()

    @property
    def wanted(self) -> bytes:
        return bytes.fromhex(self.expect_hex) if self.expect_hex else (self.expect or "").encode()


class TcpCheck(OptionalTlsCheck, Exchange):
    TYPE = "tcp"

    @property
    def reads_nothing(self) -> bool:
        return not self.wanted


class UdpCheck(Exchange):
    TYPE = "udp"

    silence: Literal["passing", "critical"] | None = None

    @property
    def silence_passes(self) -> bool:
        return self.silence == "passing" if self.silence else not self.wanted
