"""Grants the rights that the declared Discoveries need, and routes AWS's events about them."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from aws_cdk import Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from constructs import Construct

from pulsemap.model.base import Invalid, digest
from pulsemap.model.fields import is_token
from pulsemap.model.kinds.discovery import AutoScalingSource, Discovery
from pulsemap.wiring import Part, Queue
from pulsemap_cdk import rights
from pulsemap_cdk.functions import Functions
from pulsemap_cdk.nag import accept_wildcard
from pulsemap_cdk.storage import Storage

# For each type of source, the calls that take no resource.
READS = {
    "ec2": ["ec2:DescribeInstances"],
    "autoScaling": [
        "ec2:DescribeInstances",
        "autoscaling:DescribeAutoScalingGroups",
        "autoscaling:DescribeWarmPool",
    ],
    "ecs": ["ec2:DescribeInstances", "ecs:DescribeTaskDefinition"],
    "dns": [],
}
_IN_A_CLUSTER = ["ecs:ListTasks", "ecs:DescribeTasks", "ecs:DescribeContainerInstances"]
_HOOKING = [f"autoscaling:{verb}LifecycleHook" for verb in ("Put", "Delete")]
_HOOKING += ["autoscaling:CompleteLifecycleAction"]
# With these a Discovery can still find a group and its hooks once its manifest is gone.
_UNHOOKING = [*READS["autoScaling"][1:], "autoscaling:DescribeLifecycleHooks"]

# IAM gives a role ten managed policies of 6,144 characters, and a deploy has old and new together.
_MOST_POLICIES, _ROOM_FOR_ARNS = 5, 5500
_ARN, _LONGEST_NAME = 100, 255  # Characters, the first without the group's name.


class Sources(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        discoveries: Sequence[Discovery],
        functions: Functions,
        storage: Storage,
    ) -> None:
        super().__init__(scope, id)
        specs, self._role = [each.spec for each in discoveries], functions.role_of("discover")
        arn = partial(Stack.of(self).format_arn, service="ecs", resource="cluster")
        names = sorted({each.ecs.cluster for each in specs if each.ecs})
        clusters = [arn(resource_name=name) for name in names]
        statements = []
        if reads := sorted({action for each in specs for action in READS[each.type]}):
            statements.append(rights.statement(reads, ["*"]))
        if clusters:
            theirs = {"ecs:cluster": clusters}
            statements.append(rights.statement(_IN_A_CLUSTER, ["*"], ArnEquals=theirs))
        if statements:
            policy = iam.Policy(self, "Reads", roles=[self._role], statements=statements)
            accept_wildcard(policy, "*", "These calls only read, and cannot name what they find.")
        if any(each.dns for each in specs):
            rights.write_to(functions["updater"], storage.table, [Part.SPEC])
        self._grant_groups([group for each in specs if (group := each.steered_group)])

        # The queue limits how many invocations the events of a busy region can cause at once.
        (queue,) = storage.sources[Queue.LISTINGS]
        patterns = {id: pattern for each in specs for id, pattern in each.source.EVENTS.items()}
        for id, pattern in sorted(patterns.items()):
            fields = {key.replace("-", "_"): value for key, value in pattern.items()}
            if id == "ecs":
                fields["detail"] = fields["detail"] | {"clusterArn": clusters}
            rule = events.Rule(self, id, event_pattern=events.EventPattern(**fields))
            rule.add_target(targets.SqsQueue(queue, message_group_id=id))

    def _grant_groups(self, groups: Sequence[AutoScalingSource]) -> None:
        """A policy's id follows its contents, for the reason that `sink_rights` gives."""
        chunks = [*_packed(sorted(groups, key=lambda each: _plain(each.group_name)))]
        if len(chunks) > _MOST_POLICIES:
            cause = f"one role has no room for the rights to {len(groups)} Auto Scaling groups"
            raise Invalid(cause, "Spread them over several stacks.")
        for chunk in chunks:
            hooked = [self._arn(each) for each in chunk if each.await_healthy or each.drain]
            replacing = [self._arn(each) for each in chunk if each.replace_after]
            grants = [(_HOOKING, hooked), (["autoscaling:SetInstanceHealth"], replacing)]
            grants += [(_UNHOOKING, ["*"] if hooked else [])]
            policy = iam.ManagedPolicy(
                self,
                f"Groups {digest(Stack.of(self).resolve([hooked, replacing]))}",
                roles=[self._role],
                statements=[rights.statement(actions, arns) for actions, arns in grants if arns],
            )
            accept_wildcard(policy, "*", "These calls only read, and cannot name what they find.")
            for each in {*hooked, *replacing}:
                accept_wildcard(
                    policy, each, "A group's ARN has an id that its name does not give."
                )

    def _arn(self, group: AutoScalingSource) -> str:
        name = re.sub(r"[*?]", r"${\g<0>}", group.group_name)  # IAM would read them as wildcards.
        resource = f"autoScalingGroup:*:autoScalingGroupName/{name}"
        return Stack.of(self).format_arn(service="autoscaling", resource=resource)


def _plain(name: str) -> str:
    """A token's text differs from one synth to the next."""
    return "" if is_token(name) else name


def _packed(groups: Sequence[AutoScalingSource]) -> Iterator[list[AutoScalingSource]]:
    """Splits the groups into lists whose ARNs fit in one policy."""
    chunk, room = list[AutoScalingSource](), _ROOM_FOR_ARNS
    for group in groups:
        statements = bool(group.await_healthy or group.drain) + bool(group.replace_after)
        size = statements * (_ARN + (len(_plain(group.group_name)) or _LONGEST_NAME))
        if size > room:
            yield chunk
            chunk, room = [], _ROOM_FOR_ARNS
        chunk.append(group)
        room -= size
    yield from [chunk] if chunk else ()
