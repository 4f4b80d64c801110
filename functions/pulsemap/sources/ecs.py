"""The source of an ECS service's tasks, in the awsvpc, bridge and host network modes."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from pulsemap.aws import batched
from pulsemap.ec2 import Instance, find_instances
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.fields import PORT_NAME
from pulsemap.model.kinds.discovery import MOST_FOUND, EcsSource
from pulsemap.model.kinds.workload import WorkloadSpec
from pulsemap.sources.base import Ending, Found, Source, pages

_PER_CALL = 100
_STARTING_OR_RUNNING = ("PROVISIONING", "PENDING", "ACTIVATING", "RUNNING")


class Ecs(Source):
    @property
    def _source(self) -> EcsSource:
        assert self.discovery.spec.ecs
        return self.discovery.spec.ecs

    def _find(self) -> Iterator[Found]:
        request = {"cluster": self._source.cluster, "serviceName": self._source.service}
        arns = pages(self.aws.ecs, "list_tasks", "taskArns", desiredStatus="RUNNING", **request)
        definitions: dict[str, Any] = {}
        for described in self._describe([*islice(arns, MOST_FOUND + 1)]):
            tasks = [e for e in described if e["lastStatus"] == e["desiredStatus"] == "RUNNING"]
            hosts = self._hosts([each for each in tasks if not _own_address(each)])
            for task in tasks:
                if (arn := task["taskDefinitionArn"]) not in definitions:
                    reply = self.aws.ecs.describe_task_definition(taskDefinition=arn)
                    definitions[arn] = reply["taskDefinition"]
                yield from self._found(task, definitions[arn], hosts)

    def ended(self, members: Collection[Endpoint]) -> dict[str, Ending]:
        return {
            _id_of(task): Ending("ECS says that it is stopping or has stopped")
            for described in self._describe([each.id for each in members])
            for task in described
            if task["desiredStatus"] == "STOPPED" or task["lastStatus"] not in _STARTING_OR_RUNNING
        }

    def _describe(self, tasks: Sequence[str]) -> Iterator[Sequence[Any]]:
        request: Any = {"include": ["TAGS"]} if self.discovery.spec.labels_from_tags else {}
        for batch in batched(tasks, _PER_CALL):
            reply = self.aws.ecs.describe_tasks(
                cluster=self._source.cluster, tasks=batch, **request
            )
            yield reply["tasks"]

    def _hosts(self, tasks: Sequence[Any]) -> dict[str, Instance]:
        """Returns the EC2 instance of each container instance that these tasks run on."""
        arns = sorted({arn for each in tasks if (arn := each.get("containerInstanceArn"))})
        if not arns:
            return {}
        described = self.aws.ecs.describe_container_instances(
            cluster=self._source.cluster, containerInstances=arns
        )["containerInstances"]
        ids = {each["containerInstanceArn"]: each.get("ec2InstanceId", "") for each in described}
        instances = find_instances(self.aws, {each for each in ids.values() if each[:2] == "i-"})
        return {arn: instances[id_] for arn, id_ in ids.items() if id_ in instances}

    def _found(self, task: Any, definition: Any, hosts: Mapping[str, Instance]) -> Iterator[Found]:
        own = _own_address(task)
        host = None if own else hosts.get(task.get("containerInstanceArn", ""))
        if not (address := own or (host and host.address)):
            self.notices.append(f"The task {_id_of(task)} has no address in EC2. It is left out.")
            return
        spec = WorkloadSpec(
            address=address,
            ports=_ports(task, definition),
            instance_id=host.id if host else None,
            zone=task.get("availabilityZone") or (host.zone if host else None),
        )
        tags = {tag["key"]: tag.get("value", "") for tag in task.get("tags", ())}
        yield Found(Endpoint(id=_id_of(task)), spec, tags)


def _id_of(task: Any) -> str:
    return str(task["taskArn"].rpartition("/")[2])


def _own_address(task: Any) -> str | None:
    """Returns the address of the network interface that a task has in the awsvpc mode."""
    details = {
        detail["name"]: str(detail.get("value", ""))
        for each in task.get("attachments", ())
        if each["type"] == "ElasticNetworkInterface"
        for detail in each.get("details", ())
    }
    return details.get("privateIPv4Address") or details.get("ipv6Address")


def _ports(task: Any, definition: Any) -> dict[str, int]:
    """Returns the ports that reach the task. One with no usable name is `main`, or `port-N`."""
    bound = {
        (container["name"], each["containerPort"], each.get("protocol", "tcp")): each["hostPort"]
        for container in task.get("containers", ())
        for each in container.get("networkBindings", ())
        if "containerPort" in each
    }
    mappings = [
        (container["name"], each)
        for container in definition["containerDefinitions"]
        for each in container.get("portMappings", ())
        if "containerPort" in each  # Otherwise it is a range.
    ]
    is_direct, ports = definition.get("networkMode") in ("awsvpc", "host"), {}
    for container, mapping in mappings:
        inner, name = mapping["containerPort"], mapping.get("name", "")
        if not re.fullmatch(PORT_NAME, name):
            name = f"port-{inner}" if mappings[1:] else "main"
        outer = bound.get((container, inner, mapping.get("protocol", "tcp")))
        if port := inner if is_direct else outer:
            ports[name] = port
    return ports
