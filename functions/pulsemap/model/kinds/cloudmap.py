"""The Service kind: a Cloud Map service, and the instance that a workload is registered as."""

import re
from collections.abc import Mapping, Set
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pulsemap.model.base import Invalid, Model
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.fields import Name, NamespaceId, Upper, ip_version, is_token, matching
from pulsemap.model.kinds.namespace import CloudMapNamespace, Description, require_dns_name
from pulsemap.model.kinds.sink import PortChoice, Properties, Sink, SinkSpec, Tags, port_of, present
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.resource import Ref, Resource

_ADDRESS_ATTRIBUTE = {4: "AWS_INSTANCE_IPV4", 6: "AWS_INSTANCE_IPV6", None: "AWS_INSTANCE_CNAME"}
_RECORD_NEEDS: dict[str, tuple[set[int | None], str]] = {
    "A": ({4}, "an IPv4 address"),
    "AAAA": ({6}, "an IPv6 address"),
    "SRV": ({4, 6}, "an IP address"),
    "CNAME": ({None}, "a host name"),
}
OWNER_ATTRIBUTE = "PULSEMAP_WORKLOAD"  # Marks the instances that pulsemap registered.
_CUSTOM_ATTRIBUTES = 30  # The most that an instance may have. OWNER_ATTRIBUTE is one of them.

ServiceId = Annotated[str, matching(r"srv-\w+", "a service id", "It starts with srv-.")]


class NamespaceRef(Model):
    name: Name


class DnsRecord(Model):
    type: Annotated[Literal["A", "AAAA", "SRV", "CNAME"], Upper]
    ttl: int = Field(default=10, ge=0, le=2**31 - 1)


class DnsConfig(Model):
    routing_policy: Annotated[Literal["MULTIVALUE", "WEIGHTED"], Upper] = "MULTIVALUE"
    dns_records: tuple[DnsRecord, ...]

    @property
    def types(self) -> frozenset[str]:
        return frozenset(record.type for record in self.dns_records)

    @model_validator(mode="after")
    def _is_a_set_that_aws_takes(self) -> Self:
        count = len(self.dns_records)
        if not 0 < count == len(self.types) or ("CNAME" in self.types and count > 1):
            hint = "List A, AAAA and SRV at most once each, or CNAME alone."
            raise Invalid("Cloud Map does not take these records", hint, at=("dnsRecords",))
        if "CNAME" in self.types and self.routing_policy != "WEIGHTED":
            raise Invalid("a CNAME record needs weighted routing", "Add routingPolicy: WEIGHTED.")
        return self


class Route53Check(Model):
    type: Annotated[Literal["HTTP", "HTTPS", "TCP"], Upper]
    resource_path: str | None = Field(default=None, max_length=255)
    failure_threshold: int = Field(default=1, ge=1, le=10)

    @model_validator(mode="after")
    def _tcp_has_no_path(self) -> Self:
        if self.type == "TCP" and self.resource_path:
            raise Invalid("a TCP check has no path", "Remove it.", at=("resourcePath",))
        return self


class CustomHealth(Model):
    failure_threshold: int = Field(default=1, ge=1, le=10)  # Deprecated: AWS always uses 1.


class ServiceSpec(SinkSpec):
    ADOPTED_BY = "id"
    CREATION = ("description", "dns_config", "health_check_config", "tags", "force_destroy")

    name: str | None = None
    description: Description | None = None
    namespace_ref: NamespaceRef | None = None
    namespace_id: NamespaceId | None = None
    dns_config: DnsConfig | None = None
    health_check_config: Route53Check | None = None
    health_check_custom_config: CustomHealth | None = None
    type: Literal["HTTP"] | None = None
    tags: Tags = Field(default_factory=dict)
    force_destroy: bool = False
    id: ServiceId | None = None
    discover: bool = False
    allow_ecs: bool = False
    port: PortChoice | None = None

    @model_validator(mode="after")
    def _can_be_created(self) -> Self:
        if not self.adopted and (self.namespace_ref is None) == (self.namespace_id is None):
            hint = "Give either namespaceRef: {name: ...} or namespaceId."
            raise Invalid("a service needs exactly one namespace", hint)
        if self.health_check_config and self.health_check_custom_config:
            cause = "Route 53's health check excludes custom health"
            hint = "Remove healthCheckConfig to let pulsemap's checks decide."
            raise Invalid(cause, hint, at=("healthCheckConfig",))
        if self.type == "HTTP" and self.dns_config:
            raise Invalid("a service of type HTTP has no DNS", "Remove one.", at=("dnsConfig",))
        if self.dns_config and "CNAME" in self.dns_config.types and self.health_check_config:
            at = ("healthCheckConfig",)
            raise Invalid("Route 53 cannot check a CNAME record", "Remove it.", at=at)
        return self


class Service(Sink):
    MOST_TAGS = 49  # AWS takes 50, and the stack adds one tag of its own.

    kind: Literal["Service"] = "Service"
    spec: ServiceSpec

    @property
    def given_id(self) -> str | None:
        return self.spec.id

    @property
    def namespace_ref(self) -> Ref | None:
        ref = self.spec.namespace_ref
        return Ref("CloudMapNamespace", self.metadata.namespace, ref.name) if ref else None

    def scope(self, others: Mapping[Ref, Resource]) -> str:
        namespace = others.get(self.namespace_ref) if self.namespace_ref else None
        given = namespace.given_id if isinstance(namespace, CloudMapNamespace) else None
        return self.spec.namespace_id or given or str(self.namespace_ref)

    def require_fit(self, workload: Workload) -> None:
        if not self.spec.adopted:
            dns = self.spec.dns_config
            service_instance(workload, self.spec.port, dns.types if dns else set())

    def properties(self, vpc_id: str | None, ids: Mapping[Ref, str]) -> Properties:
        spec, ref = self.spec, self.namespace_ref
        dns, check = spec.dns_config, spec.health_check_config
        return present(
            Name=self.aws_name,
            NamespaceId=ids[ref] if ref else spec.namespace_id,
            Description=spec.description,
            Type=spec.type,
            DnsConfig=dns
            and {
                "RoutingPolicy": dns.routing_policy,
                "DnsRecords": [{"Type": each.type, "TTL": each.ttl} for each in dns.dns_records],
            },
            HealthCheckConfig=check
            and present(
                Type=check.type,
                ResourcePath=None if check.type == "TCP" else check.resource_path or "/",
                FailureThreshold=check.failure_threshold,
            ),
            # Custom health cannot be added later, so it is always on unless Route 53 checks.
            HealthCheckCustomConfig=None if check else {"FailureThreshold": 1},
            Tags=self.tag_list,
        )

    @model_validator(mode="after")
    def _has_a_valid_name(self) -> Self:
        if not self.spec.adopted:
            require_dns_name(self.aws_name, 127, explicit=self.spec.name is not None)
        return self


def service_instance(workload: Workload, port: int | str | None, records: Set[str]) -> Endpoint:
    name, address = workload.name, workload.spec.address
    if len(name) > 64:
        raise Invalid(f"{name} is too long for a Cloud Map instance id", "Use 64 characters.")
    version = ip_version(address)
    if {"A", "AAAA"} <= records:
        hint = "Use one service for A records and another for AAAA records."
        raise Invalid(f"A with AAAA records needs two addresses, and {name} has one", hint)
    for record in sorted(records):
        versions, needed = _RECORD_NEEDS[record]
        if version not in versions and not is_token(address):
            hint = "Change the address or the service's dnsRecords."
            raise Invalid(f"{record} records need {needed}, and {name} has {address}", hint)
    attributes = {
        **_custom_attributes(workload.metadata.labels),
        OWNER_ATTRIBUTE: f"{workload.metadata.namespace}/{name}",
        _ADDRESS_ATTRIBUTE[version]: address,
    }
    if port or workload.spec.ports or "SRV" in records:
        attributes["AWS_INSTANCE_PORT"] = str(port_of(workload, port))
    return Endpoint(id=name, attributes=attributes)


def _custom_attributes(labels: dict[str, str]) -> dict[str, str]:
    """Returns the labels that Cloud Map takes, since a refused one would fail the registration."""
    fitting = [
        (key, value)
        for key, value in sorted(labels.items())
        if re.fullmatch(r"(?!AWS_)[!-~]{1,255}", key) and re.fullmatch(r"(?! )[ -~]{0,1024}", value)
    ][: _CUSTOM_ATTRIBUTES - 1]
    while sum(len(key) + len(value) for key, value in fitting) > 4000:  # Of 5,000 in all.
        fitting.pop()
    return dict(fitting)
