"""Chooses the zones that get a prober, and the subnet of each."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk import Stack
from aws_cdk import aws_ec2 as ec2

from pulsemap.wiring import MOST_ZONES


@dataclass(frozen=True)
class Zone:
    name: str  # It may be a token, so construct ids use the zone's number instead.
    subnet: ec2.ISubnet


def zones_of(stack: Stack, vpc: ec2.IVpc, selection: ec2.SubnetSelection | None) -> list[Zone]:
    """Returns the first zones of the subnets, each with its first subnet. One zone gives none."""
    zones: dict[str, Zone] = {}
    for subnet in _selected(vpc, selection or ec2.SubnetSelection()):
        name = _zone_name(subnet)
        # Two different tokens may stand for the same expression.
        zones.setdefault(json.dumps(stack.resolve(name)), Zone(name, subnet))
    return [*zones.values()][:MOST_ZONES] if len(zones) > 1 else []


def numbered(name: str, number: int) -> str:
    """Returns a prober's construct id. The first has no number, so new zones replace nothing."""
    return name if number == 1 else f"{name}{number}"


def _selected(vpc: ec2.IVpc, selection: ec2.SubnetSelection) -> Sequence[ec2.ISubnet]:
    try:
        return vpc.select_subnets(
            availability_zones=selection.availability_zones,
            one_per_az=selection.one_per_az,
            subnet_filters=selection.subnet_filters,
            subnet_group_name=selection.subnet_group_name,
            subnets=selection.subnets,
            subnet_type=selection.subnet_type,
        ).subnets
    except RuntimeError:  # It reads each subnet's zone. The function reports any other mistake.
        return [] if selection.subnet_filters else selection.subnets or []


def _zone_name(subnet: ec2.ISubnet) -> str:
    try:
        return subnet.availability_zone
    except RuntimeError:  # The subnet was imported by its id alone.
        return subnet.subnet_id
