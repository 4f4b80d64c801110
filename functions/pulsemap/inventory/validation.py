"""Finds what is wrong between resources, each of which is valid by itself."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import ip_address

from pydantic.alias_generators import to_camel

from pulsemap.inventory.limits import excesses
from pulsemap.model.base import Invalid, Path, suggest
from pulsemap.model.definitions.database import MysqlCheck
from pulsemap.model.duration import format_duration
from pulsemap.model.fields import ip_version, is_token
from pulsemap.model.fleet import Fleet, of_kind
from pulsemap.model.kinds.checks import HealthCheck, HealthChecks, target_of
from pulsemap.model.kinds.classic import ATTACHED
from pulsemap.model.kinds.cloudmap import Service
from pulsemap.model.kinds.discovery import Discovery
from pulsemap.model.kinds.namespace import CloudMapNamespace
from pulsemap.model.kinds.node import Node
from pulsemap.model.kinds.sink import AwsResource, Sink, SinkSpec
from pulsemap.model.kinds.status import PushedStatus
from pulsemap.model.kinds.target_group import foreign_arns
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.location import Place
from pulsemap.model.records.declared import DEPLOY, Declared
from pulsemap.model.resource import Ref, Resource


@dataclass(frozen=True)
class Violation:
    ref: Ref
    at: Path
    cause: str
    hint: str = ""
    notice: bool = False  # A notice is reported, but stops nothing.
    other: Ref | None = None  # The other resource involved, if there is one.
    lacks: str = ""  # The kind of resource that would fix it, if one is missing.


def review(
    resources: Sequence[Resource], region: str | None = None, account: str | None = None
) -> Iterator[Violation]:
    fleet, refs = Fleet(resources), {resource.ref for resource in resources}
    namespaces = {each.ref: each for each in of_kind(CloudMapNamespace, resources)}
    owners: dict[tuple[str, ...], Ref] = {}
    home = Place(account or "", region or "")
    if past_limits := [*excesses(resources, fleet)]:
        yield from (Violation(r, e.at, e.cause, e.hint, other=other) for e, r, other in past_limits)
        return  # What follows takes too long past the limits.
    yield from _plants(fleet)
    yield from _discoveries(of_kind(Discovery, resources), home)
    yield from elsewhere(resources, region, account)
    check_names = _CheckNames(fleet.checks)
    refs |= {plant.ref.health_owner for plant in fleet.plants}
    for resource in resources:
        if isinstance(resource, HealthChecks):
            yield from _checks(resource, fleet)
        if isinstance(resource, Workload):
            yield from _workload(resource, fleet, refs)
        if isinstance(resource, PushedStatus) and resource.owner not in refs:
            cause = f"there is no {resource.owner.title}"
            yield Violation(resource.ref, ("spec", "owner"), cause, notice=True)
        if isinstance(resource, Sink):
            yield from _members(resource, fleet)
            yield from _requirements(resource, check_names)
        if isinstance(resource, Service):
            yield from _namespace(resource, namespaces)
        if isinstance(resource, Service) and resource.spec.health_check_config:
            yield from _route53_checks(resource, fleet)
        if isinstance(resource, AwsResource):
            ref = resource.ref
            first = owners.setdefault(resource.identity(namespaces, home), ref)
            if first != ref:
                cause = f"{first.title} names the same AWS resource"
                yield Violation(ref, ("spec",), cause, "Keep one, or rename one.", other=first)
            yield from _for_aws(resource, region)


def _discoveries(discoveries: Iterable[Discovery], home: Place) -> Iterator[Violation]:
    owners: dict[str, Ref] = {}
    for each in discoveries:
        if each.spec.ec2 and not each.spec.ec2.vpc_id and each.spec.role_arn:
            cause = "it finds instances in every VPC of that account, whose addresses may clash"
            yield Violation(each.ref, ("spec", "ec2"), cause, "Give vpcId.", notice=True)
        # A group has one pair of a stack's hooks and one budget, so one Discovery may act on it.
        group = each.spec.group_key(home)
        if group and (first := owners.setdefault(group, each.ref)) != each.ref:
            cause = f"{first.title} acts on the same group"
            hint = "Give awaitHealthy, drain and replaceAfter in only one of them."
            yield Violation(each.ref, ("spec", "autoScaling"), cause, hint, other=first)


def elsewhere(
    resources: Sequence[Resource], region: str | None, account: str | None
) -> Iterator[Violation]:
    for ref, error in foreign_arns(resources, region, account):
        yield Violation(ref, ("spec", *error.at), error.cause, error.hint)


def _for_aws(resource: AwsResource, region: str | None) -> Iterator[Violation]:
    if resource.given_id is None:
        hint = "Create it there by other means, and adopt it."
        if region and resource.spec.region not in (None, region):
            cause = f"the stack is in {region}, and cannot create it in {resource.spec.region}"
            yield Violation(resource.ref, ("spec", "region"), cause, hint)
        if isinstance(resource, Sink) and resource.spec.role_arn:
            cause = "the stack creates it, and can do so only in its own account"
            yield Violation(resource.ref, ("spec", "roleArn"), cause, hint)
    if not resource.spec.adopted:
        for error in resource.refusals():
            yield Violation(resource.ref, ("spec", *error.at), error.cause, error.hint)


def _plants(fleet: Fleet) -> Iterator[Violation]:
    taken = {name: node.ref for name, node in fleet.nodes.items()}
    for plant in fleet.plants:
        if (first := taken.setdefault(plant.name, plant.ref)) != plant.ref:
            cause = f"a Plant is a Node of its name, and so is {first.title}"
            yield Violation(plant.ref, ("metadata", "name"), cause, "Rename one.", other=first)


def _workload(workload: Workload, fleet: Fleet, refs: set[Ref]) -> Iterator[Violation]:
    if workload.spec.node is not None and workload.spec.node not in fleet.node_names:
        cause = f"it is critical for as long as there is no Node {workload.spec.node}"
        yield Violation(workload.ref, ("spec", "node"), cause, notice=True)
    for label in (each for each in workload.metadata.labels if each.startswith(ATTACHED)):
        elb = Ref("ELB", workload.metadata.namespace, label.removeprefix(ATTACHED))
        if elb not in refs:
            hint = "Load its manifest too. For one that exists, write adopt: true and mode: manage."
            cause = f"it is attached to {elb.title}, and there is none"
            yield Violation(workload.ref, (), cause, hint, notice=True)


def _matches_nothing(ref: Ref, noun: str) -> Violation:
    return Violation(ref, ("spec", f"{noun}s"), f"this selects no {noun}", notice=True)


def _checks(checks: HealthChecks, fleet: Fleet) -> Iterator[Violation]:
    selected = fleet.checked_by(checks)
    selector, namespace = checks.spec.workloads, checks.metadata.namespace
    discovering = {sink.name for sink in fleet.sinks if sink.spec.discovers}
    in_a_sink = selector and selector.labels.get("pulsemap/sink") in discovering
    owners = [*((each.ref, each) for each in selected), *fleet.samples_for(namespace, selector)]
    if not (selected or in_a_sink or fleet.may_supply(namespace, selector)):
        yield _matches_nothing(checks.ref, "node" if checks.spec.nodes else "workload")
    for index, check in enumerate(checks.spec.health_checks):
        at = ("spec", "healthChecks", index)
        if check.period > check.interval:
            cause = f"the interval is raised to the timeout, {format_duration(check.period)}"
            yield Violation(checks.ref, (*at, "timeout"), cause, notice=True)
        headers = check.http.header if check.http else {}
        for name, value in headers.items():
            if name.lower() == "authorization" and isinstance(value, str):
                cause, hint = "this is stored as plain text", "Use {secretRef: {name: ...}}."
                yield Violation(checks.ref, (*at, "http", "header", name), cause, hint, notice=True)
        if error := check.http and check.http.expect.pitfall:
            yield Violation(checks.ref, (*at, "http", "expect", "json"), error.cause, error.hint)
        unknown = [each.name for each in selected if not each.spec.instance_id]
        if unknown and check.needs_instance_id:
            cause = f"{unknown[0]} has no instanceId, so it stays pending"
            yield Violation(checks.ref, at, cause, "Give it or its node one.", notice=True)
        yield from _destinations(checks.ref, (*at, check.type), check, owners)


def _destinations(
    checks: Ref, at: Path, check: HealthCheck, owners: Sequence[tuple[Ref, Workload | Node]]
) -> Iterator[Violation]:
    found: set[tuple[str, int]] = set()
    for ref, owner in owners:
        try:
            found.update(filter(None, [destination(check, owner)]))
        except Invalid as error:
            yield Violation(checks, (*at, *error.at), error.cause, error.hint, other=ref)
    if check.tcp and not check.tcp.request and any(port == MysqlCheck.PORT for _, port in found):
        cause = "MySQL counts each such probe as a broken login, and blocks the prober after 100"
        yield Violation(checks, at, cause, "Use a mysql check.", notice=True)
    sql = check.postgres or check.mysql
    if sql and any(
        host.endswith(".rds.amazonaws.com") and ".proxy-" not in host for host, _ in found
    ):
        hint = "Set tls: {useTls: true, ca: ...}, with RDS's certificate bundle for the region."
        if sql.uses_tls and not (sql.tls.ca or sql.tls.tls_skip_verify):
            yield Violation(checks, (*at, "tls"), "RDS has a CA of its own", hint, notice=True)
        elif check.postgres and not sql.uses_tls:
            cause = "by default RDS refuses a login without TLS, from Postgres 15 on"
            yield Violation(checks, at, cause, hint, notice=True)


def destination(check: HealthCheck, owner: Workload | Node) -> tuple[str, int] | None:
    """Returns what the check dials first, or None if nothing or if only a deploy can tell."""
    definition = check.definition
    if definition is None or definition.holds_tokens or is_token(owner.spec.address):
        return None
    if check.needs_instance_id and not owner.spec.instance_id:
        return None
    return definition.destination(target_of(owner, check))


def _members(sink: Sink, fleet: Fleet) -> Iterator[Violation]:
    selected = [(each.ref, each) for each in fleet.members_of(sink)]
    selector = sink.metadata.namespace, sink.spec.workloads
    if not (selected or sink.spec.discovers or fleet.may_supply(*selector)):
        yield _matches_nothing(sink.ref, "workload")
    for ref, workload in (*selected, *fleet.samples_for(*selector)):
        try:
            sink.require_fit(workload)
        except Invalid as error:
            at = ("spec", "workloads")
            yield Violation(sink.ref, at, error.cause, error.hint, other=ref)


class _CheckNames:
    def __init__(self, checks: Iterable[HealthChecks]) -> None:
        self._names: dict[str | None, set[str]] = defaultdict(set)
        for resource in checks:
            namespace = None if resource.spec.nodes else resource.metadata.namespace
            self._names[namespace].update(check.name for check in resource.spec.health_checks)

    def near(self, sink: Sink) -> set[str]:
        """Returns the names of the checks that the sink could require."""
        return self._names[sink.metadata.namespace] | self._names[None]


def _requirements(sink: Sink, check_names: _CheckNames) -> Iterator[Violation]:
    names = check_names.near(sink) if sink.spec.requires else set()
    for index, name in enumerate(sink.spec.requires):
        if name not in names:
            cause, hint = f"there is no check named {name}", suggest(name, sorted(names))
            at = ("spec", "requires", index)
            yield Violation(sink.ref, at, cause, hint, lacks="HealthChecks")


def still_required(
    before: Mapping[Ref, Resource], after: Mapping[Ref, Resource]
) -> Iterator[Violation]:
    """Yields the changes to HealthChecks that take away a check which a sink requires."""
    old = of_kind(HealthChecks, before.values())
    new = _CheckNames(of_kind(HealthChecks, after.values()))
    for sink in (each for each in after.values() if isinstance(each, Sink) and each.spec.requires):
        if not (lacking := set(sink.spec.requires) - new.near(sink)):
            continue
        for checks in old:
            for name in sorted(lacking & _CheckNames([checks]).near(sink)):
                cause, hint = f"{sink.ref.title} requires the check {name}", "Change that sink too."
                yield Violation(checks.ref, ("spec", "healthChecks"), cause, hint)


def _route53_checks(service: Service, fleet: Fleet) -> Iterator[Violation]:
    for workload in fleet.members_of(service):
        address, has_port = workload.spec.address, service.spec.port or workload.spec.ports
        if not has_port or (ip_version(address) and not ip_address(address).is_global):
            cause = f"Route 53 checks only a public address with a port, unlike {workload.name}'s"
            hint = "Remove healthCheckConfig to let pulsemap's checks decide."
            yield Violation(service.ref, ("spec", "healthCheckConfig"), cause, hint, notice=True)
            return


def _namespace(service: Service, namespaces: dict[Ref, CloudMapNamespace]) -> Iterator[Violation]:
    ref, spec = service.namespace_ref, service.spec
    if ref is None or spec.adopted:
        return

    def violation(field: str, cause: str, hint: str) -> Violation:
        return Violation(service.ref, ("spec", field), cause, hint, other=ref)

    if ref not in namespaces:
        names = [each.name for each in namespaces if each.namespace == ref.namespace]
        hint = suggest(ref.name, names) if names else "Add its manifest, or give namespaceId."
        yield violation("namespaceRef", f"there is no {ref.title}", hint)
        return
    type_ = namespaces[ref].spec.type
    if type_ == "HTTP" and spec.dns_config:
        yield violation("dnsConfig", f"{ref.title} has no DNS", "Remove dnsConfig.")
    if type_ in ("PrivateDNS", "PublicDNS") and not spec.dns_config and spec.type != "HTTP":
        hint = "Add dnsConfig: {dnsRecords: [{type: A}]}, or type: HTTP for API discovery only."
        yield violation("dnsConfig", f"{ref.title} serves DNS, and there are no records", hint)
    if type_ == "PrivateDNS" and spec.health_check_config:
        hint = "Apply it together with its namespace, and it becomes a check of ours."
        yield violation("healthCheckConfig", "Route 53 cannot check a private namespace", hint)


def beyond_apply(
    resources: Sequence[Resource], declared: Mapping[Ref, Declared], *, can_create: bool
) -> Iterator[Violation]:
    """Yields the changes that only a deploy can make, since CloudFormation has to know of them."""
    for resource in (each for each in resources if isinstance(each, AwsResource)):
        stored = declared.get(ref := resource.ref)
        if stored is None or not isinstance(old := stored.resource, AwsResource):
            if resource.given_id is None and not can_create:
                cause = "it is new, and only a deploy can create it"
                hint = "Adopt one that exists, or add it to the stack's manifests and deploy."
                yield Violation(ref, (), cause, hint)
            continue
        is_created = None in (old.given_id, resource.given_id)
        if not is_created and stored.declared_by != DEPLOY:
            continue
        # CloudFormation deletes what it created, whatever the table says.
        free = SinkSpec.SETTINGS | ({"deletion_policy"} if can_create or not is_created else set())
        cause = "apply cannot change this in what a deploy declared or the stack created"
        hint = "Delete it, then apply it again." if can_create else "Use `cdk deploy`."
        for field, value in resource.spec:
            if field not in free and value != getattr(old.spec, field):
                yield Violation(ref, ("spec", to_camel(field)), cause, hint)
