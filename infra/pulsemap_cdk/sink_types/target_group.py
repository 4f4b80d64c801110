"""A target group's CloudFormation resource and rights."""

from aws_cdk import CfnResource

from pulsemap.model.kinds.target_group import TargetGroup
from pulsemap_cdk.policies import actions
from pulsemap_cdk.sinks import Sinks, SinkType


def _create(sinks: Sinks, group: TargetGroup) -> CfnResource:
    created = sinks.add(group, "ElasticLoadBalancingV2::TargetGroup", sinks.properties(group))
    sinks.output(group, "Arn", created.ref)
    return created


TYPE = SinkType(
    create=_create,
    arn="arn:{partition}:elasticloadbalancing:{region}:{account}:targetgroup/{id}",
    actions=actions("elasticloadbalancing:", "RegisterTargets DeregisterTargets"),
    reads=[
        *actions("elasticloadbalancing:Describe", "TargetGroups TargetHealth Tags"),
        "autoscaling:DescribeAutoScalingInstances",
        # Elastic Load Balancing's guide says that registering a target needs these.
        *actions("ec2:Describe", "Instances InternetGateways Subnets Vpcs"),
        "ec2:DescribeNetworkInterfaces",  # This tells whether an ECS task still has its address.
    ],
)
