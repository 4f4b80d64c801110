"""The custom resources: create, update, rollback and delete."""

import json

import pytest

from tests.support.cloudformation import delete_instances, deploy_manifests, send
from tests.support.documents import checks, document, edge, sinks, workload
from tests.support.servers import reply


def names(world):
    return sorted(row.value.resource.ref.title for row in world.table.all_declared())


@pytest.fixture
def fleet(world):
    return [checks(), *(workload(name, world.start(name)) for name in ("web-1", "web-2", "web-3"))]


def test_a_deploy_prunes_only_its_own_and_a_rollback_restores(world, fleet):
    created = deploy_manifests(world, *fleet, *sinks(), request_type="Create")
    world.apply(workload("web-4", world.start("web-4")))
    world.apply(document("HealthStatus", "m", owner="web-1", type="ops", status="maintenance"))
    assert world.serving() == ["web-2", "web-3", "web-4"]

    updated = deploy_manifests(world, *fleet[:-1], *sinks())
    assert world.serving() == ["web-2", "web-4"]
    assert updated["PhysicalResourceId"] == created["PhysicalResourceId"]

    deploy_manifests(world, *fleet, *sinks())
    assert world.serving() == ["web-2", "web-3", "web-4"]


def test_deploying_the_same_again_writes_nothing(world, fleet):
    deploy_manifests(world, *fleet, *sinks())
    world.calls.clear()
    assert deploy_manifests(world, *fleet, *sinks())["Status"] == "SUCCESS"
    assert [call for call in world.calls if call.writes] == []


def test_delete_returns_only_when_an_orphaned_sink_has_its_members_back(world, fleet):
    deploy_manifests(world, *fleet, *sinks(deletionPolicy="Orphan"))
    world.servers["web-1"].stop()
    world.run(11)
    world.expect_errors = True
    with world.refusing(lambda call: call.operation == "RegisterTargets", "AccessDenied"):
        answer = deploy_manifests(world, request_type="Delete")
    assert answer["Status"] == "FAILED"
    assert (
        "TargetGroup web was removed, and cannot be let go. Could not put back" in answer["Reason"]
    )
    assert "AccessDenied" in answer["Reason"]

    assert deploy_manifests(world, request_type="Delete")["Status"] == "SUCCESS"
    assert world.serving() == ["web-1", "web-2", "web-3"]
    assert names(world) == []


@pytest.mark.parametrize(("force", "left"), [(False, ["theirs"]), (True, [])])
def test_a_service_is_emptied_before_it_is_deleted(world, fleet, force, left):
    deploy_manifests(world, *fleet, *sinks())
    service = {"ServiceId": world.id_of("Service")}
    world.aws.cloudmap.register_instance(**service, InstanceId="theirs", Attributes={"a": "b"})

    def instances():
        return [each["Id"] for each in world.aws.cloudmap.list_instances(**service)["Instances"]]

    delete_instances(world, service["ServiceId"], force)
    assert len(instances()) == 4, "a service that is still declared is never emptied"
    deploy_manifests(world, request_type="Delete")
    assert delete_instances(world, service["ServiceId"], force)["Status"] == "SUCCESS"
    assert instances() == left


def test_a_failure_is_answered_and_stores_nothing(world, servers):
    world.expect_errors = True
    url = f"http://127.0.0.1:{servers.http(reply())}/signed"
    deploy_manifests(world, checks(), *sinks(region="eu-west-1"), ResponseURL=url)
    head, body = servers.requests[0].split(b"\r\n\r\n")
    assert head.startswith(b"PUT /signed ")
    assert json.loads(body)["Status"] == "FAILED"
    assert (
        "the stack is in us-east-1, and cannot create it in eu-west-1" in json.loads(body)["Reason"]
    )
    assert names(world) == []


def test_a_destroy_ends_although_an_instance_that_was_taken_out_is_stopped(world, fleet):
    (instance,) = world.aws.ec2.run_instances(ImageId="ami-1", MinCount=1, MaxCount=1)["Instances"]
    fleet[1]["spec"]["instanceId"] = instance["InstanceId"]
    *_, classic, group = sinks(deletionPolicy="Orphan")
    group["spec"]["targetType"] = "instance"
    deploy_manifests(world, *fleet, classic, group)
    world.servers["web-1"].stop()
    world.aws.ec2.stop_instances(InstanceIds=[instance["InstanceId"]])
    world.run(11)
    assert deploy_manifests(world, request_type="Delete")["Status"] == "SUCCESS"
    refusals = sorted(each.error.partition(":")[0] for each in world.history("web-1") if each.error)
    assert refusals == ["InvalidInstance", "InvalidTarget"]


def test_a_destroy_ends_although_an_updater_cannot_be_reached(world, fleet, servers):
    answers = [reply()]
    url = f"http://127.0.0.1:{servers.http(lambda _: answers[-1])}/"
    deploy_manifests(world, *fleet, edge(url))
    answers.append(b"")
    assert deploy_manifests(world, request_type="Delete")["Status"] == "SUCCESS"
    assert servers.requests[-1].startswith(b"DELETE ")
    assert any(each.msg == "updater not told of its removal" for each in world.log.records)


def test_a_target_group_of_another_account_fails_the_deploy(world):
    world.expect_errors = True
    arn = "arn:aws:elasticloadbalancing:us-east-1:999999999999:targetgroup/web/0123abcd"
    stack_id = "arn:aws:cloudformation:us-east-1:123456789012:stack/Pulsemap/1"
    answer = deploy_manifests(world, document("TargetGroup", "web", arn=arn), StackId=stack_id)
    assert "account 999999999999, and the stack is in 123456789012" in answer["Reason"]
    assert names(world) == []


def test_the_safeguard_fails_only_a_new_deploy_that_would_remove_something(world, fleet):
    def status(request_type="Create", kept=()):
        return send(world, request_type, "Custom::PulsemapSafeguard", {"Kept": kept})

    world.expect_errors = True
    world.apply(workload("other-1", 80))
    assert status()["Status"] == "SUCCESS"
    deploy_manifests(world, checks())
    assert "such as HealthChecks web. Pass -c manifests=PATH" in status()["Reason"]
    assert status(kept=["HealthChecks/default/web"])["Status"] == "SUCCESS"
    assert [status(each)["Status"] for each in ("Update", "Delete")] == ["SUCCESS"] * 2
