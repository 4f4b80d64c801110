"""Gives moto's Auto Scaling the calls for hooks, warm pools and instance refresh."""

from typing import Any

from moto.autoscaling.models import (
    AutoScalingBackend,
    FakeAutoScalingGroup,
    TerminateInstanceActivity,
    autoscaling_backends,
)
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, EmptyResult

from pulsemap.local.groups import Action, Scaler
from pulsemap.local.isolation import ACCOUNT, REGION
from pulsemap.local.patching import Patch, aws_error, pace, patches, ticks
from pulsemap.local.refresh import Refresh
from pulsemap.model.kinds.discovery import LONGEST_HOOK, SHORTEST_HOOK

_MOST_HOOKS = 50


@ticks
def _settle_all() -> None:
    for group in autoscaling_backends[ACCOUNT][REGION].autoscaling_groups.values():
        Scaler.of(group).settle()


def _invalid(message: str) -> Exception:
    return aws_error("ValidationError", message)


def _group(backend: Any, name: str) -> Any:
    if name not in backend.autoscaling_groups:
        raise _invalid(f"AutoScalingGroup name not found - AutoScalingGroup '{name}' not found")
    return backend.autoscaling_groups[name]


def _named(response: Any) -> Any:
    return _group(response.autoscaling_backend, response._get_param("AutoScalingGroupName"))


def _member(backend: Any, instance: str) -> Any:
    for member in backend.describe_auto_scaling_instances([instance]):
        return member
    raise _invalid(f"Instance Id not found - No managed instance found for instance ID: {instance}")


@patches(FakeAutoScalingGroup)
def set_desired_capacity(original: Patch, self: Any, capacity: int | None) -> None:
    self.desired_capacity = self.min_size if capacity is None else capacity
    Scaler.of(self).settle()


@patches(AutoScalingResponse)
def create_auto_scaling_group(original: Patch, self: Any) -> Any:
    """The API's default grace period is 0. moto has the console's 300 s, even if given 0."""
    done = original(self)
    _named(self).health_check_grace_period = self._get_param("HealthCheckGracePeriod", 0)
    return done


@patches(FakeAutoScalingGroup, "_set_launch_configuration")
def _use_template(
    original: Patch, self: Any, name: Any, template: Any, *rest: Any, **named: Any
) -> None:
    """Refuses a version that does not exist, from which moto would fail to launch later."""
    before = dict(vars(self))
    original(self, name, template, *rest, **named)
    try:
        _ = template and self.image_id
    except (LookupError, ServiceException):
        vars(self).update(before)
        raise _invalid("The specified launch template version does not exist.") from None


@patches(AutoScalingResponse, "set_desired_capacity")
def _within_bounds(original: Patch, self: Any) -> Any:
    group, desired = _named(self), self._get_param("DesiredCapacity")
    if not group.min_size <= desired <= group.max_size:
        raise _invalid(f"The desired capacity must be from {group.min_size} to {group.max_size}.")
    return original(self)


@patches(AutoScalingBackend)
def notify_terminate_instances(original: Patch, self: Any, ids: list[str]) -> None:
    _settle_all()


@patches(AutoScalingResponse)
def set_instance_health(original: Patch, self: Any) -> Any:
    if (status := self._get_param("HealthStatus")) not in ("Healthy", "Unhealthy"):
        raise _invalid("The health status must be Healthy or Unhealthy.")
    _member(self.autoscaling_backend, self._get_param("InstanceId")).health_status = status
    return EmptyResult()


@patches(AutoScalingBackend)
def enter_standby_instances(original: Patch, self: Any, name: str, ids: Any, *rest: Any) -> Any:
    if others := [each for each in ids if _member(self, each).lifecycle_state != "InService"]:
        raise _invalid(f"The instance {others[0]} is not in InService.")
    return original(self, name, ids, *rest)


@patches(AutoScalingBackend)
def terminate_instance(original: Patch, self: Any, instance: str, decrements: bool) -> Any:
    member = _member(self, instance)
    group, before = member.auto_scaling_group, member.auto_scaling_group.desired_capacity
    if not member.lifecycle_state.startswith("Terminating"):
        Scaler.of(group).terminate(member)
        group.set_desired_capacity(before - decrements)
    return TerminateInstanceActivity(member.instance, before)


@patches(AutoScalingResponse)
def delete_auto_scaling_group(original: Patch, self: Any) -> Any:
    group, backend = _named(self), self.autoscaling_backend
    if group.instance_states and not self._get_param("ForceDelete"):
        raise aws_error("ResourceInUse", "You cannot delete a group while it has instances.")
    Scaler.of(group).end_all()
    for hook in backend.describe_lifecycle_hooks(group.name):
        backend.delete_lifecycle_hook(group.name, hook.name)
    del backend.autoscaling_groups[group.name]
    return EmptyResult()


@patches(AutoScalingResponse)
def put_lifecycle_hook(original: Patch, self: Any) -> Any:
    """An update keeps the settings that it does not give."""
    backend, group, given = self.autoscaling_backend, _named(self).name, self._get_param
    hooks = {each.name: each for each in backend.describe_lifecycle_hooks(group)}
    old = hooks.pop(name := given("LifecycleHookName"), None)
    transition = given("LifecycleTransition", old and old.lifecycle_transition)
    timeout = given("HeartbeatTimeout", old.heartbeat_timeout if old else 3600)
    if len(hooks) >= _MOST_HOOKS:
        raise aws_error("LimitExceeded", f"A group may have {_MOST_HOOKS} lifecycle hooks.")
    if not (transition and SHORTEST_HOOK <= timeout <= LONGEST_HOOK):
        raise _invalid(f"A hook needs a transition, and {SHORTEST_HOOK} to {LONGEST_HOOK} seconds.")
    result = given("DefaultResult", old and old.default_result)
    backend.create_lifecycle_hook(name, group, transition, timeout, result)
    return EmptyResult()


@patches(AutoScalingResponse)
def describe_lifecycle_hooks(original: Patch, self: Any) -> Any:
    _named(self)
    return original(self)


@patches(AutoScalingResponse)
def delete_lifecycle_hook(original: Patch, self: Any) -> Any:
    scaler, name, done = (
        Scaler.of(_named(self)),
        self._get_param("LifecycleHookName"),
        original(self),
    )
    for action in [each for each in scaler.actions if each.hook.name == name]:
        scaler.complete(action, "ABANDON" if action.is_launch else "CONTINUE")
    return done


def _action(response: Any) -> Action:
    """Returns the action that a request names, by its token or by its instance."""
    name = response._get_param("LifecycleActionToken") or response._get_param("InstanceId")
    for action in Scaler.of(_named(response)).actions:
        is_theirs = action.hook.name == response._get_param("LifecycleHookName")
        if is_theirs and name in (action.token, action.member.instance_id):
            return action
    raise _invalid(f"No active Lifecycle Action found with instance ID or token {name}")


@patches(AutoScalingResponse)
def complete_lifecycle_action(original: Patch, self: Any) -> Any:
    if (result := self._get_param("LifecycleActionResult")) not in ("CONTINUE", "ABANDON"):
        raise _invalid("The result must be CONTINUE or ABANDON.")
    Scaler.of(_named(self)).complete(_action(self), result)
    return EmptyResult()


@patches(AutoScalingResponse)
def record_lifecycle_action_heartbeat(original: Patch, self: Any) -> Any:
    _action(self).beat_at = pace.clock()
    return EmptyResult()


@patches(AutoScalingResponse)
def describe_warm_pool(original: Patch, self: Any) -> Any:
    group = _named(self)
    pool = {"WarmPoolConfiguration": group.warm_pool, "Instances": Scaler.of(group).warm}
    return ActionResult(pool)


@patches(AutoScalingResponse)
def start_instance_refresh(original: Patch, self: Any) -> Any:
    group, given = _named(self), self._get_param("Preferences", {})
    refreshes = Scaler.of(group).refreshes
    if any(each.status == "InProgress" for each in refreshes):
        raise aws_error("InstanceRefreshInProgress", "An instance refresh is already in progress.")
    if template := self._get_param("DesiredConfiguration", {}).get("LaunchTemplate"):
        group._set_launch_configuration(None, template, None)
    refresh = Refresh(
        old=[
            each.instance_id
            for each in group.active_instances()
            if not each.protected_from_scale_in
        ],
        warm_up=given.get("InstanceWarmup", group.health_check_grace_period or 0),
        least=given.get("MinHealthyPercentage", 90),
        most=given.get("MaxHealthyPercentage"),
    )
    refreshes.append(refresh)
    Scaler.of(group).settle()
    return ActionResult({"InstanceRefreshId": refresh.id})


@patches(AutoScalingResponse)
def cancel_instance_refresh(original: Patch, self: Any) -> Any:
    for refresh in (e for e in Scaler.of(_named(self)).refreshes if e.status == "InProgress"):
        refresh.status = "Cancelled"
        return ActionResult({"InstanceRefreshId": refresh.id})
    raise aws_error("ActiveInstanceRefreshNotFound", "No instance refresh is in progress.")


@patches(AutoScalingResponse)
def describe_instance_refreshes(original: Patch, self: Any) -> Any:
    group, ids = _named(self), self._get_param("InstanceRefreshIds", [])
    described = [
        {
            "InstanceRefreshId": each.id,
            "AutoScalingGroupName": group.name,
            "Status": each.status,
            "InstancesToUpdate": each.left,
            "PercentageComplete": 100 - 100 * each.left // max(len(each.old), 1),
        }
        for each in reversed(Scaler.of(group).refreshes)
        if not ids or each.id in ids
    ]
    return ActionResult({"InstanceRefreshes": described})
