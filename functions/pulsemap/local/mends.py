"""Mends moto where it differs from AWS, so that production code never has to know.

Each mend replaces one of moto's methods, and gets the original as its first argument.
"""

import re
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partialmethod
from typing import Any
from unittest.mock import patch

from moto.core.exceptions import ServiceException
from moto.dynamodb.models.table import StreamShard
from moto.ec2.models import ec2_backends
from moto.elb.models import ELBBackend
from moto.elbv2.models import ELBv2Backend, FakeHealthStatus
from moto.scheduler.exceptions import ValidationException
from moto.scheduler.models import EventBridgeSchedulerBackend
from moto.servicediscovery import exceptions as cloudmap
from moto.servicediscovery.models import ServiceDiscoveryBackend
from moto.sqs.models import SQSBackend

from pulsemap.control.stack import Clock
from pulsemap.model.fields import INSTANCE_ID, ip_version

# AWS drains a target for 300 s by default. Here it is long enough to see, and no longer.
DRAINING = 1.0

_INSTANCE_ID = re.compile(INSTANCE_ID)
_NEEDED = {"A": "AWS_INSTANCE_IPV4", "AAAA": "AWS_INSTANCE_IPV6", "SRV": "AWS_INSTANCE_PORT",
           "CNAME": "AWS_INSTANCE_CNAME"}  # fmt: skip
_JOINING = {
    "State": "OutOfService",
    "ReasonCode": "ELB",
    "Description": "Instance registration is still in progress.",
}

Mend = Callable[..., Any]
_mends: list[tuple[type, Mend]] = []


@dataclass
class Pace:
    clock: Clock
    warm_up: float  # Seconds from a registration until the balancer's own check passes.

    def is_warm(self, registered_at: float) -> bool:
        return self.clock() >= registered_at + self.warm_up


_pace: list[Pace] = []


@contextmanager
def mended(pace: Pace) -> Iterator[None]:
    clock = pace.clock
    with ExitStack() as undo:
        _pace.append(pace)
        undo.callback(_pace.pop)
        for owner, mend in _mends:
            method = partialmethod(_call, mend, getattr(owner, mend.__name__))
            undo.enter_context(patch.object(owner, mend.__name__, method))
        # Delays and visibility timeouts follow the clock that was passed in.
        undo.enter_context(patch("moto.sqs.models.unix_time_millis", lambda: clock() * 1000))
        undo.enter_context(patch("moto.sqs.models.unix_time", lambda *when: clock()))
        yield


def _call(self: object, mend: Mend, original: Mend, /, *args: Any, **kwargs: Any) -> Any:
    return mend(original, self, *args, **kwargs)


def _mend(owner: type) -> Callable[[Mend], Mend]:
    def register(mend: Mend) -> Mend:
        _mends.append((owner, mend))
        return mend

    return register


def _error(code: str, message: str) -> Exception:
    return ServiceException(code, message)


@_mend(ServiceDiscoveryBackend)
def register_instance(original: Mend, self: Any, **request: Any) -> Any:
    service, attributes = self.get_service(request["service_id"]), request["attributes"]
    if not re.fullmatch(r"[0-9a-zA-Z_/:.@-]{1,64}", request["instance_id"]):
        raise cloudmap.InvalidInput("The instance id is not valid.")
    for record in (service.dns_config or {}).get("DnsRecords", []):
        if _NEEDED[record["Type"]] not in attributes:
            raise cloudmap.InvalidInput(f"{_NEEDED[record['Type']]} is required.")
    service.instances = [i for i in service.instances if i.instance_id != request["instance_id"]]
    operation = original(self, **request)
    service.instances[-1].health_status = attributes.get("AWS_INIT_HEALTH_STATUS", "HEALTHY")
    return operation


@_mend(ServiceDiscoveryBackend)
def update_instance_custom_health_status(original: Mend, self: Any, **request: Any) -> None:
    if self.get_service(request["service_id"]).health_check_custom_config is None:
        raise cloudmap.CustomHealthNotFound("The service has no custom health check.")
    original(self, **request)


@_mend(ServiceDiscoveryBackend)
def delete_service(original: Mend, self: Any, service_id: str) -> None:
    if self.get_service(service_id).instances:
        raise _error("ResourceInUse", "The service has registered instances.")
    original(self, service_id)


@_mend(ServiceDiscoveryBackend)
def discover_instances(original: Mend, self: Any, *args: Any, **request: Any) -> Any:
    if "health_status" in request:
        request["health_status"] = request["health_status"] or "HEALTHY"
    return original(self, *args, **request)


@_mend(ServiceDiscoveryBackend)
def paginate(original: Mend, self: Any, items: Any, max_results: Any = None, **rest: Any) -> Any:
    return original(self, items, max_results or 100, **rest)


def _not_running(backend: Any, ids: Container[str]) -> list[str]:
    """Instances need not exist in moto's EC2. One that does must be running to be registered."""
    instances = ec2_backends[backend.account_id][backend.region_name].all_instances()
    return [each.id for each in instances if each.id in ids and each.state != "running"]


def _registered_at(balancer: Any) -> dict[Any, float]:
    times: dict[Any, float] = vars(balancer).setdefault("registered_at", {})
    return times


@_mend(ELBBackend)
def register_instances(original: Mend, self: Any, name: str, ids: Any, **rest: Any) -> Any:
    if not all(map(_INSTANCE_ID.fullmatch, ids)):
        raise _error("InvalidInstance", "An instance id is not valid.")
    if stopped := _not_running(self, ids):
        raise _error("InvalidInstance", f"These instances are not running: {stopped}")
    balancer = self.describe_load_balancers([name])[0]
    new = [each for each in dict.fromkeys(ids) if each not in balancer.instance_ids]
    _registered_at(balancer).update(dict.fromkeys(new, _pace[-1].clock()))
    return original(self, name, new, **rest)


@_mend(ELBBackend)
def describe_instance_health(original: Mend, self: Any, name: str, instances: Any) -> Any:
    """Instances need not exist in moto's EC2."""
    states = {each["InstanceId"]: each for each in original(self, name, instances)}
    balancer = self.get_load_balancer(name)
    ids = [each["InstanceId"] for each in instances] or balancer.instance_ids
    for each, at in _registered_at(balancer).items():
        if each in balancer.instance_ids and not _pace[-1].is_warm(at):
            states[each] = {"InstanceId": each, **_JOINING}
    return [states.get(each, {"InstanceId": each, "State": "InService"}) for each in ids]


def _targets(backend: Any, arn: str, given: Any) -> tuple[dict[Any, float | None], list[Any]]:
    """A group's targets by id and port, each with the end of its draining; and the given keys."""
    if arn not in backend.target_groups:
        raise _error("TargetGroupNotFound", "One or more target groups not found")
    group = backend.target_groups[arn]
    targets = vars(group).setdefault("targets_by_port", {})
    for key in [key for key, until in targets.items() if until and until <= _pace[-1].clock()]:
        del targets[key]
    return targets, [(each["Id"], int(each.get("Port") or group.port)) for each in given or ()]


@_mend(ELBv2Backend)
def register_targets(original: Mend, self: Any, arn: str, given: Any) -> None:
    targets, keys = _targets(self, arn, given)
    fits = ip_version if self.target_groups[arn].target_type == "ip" else _INSTANCE_ID.fullmatch
    if bad := [id_ for id_, _ in keys if not fits(id_)]:
        raise _error("InvalidTarget", f"The following targets are not valid: {bad}")
    if stopped := _not_running(self, {id_ for id_, _ in keys}):
        raise _error("InvalidTarget", f"These targets are not in a running state: {stopped}")
    new = [key for key in keys if key not in targets or targets[key]]
    _registered_at(self.target_groups[arn]).update(dict.fromkeys(new, _pace[-1].clock()))
    targets.update(dict.fromkeys(keys))


@_mend(ELBv2Backend)
def deregister_targets(original: Mend, self: Any, arn: str, given: Any) -> None:
    targets, keys = _targets(self, arn, given)
    targets.update(
        {key: targets[key] or _pace[-1].clock() + DRAINING for key in keys if key in targets}
    )


@_mend(ELBv2Backend)
def describe_target_health(original: Mend, self: Any, arn: str, given: Any) -> Any:
    targets, keys = _targets(self, arn, given)

    def state(key: Any) -> tuple[str, str | None]:
        if key not in targets:
            return "unused", "Target.NotRegistered"
        if targets[key]:
            return "draining", "Target.DeregistrationInProgress"
        warm = _pace[-1].is_warm(_registered_at(self.target_groups[arn])[key])
        return ("healthy", None) if warm else ("initial", "Elb.RegistrationInProgress")

    return [FakeHealthStatus(key[0], key[1], str(key[1]), *state(key)) for key in keys or targets]


@_mend(EventBridgeSchedulerBackend)
def create_schedule(original: Mend, self: Any, **request: Any) -> Any:
    if not re.fullmatch(r"[0-9a-zA-Z_.-]{1,64}", request["name"]):
        raise ValidationException("The schedule's name is not valid.")
    if "second" in request["schedule_expression"]:
        raise ValidationException("The least rate is one minute.")
    return original(self, **request)


@_mend(StreamShard)
def add(original: Mend, self: Any, old: Any, new: Any) -> None:
    """A write that changes nothing makes no record, and creating by update makes one."""
    if old is not None and new is not None and old.to_json() == new.to_json():
        return
    if old is None and self.items:
        last = self.items[-1].record["dynamodb"]
        keys = {name: new.to_json()["Attributes"][name] for name in last["Keys"]}
        if last.get("NewImage") == keys:
            self.items.pop()
    original(self, old, new)


@_mend(SQSBackend)
def receive_message(original: Mend, self: Any, queue: str, count: int, _: int, *rest: Any) -> Any:
    """A long poll would hold the one lock, so every poll is short."""
    return original(self, queue, count, 0, *rest)
