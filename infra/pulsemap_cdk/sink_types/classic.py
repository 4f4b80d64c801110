"""A classic load balancer's CloudFormation resource and rights."""

from aws_cdk import CfnResource

from pulsemap.model.kinds.classic import Elb
from pulsemap_cdk.nag import accept
from pulsemap_cdk.policies import actions
from pulsemap_cdk.sinks import Sinks, SinkType


def _create(sinks: Sinks, elb: Elb) -> CfnResource:
    given, spec = sinks.properties(elb), elb.spec
    for part in (*given["Listeners"], given.get("HealthCheck", {})):
        part.update({key: str(value) for key, value in part.items()})  # The schema asks for text.
    # Draining is off by default in CloudFormation, so a removed member would drop requests.
    given["ConnectionDrainingPolicy"] = {
        "Enabled": spec.connection_draining is not False,
        "Timeout": spec.connection_draining_timeout or 300,
    }
    # Without this, a zone whose members are all out would still get its share.
    given["CrossZone"] = spec.cross_zone_load_balancing is not False
    if spec.idle_timeout:
        given["ConnectionSettings"] = {"IdleTimeout": spec.idle_timeout}
    created = sinks.add(elb, "ElasticLoadBalancing::LoadBalancer", given)
    sinks.output(elb, "DnsName", created.get_att("DNSName").to_string())
    accept(created, "ELB1", "The manifest asks for a classic load balancer.")
    accept(created, "ELB2", "A manifest has no field for access logs.")
    accept(created, "ELB5", "The manifest chooses the listeners' protocols.")
    return created


_CHANGES = "RegisterInstancesWithLoadBalancer DeregisterInstancesFromLoadBalancer"
# Elastic Load Balancing's guide says that its callers need the rights to describe these.
_IN_EC2 = "Instances AccountAttributes SecurityGroups ClassicLinkInstances VpcClassicLink"
TYPE = SinkType(
    create=_create,
    arn="arn:{partition}:elasticloadbalancing:{region}:{account}:loadbalancer/{id}",
    actions=actions("elasticloadbalancing:", _CHANGES),
    reads=[
        *actions("elasticloadbalancing:Describe", "LoadBalancers InstanceHealth Tags"),
        "autoscaling:DescribeAutoScalingInstances",
        *actions("ec2:Describe", _IN_EC2),
    ],
)
