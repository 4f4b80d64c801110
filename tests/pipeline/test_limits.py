"""pulsemap against the limits, pages and refusals that AWS documents."""

import json
from uuid import uuid4

import pytest
from botocore.exceptions import ClientError

from pulsemap.model.records.history import Event
from tests.support.documents import checks, document, workload

ZONE = "us-east-1a"


def new_group(world, **settings):
    vpc = world.aws.ec2.describe_vpcs()["Vpcs"][0]["VpcId"]
    request = {"Protocol": "HTTP", "Port": 80, "VpcId": vpc, "TargetType": "ip", **settings}
    reply = world.aws.elbv2.create_target_group(Name=uuid4().hex, **request)
    return reply["TargetGroups"][0]["TargetGroupArn"]


def targets_of(world, arn):
    found = world.aws.elbv2.describe_target_health(TargetGroupArn=arn)["TargetHealthDescriptions"]
    return [each["Target"] for each in found if each["TargetHealth"]["State"] == "healthy"]


def launch(world, number, **settings):
    reply = world.aws.ec2.run_instances(ImageId="a", MinCount=number, MaxCount=number, **settings)
    return reply["Instances"]


def scaling_group(world, size, **fronts):
    scaling = world.aws.autoscaling
    scaling.create_launch_configuration(LaunchConfigurationName="c", ImageId="a", InstanceType="t")
    scaling.create_auto_scaling_group(
        AutoScalingGroupName="g",
        LaunchConfigurationName="c",
        MinSize=0,
        MaxSize=size + 1,
        DesiredCapacity=size,
        AvailabilityZones=[ZONE],
        **fronts,
    )
    (group,) = scaling.describe_auto_scaling_groups()["AutoScalingGroups"]
    return [each["InstanceId"] for each in group["Instances"]]


def adopted(arn, **spec):
    spec = spec or {"workloads": {"prefixes": ["web-"]}}
    return document("TargetGroup", "web", arn=arn, **{"mode": "gate", **spec})


def test_the_embedded_aws_refuses_what_aws_does(world):
    aws = world.aws
    ids = [f"i-{n:017x}" for n in range(201)]
    with pytest.raises(ClientError, match="FilterLimitExceeded"):
        aws.ec2.describe_instances(Filters=[{"Name": "instance-id", "Values": ids}])
    with pytest.raises(ClientError, match="50 instances"):
        aws.autoscaling.describe_auto_scaling_instances(InstanceIds=ids[:51])
    with pytest.raises(ClientError, match="maximum of 10"):
        aws.events.put_events(Entries=[{"Source": "a"}] * 11)
    with pytest.raises(ClientError, match="pattern"):
        aws.scheduler.delete_schedule(Name="a b")
    with pytest.raises(ClientError, match="not one of its values"):
        aws.cloudmap.update_instance_custom_health_status(ServiceId="s", InstanceId="i", Status="")
    for _ in range(40):
        aws.elbv2.describe_target_groups()
    with pytest.raises(ClientError, match="Throttling"):
        aws.elbv2.describe_target_groups()
    world.clock.now += 1
    assert aws.elbv2.describe_target_groups()["TargetGroups"] == []


def test_a_group_of_200_instances_is_discovered(world):
    arn = new_group(world, TargetType="instance")
    targets = [{"Id": each["InstanceId"]} for each in launch(world, 200)]
    world.aws.elbv2.register_targets(TargetGroupArn=arn, Targets=targets)
    world.apply(adopted(arn, discover=True))
    assert len(world.table.specs.values("Workload/")) == 200


def test_an_instance_on_a_later_page_of_auto_scaling_is_not_registered(world):
    ids = scaling_group(world, 30)
    world.aws.autoscaling.enter_standby(
        InstanceIds=ids[-1:], AutoScalingGroupName="g", ShouldDecrementDesiredCapacity=True
    )
    fleet = [workload(f"web-{n}", 80, instanceId=each) for n, each in enumerate(ids)]
    arn = new_group(world, TargetType="instance")
    world.apply(*fleet, adopted(arn, mode="manage", workloads={"prefixes": ["web-"]}))
    assert {each["Id"] for each in targets_of(world, arn)} == set(ids[:-1])


def test_history_that_dynamodb_left_unprocessed_is_stored_whole(world):
    same = {"type": "transition", "source": "c", "what": "critical", "detail": "x" * 5000}
    now = world.clock.now
    events = [Event(subject="Workload/default/web-1", at=now + n, **same) for n in range(25)]
    world.table.history.write(events)
    assert world.history("web-1") == events


@pytest.mark.parametrize(
    ("settings", "placement"),
    [({}, {"AvailabilityZone": ZONE}), ({"Protocol": "QUIC"}, {"QuicServerId": "0x" + "a" * 16})],
)
def test_a_target_returns_as_it_was_registered(world, settings, placement):
    arn, ports = new_group(world, **settings), [world.start(f"web-{n}") for n in (1, 2)]
    targets = [{"Id": "127.0.0.1", "Port": port, **placement} for port in ports]
    world.aws.elbv2.register_targets(TargetGroupArn=arn, Targets=targets)
    world.apply(checks(), workload("web-1", ports[0]), workload("web-2", ports[1]), adopted(arn))
    world.servers["web-2"].stop()
    world.run(15)
    assert targets_of(world, arn) == targets[:1]
    world.servers["web-2"].start()
    world.run(15)
    assert targets_of(world, arn) == targets


def test_targets_outside_the_vpc_cost_one_more_call_however_many_they_are(world):
    arn = new_group(world)
    addresses = ["172.31.0.9", *(f"10.9.0.{n}" for n in range(1, 13))]
    fleet = [workload(f"web-{n}", 80, address=each) for n, each in enumerate(addresses)]
    world.apply(*fleet, adopted(arn, mode="manage", workloads={"prefixes": ["web-"]}))
    zones = {each["Id"]: each.get("AvailabilityZone") for each in targets_of(world, arn)}
    assert zones == dict.fromkeys(addresses, "all") | {"172.31.0.9": None}
    assert len(world.sink_writes()) == 2


def test_ipv6_from_the_probe_to_the_target_group(world, servers):
    answers = [b"HTTP/1.1 200 OK\r\n\r\n"]
    ports = [servers.http(each, host="::1") for each in (answers[0], lambda _: answers[-1])]
    fleet = [workload(f"web-{n}", port, address="::1") for n, port in enumerate(ports)]
    group = document("TargetGroup", "web", ipAddressType="IPv6", workloads={"prefixes": ["web-"]})
    world.apply(checks(), *fleet, group)
    world.run(6)
    assert {each["Port"] for each in targets_of(world, world.id_of("TargetGroup"))} == set(ports)
    answers.append(b"HTTP/1.1 500 No\r\n\r\n")
    world.run(11)
    assert targets_of(world, world.id_of("TargetGroup")) == [{"Id": "::1", "Port": ports[0]}]


def test_an_adopted_group_names_the_workload_of_the_other_family(world):
    arn = new_group(world)
    fleet = [workload("web-1", 80), workload("web-2", 80, address="::1")]
    world.apply(*fleet, adopted(arn, mode="manage", workloads={"prefixes": ["web-"]}))
    assert targets_of(world, arn) == [{"Id": "127.0.0.1", "Port": 80}]
    assert "web-2 has an IPv6 address" in str(world.status("TargetGroup")["conditions"])


def test_while_aws_cannot_tell_the_health_of_targets_no_failing_one_is_put_back(site):
    def unavailable(parsed, **_):
        for each in parsed.get("TargetHealthDescriptions", ()):
            if each["TargetHealth"]["State"] == "healthy":
                each["TargetHealth"] = {"State": "unavailable", "Reason": "Elb.InternalError"}
        for each in parsed.get("InstanceStates", ()):
            each.update(State="Unknown", Description="A transient error occurred.")

    site.servers["web-1"].stop()
    site.run(11)
    for client in (site.aws.elb, site.aws.elbv2):
        client.meta.events.register("after-call", unavailable)
    site.calls.clear()
    site.run(60)
    assert {"DescribeTargetHealth", "DescribeInstanceHealth"} <= {c.operation for c in site.calls}
    assert site.sink_writes() == []


@pytest.fixture
def scaled(world):
    """Three instances of an Auto Scaling group, behind a classic ELB that pulsemap gates."""
    listener = {"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 80}
    world.aws.elb.create_load_balancer(
        LoadBalancerName="web", Listeners=[listener], AvailabilityZones=[ZONE]
    )
    ids = scaling_group(world, 3, LoadBalancerNames=["web"])
    fleet = [workload(f"web-{n}", world.start(f"web-{n}"), instanceId=ids[n]) for n in range(3)]
    elb = document("ELB", "web", adopt=True, mode="gate", workloads={"prefixes": ["web-"]})
    world.apply(checks(), *fleet, elb)
    return ids


def in_the_elb(world):
    states = world.aws.elb.describe_instance_health(LoadBalancerName="web")["InstanceStates"]
    return {each["InstanceId"] for each in states}


def test_an_instance_of_an_auto_scaling_group_leaves_a_classic_elb_and_returns(world, scaled):
    world.servers["web-0"].stop()
    world.run(11)
    assert in_the_elb(world) == set(scaled[1:])
    world.aws.autoscaling.set_desired_capacity(AutoScalingGroupName="g", DesiredCapacity=4)
    assert len(in_the_elb(world) - set(scaled)) == 1
    assert scaled[0] not in in_the_elb(world)
    world.servers["web-0"].start()
    world.run(11)
    assert scaled[0] in in_the_elb(world)


def test_a_removal_that_does_not_stick_is_out_of_sync_until_one_does(world, scaled):
    def put_back(**_):
        instances = [{"InstanceId": scaled[0]}]
        elb.register_instances_with_load_balancer(LoadBalancerName="web", Instances=instances)

    def shown():
        status = world.status("ELB")
        return status["members"][0]["traffic"], status["conditions"][1]["reason"]

    elb, after_removal = world.aws.elb, "after-call.*.DeregisterInstancesFromLoadBalancer"
    elb.meta.events.register(after_removal, put_back)
    world.servers["web-0"].stop()
    world.run(60)
    assert shown() == ("in", "StillListed")
    world.apply(workload("web-1", world.servers["web-1"].port, {"a": "b"}, instanceId=scaled[1]))
    assert shown() == ("in", "StillListed"), "also in a sync just after the next removal"
    assert world.metric("OutOfSync")[-1] == 1
    elb.meta.events.unregister(after_removal, put_back)
    world.run(120)
    assert shown() == ("out", "InSync")


def test_a_rule_delivers_transitions_to_a_queue(site):
    aws = site.aws
    url = aws.sqs.create_queue(QueueName="theirs")["QueueUrl"]
    pattern = {"source": ["pulsemap"], "detail": {"status": ["critical"]}}
    aws.events.put_rule(Name="r", EventPattern=json.dumps(pattern))
    target = {"Id": "q", "Arn": "arn:aws:sqs:us-east-1:123456789012:theirs"}
    aws.events.put_targets(Rule="r", Targets=[target])
    site.servers["web-1"].stop()
    site.run(11)
    (message,) = aws.sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10)["Messages"]
    assert json.loads(message["Body"])["detail"]["name"] == "web-1"
