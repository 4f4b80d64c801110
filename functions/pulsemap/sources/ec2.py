"""The sources of EC2 instances: by their tags, or by their Auto Scaling group."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from pulsemap.ec2 import describe_instances, describe_named, instance_of
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.kinds.workload import WorkloadSpec
from pulsemap.sources.base import Found, Source, SourceError, pages

_RUNNING = {"instance-state-name": ["running"]}
_ENDING = {"instance-state-name": ["stopping", "stopped", "shutting-down", "terminated"]}


class _Instances(Source):
    def ended(self, members: Collection[Endpoint]) -> dict[str, str]:
        described = describe_named(self.aws, [each.id for each in members], _ENDING)
        return {e["InstanceId"]: f"EC2 says that it is {e['State']['Name']}" for e in described}

    def _found(self, described: Iterable[Any]) -> Iterator[Found]:
        ports = self.discovery.spec.ports
        for description in described:
            if instance := instance_of(description):
                spec = WorkloadSpec(
                    address=instance.address,
                    ports=ports,
                    instance_id=instance.id,
                    zone=instance.zone,
                )
                tags = {tag["Key"]: tag["Value"] for tag in description.get("Tags", ())}
                yield Found(Endpoint(id=instance.id), spec, tags)


class Ec2(_Instances):
    def _find(self) -> Iterator[Found]:
        source = self.discovery.spec.ec2
        assert source
        filters = {f"tag:{key}": [value] for key, value in source.tags.items()} | _RUNNING
        if vpc := source.vpc_id or self.vpc_id:
            filters["vpc-id"] = [vpc]
        return self._found(describe_instances(self.aws, filters))


class AutoScaling(_Instances):
    _states: Mapping[str, str] = {}  # The lifecycle state of each instance in the group.

    def _find(self) -> Iterator[Found]:
        name = self.discovery.spec.source.subject
        operation, request = "describe_auto_scaling_groups", {"AutoScalingGroupNames": [name]}
        groups = [*pages(self.aws.autoscaling, operation, "AutoScalingGroups", **request)]
        if not groups:
            hint = "Check the name, and the stack's region."
            raise SourceError("NotFound", f"There is no Auto Scaling group {name}. {hint}")
        instances = groups[0].get("Instances", ())
        self._states = {each["InstanceId"]: each["LifecycleState"] for each in instances}
        # An instance runs in many other states too, such as Standby and Warmed:Running.
        in_service = [id_ for id_, state in self._states.items() if state == "InService"]
        return self._found(describe_named(self.aws, in_service, _RUNNING))

    def ended(self, members: Collection[Endpoint]) -> dict[str, str]:
        states = {each.id: self._states.get(each.id, "InService") for each in members}
        return super().ended(members) | {
            id_: f"Auto Scaling says that it is {state}"
            for id_, state in states.items()
            if not state.startswith(("InService", "Pending"))
        }
