"""A Cloud Map service's CloudFormation resources and rights."""

from collections.abc import Sequence

from aws_cdk import CfnResource, Stack
from aws_cdk import aws_iam as iam
from constructs import Construct

from pulsemap.aws import batched
from pulsemap.model.kinds.cloudmap import Service
from pulsemap.model.kinds.sink import Mode
from pulsemap_cdk.declared import custom_resource
from pulsemap_cdk.nag import accept_wildcard
from pulsemap_cdk.policies import CLOUD_MAP_ANYWHERE, CLOUD_MAP_IN_A_ZONE, Env, actions
from pulsemap_cdk.rights import statement
from pulsemap_cdk.sink_rights import SinkRights
from pulsemap_cdk.sinks import Sinks, SinkType, id_of, removal_of

_STACK_TAG = "pulsemap:stack"
_PER_POLICY = 35
MOST_ZONES = 20  # A role has 10,240 characters for all its inline policies.


def _create(sinks: Sinks, service: Service) -> CfnResource:
    given, tag = sinks.properties(service), {"Key": _STACK_TAG, "Value": Stack.of(sinks).stack_name}
    given["Tags"] = [*given.get("Tags", []), tag]
    created = sinks.add(service, "ServiceDiscovery::Service", given)
    # This resource empties the service. CloudFormation deletes it just before it deletes the
    # service, which also happens when the service is replaced.
    what = {"ServiceId": created.ref, "ForceDestroy": str(service.spec.force_destroy).lower()}
    id = f"{id_of(service)} instances"
    emptier = custom_resource(sinks, id, "Custom::PulsemapInstances", sinks.deploy, what)
    emptier.apply_removal_policy(removal_of(service))
    sinks.output(service, "Id", created.ref)
    sinks.output(service, "Arn", created.get_att("Arn").to_string())
    return created


def _grant_more(rights: SinkRights, services: Sequence[Service]) -> None:
    created = [each for each in services if not each.spec.adopted]
    managed = [each for each in services if each.spec.effective_mode is Mode.MANAGE]
    _for_route53(rights, "Sync", rights.sync, created + managed)
    if created:
        needed = _for_emptying(rights, created)
        needed += _for_route53(rights, "Deploy", rights.deploy, created)
        for service in created:
            rights.sinks.node.find_child(f"{id_of(service)} instances").node.add_dependency(*needed)


def _for_emptying(rights: SinkRights, services: Sequence[Service]) -> list[Construct]:
    needed = actions("servicediscovery:", "ListInstances DeregisterInstance")
    stack, role = Stack.of(rights), rights.deploy
    named = [
        iam.ManagedPolicy(rights, f"Empty{n}", roles=[role], statements=[statement(needed, arns)])
        for n, arns in enumerate(batched([*map(rights.arn, services)], _PER_POLICY))
    ]
    ours = {f"aws:ResourceTag/{_STACK_TAG}": stack.stack_name}
    any_service = Env.of(stack).arn(TYPE.arn, "*")
    tagged = rights.policy("Empty", role, statement(needed, [any_service], StringEquals=ours))
    why = "A service that an update removes or replaces is no longer there to be named."
    accept_wildcard(tagged, any_service, f"{why} The stack's tag limits this.")
    return [*named, tagged]


def _for_route53(
    rights: SinkRights, id: str, role: iam.IRole, services: Sequence[Service]
) -> list[Construct]:
    """Grants Route 53 rights, as Cloud Map uses its caller's for records and health checks."""
    if not services:
        return []
    for_checks = rights.policy(f"{id}HealthChecks", role, statement(CLOUD_MAP_ANYWHERE, ["*"]))
    accept_wildcard(for_checks, "*", "Cloud Map makes these calls, on resources that it names.")

    policies: list[Construct] = [for_checks]
    zones = {}
    for service in services:
        ref = service.namespace_ref
        if ref in rights.sinks.hosted_zones and not service.spec.adopted:
            zones[" ".join(ref)] = rights.sinks.hosted_zones[ref]
        elif service.spec.adopted or service.spec.dns_config:
            zones["any"] = "*"
    if len(zones) > MOST_ZONES:
        zones = {"any": "*"}
    for name, zone in zones.items():
        arn = f"arn:{Stack.of(rights).partition}:route53:::hostedzone/{zone}"
        policies.append(
            rights.policy(f"{id}Zone {name}", role, statement(CLOUD_MAP_IN_A_ZONE, [arn]))
        )
        if zone == "*":
            accept_wildcard(policies[-1], arn, "The zones are not known, or are too many to name.")
    return policies


_ON_A_SERVICE = "GetService ListInstances GetInstancesHealthStatus RegisterInstance"
_ON_A_SERVICE += " DeregisterInstance UpdateInstanceCustomHealthStatus"
TYPE = SinkType(
    create=_create,
    arn="arn:{partition}:servicediscovery:{region}:{account}:service/{id}",
    actions=actions("servicediscovery:", _ON_A_SERVICE),
    reads=actions("servicediscovery:", "GetOperation ListTagsForResource"),
    grant_more=_grant_more,
)
