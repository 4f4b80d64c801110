"""What a check is aimed at, and how its `${...}` placeholders are filled."""

import re
from functools import lru_cache
from urllib.parse import SplitResult, urlsplit

from pydantic import Field

from pulsemap.model.base import Invalid, Record, omit_default, suggest
from pulsemap.model.fields import Address, InstanceId, Name, Port, is_host, join_address

_PLACEHOLDER = re.compile(r"\$\{([^}]*)\}")


class Target(Record):
    name: Name
    address: Address
    ports: dict[str, Port] = Field(default_factory=dict)
    instance_id: InstanceId | None = None
    since: float | None = None  # For a ttl check: when the wait for the first push began.
    # A digest of the definition and this target. A status with another fingerprint does not count.
    fingerprint: str = ""
    kept: bool = omit_default(False)  # The check no longer selects it. See `index.kept`.

    def port(self, name: str | None = None) -> int:
        """Returns the port with this name or, given no name, the target's only port."""
        if name is not None:
            if name not in self.ports:
                raise Invalid(f"{self.name} has no port {name!r}", suggest(name, self.ports))
            return self.ports[name]
        if not self.ports:
            hint = "Give it one in its ports, or write the number where it is needed."
            raise Invalid(f"{self.name} has no port", hint)
        if len(set(self.ports.values())) > 1:
            raise Invalid(
                f"{self.name} has several ports ({', '.join(self.ports)})",
                "Choose one: with ${address}:${ports.NAME} in a check, or a sink's port "
                "(a LoadBalancer's targetPort).",
            )
        return next(iter(self.ports.values()))

    def fill(self, template: str, *, bracket: bool = False) -> str:
        """Fills the placeholders. `bracket` puts an IPv6 address in brackets, as URLs need."""

        def value(match: re.Match[str]) -> str:
            key = match[1]
            if key == "address":
                bracketed = template[: match.start()].endswith("[")
                needs = bracket and ":" in self.address and not bracketed
                return f"[{self.address}]" if needs else self.address
            if key == "name":
                return self.name
            if key == "port":
                return str(self.port())
            if key.startswith("ports."):
                return str(self.port(key.removeprefix("ports.")))
            hint = "Use ${address}, ${port}, ${ports.NAME} or ${name}."
            raise Invalid(f"unknown placeholder {match[0]!r}", hint)

        return _PLACEHOLDER.sub(value, template)

    def host_and_port(self, template: str | None, usual: int | None = None) -> tuple[str, int]:
        """Reads `host:port`. A part that is left out is the target's own.

        The protocol's `usual` port is taken if the target has no ports, or has it among them.
        """
        text = self.fill(template or "", bracket=True)
        parts = _split(f"//{text}")
        if parts is None or parts.netloc != text:
            raise Invalid(f"{text!r} is not host:port", "Write it like ${address}:5432.")
        usual = usual if not self.ports or usual in self.ports.values() else None
        return parts.hostname or self.address, parts.port or usual or self.port()

    def url(self, template: str, scheme: str) -> SplitResult:
        """Reads a URL. A path alone means the target's address and only port."""
        if template.startswith("/") and "${" not in template:  # A fast path.
            return parse_url(f"{scheme}://{join_address(self.address, self.port())}{template}")
        if template.startswith("/"):
            template = f"{scheme}://${{address}}:${{port}}{template}"
        return parse_url(self.fill(template, bracket=True))


def stand_in(template: str) -> Target:
    """Returns a dummy target with every port that the template names, to check only its syntax."""
    names = re.findall(r"\$\{ports\.([^}]*)\}", template)
    ports = dict.fromkeys(["port", *names], 80)
    return Target(name="name", address="address", ports=ports, instance_id="i-00000000")


def parse_url(text: str) -> SplitResult:
    parts = _split(text)
    if parts is None or parts.scheme not in ("http", "https") or not parts.hostname:
        # Whatever precedes an @ may be a password.
        shown = re.sub(r"//.*@", "//...@", text)
        raise Invalid(
            f"{shown!r} is not a URL that can be probed",
            "Write a path like /healthz, or a URL like https://${address}:8443/healthz. "
            "Credentials belong in a header.",
        )
    return parts


@lru_cache(maxsize=16384)  # Each round parses the same URLs.
def _split(text: str) -> SplitResult | None:
    try:
        parts = urlsplit(text)
        port = parts.port
    except ValueError:
        return None
    is_valid = text.isprintable() and port != 0 and "@" not in parts.netloc
    return parts if is_valid and (not parts.hostname or is_host(parts.hostname)) else None
