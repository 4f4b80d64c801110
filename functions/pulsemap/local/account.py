"""Creates on the embedded AWS the servers that manifests expect an account to have."""

import re
from collections.abc import Sequence
from ipaddress import IPv4Network
from typing import Any
from unittest.mock import patch

from pulsemap.aws import Aws
from pulsemap.local.isolation import REGION
from pulsemap.model.fleet import of_kind
from pulsemap.model.kinds.discovery import Discovery, DiscoverySpec, EcsSource
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.resource import Resource

PORT = 8080  # Of a task, and of a server whose manifests give none.

_IMAGE = "ami-web"
_STOP_TIMEOUT = 120  # Seconds for which a task goes on serving once ECS has told it to stop.


def ports_of(resources: Sequence[Resource]) -> set[int]:
    """Returns the ports on which the servers must listen."""
    ports = {p for e in of_kind(Discovery, resources) for p in e.spec.ports.values() or [PORT]}
    return ports | {PORT for each in resources if isinstance(each, Sink) and each.spec.discovers}


class Account:
    """One VPC with one subnet, in which each source gets `size` servers."""

    def __init__(
        self, aws: Aws, network: IPv4Network, size: int, discoveries: Sequence[Discovery]
    ) -> None:
        self.aws, self.discoveries, self._size = aws, discoveries, size
        given = [e.spec.ec2.vpc_id for e in discoveries if e.spec.ec2 and e.spec.ec2.vpc_id]
        self.vpc = given[0] if given else "vpc-0123456789abcdef0"
        with patch("moto.ec2.models.vpcs.random_vpc_id", lambda: self.vpc):
            aws.ec2.create_vpc(CidrBlock=str(network))
        where: Any = {"CidrBlock": str(network), "AvailabilityZone": f"{REGION}a"}
        self._subnet = aws.ec2.create_subnet(VpcId=self.vpc, **where)["Subnet"]["SubnetId"]

    def create_sources(self) -> list[str]:
        """Returns a few words on each."""
        specs = {(each.spec.type, each.spec.source.subject): each.spec for each in self.discoveries}
        return [self._create_source(each) for each in specs.values()]

    def launch(self, tags: dict[str, str]) -> list[Any]:
        pairs = [{"Key": key, "Value": re.sub("[*?]", "x", value)} for key, value in tags.items()]
        request: Any = {"TagSpecifications": [{"ResourceType": "instance", "Tags": pairs}]}
        request |= {"MinCount": self._size, "MaxCount": self._size, "SubnetId": self._subnet}
        return self.aws.ec2.run_instances(ImageId=_IMAGE, **request)["Instances"]

    def _create_source(self, spec: DiscoverySpec) -> str:
        subject = spec.source.subject
        if spec.auto_scaling:
            self._create_group(subject)
            return f"the Auto Scaling group {subject}"
        if spec.ec2 and spec.ec2.vpc_id not in (None, self.vpc):
            return f"no servers in {spec.ec2.vpc_id} (the fleet has one VPC)"
        if spec.ec2:
            self.launch(spec.ec2.tags)
            return f"the instances tagged {subject}"
        if spec.ecs:
            self._create_service(spec.ecs)
            return f"the ECS service {subject}"
        return f"no servers for {subject} (the embedded AWS answers no DNS query)"

    def _create_group(self, name: str) -> None:
        data: Any = {"ImageId": _IMAGE, "InstanceType": "t3.micro"}
        template = re.sub(r"[^\w.-]", "-", name)[:128].ljust(3, "-")
        self.aws.ec2.create_launch_template(LaunchTemplateName=template, LaunchTemplateData=data)
        self.aws.autoscaling.create_auto_scaling_group(
            AutoScalingGroupName=name,
            LaunchTemplate={"LaunchTemplateName": template, "Version": "$Latest"},
            VPCZoneIdentifier=self._subnet,
            MinSize=0,
            MaxSize=max(2 * self._size, 10),
            DesiredCapacity=self._size,
        )

    def _create_service(self, source: EcsSource) -> None:
        ecs, mapping = self.aws.ecs, {"name": "http", "containerPort": PORT}
        container: Any = {"name": "app", "image": "web", "memory": 64, "portMappings": [mapping]}
        if not ecs.describe_clusters(clusters=[source.cluster])["clusters"]:
            ecs.create_cluster(clusterName=source.cluster)
        ecs.register_task_definition(
            family=source.service,
            networkMode="awsvpc",
            containerDefinitions=[container | {"stopTimeout": _STOP_TIMEOUT}],
        )
        ecs.create_service(
            cluster=source.cluster,
            serviceName=source.service,
            taskDefinition=source.service,
            desiredCount=self._size,
            launchType="FARGATE",
            networkConfiguration={"awsvpcConfiguration": {"subnets": [self._subnet]}},
        )
