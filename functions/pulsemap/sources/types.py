"""The source of each type of Discovery."""

from pkgutil import resolve_name

from pulsemap.aws import Aws
from pulsemap.context import Context
from pulsemap.model.kinds.discovery import Discovery
from pulsemap.probes.addresses import AddressPolicy
from pulsemap.sources.base import Source

# Each is imported on first use.
SOURCES = {
    "ec2": "pulsemap.sources.ec2:Ec2",
    "autoScaling": "pulsemap.sources.ec2:AutoScaling",
    "ecs": "pulsemap.sources.ecs:Ecs",
    "dns": "pulsemap.sources.dns:Dns",
}


def source_for(discovery: Discovery, aws: Aws, allowed_cidrs: str, vpc_id: str = "") -> Source:
    kind: type[Source] = resolve_name(SOURCES[discovery.spec.type])
    return kind(discovery, aws, AddressPolicy.parse(allowed_cidrs), vpc_id)


def source_in(context: Context, discovery: Discovery, allowed_cidrs: str) -> Source:
    """Returns the source as this stack reaches it."""
    spec = discovery.spec
    vpc_id = "" if any(spec.place_from(context.home)) else context.settings.vpc_id
    return source_for(discovery, context.aws_at(spec.location), allowed_cidrs, vpc_id)
