"""The Discovery kind, which maintains a Workload for each server that a source lists."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic.alias_generators import to_camel

from pulsemap.model.base import Invalid, Model
from pulsemap.model.duration import Duration, format_duration
from pulsemap.model.fields import (
    DnsName,
    Port,
    PortName,
    Upper,
    VpcId,
    ip_version,
    is_token,
    matching,
)
from pulsemap.model.kinds.sink import Tags
from pulsemap.model.kinds.workload import Workload, WorkloadSpec
from pulsemap.model.location import Location, Place
from pulsemap.model.resource import Metadata, Resource
from pulsemap.model.selector import Selector
from pulsemap.model.target import Target

LABEL = "pulsemap/discovery"
MOST_FOUND = 10_000

# With these limits, a discovered workload keeps within the limits on a workload's labels.
_MOST_LABELS, _MOST_LABEL_BYTES, _MOST_TAGS = 50, 4096, 10

EcsName = Annotated[str, matching(r"[\w-]{1,255}", "a name in ECS", "Give it without the ARN.")]

SHORTEST_HOOK, LONGEST_HOOK = 30, 7200  # AWS's limits on a lifecycle hook's timeout, in seconds.
SPOT_WARNING = "EC2 Spot Instance Interruption Warning"
_STATE_CHANGE = {"source": ["aws.ec2"], "detail-type": ["EC2 Instance State-change Notification"]}
# Each rule's events wait in a line of their own, so a burst of launches delays no Spot warning.
_ENDINGS: dict[str, Mapping[str, Any]] = {
    "stopping": {**_STATE_CHANGE, "detail": {"state": ["stopping", "shutting-down"]}},
    "spot": {"source": ["aws.ec2"], "detail-type": [SPOT_WARNING]},
}


def _long_enough(seconds: float) -> float:
    if seconds < SHORTEST_HOOK:
        raise Invalid(f"{format_duration(seconds)} is too short", "Give 30s or more, like 10m.")
    return seconds


def _fits_a_hook(seconds: float) -> float:
    if seconds > LONGEST_HOOK:
        cause = f"{format_duration(seconds)} is longer than a lifecycle hook can wait"
        raise Invalid(cause, "Give 2h or less.")
    return seconds


_Patience = Annotated[Duration, AfterValidator(_long_enough)]
_HookPatience = Annotated[_Patience, AfterValidator(_fits_a_hook)]


class SourceSpec(Model):
    # The patterns of the events that tell of a change in this type of source, by their rules' ids.
    EVENTS: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    @property
    def subject(self) -> str:
        """What is listed, in a few words."""
        raise NotImplementedError

    def is_affected_by(self, event: Mapping[str, Any]) -> bool:
        """Returns whether the event concerns the source, whichever servers it has found."""
        return False


class Ec2Source(SourceSpec):
    EVENTS: ClassVar = _ENDINGS | {"ec2": {**_STATE_CHANGE, "detail": {"state": ["running"]}}}

    tags: Tags
    vpc_id: VpcId | None = None

    @property
    def subject(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.tags.items())

    def is_affected_by(self, event: Mapping[str, Any]) -> bool:
        return bool(event.get("detail", {}).get("state") == "running")

    @model_validator(mode="after")
    def _names_some_tags(self) -> Self:
        if not 0 < len(self.tags) <= 50 or "" in self.tags:
            hint = 'Give 1 to 50, like {Role: web}. The value "*" matches any.'
            raise Invalid("these tags cannot pick out instances", hint, at=("tags",))
        return self


class AutoScalingSource(SourceSpec):
    EVENTS: ClassVar = _ENDINGS | {
        "autoScaling": {
            "source": ["aws.autoscaling"],
            "detail": {"EC2InstanceId": [{"exists": True}]},
        }
    }

    group_name: Annotated[
        str, matching(r"[ -9;-~]{1,255}", "a group's name", "Give it without the ARN.")
    ]
    await_healthy: _HookPatience | None = None
    drain: _HookPatience | None = None
    replace_after: _Patience | None = None

    @property
    def subject(self) -> str:
        return self.group_name

    @property
    def settings(self) -> dict[str, float]:
        """The given settings that make pulsemap act on the group, by their names in a manifest."""
        fields = "await_healthy", "drain", "replace_after"
        return {to_camel(each): value for each in fields if (value := getattr(self, each))}

    def is_affected_by(self, event: Mapping[str, Any]) -> bool:
        return bool(event.get("detail", {}).get("AutoScalingGroupName") == self.group_name)


class EcsSource(SourceSpec):
    EVENTS: ClassVar = {
        "ecs": {
            "source": ["aws.ecs"],
            "detail-type": ["ECS Task State Change"],
            "detail": {"lastStatus": ["RUNNING", "DEACTIVATING", "STOPPED"]},
        }
    }

    cluster: EcsName
    service: EcsName

    @property
    def subject(self) -> str:
        return f"{self.cluster}/{self.service}"

    def is_affected_by(self, event: Mapping[str, Any]) -> bool:
        return bool(event.get("detail", {}).get("group") == f"service:{self.service}")


class DnsSource(SourceSpec):
    name: DnsName
    type: Annotated[Literal["A", "AAAA", "SRV"], Upper] = "A"
    server: str | None = None

    @property
    def subject(self) -> str:
        return f"{self.name} {self.type}"

    @property
    def nameserver(self) -> tuple[str, int] | None:
        """The server's address and port, or None for the system's resolver."""
        if self.server is None or is_token(self.server):
            return None
        if ip_version(self.server):
            return self.server, 53
        return Target(name="server", address="unused", ports={"dns": 53}).host_and_port(self.server)

    @model_validator(mode="after")
    def _server_is_an_address(self) -> Self:
        try:
            is_address = self.nameserver is None or ip_version(self.nameserver[0])
        except Invalid:
            is_address = False
        if not is_address:
            hint = "Write it like 10.0.0.2 or 10.0.0.2:8600."
            raise Invalid(f"{self.server!r} is not a server's IP address", hint, at=("server",))
        return self


class DiscoverySpec(Location):
    SOURCES: ClassVar = ("ec2", "auto_scaling", "ecs", "dns")

    ec2: Ec2Source | None = None
    auto_scaling: AutoScalingSource | None = None
    ecs: EcsSource | None = None
    dns: DnsSource | None = None
    ports: dict[PortName, Port] = Field(default_factory=dict)
    labels: dict[str, str] = Field(default_factory=dict)
    labels_from_tags: tuple[str, ...] = ()

    @property
    def _given(self) -> list[str]:
        return [field for field in self.SOURCES if getattr(self, field)]

    @property
    def type(self) -> str:
        return to_camel(self._given[0])

    @property
    def source(self) -> SourceSpec:
        source: SourceSpec = getattr(self, self._given[0])
        return source

    @property
    def steered_group(self) -> AutoScalingSource | None:
        """The source, if it is a group that pulsemap acts on and does not only list."""
        return self.auto_scaling if self.auto_scaling and self.auto_scaling.settings else None

    def group_key(self, home: Place) -> str | None:
        """Returns the key of the steered group's state, which no group elsewhere has too."""
        group = self.steered_group
        return self.place_from(home).qualified(group.group_name) if group else None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if len(self._given) != 1:
            cause = f"it has {' and '.join(map(to_camel, self._given)) or 'no source'}"
            raise Invalid(cause, f"Give exactly one of: {', '.join(map(to_camel, self.SOURCES))}.")
        if self.ports and (self.ecs or (self.dns and self.dns.type == "SRV")):
            whose = "a task has its own ports" if self.ecs else "an SRV record has its own port"
            raise Invalid(f"{whose}, so these would be ignored", "Remove them.", at=("ports",))
        if self.labels_from_tags and self.dns:
            raise Invalid("a DNS record has no tags", "Remove it.", at=("labelsFromTags",))
        if self.dns:
            self.refuse_location("a DNS name is not looked up through AWS", "role_arn", "region")
        return self

    @model_validator(mode="after")
    def _labels_fit(self) -> Self:
        for field, keys in ("labels", self.labels), ("labelsFromTags", self.labels_from_tags):
            if key := next((key for key in keys if key.startswith("pulsemap/")), None):
                raise Invalid(f"the label {key} is pulsemap's own", "Use another.", at=(field,))
        size = len("".join([*self.labels, *self.labels.values()]).encode(errors="replace"))
        if len(self.labels) > _MOST_LABELS or size > _MOST_LABEL_BYTES:
            cause = f"there are {len(self.labels)} labels of {size:,} bytes in all"
            hint = f"The limit is {_MOST_LABELS} labels of {_MOST_LABEL_BYTES:,} bytes."
            raise Invalid(cause, hint, at=("labels",))
        if len(self.labels_from_tags) > _MOST_TAGS:
            cause = f"there are {len(self.labels_from_tags)} tags"
            raise Invalid(cause, f"The most is {_MOST_TAGS}.", at=("labelsFromTags",))
        return self


class Discovery(Resource):
    kind: Literal["Discovery"] = "Discovery"
    spec: DiscoverySpec

    @property
    def own_labels(self) -> dict[str, str]:
        """The labels that each of its workloads has."""
        return self.spec.labels | {LABEL: self.name}

    @property
    def sample(self) -> Workload | None:
        """A workload like those that it finds, or None if only the source knows their ports."""
        dns = self.spec.dns
        if self.spec.ecs or (dns and dns.type == "SRV"):
            return None
        spec = WorkloadSpec(
            address="2001:db8::1" if dns and dns.type == "AAAA" else "192.0.2.1",
            ports=self.spec.ports,
            instance_id=None if dns else "i-00000000",
        )
        # The name is for messages, and is not a valid one.
        name = f"what {self.ref.title} finds"[:64]
        metadata = Metadata.model_construct(name=name, namespace=self.metadata.namespace)
        return Workload.model_construct(metadata=metadata, spec=spec)

    def may_match(self, selector: Selector) -> bool:
        """Returns whether the selector may select some of what it finds, going by labels alone."""
        tags = {k: v for k, v in selector.labels.items() if k in self.spec.labels_from_tags}
        return selector.admits(tags | self.own_labels)

    def always_matches(self, selector: Selector) -> bool:
        by_name = selector.names or selector.prefixes
        return selector.admits(self.own_labels) and (not by_name or "" in selector.prefixes)
