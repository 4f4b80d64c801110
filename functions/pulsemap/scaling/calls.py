"""The calls to Auto Scaling."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from botocore.exceptions import ClientError

from pulsemap.aws import Aws, error_code
from pulsemap.model.records.scaling import Hook
from pulsemap.scaling.instances import Group, Instance

_TRANSITIONS = {
    Hook.LAUNCH: "autoscaling:EC2_INSTANCE_LAUNCHING",
    Hook.TERMINATE: "autoscaling:EC2_INSTANCE_TERMINATING",
}


def describe_group(aws: Aws, name: str) -> Group | None:
    reply = aws.autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])
    for group in reply["AutoScalingGroups"]:
        warm = _warm_pool(aws, name) if group.get("WarmPoolConfiguration") else ()
        return Group(
            name,
            # One that moves between the two calls is in both lists, and was in service last.
            {each["InstanceId"]: _instance(each) for each in (*warm, *group.get("Instances", ()))},
            desired=group.get("DesiredCapacity", 0),
            grace_period=group.get("HealthCheckGracePeriod", 0),
            suspended={each["ProcessName"] for each in group.get("SuspendedProcesses", ())},
            tags={each["Key"]: each.get("Value", "") for each in group.get("Tags", ())},
        )
    return None


def _warm_pool(aws: Aws, name: str) -> Iterator[Any]:
    for page in aws.autoscaling.get_paginator("describe_warm_pool").paginate(
        AutoScalingGroupName=name
    ):
        yield from page.get("Instances", ())


def _instance(described: Any) -> Instance:
    return Instance(
        described["InstanceId"],
        described["LifecycleState"],
        described.get("AvailabilityZone", ""),
        is_healthy=described.get("HealthStatus", "").lower() != "unhealthy",
        is_protected=described.get("ProtectedFromScaleIn", False),
        weight=int(described.get("WeightedCapacity") or 1),
    )


def report_unhealthy(aws: Aws, instance: str) -> None:
    aws.autoscaling.set_instance_health(InstanceId=instance, HealthStatus="Unhealthy")


@dataclass(frozen=True)
class Hooks:
    """One stack's lifecycle hooks on one group. It touches no others."""

    aws: Aws
    stack: str
    group: str

    def name_of(self, hook: Hook) -> str:
        return f"pulsemap-{self.stack}-{hook}"

    def outdated(self, wanted: Mapping[Hook, int]) -> tuple[list[Hook], list[Hook]]:
        """Returns the hooks to put, and those to delete."""
        reply = self.aws.autoscaling.describe_lifecycle_hooks(AutoScalingGroupName=self.group)
        listed: dict[str, Any] = {e["LifecycleHookName"]: e for e in reply["LifecycleHooks"]}
        ours = {hook: listed[name] for hook in Hook if (name := self.name_of(hook)) in listed}
        stale = (
            hook
            for hook, timeout in wanted.items()
            if any(ours.get(hook, {}).get(k) != v for k, v in _settings(hook, timeout).items())
        )
        return [*stale], [hook for hook in ours if hook not in wanted]

    def put(self, hook: Hook, timeout: int) -> None:
        self.aws.autoscaling.put_lifecycle_hook(**self._named(hook), **_settings(hook, timeout))

    def delete(self, hook: Hook, waiting: Iterable[str]) -> None:
        """Lets the `waiting` instances go on first, since AWS would abandon those that launch."""
        for instance in waiting:
            self.complete(hook, instance, "CONTINUE")
        self.aws.autoscaling.delete_lifecycle_hook(**self._named(hook))

    def complete(self, hook: Hook, instance: str, result: Literal["CONTINUE", "ABANDON"]) -> bool:
        """Returns False if the instance is not waiting for this hook."""
        request = {"InstanceId": instance, "LifecycleActionResult": result}
        try:
            self.aws.autoscaling.complete_lifecycle_action(**self._named(hook), **request)
        except ClientError as error:
            if error_code(error) != "ValidationError":
                raise
            return False
        return True

    def _named(self, hook: Hook) -> Any:
        return {"AutoScalingGroupName": self.group, "LifecycleHookName": self.name_of(hook)}


def _settings(hook: Hook, timeout: int) -> Any:
    # AWS's default is ABANDON, with which a stopped pulsemap would end every new instance.
    result = {"DefaultResult": "CONTINUE", "HeartbeatTimeout": timeout}
    return {"LifecycleTransition": _TRANSITIONS[hook], **result}
