"""A gRPC check."""

from pulsemap.model.definitions.base import OptionalTlsCheck
from pulsemap.model.target import Target


class GrpcCheck(OptionalTlsCheck):
    TYPE = "grpc"
    ALPN = "h2"

    def service_for(self, target: Target) -> str:
        """Returns the service's name, which is all that follows the address's first slash."""
        return target.fill((self.address or "").partition("/")[2])

    def destination(self, target: Target) -> tuple[str, int]:
        self.service_for(target)  # Raises Invalid if a placeholder cannot be filled.
        return target.host_and_port((self.address or "").partition("/")[0])
