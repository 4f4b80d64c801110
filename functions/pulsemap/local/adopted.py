"""Creates on the embedded AWS the zones, namespaces and sinks that manifests name by their ids."""

from collections.abc import Iterator, Sequence
from os.path import commonpath
from typing import Any, NamedTuple
from unittest.mock import patch

from moto.elbv2.models import elbv2_backends
from moto.servicediscovery.models import servicediscovery_backends

from pulsemap.aws import Aws
from pulsemap.local.account import PORT, Account
from pulsemap.local.isolation import ACCOUNT, REGION
from pulsemap.model.fleet import of_kind
from pulsemap.model.kinds.classic import Elb
from pulsemap.model.kinds.cloudmap import Service
from pulsemap.model.kinds.namespace import CloudMapNamespace
from pulsemap.model.kinds.record_set import RecordSet
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.kinds.target_group import TargetGroup
from pulsemap.model.resource import Resource
from pulsemap.probes.addresses import FROM_HERE
from pulsemap.sources.types import source_for


class _Members(NamedTuple):
    """What an adopted sink has before pulsemap looks at it."""

    addresses: dict[str, str]  # By the instance's or the task's id.
    port: int
    groups: list[str]  # The Auto Scaling groups that register their own instances there.


def create_adopted(account: Account, resources: Sequence[Resource]) -> Iterator[str]:
    """Yields a few words on each thing that it has created."""
    aws, sets = account.aws, of_kind(RecordSet, resources)
    for zone in sorted({each.spec.hosted_zone_id for each in sets}):
        _create_zone(aws, zone, [e.spec.name for e in sets if e.spec.hosted_zone_id == zone])
        yield f"the hosted zone {zone}"
    given = {each.spec.id for each in of_kind(CloudMapNamespace, resources)}
    given |= {each.spec.namespace_id for each in of_kind(Service, resources)}
    for id_ in sorted(filter(None, given)):
        _create_namespace(aws, id_)
        yield f"the Cloud Map namespace {id_}"
    for sink in (each for each in resources if isinstance(each, Sink) and each.spec.adopted):
        members = _members(account, sink)
        if isinstance(sink, RecordSet):
            _create_record_set(aws, sink, members)
        elif isinstance(sink, Service):
            _create_service(aws, sink, members)
        elif isinstance(sink, TargetGroup):
            _create_target_group(account, sink, members)
        elif isinstance(sink, Elb):
            _create_elb(aws, sink, members)
        yield sink.ref.title


def _members(account: Account, sink: Sink) -> _Members:
    """Returns the servers that the sink selects, or new ones if it must have some all the same."""
    selector, choice = sink.spec.workloads, sink.spec.member_port
    near = (e for e in account.discoveries if e.metadata.namespace == sink.metadata.namespace)
    sources = [e for e in near if selector and e.may_match(selector) and not e.spec.dns]
    found = [each for e in sources for each in source_for(e, account.aws, FROM_HERE).list()]
    addresses = {each.member.id: each.spec.address for each in found}
    if not found and (sink.spec.discovers or isinstance(sink, RecordSet)):
        launched = account.launch({"Name": sink.name})
        addresses = {each["InstanceId"]: each["PrivateIpAddress"] for each in launched}
    ports = found[0].spec.ports if found else {}
    port = choice if isinstance(choice, int) else ports.get(choice or next(iter(ports), ""), PORT)
    groups = [each.spec.source.subject for each in sources if each.spec.auto_scaling]
    return _Members(addresses, port, [] if sink.spec.registers else groups)


def _create_zone(aws: Aws, id_: str, names: Sequence[str]) -> None:
    """Its name is the longest domain that all of these names are in."""
    path = commonpath(["/".join(reversed(each.split("."))) for each in names])
    with patch("moto.route53.models.create_route53_zone_id", lambda **_: id_):
        name = ".".join(reversed(path.split("/"))) or "internal"
        aws.route53.create_hosted_zone(Name=name, CallerReference=id_)


def _create_namespace(aws: Aws, id_: str) -> None:
    aws.cloudmap.create_http_namespace(Name=id_)
    _rename_newest(servicediscovery_backends[ACCOUNT][REGION].namespaces, "id", id_)


def _create_record_set(aws: Aws, sink: RecordSet, members: _Members) -> None:
    values = [{"Value": each} for each in members.addresses.values()]
    new = {"Name": sink.spec.name, "Type": sink.spec.type, "TTL": 10, "ResourceRecords": values}
    batch: Any = {"Changes": [{"Action": "CREATE", "ResourceRecordSet": new}]}
    aws.route53.change_resource_record_sets(
        HostedZoneId=sink.spec.hosted_zone_id, ChangeBatch=batch
    )


def _create_service(aws: Aws, sink: Service, members: _Members) -> None:
    id_ = str(sink.spec.id)
    if not (namespace := sink.spec.namespace_id):
        _create_namespace(aws, namespace := id_.replace("srv-", "ns-"))
    custom: Any = {"HealthCheckCustomConfig": {"FailureThreshold": 1}}
    aws.cloudmap.create_service(Name=sink.aws_name, NamespaceId=namespace, **custom)
    _rename_newest(servicediscovery_backends[ACCOUNT][REGION].services, "id", id_)
    for name, address in members.addresses.items():
        where = {"AWS_INSTANCE_IPV4": address, "AWS_INSTANCE_PORT": str(members.port)}
        aws.cloudmap.register_instance(ServiceId=id_, InstanceId=name, Attributes=where)


def _create_target_group(account: Account, sink: TargetGroup, members: _Members) -> None:
    """A group that Auto Scaling registers in takes instances, and any other takes addresses."""
    aws, arn = account.aws, str(sink.spec.arn)
    where: Any = {"TargetType": "instance" if members.groups else "ip", "VpcId": account.vpc}
    aws.elbv2.create_target_group(
        Name=arn.split("/")[1], Protocol="HTTP", Port=members.port, **where
    )
    _rename_newest(elbv2_backends[ACCOUNT][REGION].target_groups, "arn", arn)
    for group in members.groups:
        aws.autoscaling.attach_load_balancer_target_groups(
            AutoScalingGroupName=group, TargetGroupARNs=[arn]
        )
    if members.addresses and not members.groups:
        targets: Any = [{"Id": each, "Port": members.port} for each in members.addresses.values()]
        aws.elbv2.register_targets(TargetGroupArn=arn, Targets=targets)


def _create_elb(aws: Aws, sink: Elb, members: _Members) -> None:
    name, zones = sink.aws_name, [f"{REGION}a"]
    listener: Any = {"Protocol": "HTTP", "LoadBalancerPort": 80, "InstancePort": members.port}
    aws.elb.create_load_balancer(
        LoadBalancerName=name, Listeners=[listener], AvailabilityZones=zones
    )
    for group in members.groups:
        aws.autoscaling.attach_load_balancers(AutoScalingGroupName=group, LoadBalancerNames=[name])
    instances: Any = [{"InstanceId": each} for each in members.addresses if each.startswith("i-")]
    if instances:
        aws.elb.register_instances_with_load_balancer(LoadBalancerName=name, Instances=instances)


def _rename_newest(models: dict[str, Any], field: str, id_: str) -> None:
    """Gives the last of moto's models this id."""
    _, models[id_] = models.popitem()
    setattr(models[id_], field, id_)
