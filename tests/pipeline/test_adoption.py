"""Sinks that exist already, with members that someone else registered."""

import pytest
from moto.ec2.models import ec2_backends

from tests.support.documents import checks, document, workload
from tests.support.ports import free_port
from tests.support.servers import reply

DEAD = ["task-7", "task-70", "task-150", "task-199"]
FOUND = document(
    "HealthChecks",
    "found",
    workloads={"labels": {"pulsemap/sink": "theirs"}},
    healthChecks=[
        {
            "name": "up",
            "tcp": {},
            "interval": 30,
            "failuresBeforeCritical": 1,
            "successBeforePassing": 1,
        }
    ],
)


def condition(world, kind, type_):
    return next(
        each for each in world.status(kind, "theirs")["conditions"] if each["type"] == type_
    )


class TheirService:
    def __init__(self, world, ports, custom_health=True, **attributes):
        self.world, self.cloudmap = world, world.aws.cloudmap
        config = {"HealthCheckCustomConfig": {"FailureThreshold": 1}} if custom_health else {}
        tags = [{"Key": "team", "Value": "shop"}]
        self.id = self.cloudmap.create_service(
            Name="theirs", NamespaceId="ns-1", Tags=tags, **config
        )["Service"]["Id"]
        for name, port in ports.items():
            self.register(name, port, **attributes)

    def register(self, name, port, **attributes):
        given = {"AWS_INSTANCE_IPV4": "127.0.0.1", "AWS_INSTANCE_PORT": str(port), **attributes}
        self.cloudmap.register_instance(ServiceId=self.id, InstanceId=name, Attributes=given)

    def adopt(self, **settings):
        self.world.apply(
            FOUND, document("Service", "theirs", id=self.id, discover=True, **settings)
        )

    def instances(self):
        pages = self.cloudmap.get_paginator("list_instances").paginate(ServiceId=self.id)
        return [each for page in pages for each in page["Instances"]]

    def unhealthy(self):
        found = {}
        for token in ("0", "100"):
            found |= self.cloudmap.get_instances_health_status(ServiceId=self.id, NextToken=token)[
                "Status"
            ]
        return sorted(name for name, status in found.items() if status == "UNHEALTHY")


@pytest.fixture
def ports(servers):
    return servers.tcp(lambda connection: None), servers.closed_port()


def workloads(world):
    return {each.resource.name: each.resource for each in world.table.specs.values("Workload/")}


def test_two_hundred_instances_are_observed_gated_and_let_go(world, ports):
    names = [f"task-{n}" for n in range(200)]
    service = TheirService(world, {name: ports[name in DEAD] for name in names}, stage="prod")
    before = service.instances()

    service.adopt()
    world.skip(minutes=1)
    assert len(workloads(world)) == 200
    assert (
        workloads(world)["task-1"].metadata.labels.items()
        >= {"pulsemap/sink": "theirs", "stage": "prod"}.items()
    )
    status = world.status("Service", "theirs")
    assert sorted(each["workload"] for each in status["would"]) == sorted(DEAD)
    assert (status["mode"], status["atProvider"]["tagsAll"]) == ("observe", {"team": "shop"})
    assert world.sink_writes() == []

    service.adopt(mode="gate")
    assert service.unhealthy() == sorted(DEAD)
    assert len(world.sink_writes()) == 4

    with world.refusing(
        lambda call: call.operation == "ListInstances" and "NextToken" in call.params
    ):
        world.skip(minutes=1)
    assert condition(world, "Service", "Ready")["reason"] == "ReadFailed"
    assert (len(workloads(world)), len(world.sink_writes())) == (200, 4)

    world.delete("Service", "theirs")
    assert (service.unhealthy(), service.instances(), workloads(world)) == ([], before, {})


@pytest.mark.parametrize("change", [{"mode": "observe", "discover": True}, {"mode": "gate"}])
def test_observing_again_or_ending_discovery_puts_back(world, ports, change):
    service = TheirService(world, {"a": ports[0], "b": ports[1]})
    service.adopt(mode="gate")
    assert service.unhealthy() == ["b"]
    world.apply(document("Service", "theirs", id=service.id, **change))
    assert service.unhealthy() == []
    assert len(workloads(world)) == (2 if "discover" in change else 0)


def test_discovery_follows_the_listing_and_takes_no_name_that_is_taken(world, ports):
    world.apply(workload("web-1", 80))
    service = TheirService(world, {"web-1": ports[0], "a/b": ports[0], "old": ports[0]})
    service.cloudmap.register_instance(
        ServiceId=service.id, InstanceId="queue", Attributes={"url": "x"}
    )
    service.adopt(mode="manage")
    service.cloudmap.deregister_instance(ServiceId=service.id, InstanceId="old")
    service.register("a/b", ports[1])
    world.skip(minutes=2)
    assert [name[:-9] or name for name in workloads(world)] == ["a-b", "web-1", "web-1"]
    assert workloads(world)["web-1"].spec.ports == {"http": 80}
    assert service.unhealthy() == ["a/b"]
    assert {call.operation for call in world.sink_writes()} == {"UpdateInstanceCustomHealthStatus"}


def test_a_service_without_custom_health_says_so_with_the_way_out(world, ports):
    TheirService(world, {"a": ports[0], "b": ports[1]}, custom_health=False).adopt(mode="gate")
    ready = condition(world, "Service", "Ready")
    assert (ready["status"], ready["reason"]) == ("False", "NoCustomHealth")
    assert "Create a service with healthCheckCustomConfig" in ready["message"]
    assert world.sink_writes() == []


def test_gating_what_ecs_manages_needs_an_opt_in(world, ports):
    service = TheirService(world, {"a": ports[0], "b": ports[1]}, ECS_SERVICE_NAME="shop")
    service.adopt(mode="gate")
    assert service.unhealthy() == []
    assert "Set allowEcs: true" in condition(world, "Service", "Synced")["message"]
    service.adopt(mode="gate", allowEcs=True)
    assert service.unhealthy() == ["b"]


def test_a_sink_that_does_not_exist_says_so_and_can_be_let_go(world):
    world.apply(document("ELB", "theirs", adopt=True, discover=True))
    assert condition(world, "ELB", "Ready")["reason"] == "NotFound"
    world.delete("ELB", "theirs")
    assert world.table.sinks.values() == []


class TheirBalancer:
    """Three EC2 instances of an Auto Scaling group, each on a loopback address of its own."""

    def __init__(self, world, servers, kind):
        self.world, self.kind, aws = world, kind, world.aws
        aws.autoscaling.create_launch_configuration(
            LaunchConfigurationName="c", ImageId="ami-1", InstanceType="t3.nano"
        )
        aws.autoscaling.create_auto_scaling_group(
            AutoScalingGroupName="g",
            LaunchConfigurationName="c",
            MinSize=0,
            MaxSize=3,
            DesiredCapacity=3,
            AvailabilityZones=["us-east-1a"],
        )
        self.ids = [
            each["InstanceId"]
            for each in aws.autoscaling.describe_auto_scaling_instances()["AutoScalingInstances"]
        ]
        self.well, self.port = dict.fromkeys(self.ids, True), free_port()
        for number, id_ in enumerate(self.ids, start=21):
            address = f"127.0.0.{number}"
            ec2_backends["123456789012"]["us-east-1"].get_instance(id_).nics[
                0
            ].private_ip_address = address
            servers.http(
                lambda r, id_=id_: reply(200 if self.well[id_] else 500),
                host=address,
                port=self.port,
            )
        if kind == "ELB":
            listener = {"Protocol": "HTTP", "LoadBalancerPort": 80, "InstancePort": self.port}
            aws.elb.create_load_balancer(
                LoadBalancerName="theirs", Listeners=[listener], AvailabilityZones=["us-east-1a"]
            )
            aws.elb.register_instances_with_load_balancer(
                LoadBalancerName="theirs", Instances=[{"InstanceId": i} for i in self.ids]
            )
            self.spec = {"adopt": True}
        else:
            vpc = aws.ec2.describe_vpcs()["Vpcs"][0]["VpcId"]
            group = aws.elbv2.create_target_group(
                Name="theirs", Protocol="HTTP", Port=self.port, VpcId=vpc, TargetType="instance"
            )
            self.spec = {"arn": group["TargetGroups"][0]["TargetGroupArn"]}
            aws.elbv2.register_targets(
                TargetGroupArn=self.spec["arn"], Targets=[{"Id": i} for i in self.ids]
            )
        check = checks("found", "i-", interval=30, failuresBeforeCritical=1, successBeforePassing=1)
        world.apply(check, document(kind, "theirs", discover=True, mode="gate", **self.spec))

    def serving(self):
        aws = self.world.aws
        if self.kind == "ELB":
            found = [
                each["InstanceId"]
                for each in aws.elb.describe_instance_health(LoadBalancerName="theirs")[
                    "InstanceStates"
                ]
            ]
        else:
            targets = aws.elbv2.describe_target_health(TargetGroupArn=self.spec["arn"])[
                "TargetHealthDescriptions"
            ]
            found = [
                each["Target"]["Id"]
                for each in targets
                if each["TargetHealth"]["State"] == "healthy"
            ]
        return [id_ in found for id_ in self.ids]


@pytest.fixture(params=["ELB", "TargetGroup"])
def balancer(request, world, servers):
    """Its first instance has been taken out."""
    theirs = TheirBalancer(world, servers, request.param)
    theirs.well[theirs.ids[0]] = False
    world.skip(minutes=2)
    assert theirs.serving() == [False, True, True]
    return theirs


def test_an_instance_is_found_through_ec2_and_put_back(world, balancer):
    assert sorted(each.spec.address for each in workloads(world).values()) == [
        f"127.0.0.{n}" for n in (21, 22, 23)
    ]
    balancer.well[balancer.ids[0]] = True
    world.skip(minutes=1)
    assert balancer.serving() == [True, True, True]


@pytest.mark.parametrize("fate", ["standby", "terminated"])
def test_an_instance_that_is_leaving_is_not_put_back(world, balancer, fate):
    first = balancer.ids[:1]
    if fate == "standby":
        world.aws.autoscaling.enter_standby(
            AutoScalingGroupName="g", InstanceIds=first, ShouldDecrementDesiredCapacity=True
        )
    else:
        world.aws.ec2.terminate_instances(InstanceIds=first)
    balancer.well[first[0]] = True
    world.skip(minutes=2)
    assert len(workloads(world)) == 2
    world.delete(balancer.kind, "theirs")
    assert balancer.serving() == [False, True, True]
