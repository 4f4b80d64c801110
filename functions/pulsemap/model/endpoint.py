"""A workload as a sink knows it."""

from pydantic import Field

from pulsemap.model.base import Record
from pulsemap.model.fields import join_address


class Endpoint(Record):
    """A Cloud Map instance, an EC2 instance, or a target and its port."""

    id: str
    port: int | None = None
    attributes: dict[str, str] = Field(default_factory=dict)

    @property
    def server(self) -> tuple[str, ...]:
        """Where the traffic goes. In Cloud Map, instances with different ids may agree in it."""
        places = sorted(v for k, v in self.attributes.items() if k.startswith("AWS_INSTANCE_"))
        return tuple(places) or (self.key,)

    @property
    def key(self) -> str:
        return self.id if self.port is None else join_address(self.id, self.port)
