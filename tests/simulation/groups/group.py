"""An Auto Scaling group with lifecycle hooks, as AWS's documentation describes it."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tests.simulation.aws import error
from tests.simulation.compute import Compute
from tests.simulation.scheduler import Died
from tests.simulation.sinks import address_of, host_of, instance_of

LAUNCHING, TERMINATING = (f"autoscaling:EC2_INSTANCE_{e}" for e in ("LAUNCHING", "TERMINATING"))
THEIRS = "the-owners-hook"


@dataclass
class Instance:
    state: str = "Pending"
    since: float = 0  # When it entered that state.
    is_healthy: bool = True
    is_protected: bool = False
    actions: dict = field(default_factory=dict)  # Each hook that holds it, and its deadline.

    @property
    def is_staying(self):
        return self.state.startswith(("Pending", "InService"))


class Group(Compute):
    def __init__(self, rig):
        super().__init__(rig)
        self.time, self.instances, self.hooks = rig.time, {}, {}
        self.desired = self.last_host = self.described_at = 0
        self.reuses = self.is_attached = False  # A warm pool; a sink in which it registers.
        self.lost_events = 0  # Their share, besides those that faults lose.
        self.loses_an_answer = False  # The next caller of SetInstanceHealth dies before it hears.
        self.bad_zone = None  # EC2 cannot describe the instances there.
        self.on_start = self.on_stop = lambda host: None

    def having(self, *states):
        return [host for host, each in self.instances.items() if each.state.startswith(states)]

    # What the group does

    def settle(self):
        for host, each in [*self.instances.items()]:
            for name in [name for name, until in each.actions.items() if until <= self.time.now]:
                self._complete(host, name, self.hooks[name]["DefaultResult"], "its timeout")
            if each.state == "InService" and (not each.is_healthy or host in self.rig.stopped):
                self.terminate(host)
        surplus = len(self.having("Pending", "InService")) - self.desired
        for _ in range(-surplus):
            self._launch()
        spare = [host for host in self.having("InService") if not self.instances[host].is_protected]
        for host in spare[: max(surplus, 0)]:
            self.terminate(host, "Warmed:Pending" if self.reuses else "Terminating")

    def terminate(self, host, state="Terminating"):
        self.instances[host].actions.clear()
        self._enter(host, state)
        sink = self.rig.sink
        if self.is_attached and sink.has_verdicts:  # It deregisters before it runs the hooks.
            sink.remove_by_others(host)
        delay = 30 * (self.is_attached and sink.has_verdicts)
        self.time.after(delay, lambda: self._wait(host, state, TERMINATING))

    def stop(self, host, for_good=True):
        self.rig.stopped.add(host)
        self.rig.terminated.update([host] * for_good)
        self.on_stop(host)
        state = {
            "instance-id": instance_of(host),
            "state": "shutting-down" if for_good else "stopping",
        }
        self.announce("EC2 Instance State-change Notification", state)

    def announce(self, what, detail):
        """Returns whether the event was sent, though a fault may yet lose, delay or repeat it."""
        at = datetime.fromtimestamp(self.time.now, UTC).isoformat()
        body = json.dumps({"detail-type": what, "time": at, "detail": detail})
        copies = (self.rig.random.random() >= self.lost_events) * self.rig.random.choice([1, 1, 2])
        for _ in range(copies):
            self.rig.send_event(body)
        return bool(copies)

    def _launch(self):
        host = min({*self.having("Warmed:Stopped")} - self.rig.terminated, default=None)
        if host is None:
            host = self.last_host = self.last_host + 1
        self.instances[host] = Instance()
        self.rig.stopped.discard(host)
        self.on_start(host)
        self._wait(host, "Pending", LAUNCHING)

    def _enter(self, host, state):
        self.instances[host].state, self.instances[host].since = state, self.time.now
        self.rig.observer.on_state(host, state)

    def _wait(self, host, state, transition):
        self._enter(host, f"{state}:Wait")
        for name, hook in self.hooks.items():
            if hook["LifecycleTransition"] == transition:
                self.instances[host].actions[name] = self.time.now + hook["HeartbeatTimeout"]
                self._tell(host, "EC2 Instance Lifecycle Action", LifecycleTransition=transition)
        self._proceed(host)

    def _complete(self, host, name, result, by):
        each = self.instances[host]
        self.rig.observer.on_action(host, name, result, by)
        del each.actions[name]
        if result == "ABANDON" and each.state == "Pending:Wait":
            self.terminate(host)
        else:
            self._proceed(host)

    def _proceed(self, host):
        each = self.instances[host]
        if each.actions:
            return
        if each.state == "Pending:Wait":
            self._enter(host, "InService")
            if self.is_attached:
                self.rig.sink.register_by_others(instance_of(host), host)
        elif each.state == "Warmed:Pending:Wait":
            self._enter(host, "Warmed:Stopped")
            self.stop(host, for_good=False)
        else:
            self._enter(host, "Terminated")
            del self.instances[host]
            self.stop(host)
        self._tell(host, "EC2 Instance Activity Successful")

    def _tell(self, host, what, **detail):
        self.announce(
            what, {"AutoScalingGroupName": "web", "EC2InstanceId": instance_of(host)} | detail
        )

    # Its API, and EC2's

    def _described(self, is_warm):
        return [
            {
                "InstanceId": instance_of(host),
                "LifecycleState": each.state,
                "AvailabilityZone": _zone_of(host),
                "HealthStatus": "Healthy" if each.is_healthy else "Unhealthy",
                "ProtectedFromScaleIn": each.is_protected,
            }
            for host, each in self.instances.items()
            if each.state.startswith("Warmed") == is_warm
        ]

    def describe_auto_scaling_groups(self, **_):
        self.described_at = self.time.now
        group = {"Instances": self._described(False), "DesiredCapacity": self.desired}
        pool = {"WarmPoolConfiguration": {"PoolState": "Stopped"}} if self.reuses else {}
        return {"AutoScalingGroups": [group | pool]}

    def describe_warm_pool(self, **_):
        return {"Instances": self._described(True)}

    def describe_auto_scaling_instances(self, InstanceIds):
        everyone = (*self._described(False), *self._described(True))
        return {"AutoScalingInstances": [e for e in everyone if e["InstanceId"] in InstanceIds]}

    def describe_instances(self, Filters=(), InstanceIds=(), **_):
        filters = {each["Name"]: each["Values"] for each in Filters}
        hosts = [*map(host_of, InstanceIds or filters["instance-id"])]
        if self.bad_zone and (filters or self.bad_zone in map(_zone_of, hosts)):
            raise error("InternalError")
        instances = [
            {
                "InstanceId": instance_of(host),
                "PrivateIpAddress": address_of(host),
                "Placement": {"AvailabilityZone": _zone_of(host)},
                "State": {"Name": state},
            }
            for host in hosts
            if (state := self._state(host)) in filters.get("instance-state-name", [state])
        ]
        return {"Reservations": [{"Instances": instances}]}

    def _state(self, host):
        return "terminated" if host in self.rig.terminated else super()._state(host)

    def describe_lifecycle_hooks(self, **_):
        return {"LifecycleHooks": [{"LifecycleHookName": k, **e} for k, e in self.hooks.items()]}

    def put_lifecycle_hook(self, AutoScalingGroupName, LifecycleHookName, **settings):
        self.hooks[LifecycleHookName] = {"DefaultResult": "ABANDON", **settings}

    def delete_lifecycle_hook(self, LifecycleHookName, **_):
        for host in [h for h, each in self.instances.items() if LifecycleHookName in each.actions]:
            is_launch = self.hooks[LifecycleHookName]["LifecycleTransition"] == LAUNCHING
            self._complete(
                host, LifecycleHookName, "ABANDON" if is_launch else "CONTINUE", "a deletion"
            )
        self.hooks.pop(LifecycleHookName, None)

    def complete_lifecycle_action(self, LifecycleHookName, InstanceId, LifecycleActionResult, **_):
        host = host_of(InstanceId)
        if LifecycleHookName not in self.instances.get(host, Instance()).actions:
            raise error("ValidationError")
        self._complete(host, LifecycleHookName, LifecycleActionResult, "pulsemap")

    def set_instance_health(self, InstanceId, **_):
        if (each := self.instances.get(host := host_of(InstanceId))) is None:
            raise error("ValidationError")
        if each.is_staying:
            self.rig.observer.on_report(host)
        each.is_healthy = False
        if self.loses_an_answer:
            self.loses_an_answer = False
            raise Died


def _zone_of(host):
    return "abc"[host % 3]
