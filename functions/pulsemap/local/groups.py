"""Moves the instances of moto's Auto Scaling groups through their states, as AWS documents it.

moto has no waiting states, warm pool or replacement. Here each instance counts as one unit of
capacity, and the oldest goes first.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pulsemap.local.balancer_patches import DRAINING
from pulsemap.local.events import announce
from pulsemap.local.patching import pace
from pulsemap.local.refresh import Refresh

_LAUNCH, _TERMINATE = "launch", "terminate"
_TRANSITIONS = {
    _LAUNCH: "autoscaling:EC2_INSTANCE_LAUNCHING",
    _TERMINATE: "autoscaling:EC2_INSTANCE_TERMINATING",
}
_EC2, _GROUP, _POOL = "EC2", "AutoScalingGroup", "WarmPool"  # An instance's origin and destination.
_LONGEST_WAIT, _MOST_TIMEOUTS = 48 * 3600, 100  # Heartbeats extend a wait to the shorter of these.


@dataclass
class Action:
    """One hook's hold on one instance."""

    member: Any
    hook: Any
    then: Callable[[], None]  # What follows once every hook has let the instance continue.
    token: str = field(default_factory=lambda: str(uuid.uuid4()))
    began_at: float = field(default_factory=lambda: pace.clock())
    beat_at: float = field(default_factory=lambda: pace.clock())

    @property
    def is_launch(self) -> bool:
        return bool(self.hook.lifecycle_transition == _TRANSITIONS[_LAUNCH])

    @property
    def has_timed_out(self) -> bool:
        timeout = self.hook.heartbeat_timeout
        limit = self.began_at + min(_LONGEST_WAIT, _MOST_TIMEOUTS * timeout)
        return bool(pace.clock() >= min(self.beat_at + timeout, limit))


class Scaler:
    """Runs one group. A `member` is moto's record of an instance in it."""

    def __init__(self, group: Any) -> None:
        self._group, self._backend = group, group.autoscaling_backend
        self.actions: list[Action] = []
        self.warm: list[Any] = []
        self.refreshes: list[Refresh] = []
        self._in_service_at: dict[str, float] = {}
        self._deregistering: list[tuple[float, Callable[[], None]]] = []

    @classmethod
    def of(cls, group: Any) -> "Scaler":
        scaler: Scaler = vars(group).get("scaler") or vars(group).setdefault("scaler", cls(group))
        return scaler

    def settle(self) -> None:
        """Does all that is due."""
        for action in [each for each in self.actions if each.has_timed_out]:
            self.complete(action, action.hook.default_result)
        while self._deregistering and self._deregistering[0][0] <= pace.clock():
            self._deregistering.pop(0)[1]()
        for member in filter(self._is_unhealthy, self._in("InService")):
            self.terminate(member)
        surge = self._refresh(self.refreshes[-1]) if self.refreshes else 0
        self._scale((self._group.desired_capacity or 0) + surge)
        self._fill_warm_pool()
        self._register()

    def complete(self, action: Action, result: str) -> None:
        if action not in self.actions:
            return
        member = action.member
        self.actions.remove(action)
        if result == "ABANDON" and action.is_launch:
            self._announce("EC2 Instance Launch Unsuccessful", member)
            self.terminate(member)
        elif result == "ABANDON" or not any(each.member is member for each in self.actions):
            self._cancel_actions(member)
            action.then()

    def terminate(self, member: Any) -> None:
        is_warm = member in self.warm
        state, origin = ("Warmed:Terminating", _POOL) if is_warm else ("Terminating", _GROUP)
        self._leave(member, state, origin, _EC2, partial(self._end, member))

    def end_all(self) -> None:
        """Ends every instance and waits for no hook, as a forced deletion does."""
        for member in [*self._group.instance_states, *self.warm]:
            self._end(member)

    def _in(self, *states: str) -> list[Any]:
        return [e for e in self._group.instance_states if e.lifecycle_state.startswith(states)]

    def _runs(self, *processes: str) -> bool:
        return {e["ProcessName"] for e in self._group.suspended_processes}.isdisjoint(processes)

    def _age(self, member: Any) -> float:
        return pace.clock() - self._in_service_at.get(member.instance_id, 0)

    def _is_unhealthy(self, member: Any) -> bool:
        is_reported = member.health_status == "Unhealthy"
        is_due = is_reported and self._age(member) >= (self._group.health_check_grace_period or 0)
        has_stopped = member.instance.state != "running"
        return (is_due or has_stopped) and self._runs("ReplaceUnhealthy", "Terminate")

    def _refresh(self, refresh: Refresh) -> int:
        serving = {each.instance_id: each for each in self._in("InService")}
        ages = {id_: self._age(each) for id_, each in serving.items()}
        present = {each.instance_id for each in self._group.instance_states}
        doomed, surge = refresh.step(self._group.desired_capacity, ages, present)
        for id_ in doomed:
            self.terminate(serving[id_])
        return surge

    def _scale(self, wanted: int) -> None:
        surplus = len(self._in("InService", "Pending")) - wanted
        for _ in range(-surplus if self._runs("Launch") else 0):
            self._launch()
        spare = [each for each in self._in("InService") if not each.protected_from_scale_in]
        for member in spare[: max(surplus, 0) if self._runs("Terminate") else 0]:
            pool = self._pool
            if pool and (pool.instance_reuse_policy or {}).get("ReuseOnScaleIn"):
                self._leave(member, "Warmed:Pending", _GROUP, _POOL, partial(self._rest, member))
            else:
                self.terminate(member)

    @property
    def _pool(self) -> Any:
        return getattr(self._group, "warm_pool", None)  # moto scales a group before it sets this.

    def _fill_warm_pool(self) -> None:
        pool, group, size = self._pool, self._group, 0
        if pool:
            most = pool.max_group_prepared_capacity
            most = group.max_size if most in (None, -1) else most
            size = max(pool.min_size, most - group.desired_capacity)
        staying = [each for each in self.warm if "Terminating" not in each.lifecycle_state]
        for _ in range(size - len(staying) - len(self._in("Warmed"))):
            self.warm.append(member := self._new_member())
            group.instance_states.remove(member)
            self._wait(
                member, "Warmed:Pending", _LAUNCH, (_EC2, _POOL), partial(self._rest, member)
            )
        for member in filter(_is_resting, staying[size:]):
            self.terminate(member)

    def _new_member(self) -> Any:
        self._group.replace_autoscaling_group_instances(1, self._group.get_propagated_tags())
        return self._group.instance_states[-1]

    def _launch(self) -> None:
        def serve() -> None:
            member.lifecycle_state = "InService"
            self._in_service_at[member.instance_id] = pace.clock()
            self._announce("EC2 Instance Launch Successful", member)

        resting = [*filter(_is_resting, self.warm)]
        member = resting[0] if resting else self._new_member()
        if resting:
            self.warm.remove(member)
            self._group.instance_states.append(member)
            self._group.ec2_backend.start_instances([member.instance_id])
        self._wait(member, "Pending", _LAUNCH, (_POOL if resting else _EC2, _GROUP), serve)

    def _leave(
        self, member: Any, state: str, origin: str, destination: str, then: Callable[[], None]
    ) -> None:
        """The group lets its own load balancers drain an instance before it runs the hooks."""

        def wait() -> None:
            if destination == _POOL:
                self._group.instance_states.remove(member)
                self.warm.append(member)
            self._wait(member, state, _TERMINATE, (origin, destination), then)

        self._cancel_actions(member)
        member.lifecycle_state = state
        if self._group.target_group_arns or self._group.load_balancer_names:
            self._deregistering.append((pace.clock() + DRAINING, wait))
        else:
            wait()

    def _wait(
        self, member: Any, state: str, kind: str, route: tuple[str, str], then: Callable[[], None]
    ) -> None:
        hooks = self._backend.describe_lifecycle_hooks(self._group.name)
        hooks = [each for each in hooks if each.lifecycle_transition == _TRANSITIONS[kind]]
        member.lifecycle_state = f"{state}:Wait"
        for hook in hooks:
            self.actions.append(action := Action(member, hook, then))
            detail = {
                "LifecycleActionToken": action.token,
                "LifecycleHookName": hook.name,
                "LifecycleTransition": hook.lifecycle_transition,
                **dict(zip(("Origin", "Destination"), route, strict=True)),
            }
            self._announce(f"EC2 Instance-{kind} Lifecycle Action", member, **detail)
        if not hooks:
            then()

    def _rest(self, member: Any) -> None:
        state = self._pool.pool_state if self._pool else "Stopped"
        member.lifecycle_state = f"Warmed:{state}"
        if state != "Running":
            self._group.ec2_backend.stop_instances([member.instance_id])

    def _end(self, member: Any) -> None:
        self._cancel_actions(member)
        self.warm[:] = [each for each in self.warm if each is not member]
        self._group.instance_states = [e for e in self._group.instance_states if e is not member]
        if member.instance.state != "terminated":
            self._group.ec2_backend.terminate_instances([member.instance_id])
        self._announce("EC2 Instance Terminate Successful", member)

    def _cancel_actions(self, member: Any) -> None:
        self.actions = [each for each in self.actions if each.member is not member]

    def _register(self) -> None:
        if self._group.name in self._backend.autoscaling_groups:
            self._backend.update_attached_elbs(self._group.name)
            self._backend.update_attached_target_groups(self._group.name)

    def _announce(self, what: str, member: Any, **detail: str) -> None:
        about = {"AutoScalingGroupName": self._group.name, "EC2InstanceId": member.instance_id}
        announce("autoscaling", what, about | detail)


def _is_resting(member: Any) -> bool:
    return member.lifecycle_state in ("Warmed:Stopped", "Warmed:Running", "Warmed:Hibernated")
