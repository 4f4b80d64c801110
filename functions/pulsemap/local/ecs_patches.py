"""Makes moto's ECS behave as AWS documents it, as far as a Discovery can tell.

A service runs its desired count of tasks whenever it is created or updated. A task in the awsvpc
mode gets an address of its subnet, which the next task may get once it has stopped. A task with a
`stopTimeout` runs for that long after it is told to stop, like a process that ignores SIGTERM.
"""

from copy import copy
from itertools import count
from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.models import ec2_backends
from moto.ecs.models import Container, EC2ContainerServiceBackend, Task, ecs_backends
from moto.ecs.responses import EC2ContainerServiceResponse

from pulsemap.local.events import announce
from pulsemap.local.isolation import ACCOUNT, REGION
from pulsemap.local.patching import Patch, aws_error, pace, patches, ticks

_PAGE = 100
_dynamic_ports = count(20_000)  # Below the ephemeral ports, so that a local server can take one.


def _details(task: Any) -> dict[str, Any]:
    return {each["name"]: each for one in task.attachments for each in one["details"]}


@patches(Task, "__init__")
def _start(original: Patch, self: Any, *arguments: Any, **named: Any) -> None:
    original(self, *arguments, **named)
    definition = self._backend.describe_task_definition(self.task_definition_arn)
    self.containers = [_container(definition, each) for each in definition.container_definitions]
    if details := _details(self):
        account, region = self._backend.account_id, self._backend.region_name
        interface = ec2_backends[account][region].enis[details["networkInterfaceId"]["value"]]
        address = interface.subnet.get_available_subnet_ip(self)
        interface.private_ip_address = details["privateIPv4Address"]["value"] = address
        interface.private_ip_addresses = [{"Primary": True, "PrivateIpAddress": address}]
        attachment = self.attachments[0]["id"]
        interface.description = f"arn:aws:ecs:{region}:{account}:attachment/{attachment}"
        self.availability_zone = interface.subnet.availability_zone


def _container(definition: Any, given: Any) -> Any:
    alone = copy(definition)
    alone.container_definitions = [given]
    container: Any = Container(alone)  # type: ignore[abstract]
    if definition.network_mode not in ("awsvpc", "host"):
        container.network_bindings = [
            {"protocol": "tcp", **each, "hostPort": each.get("hostPort") or next(_dynamic_ports)}
            for each in given.get("portMappings", ())
        ]
    return container


@patches(Task)
def advance(original: Patch, self: Any) -> None:
    """Keeps a task running. moto would move it towards STOPPED each time it is described."""


@patches(EC2ContainerServiceBackend)
def run_task(original: Patch, self: Any, *arguments: Any, **named: Any) -> Any:
    tasks = original(self, *arguments, **named)
    for task in tasks:
        _announce(task)
    return tasks


@patches(EC2ContainerServiceBackend)
def stop_task(original: Patch, self: Any, *arguments: Any) -> Any:
    task = original(self, *arguments)
    containers = self.describe_task_definition(task.task_definition_arn).container_definitions
    task.last_status = "RUNNING"
    _announce(task)
    ends_at = pace.clock() + max(each.get("stopTimeout", 0) for each in containers)
    vars(self).setdefault("stopping", {}).setdefault(task.task_arn, (ends_at, task))
    _end_tasks()
    return task


@ticks
def _end_tasks() -> None:
    stopping = vars(ecs_backends[ACCOUNT][REGION]).get("stopping", {})
    interfaces = ec2_backends[ACCOUNT][REGION].enis
    for task in [task for ends_at, task in stopping.values() if ends_at <= pace.clock()]:
        del stopping[task.task_arn]
        task.last_status = "STOPPED"
        if (details := _details(task)) and details["networkInterfaceId"]["value"] in interfaces:
            interface = interfaces.pop(details["networkInterfaceId"]["value"])
            interface.subnet.del_subnet_ip(interface.private_ip_address)
        _announce(task)


def _announce(task: Any) -> None:
    status = {"lastStatus": task.last_status, "desiredStatus": task.desired_status}
    about = {"taskArn": task.task_arn, "clusterArn": task.cluster_arn, "group": task.group}
    announce("ecs", "ECS Task State Change", about | status)


@patches(EC2ContainerServiceBackend, "create_service", "update_service")
def _scale(original: Patch, self: Any, *arguments: Any, **named: Any) -> Any:
    service = original(self, *arguments, **named)
    cluster, wanted = service.cluster_name, service.desired_count or 0
    running = self.list_tasks(cluster, None, None, None, service.name, "RUNNING")
    for task in running[wanted:]:
        self.stop_task(cluster, task.task_arn, "Scaling activity")
    has_room = service.launch_type == "FARGATE" or self.container_instances.get(cluster)
    if has_room and wanted > len(running):
        request = service.task_definition, wanted - len(running), None, "ecs-svc", None
        network, group = service.network_configuration, f"service:{service.name}"
        self.run_task(cluster, *request, service.launch_type, network, group)
    return service


@patches(EC2ContainerServiceBackend)
def list_tasks(original: Patch, self: Any, *arguments: Any) -> Any:
    *others, service, desired = arguments
    tasks = original(self, *others, None, desired or "RUNNING")
    group = service and f"service:{self._get_service(others[0], service).name}"
    return [each for each in tasks if group in (None, each.group)]


@patches(EC2ContainerServiceResponse, "list_tasks")
def _pages_of_tasks(original: Patch, self: Any) -> Any:
    start, arns = int(self._get_param("nextToken", 0)), original(self).result["taskArns"]
    more = {"nextToken": str(start + _PAGE)} if arns[start + _PAGE :] else {}
    return ActionResult({"taskArns": arns[start : start + _PAGE], **more})


@patches(EC2ContainerServiceResponse)
def describe_tasks(original: Patch, self: Any) -> Any:
    if len(self._get_param("tasks", [])) > _PAGE:
        raise aws_error("InvalidParameterException", f"tasks can have at most {_PAGE} items.")
    return original(self)
