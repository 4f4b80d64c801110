"""The base class of every type of check, and the TLS settings that several types share."""

import re
from abc import abstractmethod
from collections.abc import Set
from functools import cached_property
from typing import ClassVar, Self

from pydantic import Field, model_validator

from pulsemap.model.base import Invalid, Model
from pulsemap.model.duration import Duration
from pulsemap.model.fields import Address, is_token
from pulsemap.model.health import ANSWERS, Reason
from pulsemap.model.secret import Secret, SecretRef
from pulsemap.model.target import Target, stand_in

REDIRECTS = (301, 302, 303, 307, 308)
_CERTIFICATES = r"(?s)(?>.*?-----BEGIN CERTIFICATE-----).+-----END CERTIFICATE-----.*"


class Tls(Model):
    use_tls: bool = False
    tls_server_name: Address | None = None
    tls_skip_verify: bool = False
    ca: str | None = None
    client_certificate: Secret | None = None
    warn_expiry_within: Duration | None = None

    @model_validator(mode="after")
    def _ca_is_public(self) -> Self:
        ca = self.ca
        if ca is not None and ("PRIVATE KEY" in ca or not re.fullmatch(_CERTIFICATES, ca)):
            hint = "Paste the CA's certificate itself, and never its key."
            raise Invalid("this is not a list of PEM certificates", hint, at=("ca",))
        return self


class Definition(Model):
    """What one type of check sends to a target, and what it expects in reply."""

    TYPE: ClassVar[str]  # The type's name in manifests and in output.
    DEFAULT_INTERVAL: ClassVar[float] = 30
    LEAST_INTERVAL: ClassVar[float] = 1
    DEFAULT_TIMEOUT: ClassVar[float] = 5
    ALPN: ClassVar[str | None] = None
    NEEDS_INSTANCE_ID: ClassVar[bool] = False
    # False if many checks at once would exceed AWS's rates or the prober's memory.
    SHARES_ROUNDS: ClassVar[bool] = True

    @abstractmethod
    def destination(self, target: Target) -> tuple[str, int] | None:
        """Returns the host and port to dial first. Raises Invalid if the target does not fit."""

    @cached_property
    def holds_tokens(self) -> bool:
        return is_token(self.model_dump_json())

    @property
    def tls_settings(self) -> Tls:
        return getattr(self, "tls", None) or Tls()

    @property
    def uses_tls(self) -> bool:
        return self.tls_settings.use_tls

    @property
    def reads_nothing(self) -> bool:
        """Whether a probe passes without a reply, and so has to watch for a late TLS refusal."""
        return False

    @property
    def denials(self) -> Set[Reason]:
        """The failures by which a server says that it does not have the role that is asked for."""
        return ANSWERS

    @property
    def secrets(self) -> list[SecretRef]:
        certificate = self.tls_settings.client_certificate
        return [certificate.secret_ref] if certificate else []

    def validate_template(self, field: str, template: str | None) -> None:
        """Raises Invalid if the field's template would fit no target at all."""
        if template and not is_token(template):
            try:
                self.destination(stand_in(self.model_dump_json()))
            except Invalid as error:
                raise Invalid(error.cause, error.hint, at=error.at or (field,)) from None


class AddressCheck(Definition):
    """A check that dials a `host:port`. A part that `address` leaves out is the target's own."""

    PORT: ClassVar[int | None] = None  # The protocol's usual port, if it has one.

    address: str | None = None

    @model_validator(mode="after")
    def _has_a_valid_address(self) -> Self:
        self.validate_template("address", self.address)
        return self

    def destination(self, target: Target) -> tuple[str, int]:
        return target.host_and_port(self.address, self.PORT)


class OptionalTlsCheck(AddressCheck):
    """A check that uses TLS only if `useTls` is set, because it has no URL to imply it."""

    tls: Tls = Field(default_factory=Tls)

    @model_validator(mode="after")
    def _tls_is_on(self) -> Self:
        tls = self.tls
        if not tls.use_tls and (tls.ca or tls.client_certificate or tls.warn_expiry_within):
            raise Invalid("these TLS settings would be ignored", "Add useTls: true.", at=("tls",))
        return self
