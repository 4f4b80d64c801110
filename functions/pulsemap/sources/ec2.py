"""The sources of EC2 instances: by their tags, or by their Auto Scaling group."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from pulsemap.aws import AWS_ERRORS
from pulsemap.ec2 import describe_in_one_zone, describe_instances, describe_named, instance_of
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.kinds.workload import WorkloadSpec
from pulsemap.model.records.declared import Stage
from pulsemap.scaling.calls import describe_group
from pulsemap.scaling.instances import IN_SERVICE, Group
from pulsemap.sinks.base import SinkError
from pulsemap.sources.base import Ending, Found, Source, SourceError

_RUNNING = {"instance-state-name": ["running"]}
_TERMINATING = "shutting-down", "terminated"
_ENDING = {"instance-state-name": ["stopping", "stopped", *_TERMINATING]}
_MOST_FILTERS = 50  # In one call to EC2.


class _Instances(Source):
    def ended(self, members: Collection[Endpoint]) -> dict[str, Ending]:
        described = describe_named(self.aws, [each.id for each in members], _ENDING)
        states = {each["InstanceId"]: each["State"]["Name"] for each in described}
        return {k: Ending(f"EC2 says that it is {e}", e in _TERMINATING) for k, e in states.items()}

    def _found(self, description: Any, stage: Stage | None = None) -> Iterator[Found]:
        if description["State"]["Name"] == "running" and (instance := instance_of(description)):
            spec = WorkloadSpec(
                address=instance.address,
                ports=self.discovery.spec.ports,
                instance_id=instance.id,
                zone=instance.zone,
            )
            tags = {tag["Key"]: tag["Value"] for tag in description.get("Tags", ())}
            yield Found(Endpoint(id=instance.id), spec, tags, stage)


class Ec2(_Instances):
    def _find(self) -> Iterator[Found]:
        source = self.discovery.spec.ec2
        assert source
        vpc = source.vpc_id or self.vpc_id
        filters = {f"tag:{key}": [value] for key, value in source.tags.items()} | _RUNNING
        filters |= {"vpc-id": [vpc]} if vpc else {}
        # The tags may leave no room for the last two filters, so those are applied here too.
        for each in describe_instances(self.aws, dict(islice(filters.items(), _MOST_FILTERS))):
            if not vpc or each.get("VpcId") == vpc:
                yield from self._found(each)


class AutoScaling(_Instances):
    group: Group  # As the listing saw it.

    def _find(self) -> Iterator[Found]:
        source = self.discovery.spec.auto_scaling
        assert source
        if (group := describe_group(self.aws, source.group_name)) is None:
            message = f"There is no Auto Scaling group {source.group_name}."
            raise SourceError("NotFound", f"{message} Check the name, and the stack's region.")
        self.group = group
        # An instance runs in many other states too, such as Standby and Warmed:Running.
        stages = {
            id_: stage
            for id_, each in group.instances.items()
            if (stage := each.stage(source)) or each.state == IN_SERVICE
        }
        for each in self._describe(stages):
            yield from self._found(each, stages[each["InstanceId"]])

    def _describe(self, ids: Collection[str]) -> list[Any]:
        """While a zone is down, EC2 answers only calls that name the instances of other zones."""
        try:
            return [*describe_named(self.aws, ids, _RUNNING)]
        except AWS_ERRORS as raised:
            if (error := SinkError.of(raised)).denied or error.throttled:
                raise
            described = [*self._describe_by_zone(ids)]
            if len(self.unseen) == len(ids):
                raise
            return described

    def _describe_by_zone(self, ids: Collection[str]) -> Iterator[Any]:
        by_zone = defaultdict(list)
        for id_ in ids:
            by_zone[self.group.instances[id_].zone].append(id_)
        for zone, there in sorted(by_zone.items()):
            try:
                yield from describe_in_one_zone(self.aws, there)
            except AWS_ERRORS as raised:
                self.unseen.update(there)
                cause = f"EC2 cannot describe the instances in {zone} ({SinkError.of(raised)})"
                self.notices.append(f"{cause}. Their workloads stay as they are.")

    def ended(self, members: Collection[Endpoint]) -> dict[str, Ending]:
        source, instances = self.discovery.spec.auto_scaling, self.group.instances
        assert source
        known = (instances[each.id] for each in members if each.id in instances)
        by_the_group = {
            e.id: Ending(f"Auto Scaling says that it is {e.state}", "Terminat" in e.state)
            for e in known
            if not (e.is_staying or e.stage(source))
        }
        rest = [] if self.unseen else [each for each in members if each.id not in by_the_group]
        return super().ended(rest) | by_the_group
