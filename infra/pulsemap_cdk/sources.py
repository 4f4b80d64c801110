"""Grants the reads that the declared Discoveries need, and routes AWS's events about them."""

from collections.abc import Sequence
from functools import partial

from aws_cdk import Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from constructs import Construct

from pulsemap.model.kinds.discovery import Discovery
from pulsemap.wiring import Part
from pulsemap_cdk import rights
from pulsemap_cdk.functions import Functions
from pulsemap_cdk.nag import accept_wildcard

# For each type of source, the calls that take no resource.
READS = {
    "ec2": ["ec2:DescribeInstances"],
    "autoScaling": ["ec2:DescribeInstances", "autoscaling:DescribeAutoScalingGroups"],
    "ecs": ["ec2:DescribeInstances", "ecs:DescribeTaskDefinition"],
    "dns": [],
}
_IN_A_CLUSTER = ["ecs:ListTasks", "ecs:DescribeTasks", "ecs:DescribeContainerInstances"]


class Sources(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        discoveries: Sequence[Discovery],
        functions: Functions,
        table: dynamodb.Table,
    ) -> None:
        super().__init__(scope, id)
        specs, discover = [each.spec for each in discoveries], functions["discover"]
        assert discover.role
        statements = []
        if reads := sorted({action for each in specs for action in READS[each.type]}):
            statements.append(rights.statement(reads, ["*"]))
        if clusters := sorted({each.ecs.cluster for each in specs if each.ecs}):
            arn = partial(Stack.of(self).format_arn, service="ecs", resource="cluster")
            theirs = {"ecs:cluster": [arn(resource_name=name) for name in clusters]}
            statements.append(rights.statement(_IN_A_CLUSTER, ["*"], ArnEquals=theirs))
        if statements:
            policy = iam.Policy(self, "Reads", roles=[discover.role], statements=statements)
            accept_wildcard(policy, "*", "These calls only read, and cannot name what they find.")
        if any(each.dns for each in specs):
            rights.write_to(functions["updater"], table, [Part.SPEC])

        patterns = {each.type: each.source.EVENTS for each in specs if each.source.EVENTS}
        for type_, pattern in sorted(patterns.items()):
            fields = {key.replace("-", "_"): value for key, value in pattern.items()}
            rule = events.Rule(self, type_, event_pattern=events.EventPattern(**fields))
            rule.add_target(targets.LambdaFunction(discover, retry_attempts=0))
