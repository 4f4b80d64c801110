"""The tables of all kinds and of all kinds of sink."""

from typing import get_args

from pulsemap.model.kinds.checks import HealthChecks
from pulsemap.model.kinds.classic import Elb
from pulsemap.model.kinds.cloudmap import Service
from pulsemap.model.kinds.discovery import Discovery
from pulsemap.model.kinds.namespace import CloudMapNamespace
from pulsemap.model.kinds.node import Node
from pulsemap.model.kinds.plant import Plant
from pulsemap.model.kinds.record_set import RecordSet
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.kinds.status import HealthStatus, NodeHealthStatus
from pulsemap.model.kinds.target_group import TargetGroup
from pulsemap.model.kinds.updater import LoadBalancer
from pulsemap.model.kinds.workload import Workload

# Commands list resources in this order, and `dev` creates a namespace before its services.
AnyResource = (
    HealthChecks
    | HealthStatus
    | NodeHealthStatus
    | Node
    | Plant
    | Workload
    | Discovery
    | CloudMapNamespace
    | Service
    | Elb
    | TargetGroup
    | LoadBalancer
    | RecordSet
)
KINDS: dict[str, type[AnyResource]] = {
    model.model_fields["kind"].default: model for model in get_args(AnyResource)
}
SINKS: dict[str, type[Sink]] = {k: model for k, model in KINDS.items() if issubclass(model, Sink)}
STACK_WIDE = ("Node", "NodeHealthStatus")
