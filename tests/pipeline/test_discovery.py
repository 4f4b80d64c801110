"""A Discovery follows its source, and no fault of the source empties a sink."""

import json

import pytest
from dns.resolver import Resolver

from pulsemap.local.pump import Delivery
from pulsemap.sources import base
from tests.support.cloud import WEB, web_checks
from tests.support.cloudformation import deploy_manifests
from tests.support.documents import document, workload
from tests.support.files import ROOT
from tests.support.world import World

GROUP = document("TargetGroup", "web", workloads=WEB)


def names(world):
    return sorted(key.rpartition("/")[2] for key in world.table.specs.list_keys("Workload/"))


def stored(world, name):
    return world.table.specs.get(f"Workload/default/{name}").resource


def trouble(world, name="web"):
    conditions = world.status("Discovery", name)["conditions"]
    failing = ((e["type"], e["reason"], e["message"]) for e in conditions if e["status"] != "True")
    return next(failing, None)


def in_traffic(world, cloud):
    return cloud.targets(world.id_of("TargetGroup"))


@pytest.fixture
def fleet(world, cloud):
    """Four tagged instances in a target group."""
    ids = cloud.launch(4)
    world.apply(cloud.discovery(), web_checks(), GROUP)
    assert in_traffic(world, cloud) == cloud.at(*ids)
    return ids


def test_it_finds_running_instances_with_all_the_tags_in_the_vpc(world, cloud):
    tags = {"Role": "web", "Team": "shop & co", "Owner": "a\x7fb", "Secret": "x"}
    found, stopped = cloud.launch(2, tags)
    cloud.launch(1, {"Role": "web"})
    cloud.ec2.stop_instances(InstanceIds=[stopped])
    elsewhere = [{"ResourceType": "instance", "Tags": [{"Key": k, "Value": "web"} for k in tags]}]
    cloud.ec2.run_instances(ImageId="ami-1", MinCount=1, MaxCount=1, TagSpecifications=elsewhere)

    source = {"tags": {"Role": "web", "Team": "*"}, "vpcId": cloud.vpc}
    world.apply(cloud.discovery(ec2=source, labelsFromTags=["Team", "Owner", "Absent"]))
    assert names(world) == [found]
    made = stored(world, found)
    assert made.metadata.labels == {"app": "web", "Team": "shop & co", "pulsemap/discovery": "web"}
    assert made.spec.model_dump(exclude_none=True) == {
        "address": cloud.addresses[found],
        "ports": {"http": cloud.port},
        "instanceId": found,
        "zone": "us-east-1a",
    }
    status = world.status("Discovery")
    assert (status["workloads"], trouble(world)) == (1, None)
    assert f"The tag Owner of {found} is not a valid label" in status["notices"][0]


def test_fifty_tags_leave_no_room_for_other_filters_and_find_the_same(world, cloud):
    tags = {f"Key{n}": "x" for n in range(50)}
    found, stopped = cloud.launch(2, tags)
    cloud.ec2.stop_instances(InstanceIds=[stopped])
    elsewhere = [{"ResourceType": "instance", "Tags": [{"Key": k, "Value": "x"} for k in tags]}]
    cloud.ec2.run_instances(ImageId="ami-1", MinCount=1, MaxCount=1, TagSpecifications=elsewhere)
    world.apply(cloud.discovery(ec2={"tags": tags, "vpcId": cloud.vpc}))
    assert names(world) == [found]
    (listing,) = (each for each in world.calls if each.operation == "DescribeInstances")
    assert listing.params["IncludeManagedResources"]


def test_a_stopping_instance_prompts_only_the_discoveries_that_have_it(world, cloud, fleet):
    (other,) = cloud.launch(1, {"Role": "other"})
    world.run(11)
    world.calls.clear()
    cloud.ec2.terminate_instances(InstanceIds=[other])
    world.run(11)
    assert [each for each in world.calls if each.service == "ec2"] == []
    cloud.ec2.stop_instances(InstanceIds=fleet[:1])
    world.settle()
    assert in_traffic(world, cloud) == cloud.at(*fleet[1:])


def test_what_aws_says_is_ending_leaves_at_once_whatever_the_floor(world, cloud, fleet):
    cloud.ec2.terminate_instances(InstanceIds=fleet[:2])
    cloud.ec2.stop_instances(InstanceIds=fleet[2:])
    world.skip(minutes=1)
    assert names(world) == in_traffic(world, cloud) == []
    told = [(e.by, e.detail) for e in world.history(fleet[0]) if e.what == "deleted"]
    assert told == [("Discovery web", "EC2 says that it is terminated")]


def test_one_that_no_longer_matches_leaves_once_two_listings_agree(world, cloud, fleet):
    cloud.retag(fleet[0])
    world.skip(minutes=1)
    assert in_traffic(world, cloud) == cloud.at(*fleet)
    assert world.status("Discovery")["missing"] == fleet[:1]
    world.skip(minutes=1)
    assert in_traffic(world, cloud) == cloud.at(*fleet[1:])
    world.skip(minutes=1)
    assert names(world) == sorted(fleet)  # It passes, so it still counts for the floor.
    cloud.launch()
    world.skip(minutes=3)
    assert fleet[0] not in names(world)


def test_those_that_no_longer_match_leave_only_as_far_as_the_floor_allows(world, cloud, fleet):
    cloud.retag(*fleet[1:])
    world.skip(minutes=8)  # The floor must not fall as they leave.
    assert len(in_traffic(world, cloud)) == 2
    held = [e for e in world.status("TargetGroup")["members"] if e["traffic"] == "held"]
    assert [e["why"] for e in held] == [
        "the floor is 2 of 4 members; Discovery web no longer finds it"
    ]
    (new,) = cloud.launch()
    world.skip(minutes=3)
    assert in_traffic(world, cloud) == cloud.at(fleet[0], new)
    cloud.ec2.terminate_instances(InstanceIds=fleet[1:])
    world.skip(minutes=1)
    assert names(world) == sorted([fleet[0], new])


def test_one_that_matches_again_returns(world, cloud, fleet):
    cloud.retag(*fleet[1:])
    world.skip(minutes=2)
    cloud.retag(*fleet[1:], role="web")
    world.skip(minutes=1)
    assert in_traffic(world, cloud) == cloud.at(*fleet)
    assert world.status("Discovery")["missing"] == []


def test_a_gated_sink_keeps_what_no_longer_matches(world, cloud):
    ids = cloud.launch(3)
    group = {"Name": "theirs", "Protocol": "HTTP", "Port": 80, "VpcId": cloud.vpc}
    created = cloud.elbv2.create_target_group(**group, TargetType="ip")
    arn = created["TargetGroups"][0]["TargetGroupArn"]
    targets = [{"Id": each, "Port": cloud.port} for each in cloud.at(*ids)]
    cloud.elbv2.register_targets(TargetGroupArn=arn, Targets=targets)
    gated = document("TargetGroup", "web", arn=arn, mode="gate", workloads=WEB)
    world.apply(cloud.discovery(), web_checks(), gated)
    cloud.retag(ids[0])
    world.skip(minutes=3)
    assert names(world) == sorted(ids[1:])
    assert cloud.targets(arn) == cloud.at(*ids)


def test_an_empty_listing_removes_nothing_even_if_all_fail(world, cloud, fleet):
    cloud.retag(*fleet)
    for each in fleet[1:]:
        cloud.servers[each].stop()
    world.skip(minutes=4)
    assert names(world) == sorted(fleet)
    assert trouble(world)[:2] == ("Synced", "FindsNothing")
    assert max(world.metric("OutOfSync")) == 1
    cloud.servers[fleet[0]].stop()
    world.skip(minutes=3)
    assert (names(world), in_traffic(world, cloud)) == (sorted(fleet), cloud.at(*fleet))


@pytest.mark.parametrize(
    ("code", "reason", "fails"),
    [
        ("UnauthorizedOperation", "Denied", lambda params: True),
        ("Unavailable", "ListingFailed", lambda params: "NextToken" in params),
        ("Unavailable", "ListingFailed", lambda params: "instance-id" in str(params)),
    ],
    ids=["a missing right", "the second page", "the look at the missing"],
)
def test_a_failed_listing_removes_nothing(world, cloud, fleet, monkeypatch, code, reason, fails):
    monkeypatch.setattr("pulsemap.ec2._PER_PAGE", 5)
    fleet += [id_ for _ in range(6) for id_ in cloud.launch()]
    world.skip(minutes=1)
    cloud.ec2.terminate_instances(InstanceIds=fleet[:1])
    with world.refusing(lambda call: call.service == "ec2" and fails(call.params), code, "No"):
        world.skip(minutes=3)
        assert names(world) == sorted(fleet)
        assert trouble(world)[:2] == ("Ready", reason)
        assert trouble(world)[2].startswith(f"{code}: No.")
    world.skip(minutes=1)
    assert (names(world), trouble(world)) == (sorted(fleet[1:]), None)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"autoScaling": {"groupName": "typo"}}, "There is no Auto Scaling group typo."),
        ({"ecs": {"cluster": "typo", "service": "web"}}, "ClusterNotFoundException"),
        ({"ecs": {"cluster": "prod", "service": "typo"}}, "ServiceNotFoundException"),
    ],
)
def test_a_source_that_does_not_exist_removes_nothing(world, cloud, fleet, source, words):
    cloud.service("web", 0)
    world.apply(cloud.discovery(**source))
    world.skip(minutes=3)
    assert trouble(world)[:2] == ("Ready", "NotFound")
    assert words in trouble(world)[2]
    assert in_traffic(world, cloud) == cloud.at(*fleet)


def test_too_many_are_refused(world, cloud, fleet, monkeypatch):
    monkeypatch.setattr(base, "MOST_FOUND", 4)
    cloud.launch()
    world.skip(minutes=1)
    assert (names(world), trouble(world)[1]) == (sorted(fleet), "TooMany")


def test_it_takes_no_name_of_anothers_workload(world, cloud):
    (found,) = cloud.launch()
    theirs = workload("web-1", 80)
    theirs["metadata"]["name"] = found
    world.apply(theirs, cloud.discovery())
    assert [each[: len(found)] for each in names(world)] == [found, found]
    assert world.api("DELETE", f"default/workloads/{names(world)[1]}")[0] == 409
    world.delete("Discovery", "web")
    world.skip(minutes=2)
    assert names(world) == [found]
    assert stored(world, found).spec.ports == {"http": 80}
    world.skip(minutes=3)
    assert world.table.discoveries.values() == []


def test_renaming_it_moves_no_traffic(world, cloud):
    ids = cloud.launch(3)
    deploy_manifests(world, cloud.discovery(), web_checks(), GROUP)
    world.calls.clear()
    with world.refusing(lambda call: call.service == "ec2", "Unavailable"):
        deploy_manifests(world, cloud.discovery("renamed"), web_checks(), GROUP)
        world.skip(minutes=3)
    world.skip(minutes=2)
    assert names(world) == sorted(ids)
    assert stored(world, ids[0]).metadata.labels["pulsemap/discovery"] == "renamed"
    assert world.sink_writes() == []
    assert world.table.discoveries.list_keys() == ["Discovery/default/renamed"]


@pytest.mark.parametrize("roll_out", [deploy_manifests, World.apply])
def test_new_labels_take_effect_together_with_the_new_selectors(world, cloud, roll_out):
    ids = cloud.launch(3)
    documents = [cloud.discovery(), web_checks(), GROUP]
    roll_out(world, *documents)
    cloud.servers[ids[0]].stop()
    world.skip(minutes=1)
    world.calls.clear()
    world.lose = lambda delivery: delivery.function == "discover"
    roll_out(world, *json.loads(json.dumps(documents).replace('"app"', '"service"')))
    assert [each["traffic"] for each in world.status("TargetGroup")["members"]].count("in") == 2
    world.lose = lambda delivery: False
    world.skip(minutes=1)
    assert world.sink_writes() == []
    cloud.retag(ids[1])
    world.skip(minutes=2)
    assert in_traffic(world, cloud) == cloud.at(ids[2])


def test_a_damaged_state_loses_no_workload(world, cloud, fleet):
    key = {"pk": {"S": "discovery"}, "sk": {"S": "Discovery/default/web"}}
    world.aws.dynamodb.put_item(TableName=world.table.name, Item=key)
    cloud.ec2.terminate_instances(InstanceIds=fleet[:1])
    world.skip(minutes=1)
    assert (names(world), trouble(world)) == (sorted(fleet[1:]), None)


def test_a_burst_of_events_prompts_one_listing(world, cloud, fleet):
    world.apply(cloud.discovery("other", autoScaling={"groupName": "other"}))
    world.run(2)
    (new,) = cloud.launch()
    event = json.loads((ROOT / "events/discover.json").read_text())
    world.calls.clear()
    for _ in range(20):
        assert world.deliver(Delivery("discover", event)) == {"prompted": ["Discovery/default/web"]}
    world.run(11)
    assert new in names(world)
    assert sum(call.operation == "DescribeInstances" for call in world.calls) == 1


def test_a_group_gives_only_its_instances_in_service(world, cloud):
    ids = cloud.scaling_group("shop", 4)
    cloud.launch()
    world.apply(cloud.discovery(autoScaling={"groupName": "shop"}), web_checks(), GROUP)
    assert in_traffic(world, cloud) == cloud.at(*ids)
    cloud.autoscaling.enter_standby(
        AutoScalingGroupName="shop", InstanceIds=ids[1:], ShouldDecrementDesiredCapacity=True
    )
    world.skip(minutes=1)
    assert in_traffic(world, cloud) == cloud.at(ids[0])


def test_tasks_come_and_go_with_their_service(world, cloud):
    cloud.service("orders", 3)
    cloud.service("other", 1)
    ids = cloud.serve_tasks("orders")
    world.apply(cloud.discovery(ecs={"cluster": "prod", "service": "orders"}), web_checks(), GROUP)
    assert in_traffic(world, cloud) == cloud.at(*ids)
    assert stored(world, ids[0]).spec.zone == "us-east-1a"
    cloud.ecs.update_service(cluster="prod", service="orders", desiredCount=1)
    world.skip(minutes=1)
    assert (names(world), in_traffic(world, cloud)) == (ids[:1], cloud.at(ids[0]))


def test_tasks_are_listed_to_the_last_page(world, cloud):
    cloud.service("orders", 130)
    world.apply(cloud.discovery(ecs={"cluster": "prod", "service": "orders"}))
    assert world.status("Discovery")["workloads"] == 130
    assert sum(call.operation == "DescribeTaskDefinition" for call in world.calls) == 1


@pytest.mark.parametrize("mode", ["bridge", "host"])
def test_a_task_on_a_host_has_the_hosts_address_and_its_own_ports(world, cloud, mode):
    (host,) = cloud.launch()
    cloud.ecs.create_cluster(clusterName="prod")
    identity = json.dumps({"instanceId": host})
    cloud.ecs.register_container_instance(cluster="prod", instanceIdentityDocument=identity)
    mappings = [{"name": "http", "containerPort": 80}, {"containerPort": 9090, "hostPort": 9090}]
    cloud.service("orders", 1, mode, mappings)
    world.apply(cloud.discovery(ecs={"cluster": "prod", "service": "orders"}))

    spec, (task,) = stored(world, *names(world)).spec, cloud.tasks("orders")
    http = task["containers"][0]["networkBindings"][0]["hostPort"] if mode == "bridge" else 80
    assert (spec.address, spec.instance_id) == (cloud.addresses[host], host)
    assert spec.ports == {"http": http, "port-9090": 9090}
    assert (http == 80) == (mode == "host")


@pytest.mark.parametrize("found_by", ["the sink", "a Discovery that cannot list"])
@pytest.mark.parametrize("is_replaced", [True, False])
def test_an_address_is_put_back_only_while_its_task_has_it(world, cloud, found_by, is_replaced):
    cloud.service("orders", 3)
    ids = cloud.serve_tasks("orders")
    group = {"Name": "theirs", "Protocol": "HTTP", "Port": 80, "VpcId": cloud.vpc}
    created = cloud.elbv2.create_target_group(**group, TargetType="ip")
    arn = created["TargetGroups"][0]["TargetGroupArn"]
    targets = [{"Id": each, "Port": cloud.port} for each in cloud.at(*ids)]
    cloud.elbv2.register_targets(TargetGroupArn=arn, Targets=targets)
    checks, gated = web_checks(), document("TargetGroup", "web", arn=arn, mode="gate")
    if found_by == "the sink":
        checks["spec"]["workloads"], gated["spec"]["discover"] = {"prefixes": [""]}, True
        world.apply(checks, gated)
    else:
        gated["spec"]["workloads"] = WEB
        world.apply(checks, gated, cloud.discovery(ecs={"cluster": "prod", "service": "orders"}))
    cloud.servers[ids[0]].stop()
    world.skip(minutes=1.5)
    assert cloud.targets(arn) == cloud.at(*ids[1:])

    with world.refusing(lambda call: call.service == "ecs"):
        if is_replaced:
            cloud.ecs.stop_task(cluster="prod", task=ids[0])
            cloud.service("payments", 1)
            assert cloud.at(*cloud.serve_tasks("payments")) == cloud.at(ids[0])
        else:
            cloud.servers[ids[0]].start()
        world.skip(minutes=2)
    assert cloud.targets(arn) == cloud.at(*ids[is_replaced:])
    world.skip(minutes=1)
    assert len(names(world)) == 3 - is_replaced
    world.delete("TargetGroup", "web")
    assert cloud.targets(arn) == cloud.at(*ids[is_replaced:])


def test_srv_records_give_addresses_and_ports(world, cloud, dns):
    records = ["a A 127.0.1.4", "b CNAME c", "c A 127.0.1.5", "six AAAA ::1"]
    hosts = {"a": 81, "b": 82, "six": 83, "lost": 84}
    dns.serve(*records, *(f"_web._tcp SRV 0 0 {port} {host}" for host, port in hosts.items()))
    source = {"name": "_web._tcp.Corp.Internal.", "type": "SRV", "server": dns.server}
    world.apply(cloud.discovery(dns=source))
    specs = [stored(world, name).spec for name in names(world)]
    assert sorted((each.address, each.ports) for each in specs) == [
        ("127.0.1.4", {"main": 81}),
        ("127.0.1.5", {"main": 82}),
        ("::1", {"main": 83}),
    ]
    assert "lost.corp.internal. has no address" in world.status("Discovery")["notices"][0]
    writers = {call.function for call in world.table_writes("spec")}
    assert writers == {"updater"}, "DNS is asked from inside the VPC"


def test_an_answer_too_long_for_udp_is_read_whole(world, cloud, dns, monkeypatch):
    def system_resolver(resolver, _):
        resolver.nameservers, resolver.port = [dns.address], dns.port

    monkeypatch.setattr(Resolver, "read_resolv_conf", system_resolver)
    dns.serve(*(f"web A 127.0.1.{n}" for n in range(1, 101)))
    world.apply(cloud.discovery(dns={"name": "web.corp.internal"}))
    assert world.status("Discovery")["workloads"] == 100


def test_dns_that_fails_or_names_a_guarded_address_removes_nothing(world, cloud, dns, monkeypatch):
    dns.serve("web A 127.0.1.4", "web A 169.254.169.254")
    world.apply(cloud.discovery(dns={"name": "web.corp.internal", "server": dns.server}))
    assert trouble(world)[1] == "AddressRefused"
    assert "169.254.169.254 is a link-local address" in trouble(world)[2]
    dns.serve()
    world.skip(minutes=2)
    assert trouble(world)[1:] == ("NotFound", "DNS has no name web.corp.internal (NXDOMAIN).")
    world.apply(cloud.discovery(dns={"name": "web.example", "server": dns.server}))
    world.skip(minutes=2)
    assert trouble(world)[1] == "ListingFailed"
    assert "REFUSED" in trouble(world)[2]

    monkeypatch.setattr(Resolver, "resolve", lambda *_, **__: pytest.fail("it was asked"))
    world.apply(cloud.discovery(dns={"name": "web.example", "server": "169.254.169.253"}))
    assert trouble(world)[2].startswith("The server was not asked: 169.254.169.253 is a link-local")
    assert names(world) == ["127.0.1.4"]
