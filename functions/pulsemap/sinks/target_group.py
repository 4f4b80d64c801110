"""The target group of an ALB or an NLB. A target is an address or an instance, with a port."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pulsemap.core.endpoints import group_target
from pulsemap.core.members import Listed, Listing, Presence
from pulsemap.model.base import Invalid
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.traffic import Change
from pulsemap.model.workload import Workload, WorkloadSpec
from pulsemap.sinks.balancer import LAG, Balancer
from pulsemap.sinks.base import Call, Refusal
from pulsemap.sinks.instances import find_instances


class TargetGroup(Balancer):
    def read(self) -> Listing:
        client = self._aws.elbv2
        group = client.describe_target_groups(TargetGroupArns=[self._id])["TargetGroups"][0]
        self._type, self._port = group.get("TargetType", "instance"), group.get("Port")
        self._vpc = group.get("VpcId")
        self.at_provider = {
            "arn": self._id,
            "name": group["TargetGroupName"],
            "targetType": self._type,
            "vpcId": self._vpc,
        }
        listed = {}
        self._zones: dict[str, str] = {}
        targets = client.describe_target_health(TargetGroupArn=self._id)["TargetHealthDescriptions"]
        states = {each["TargetHealth"].get("State") for each in targets}
        in_use = bool(group.get("LoadBalancerArns")) or not states <= {"unused", "draining"}
        for each in targets:
            target, health = each["Target"], each["TargetHealth"]
            endpoint = Endpoint(id=target["Id"], port=target.get("Port"))
            presence = _presence(health.get("State"), health.get("Reason"), in_use)
            listed[endpoint.key] = Listed(endpoint, presence)
            if self._type == "ip" and "AvailabilityZone" in target:
                self._zones[endpoint.key] = target["AvailabilityZone"]
        return Listing(listed, balancer=True, lag=LAG, has_verdicts=True)

    def endpoint(self, workload: Workload, port: int | str | None) -> Endpoint:
        if self._type not in ("ip", "instance"):
            mend = "Use a target group of type ip or instance."
            raise Invalid(f"the target group takes {self._type} targets", mend)
        return group_target(
            workload, port or (None if workload.spec.ports else self._port), self._type
        )

    def identify(self, endpoints: Sequence[Endpoint]) -> dict[str, WorkloadSpec]:
        if self._type not in ("ip", "instance"):
            return {}
        by_address = self._type == "ip"
        by, ids = "private-ip-address" if by_address else "instance-id", {e.id for e in endpoints}
        instances = {
            each.address if by_address else each.id: each
            for each in find_instances(self._aws, by, ids, self._vpc)
        }
        found = {}
        for each in endpoints:
            instance = instances.get(each.id)
            if each.port and (instance or by_address):
                found[each.key] = WorkloadSpec(
                    address=instance.address if instance else each.id,
                    ports={"main": each.port},
                    instance_id=instance.id if instance else None,
                    zone=instance.zone if instance else None,
                )
        return found

    def _send(self, changes: Sequence[Change], zone: str | None = None) -> Any:
        targets: list[Any] = []
        for change in changes:
            # Always with the port: without it, deregistering can succeed and do nothing.
            target = {"Id": change.endpoint.id, "Port": change.endpoint.port}
            if known := zone or self._zones.get(change.endpoint.key):
                target["AvailabilityZone"] = known
            targets.append(target)
        client = self._aws.elbv2
        send = client.register_targets if changes[0].action.adds else client.deregister_targets
        return send(TargetGroupArn=self._id, Targets=targets)

    def _last_resort(self, change: Change, refusal: Refusal) -> Sequence[Call]:
        """An address outside the group's VPC needs the zone `all`."""
        if self._type == "ip" and "availability zone" in refusal.message.lower():
            return [Call([change], partial(self._send, [change], "all"))]
        return ()


def _presence(state: str | None, reason: str | None, in_use: bool) -> Presence:
    """A group that no listener uses has no verdicts, so there a registered target serves."""
    if state == "draining":
        return Presence.DRAINING
    if state == "initial":
        return Presence.JOINING
    if state == "healthy" or reason == "Target.HealthCheckDisabled" or not in_use:
        return Presence.SERVING
    # Also `unhealthy.draining`, which is the NLB's verdict on a target that is still registered.
    return Presence.UNHEALTHY
