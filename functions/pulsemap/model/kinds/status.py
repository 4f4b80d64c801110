"""HealthStatus and NodeHealthStatus: the statuses that are pushed for a workload or a node."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from pulsemap.model.base import Invalid, Model, printable, suggest
from pulsemap.model.fields import Name
from pulsemap.model.health import Health
from pulsemap.model.resource import Ref, Resource, StackWide

_PUSHABLE = {health.word: health for health in Health if health is not Health.PENDING}


def parse_health(value: object) -> Health:
    word = str(value).lower().removeprefix("health_")
    if word not in _PUSHABLE:
        raise Invalid(f"{value!r} is not a status that can be pushed", suggest(word, _PUSHABLE))
    return _PUSHABLE[word]


Pushable = Annotated[
    Health,
    BeforeValidator(parse_health),
    WithJsonSchema({"enum": [*_PUSHABLE, *(each.value for each in _PUSHABLE.values())]}),
]


class HealthStatusSpec(Model):
    owner: Name
    type: Name
    status: Pushable
    description: str = Field(default="", max_length=1024)
    output: str = Field(default="", max_length=4096)

    @property
    def summary(self) -> str:
        return printable(self.output or self.description)


class PushedStatus(Resource):
    spec: HealthStatusSpec

    @property
    def owner(self) -> Ref:
        kind = "Workload" if self.metadata.namespace else "Node"
        return Ref(kind, self.metadata.namespace, self.spec.owner)


class HealthStatus(PushedStatus):
    kind: Literal["HealthStatus"] = "HealthStatus"


class NodeHealthStatus(PushedStatus):
    kind: Literal["NodeHealthStatus"] = "NodeHealthStatus"
    metadata: StackWide
