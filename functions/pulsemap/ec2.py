"""What EC2 and Auto Scaling know about instances, and about the addresses of tasks."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulsemap.aws import Aws, batched
from pulsemap.model.fields import ip_version

_FILTERS = {
    None: "instance-id",
    4: "network-interface.addresses.private-ip-address",
    6: "network-interface.ipv6-addresses.ipv6-address",
}
_NOT_TERMINATED = ["pending", "running", "stopping", "stopped"]
_PER_PAGE = 1000
_PER_REQUEST = 190  # EC2 takes 200 values in all the filters together.
# By default EC2 may hide the instances and interfaces that ECS or EKS manages.
_MANAGED_TOO: Any = {"IncludeManagedResources": True}


@dataclass(frozen=True)
class Instance:
    id: str
    zone: str
    address: str
    ipv6_address: str | None


def describe_instances(aws: Aws, filters: Mapping[str, Sequence[str]]) -> Iterator[Any]:
    request = [{"Name": name, "Values": each} for name, each in filters.items()]
    # Without a page size, EC2 tries to answer with all instances at once.
    return _instances(aws, Filters=request, PaginationConfig={"PageSize": _PER_PAGE})


def describe_in_one_zone(aws: Aws, ids: Collection[str]) -> Iterator[Any]:
    """Unlike a filtered call this works while another zone is down, but an unknown id fails it."""
    for chunk in batched(sorted(ids), _PER_PAGE):
        yield from _instances(aws, InstanceIds=chunk)


def _instances(aws: Aws, **request: Any) -> Iterator[Any]:
    for page in aws.ec2.get_paginator("describe_instances").paginate(**request, **_MANAGED_TOO):
        yield from (each for group in page["Reservations"] for each in group["Instances"])


def describe_named(
    aws: Aws, keys: Collection[str], filters: Mapping[str, Sequence[str]]
) -> Iterator[Any]:
    """Yields the instances that have these ids or IP addresses, and that match the filters."""
    by_filter = defaultdict(list)  # With InstanceIds, one unknown id would fail the whole call.
    for key in sorted(keys):
        by_filter[_FILTERS[ip_version(key)]].append(key)
    for name, values in by_filter.items():
        for chunk in batched(values, _PER_REQUEST):
            yield from describe_instances(aws, {name: chunk, **filters})


def instance_of(described: Any) -> Instance | None:
    """Returns None for an instance that has no address."""
    ipv6 = described.get("Ipv6Address")
    if address := described.get("PrivateIpAddress") or ipv6:
        zone = described["Placement"]["AvailabilityZone"]
        return Instance(described["InstanceId"], zone, address, ipv6)
    return None


def find_instances(aws: Aws, keys: Collection[str], vpc: str | None = None) -> dict[str, Instance]:
    """Looks up ids and IP addresses, and leaves out the instances that are terminated."""
    filters = {"instance-state-name": _NOT_TERMINATED} | ({"vpc-id": [vpc]} if vpc else {})
    found: dict[str, Instance] = {}
    for described in describe_named(aws, keys, filters):
        if instance := instance_of(described):
            found[instance.id] = found[instance.address] = instance
            for interface in described.get("NetworkInterfaces", []):
                found |= dict.fromkeys(_addresses_of(interface), instance)
    return {key: found[key] for key in sorted(keys) if key in found}


def _addresses_of(interface: Any) -> list[str]:
    return [
        *(each["PrivateIpAddress"] for each in interface.get("PrivateIpAddresses", [])),
        *(each["Ipv6Address"] for each in interface.get("Ipv6Addresses", [])),
    ]


def task_interfaces(aws: Aws, addresses: Collection[str], vpc: str) -> dict[str, str]:
    """Returns the id of the network interface at each address that an ECS task has.

    ECS gives each task an interface of its own, and describes it with the attachment's ARN.
    """
    found: dict[str, str] = {}
    paginator = aws.ec2.get_paginator("describe_network_interfaces")
    for chunk in batched(sorted(addresses), _PER_REQUEST):
        name = _FILTERS[ip_version(chunk[0])].removeprefix("network-interface.")
        filters: Any = [{"Name": name, "Values": chunk}, {"Name": "vpc-id", "Values": [vpc]}]
        for page in paginator.paginate(Filters=filters, **_MANAGED_TOO):
            for interface in page["NetworkInterfaces"]:
                if re.match(r"arn:[\w-]+:ecs:", interface.get("Description", "")):
                    interface_id = interface["NetworkInterfaceId"]
                    found |= dict.fromkeys(_addresses_of(interface), interface_id)
    return found


def leaving_their_group(aws: Aws, ids: Collection[str]) -> set[str]:
    """Returns the instances that Auto Scaling has deregistered, for good or for a time."""
    paginator = aws.autoscaling.get_paginator("describe_auto_scaling_instances")
    return {
        each["InstanceId"]
        for chunk in batched(sorted(ids), 50)
        for page in paginator.paginate(InstanceIds=chunk)
        for each in page["AutoScalingInstances"]
        if not each["LifecycleState"].startswith(("InService", "Pending"))
    }
