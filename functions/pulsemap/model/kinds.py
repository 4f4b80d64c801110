"""Every kind, and a resource as the table holds it."""

from collections.abc import Container
from typing import Annotated

from pydantic import Field

from pulsemap.model.balancers import Elb, TargetGroup
from pulsemap.model.base import Keyed
from pulsemap.model.checks import HealthChecks
from pulsemap.model.cloudmap import CloudMapNamespace, Service
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.formats import added
from pulsemap.model.node import Node
from pulsemap.model.plant import Plant
from pulsemap.model.sink import Sink
from pulsemap.model.status import HealthStatus, NodeHealthStatus, PushedStatus
from pulsemap.model.updater import LoadBalancer
from pulsemap.model.workload import Workload

AnyResource = (
    HealthChecks
    | HealthStatus
    | NodeHealthStatus
    | Node
    | Plant
    | Workload
    | CloudMapNamespace
    | Service
    | Elb
    | TargetGroup
    | LoadBalancer
)

# In the order of writing. A workload with no checks is passing, so whatever may keep it out of
# traffic is stored before it is, for the sake of a reader that knows nothing of open applies.
KINDS: dict[str, type[AnyResource]] = {
    "HealthChecks": HealthChecks,
    "HealthStatus": HealthStatus,
    "NodeHealthStatus": NodeHealthStatus,
    "Node": Node,
    "Plant": Plant,
    "Workload": Workload,
    "CloudMapNamespace": CloudMapNamespace,
    "Service": Service,
    "ELB": Elb,
    "TargetGroup": TargetGroup,
    "LoadBalancer": LoadBalancer,
}
SINKS = [kind for kind, model in KINDS.items() if issubclass(model, Sink)]
STACK_WIDE = ("Node", "NodeHealthStatus")


class Declared(Keyed):
    resource: Annotated[AnyResource, Field(discriminator="kind")]
    declared_by: str
    # Who pushed it, for a status.
    by: str | None = None
    # Tells a resource from an earlier one of the same name.
    uid: str
    generation: int = 1
    updated_at: float
    # What AWS's calls name it by: a Cloud Map id, an ELB's name or a target group's ARN.
    aws_id: str | None = None
    # For a workload that the sink in `declared_by` discovered: what that sink knows it as.
    member: Endpoint | None = None
    # The apply that wrote this item. Until that apply ends, `before` is in force instead.
    apply: str | None = added(None)
    before: "Declared | None" = added(None)
    removed: bool = added(False)

    def in_force(self, open_applies: Container[str | None]) -> "Declared | None":
        if self.apply is None:
            return self
        if self.apply in open_applies:
            return self.before
        return None if self.removed else self.model_copy(update={"apply": None, "before": None})

    @property
    def key(self) -> str:
        resource = self.resource
        if isinstance(resource, PushedStatus):
            return f"{resource.owner}/{resource.name}"  # Statuses are read by owner.
        return str(resource.ref)

    @property
    def version(self) -> str:
        return f"{self.uid}/{self.generation}"


class Reaped(Keyed):
    """Marks a workload that was given up on, until it is revived or declared anew."""

    workload: str
    version: str
    at: float
    why: str

    @property
    def key(self) -> str:
        return self.workload
