"""The TargetGroup kind: the target group of an ALB or an NLB."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pulsemap.model.base import Invalid, Model
from pulsemap.model.duration import Duration
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.fields import Lower, Port, Upper, VpcId, ip_version, is_token, matching
from pulsemap.model.kinds import balancer
from pulsemap.model.kinds.sink import PortChoice, Properties, Sink, SinkSpec, Tags, port_of, present
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.location import Place
from pulsemap.model.resource import Ref, Resource

TargetGroupArn = Annotated[
    str,
    matching(
        r"arn:[\w-]+:elasticloadbalancing:[\w-]+:\d{12}:targetgroup/[\w-]+/\w+",
        "a target group's ARN",
        "It looks like arn:aws:elasticloadbalancing:REGION:ACCOUNT:targetgroup/NAME/ID.",
    ),
]


class TargetGroupHealthCheck(Model):
    """The load balancer's own check, which runs beside pulsemap's."""

    protocol: Annotated[Literal["HTTP", "HTTPS", "TCP"], Upper] | None = None
    port: Port | None = None
    path: Annotated[str, matching(r"/\S*", "a path", "Write it like /healthz.")] | None = None
    matcher: str | None = None
    interval: Duration = 30.0
    timeout: Duration = 4.0
    healthy_threshold: balancer.Threshold = 2
    unhealthy_threshold: balancer.Threshold = 2

    @model_validator(mode="after")
    def _is_in_range(self) -> Self:
        balancer.require_timing(self.interval, self.timeout, longest_timeout=120)
        if self.protocol == "TCP" and (self.path or self.matcher):
            raise Invalid("a TCP check has no path or matcher", "Remove them, or use HTTP.")
        return self


class TargetGroupSpec(SinkSpec):
    ADOPTED_BY = "arn"
    CREATION = ("vpc_id", "ip_address_type", "health_check", "tags")

    name: str | None = None
    protocol: Annotated[Literal["HTTP", "HTTPS", "TCP", "TLS", "UDP", "TCP_UDP"], Upper] = "HTTP"
    target_type: Literal["ip", "instance"] = "ip"
    ip_address_type: Annotated[Literal["ipv4", "ipv6"] | None, Lower] = None
    vpc_id: VpcId | None = None
    health_check: TargetGroupHealthCheck | None = None
    tags: Tags = Field(default_factory=dict)
    arn: TargetGroupArn | None = None
    discover: bool = False
    port: PortChoice | None = None


class TargetGroup(Sink):
    TAG_CHARACTERS = balancer.TAG_CHARACTERS

    kind: Literal["TargetGroup"] = "TargetGroup"
    spec: TargetGroupSpec

    @property
    def given_id(self) -> str | None:
        return self.spec.arn

    def identity(self, others: Mapping[Ref, Resource], home: Place) -> tuple[str, ...]:
        """A group's name is unique in its region, and is a part of its ARN."""
        in_arn = re.search(":targetgroup/([^/]+)/", self.spec.arn or "")
        name = (in_arn[1] if in_arn else self.spec.arn or self.aws_name).lower()
        return self.kind, name, *(self.spec.place_from(home) if self.spec.adopted else Place())

    @property
    def needs_vpc(self) -> bool:
        return not (self.spec.adopted or self.spec.vpc_id)

    def require_fit(self, workload: Workload) -> None:
        if not (spec := self.spec).adopted:
            group_target(workload, spec.port, spec.target_type, spec.ip_address_type or "ipv4")

    def properties(self, vpc_id: str | None, ids: Mapping[Ref, str]) -> Properties:
        spec, check = self.spec, self.spec.health_check
        # The group's port is only a default, because every target is registered with its own.
        default_port = 443 if spec.protocol in ("HTTPS", "TLS") else 80
        properties = present(
            Name=self.aws_name,
            Protocol=spec.protocol,
            Port=spec.port if isinstance(spec.port, int) else default_port,
            TargetType=spec.target_type,
            # Sending the default, ipv4, would make CloudFormation replace an existing group.
            IpAddressType="ipv6" if spec.ip_address_type == "ipv6" else None,
            VpcId=spec.vpc_id or vpc_id,
            Tags=self.tag_list,
        )
        if check is None:
            return properties
        return properties | present(
            HealthCheckProtocol=check.protocol or ("HTTP" if check.path or check.matcher else None),
            HealthCheckPort=check.port and str(check.port),
            HealthCheckPath=check.path,
            Matcher=check.matcher and {"HttpCode": check.matcher},
            HealthCheckIntervalSeconds=int(check.interval),
            HealthCheckTimeoutSeconds=int(check.timeout),
            HealthyThresholdCount=check.healthy_threshold,
            UnhealthyThresholdCount=check.unhealthy_threshold,
        )

    def refusals(self) -> Iterator[Invalid]:
        yield from super().refusals()
        spec = self.spec
        if (check := spec.health_check) is None:
            return
        is_http = spec.protocol in ("HTTP", "HTTPS")
        if is_http and check.protocol == "TCP":
            cause = f"AWS cannot check an {spec.protocol} target group over TCP"
            hint = "Use HTTP or HTTPS here, or give the group protocol: TCP."
            yield Invalid(cause, hint, ("healthCheck", "protocol"))
        if len(check.path or "") > 1024:
            yield Invalid("the path is too long", "The most is 1,024.", ("healthCheck", "path"))
        matcher = check.matcher
        highest = 499 if is_http else 599
        if matcher and not is_token(matcher) and not _is_matcher(matcher, highest):
            cause = f"AWS does not take the matcher {matcher!r}"
            hint = f"Give statuses from 200 to {highest}, like 200, or 200,204, or 200-299."
            yield Invalid(cause, hint, ("healthCheck", "matcher"))

    @model_validator(mode="after")
    def _has_a_valid_name(self) -> Self:
        if not self.spec.adopted:
            balancer.require_name(self.aws_name, explicit=self.spec.name is not None)
        return self


def group_target(
    workload: Workload, port: int | str | None, target_type: str, family: str
) -> Endpoint:
    if target_type == "instance":
        return Endpoint(id=balancer.ec2_instance(workload).id, port=port_of(workload, port))
    address = workload.spec.address
    version = ip_version(address)
    if version is None and not is_token(address):
        cause = f"{workload.name} has a host name, and a target group takes only IP addresses"
        raise Invalid(cause, "Give its address, or leave it out of the selector.")
    if version and family != f"ipv{version}":
        cause = f"{workload.name} has an IPv{version} address, and the target group is {family}"
        raise Invalid(cause, f"Select it in a target group with ipAddressType: ipv{version}.")
    return Endpoint(id=address, port=port_of(workload, port))


def foreign_arns(
    resources: Iterable[Resource], region: str | None, account: str | None
) -> Iterator[tuple[Ref, Invalid]]:
    """Yields an error for each target group whose ARN is not where its calls would go.

    They go to the stack's own account and region, unless the spec gives others. If the stack's are
    not known, all target groups that give none must agree with the first one.
    """
    homes = {"region": (region, "the stack"), "account": (account, "the stack")}
    for group in resources:
        if not isinstance(group, TargetGroup) or group.spec.arn is None or is_token(group.spec.arn):
            continue
        spec, in_arn = group.spec, group.spec.arn.split(":")[3:5]
        fields = ("region", spec.region), ("roleArn", spec.account)
        for what, actual, (field, given) in zip(homes, in_arn, fields, strict=True):
            if given is None and homes[what][0] is None:
                homes[what] = actual, group.ref.title
            called, whose = (given, f"spec.{field}") if given else homes[what]
            if actual != called and not is_token(called or ""):
                cause = f"the ARN is in the {what} {actual}, and {whose} is in {called}"
                hint = f"Give region: {actual}." if what == "region" else "Give a roleArn there."
                yield group.ref, Invalid(cause, hint, ("arn",))


def _is_matcher(text: str, highest: int) -> bool:
    if not re.fullmatch("[0-9]{3}(-[0-9]{3})?(,[0-9]{3}(-[0-9]{3})?)*", text):
        return False
    ranges = ([int(end) for end in each.split("-")] for each in text.split(","))
    return all(200 <= ends[0] <= ends[-1] <= highest for ends in ranges)
