"""The ELB kind: a classic load balancer."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pulsemap.model.base import Invalid, Model
from pulsemap.model.duration import Duration
from pulsemap.model.fields import Port, Upper, matching
from pulsemap.model.kinds import balancer
from pulsemap.model.kinds.sink import Properties, Sink, SinkSpec, Tags, present
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.location import Place, unqualified
from pulsemap.model.resource import Ref, Resource

ATTACHED = "pulsemap/elb."  # The prefix of an attachment label.
_TARGET = r"(?i:HTTPS?:\d{1,5}/\S*|(?:TCP|SSL):\d{1,5})"

ListenerProtocol = Annotated[Literal["HTTP", "HTTPS", "TCP", "SSL"], Upper]
SubnetId = Annotated[str, matching(r"subnet-\w+", "a subnet id", "It starts with subnet-.")]
GroupId = Annotated[str, matching(r"sg-\w+", "a security group id", "It starts with sg-.")]
CheckTarget = Annotated[
    str, matching(_TARGET, "a health check target", "Write it like HTTP:80/ping or TCP:5000.")
]


class Listener(Model):
    protocol: ListenerProtocol
    load_balancer_port: Port
    instance_port: Port
    instance_protocol: ListenerProtocol | None = None
    ssl_certificate_id: str | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.protocol in ("HTTPS", "SSL") and not self.ssl_certificate_id:
            raise Invalid(f"{self.protocol} needs a certificate", "Add sslCertificateId.")
        behind = self.instance_protocol or self.protocol
        if behind.startswith("HTTP") != self.protocol.startswith("HTTP"):
            hint = "Pair HTTP with HTTPS, and TCP with SSL."
            at = ("instanceProtocol",)
            raise Invalid(f"{self.protocol} cannot be forwarded as {behind}", hint, at=at)
        return self


class ElbHealthCheck(Model):
    """The load balancer's own check, which runs beside pulsemap's."""

    target: CheckTarget
    interval: Duration = 30.0
    timeout: Duration = 4.0
    healthy_threshold: balancer.Threshold = 2
    unhealthy_threshold: balancer.Threshold = 2

    @model_validator(mode="after")
    def _is_in_range(self) -> Self:
        balancer.require_timing(self.interval, self.timeout, longest_timeout=60)
        return self


class ElbSpec(SinkSpec):
    ADOPTED_BY = "adopt"
    CREATION = (
        "listeners",
        "availability_zones",
        "subnet_ids",
        "security_group_ids",
        "scheme",
        "health_check",
        "tags",
        "connection_draining",
        "connection_draining_timeout",
        "cross_zone_load_balancing",
        "idle_timeout",
    )

    name: str | None = None
    listeners: tuple[Listener, ...] = ()
    availability_zones: tuple[str, ...] = ()
    subnet_ids: tuple[SubnetId, ...] = ()
    security_group_ids: tuple[GroupId, ...] = ()
    scheme: Literal["internet-facing", "internal"] | None = None
    health_check: ElbHealthCheck | None = None
    tags: Tags = Field(default_factory=dict)
    connection_draining: bool | None = None
    connection_draining_timeout: int | None = Field(default=None, ge=1, le=3600)
    cross_zone_load_balancing: bool | None = None
    idle_timeout: int | None = Field(default=None, ge=1, le=4000)
    adopt: bool = False
    discover: bool = False

    @model_validator(mode="after")
    def _can_be_created(self) -> Self:
        if self.adopt:
            return self
        ports = [listener.load_balancer_port for listener in self.listeners]
        if not ports:
            raise Invalid("there are no listeners", "Add one, or adopt: true if the ELB exists.")
        if len(set(ports)) < len(ports):
            raise Invalid("two listeners share a port", "Keep one.", at=("listeners",))
        if bool(self.availability_zones) == bool(self.subnet_ids):
            hint = "Give either subnetIds or, in a default VPC, availabilityZones."
            raise Invalid("the ELB needs one place to run", hint)
        return self


class Elb(Sink):
    TAG_CHARACTERS = balancer.TAG_CHARACTERS

    kind: Literal["ELB"] = "ELB"
    spec: ElbSpec

    @property
    def given_id(self) -> str | None:
        return self.aws_name if self.spec.adopt else None

    @property
    def member_labels(self) -> list[dict[str, str]]:
        return [*super().member_labels, attachment_label(self.name)]

    def qualified(self, aws_id: str, home: Place) -> str:
        place = self.spec.place_from(home) if self.spec.adopt else Place()
        return place.qualified(unqualified(aws_id))

    def identity(self, others: Mapping[Ref, Resource], home: Place) -> tuple[str, ...]:
        return self.kind, self.qualified(self.aws_name.lower(), home)

    def require_fit(self, workload: Workload) -> None:
        balancer.ec2_instance(workload)

    def properties(self, vpc_id: str | None, ids: Mapping[Ref, str]) -> Properties:
        spec, check = self.spec, self.spec.health_check
        return present(
            LoadBalancerName=self.aws_name,
            Listeners=[
                present(
                    Protocol=each.protocol,
                    LoadBalancerPort=each.load_balancer_port,
                    InstanceProtocol=each.instance_protocol or each.protocol,
                    InstancePort=each.instance_port,
                    SSLCertificateId=each.ssl_certificate_id,
                )
                for each in spec.listeners
            ],
            AvailabilityZones=list(spec.availability_zones),
            Subnets=list(spec.subnet_ids),
            SecurityGroups=list(spec.security_group_ids),
            Scheme=spec.scheme,
            HealthCheck=check
            and {
                "Target": check.target,
                "Interval": int(check.interval),
                "Timeout": int(check.timeout),
                "HealthyThreshold": check.healthy_threshold,
                "UnhealthyThreshold": check.unhealthy_threshold,
            },
            Tags=self.tag_list,
        )

    def refusals(self) -> Iterator[Invalid]:
        yield from super().refusals()
        spec = self.spec
        secure_ports: dict[int, bool] = {}
        for index, listener in enumerate(spec.listeners):
            port, at = listener.instance_port, ("listeners", index)
            secure = (listener.instance_protocol or listener.protocol) in ("HTTPS", "SSL")
            if secure_ports.setdefault(port, secure) != secure:
                cause = f"instances would get both TLS and plain text on port {port}"
                hint = "Set instanceProtocol on both. By default it is the listener's own protocol."
                yield Invalid(cause, hint, at)
        checked = re.match(r"\w+:(\d+)", spec.health_check.target) if spec.health_check else None
        if checked and not 0 < int(checked[1]) < 65536:
            cause = f"{checked[1]} is not a port"
            yield Invalid(cause, "Give 1 to 65535.", ("healthCheck", "target"))

    @model_validator(mode="after")
    def _has_a_valid_name(self) -> Self:
        balancer.require_name(self.aws_name, explicit=self.spec.name is not None)
        return self


def attachment_label(elb: str) -> dict[str, str]:
    """Returns the label that makes a workload a member of this ELB, whatever its selector says."""
    return {ATTACHED + elb: "attached"}
