"""The sources of EC2 instances: by their tags, or by their Auto Scaling group."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from pulsemap.aws import AWS_ERRORS
from pulsemap.ec2 import describe_in_one_zone, describe_instances, describe_named, instance_of
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.kinds.workload import WorkloadSpec
from pulsemap.model.records.declared import Stage
from pulsemap.model.records.scaling import GroupState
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
                yield from map(self._with_its_drain, self._found(each))

    def _with_its_drain(self, found: Found) -> Found:
        """Another Discovery may act on the instance's group."""
        group = found.labels.get("aws:autoscaling:groupName")
        state = self.group_state(group) if group else None
        return found._replace(stage=state.drain_of(found.member.id, self.now)) if state else found


class AutoScaling(_Instances):
    group: Group  # As the listing saw it.
    _stages: Mapping[str, Stage | None] = {}  # Of each instance that should have a workload.

    def _find(self) -> Iterator[Found]:
        name = self.discovery.spec.source.subject
        if (group := describe_group(self.aws, name)) is None:  # EC2 may still say what has ended.
            hint = "Check the name, the region and the role."
            self.failure = SourceError("NotFound", f"There is no Auto Scaling group {name}. {hint}")
        self.group, state = group or Group(name, {}), self.group_state(name)
        self._stages = dict(self._staged(state or GroupState(group=name, discovery="")))
        described = self._describe()
        self.group = replace(self.group, undescribed={*self.unseen})
        for each in described:
            instance = self.group.instances[each["InstanceId"]]
            for found in self._found(each, self._stages[instance.id]):
                yield found._replace(is_warm=instance.state.startswith("Warmed"))

    def _staged(self, state: GroupState) -> Iterator[tuple[str, Stage | None]]:
        """An instance runs in many other states too, such as Standby and Warmed:Running."""
        draining = Stage.DRAINING if self.group.is_whole else Stage.REPLACING
        for id_, each in self.group.instances.items():
            if (stage := each.stage(state.hooks)) is Stage.DRAINING:
                is_late = state.drain_of(id_, self.now) is Stage.STOPPING
                yield id_, Stage.STOPPING if is_late else draining
            elif stage or each.state == IN_SERVICE:
                yield id_, stage

    def _describe(self) -> list[Any]:
        """What the group says of its instances holds even if EC2 cannot describe them."""
        try:
            return [*describe_named(self.aws, self._stages, _RUNNING)]
        except AWS_ERRORS as raised:
            self.unseen, error = dict(self._stages), SinkError.of(raised)
            described = [] if error.denied or error.throttled else [*self._describe_by_zone()]
            self.failure = None if described else raised
            return described

    def _describe_by_zone(self) -> Iterator[Any]:
        """While a zone is down, EC2 answers only calls that name the instances of other zones."""
        by_zone = defaultdict(list)
        for id_ in self._stages:
            by_zone[self.group.instances[id_].zone].append(id_)
        for zone, there in sorted(by_zone.items()):
            try:
                described = [*describe_in_one_zone(self.aws, there)]
            except AWS_ERRORS as raised:
                cause = f"EC2 cannot describe the instances in {zone} ({SinkError.of(raised)})"
                self.notices.append(f"{cause}. Their workloads stay as they are.")
                continue
            self.unseen = {
                k: v for k, v in self.unseen.items() if self.group.instances[k].zone != zone
            }
            yield from described

    def ended(self, members: Collection[Endpoint]) -> dict[str, Ending]:
        instances = self.group.instances
        known = (instances[each.id] for each in members if each.id in instances)
        by_the_group = {
            e.id: Ending(f"Auto Scaling says that it is {e.state}", "Terminat" in e.state)
            for e in known
            if not (e.is_staying or e.id in self._stages)
        }
        rest = [] if self.unseen else [each for each in members if each.id not in by_the_group]
        return super().ended(rest) | by_the_group
