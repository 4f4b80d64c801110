"""Patches moto's load balancers, and the Auto Scaling groups that are attached to them."""

import re
from collections.abc import Container
from ipaddress import ip_address, ip_network
from typing import Any

from moto.autoscaling.models import AutoScalingBackend
from moto.ec2.models import ec2_backends
from moto.elb.models import ELBBackend
from moto.elbv2.models import ELBv2Backend

from pulsemap.local.patching import Patch, aws_error, pace, patches
from pulsemap.model.fields import INSTANCE_ID, ip_version

# AWS drains a target for 300 s by default. Here it is long enough to see, and no longer.
DRAINING = 1.0

_INSTANCE_ID = re.compile(INSTANCE_ID)
_JOINING = {
    "State": "OutOfService",
    "ReasonCode": "ELB",
    "Description": "Instance registration is still in progress.",
}


def _not_running(backend: Any, ids: Container[str]) -> list[str]:
    """Returns the ids that moto's EC2 has and that are not running. Unknown ids are allowed."""
    instances = ec2_backends[backend.account_id][backend.region_name].all_instances()
    return [each.id for each in instances if each.id in ids and each.state != "running"]


def _registered_at(balancer: Any) -> dict[Any, float]:
    times: dict[Any, float] = vars(balancer).setdefault("registered_at", {})
    return times


@patches(ELBBackend)
def register_instances(original: Patch, self: Any, name: str, ids: Any, **rest: Any) -> Any:
    if not all(map(_INSTANCE_ID.fullmatch, ids)):
        raise aws_error("InvalidInstance", "An instance id is not valid.")
    if stopped := _not_running(self, ids):
        raise aws_error("InvalidInstance", f"These instances are not running: {stopped}")
    balancer = self.describe_load_balancers([name])[0]
    new = [each for each in dict.fromkeys(ids) if each not in balancer.instance_ids]
    _registered_at(balancer).update(dict.fromkeys(new, pace.clock()))
    return original(self, name, new, **rest)


@patches(ELBBackend)
def deregister_instances(original: Patch, self: Any, name: str, ids: Any, **_: Any) -> Any:
    """Ignores moto's separate list for Auto Scaling, which `update_attached_elbs` never fills."""
    return original(self, name, ids)


@patches(ELBBackend)
def describe_instance_health(original: Patch, self: Any, name: str, instances: Any) -> Any:
    """Reports instances that are warming up, and those that moto's EC2 does not have."""
    states = {each["InstanceId"]: each for each in original(self, name, instances)}
    balancer = self.get_load_balancer(name)
    ids = [each["InstanceId"] for each in instances] or balancer.instance_ids
    for instance, at in _registered_at(balancer).items():
        if instance in balancer.instance_ids and not pace.is_warm(at):
            states[instance] = {"InstanceId": instance, **_JOINING}
    return [states.get(each, {"InstanceId": each, "State": "InService"}) for each in ids]


def _targets(backend: Any, arn: str, given: Any) -> tuple[dict[Any, float | None], list[Any]]:
    """Returns when each target's draining ends, by (id, port), and the keys of `given`."""
    if arn not in backend.target_groups:
        raise aws_error("TargetGroupNotFound", "One or more target groups not found")
    group = backend.target_groups[arn]
    targets = vars(group).setdefault("targets_by_port", {})
    for key in [key for key, until in targets.items() if until and until <= pace.clock()]:
        del targets[key]
    return targets, [(each["Id"], int(each.get("Port") or group.port)) for each in given or ()]


@patches(ELBv2Backend)
def create_target_group(original: Patch, self: Any, name: str, **request: Any) -> Any:
    """Accepts the QUIC protocols, which moto does not know."""
    protocol = request.get("protocol")
    if "QUIC" in str(protocol):
        request["protocol"] = "UDP"
    group = original(self, name, **request)
    group.protocol = protocol
    return group


def _fits(group: Any, id_: str) -> bool:
    if group.target_type != "ip":
        return bool(_INSTANCE_ID.fullmatch(id_))
    return (group.ip_address_type or "ipv4") == f"ipv{ip_version(id_)}"


def _require_placement(backend: Any, group: Any, target: Any) -> None:
    """Checks a target's QUIC id and zone. Loopback addresses count as being in the VPC."""
    if ("QUIC" in group.protocol) != ("QuicServerId" in target):
        raise aws_error("ValidationError", "A QUIC server id goes with a QUIC target group.")
    zone = target.get("AvailabilityZone")
    if zone and group.target_type != "ip":
        raise aws_error("ValidationError", "Only an IP target takes an Availability Zone.")
    if group.target_type == "ip" and not zone:
        vpc = ec2_backends[backend.account_id][backend.region_name].get_vpc(group.vpc_id)
        blocks = vpc.cidr_block_association_set + vpc.get_cidr_block_association_set(ipv6=True)
        ranges = (ip_network(each["cidr_block"]) for each in blocks)
        address = ip_address(target["Id"])
        if not address.is_loopback and not any(address in each for each in ranges):
            message = f"{address} is outside the VPC, so it needs an Availability Zone or 'all'."
            raise aws_error("ValidationError", message)


@patches(ELBv2Backend)
def register_targets(original: Patch, self: Any, arn: str, given: Any) -> None:
    targets, keys = _targets(self, arn, given)
    group = self.target_groups[arn]
    if bad := [id_ for id_, _ in keys if not _fits(group, id_)]:
        raise aws_error("InvalidTarget", f"The following targets are not valid: {bad}")
    if stopped := _not_running(self, {id_ for id_, _ in keys}):
        raise aws_error("InvalidTarget", f"These targets are not in a running state: {stopped}")
    for target in given:
        _require_placement(self, group, target)
    vars(group).setdefault("given", {}).update(zip(keys, given, strict=True))
    new = [key for key in keys if key not in targets or targets[key]]
    _registered_at(group).update(dict.fromkeys(new, pace.clock()))
    targets.update(dict.fromkeys(keys))


@patches(ELBv2Backend)
def deregister_targets(original: Patch, self: Any, arn: str, given: Any) -> None:
    targets, keys = _targets(self, arn, given)
    for key in targets.keys() & keys:
        targets[key] = targets[key] or pace.clock() + DRAINING


@patches(ELBv2Backend)
def describe_target_health(original: Patch, self: Any, arn: str, given: Any) -> Any:
    targets, keys = _targets(self, arn, given)

    def state(key: Any) -> tuple[str, str | None]:
        if key not in targets:
            return "unused", "Target.NotRegistered"
        if targets[key]:
            return "draining", "Target.DeregistrationInProgress"
        warm = pace.is_warm(_registered_at(self.target_groups[arn])[key])
        return ("healthy", None) if warm else ("initial", "Elb.RegistrationInProgress")

    given = vars(self.target_groups[arn]).get("given", {})
    return [
        {
            "Target": {**given.get(key, {}), "Id": key[0], "Port": key[1]},
            "HealthCheckPort": str(key[1]),
            "TargetHealth": dict(zip(("State", "Reason"), state(key), strict=True)),
        }
        for key in keys or targets
    ]


@patches(AutoScalingBackend)
def update_attached_elbs(original: Patch, self: Any, name: str) -> None:
    group = self.autoscaling_groups[name]
    for balancer in set(group.load_balancer_names) & self.elb_backend.load_balancers.keys():
        joined, left = _turnover(group, balancer)
        self.elb_backend.register_instances(balancer, joined)
        self.elb_backend.deregister_instances(balancer, left)


@patches(AutoScalingBackend)
def update_attached_target_groups(original: Patch, self: Any, name: str) -> None:
    group = self.autoscaling_groups[name]
    for balancer in group.target_group_arns:
        joined, left = ([{"Id": id_} for id_ in each] for each in _turnover(group, balancer))
        self.elbv2_backend.register_targets(balancer, joined)
        self.elbv2_backend.deregister_targets(balancer, left)


@patches(AutoScalingBackend, "detach_load_balancers", "detach_load_balancer_target_groups")
def _detach(original: Patch, self: Any, name: str, balancers: list[str]) -> None:
    original(self, name, balancers)
    for balancer in balancers:
        vars(self.autoscaling_groups[name]).get("registered", {}).pop(balancer, None)


def _turnover(group: Any, balancer: str) -> tuple[list[str], list[str]]:
    """Returns the instances that joined and left the group since the last call.

    Auto Scaling registers an instance only when it joins, and so undoes no deregistration.
    """
    registered = vars(group).setdefault("registered", {})
    before, now = registered.get(balancer, set()), {e.instance.id for e in group.active_instances()}
    registered[balancer] = now
    return sorted(now - before), sorted(before - now)
