"""Edits of Apps that must leave the traffic of whatever stays as it is."""

import re
import shlex

import pytest

from pulsemap.local.web import WebServer
from tests.support.cloud import NAME, web_checks
from tests.support.documents import document
from tests.support.ports import free_port

GIT = "--set", "git", "--prune"
NODE = document("Node", "host", address="10.0.0.1")
OTHER, TYPO = "other.corp.internal", "web.corp.interal"


def app(cloud, sinks, name="web", port=None):
    find = {"ec2": {"tags": {"Role": "web"}}, "ports": {"http": port or cloud.port}}
    ready = web_checks()["spec"]["healthChecks"]
    return document("App", name, discovery=find, healthChecks=ready, sinks=sinks)


def record(cloud, name=NAME, **more):
    return {"recordSet": {"hostedZoneId": cloud.zone, "name": name, **more}}


def group(cloud, name):
    where = {"Protocol": "HTTP", "Port": 80, "VpcId": cloud.vpc, "TargetType": "ip"}
    (created,) = cloud.elbv2.create_target_group(Name=name, **where)["TargetGroups"]
    return {"targetGroup": {"arn": created["TargetGroupArn"], "mode": "manage"}}


@pytest.fixture
def merge(pulsemap, world):
    def merge(*documents, minutes=2):
        result = pulsemap("apply", *GIT, *documents)
        assert result.code == 0, result.err
        world.skip(minutes)

    return merge


@pytest.mark.parametrize("edit", ["reverse", "drop the first", "rename"])
def test_the_second_record_is_steered_throughout(merge, world, cloud, edit):
    ids, sinks = cloud.launch(4), [record(cloud), record(cloud, OTHER)]
    merge(app(cloud, sinks))
    cloud.servers[ids[0]].stop()
    edited = sinks[1:] if edit == "drop the first" else sinks[::-1]
    merge(app(cloud, edited, "shop" if edit == "rename" else "web"))
    cloud.servers[ids[1]].stop()
    world.skip(2)
    assert cloud.values(OTHER) == cloud.at(*ids[2:])


def test_a_sink_that_cannot_be_let_go_does_not_block_the_one_that_takes_its_name(
    merge, pulsemap, world, cloud
):
    ids, sinks = cloud.launch(4), [group(cloud, "a"), group(cloud, "b")]
    first, second = (each["targetGroup"]["arn"] for each in sinks)
    merge(app(cloud, sinks))
    cloud.servers[ids[0]].stop()
    world.skip(2)
    with world.refusing(
        lambda c: c.writes and c.params.get("TargetGroupArn") == first, "AccessDenied"
    ):
        merge(app(cloud, sinks[1:]))
        cloud.servers[ids[1]].stop()
        world.skip(2)
        assert cloud.targets(second) == cloud.at(*ids[2:])
        status = pulsemap("status").words
        assert f"TargetGroup {first} was removed, and cannot be let go" in status
        assert pulsemap("delete", "targetgroup", "web", "--force").code == 1
        assert (
            pulsemap(*shlex.split(re.search("delete targetgroup .*?--force", status)[0])).code == 0
        )
        world.skip(2)
    assert world.table.sinks.list_keys() == ["TargetGroup/default/web"]
    assert cloud.targets(second) == cloud.at(*ids[2:])


def test_a_renamed_app_does_not_take_the_workloads_of_another_on_the_same_servers(
    merge, world, cloud
):
    ids, port = cloud.launch(2), free_port()
    for each in ids:
        world.undo.callback(WebServer(cloud.addresses[each], port).stop)
    admin, shop = group(cloud, "admin"), group(cloud, "shop")
    merge(app(cloud, [admin], "admin", port), app(cloud, [shop], "shop"))
    before = len(world.sink_writes())
    merge(app(cloud, [shop], "store"), minutes=3)
    assert world.sink_writes()[before:] == []


def test_a_dead_server_stays_out_when_its_app_changes_its_namespace(merge, pulsemap, world, cloud):
    ids, shop = cloud.launch(4), app(cloud, [record(cloud)])
    merge(shop)
    cloud.servers[ids[0]].stop()
    world.skip(2)
    before = len(world.sink_writes())
    shop["metadata"]["namespace"] = "prod"
    assert f"put back {ids[0]} once it passes" in pulsemap("diff", *GIT, shop).words
    merge(shop, minutes=4)
    assert world.sink_writes()[before:] == []


def test_a_record_outlasts_a_typo_and_later_edits_and_is_steered_again(
    merge, pulsemap, world, cloud
):
    ids = cloud.launch(4)
    merge(app(cloud, [record(cloud)]))
    for name in "web", "shop":
        merge(app(cloud, [record(cloud, hostedZoneId="Z404")], name))
        assert (cloud.values(), pulsemap("status").code) == (cloud.at(*ids), 1)
    cloud.servers[ids[0]].stop()
    world.skip(2)
    mended = app(cloud, [record(cloud)], "shop")
    assert f"take out {ids[0]}" in pulsemap("diff", *GIT, mended).words
    merge(mended)
    assert cloud.values() == cloud.at(*ids[1:])
    merge(NODE)
    assert cloud.record() is None


@pytest.mark.parametrize("typo", [{"hostedZoneId": "Z404"}, {"name": "other.corp.interal"}])
@pytest.mark.parametrize("was_first", [True, False])
def test_a_record_outlasts_typos_wherever_it_is_in_the_list(
    merge, pulsemap, cloud, typo, was_first
):
    ids, sinks = cloud.launch(2), [record(cloud), record(cloud, OTHER)]
    merge(app(cloud, sinks[::-1] if was_first else sinks))
    for mistake in typo, {"hostedZoneId": "Z405", "name": "oter.corp.internal"}:
        merge(app(cloud, [sinks[0], record(cloud, **{"name": OTHER, **mistake})]))
        assert cloud.values(OTHER) == cloud.values() == cloud.at(*ids)
        assert "is kept, unchanged, until RecordSet web-" in pulsemap("status").words
    merge(app(cloud, sinks[:1]))
    assert (cloud.values(OTHER), pulsemap("status").code) == ([], 0)


def test_a_pruned_record_does_not_wait_for_the_record_of_another_service(merge, cloud):
    cloud.launch(2)
    merge(app(cloud, [record(cloud)]))
    merge(app(cloud, [record(cloud, OTHER)], "shop", free_port()))
    assert (cloud.record(), cloud.values(OTHER)) == (None, [])


@pytest.mark.parametrize("metadata", [{"name": "shop"}, {"name": "web", "namespace": "prod"}])
def test_a_record_outlasts_a_typo_that_comes_with_a_move(merge, cloud, metadata):
    ids = cloud.launch(2)
    merge(app(cloud, [record(cloud)]))
    merge(app(cloud, [record(cloud, TYPO)]) | {"metadata": metadata})
    assert cloud.values() == cloud.at(*ids)


@pytest.mark.parametrize("is_first", [True, False])
def test_the_commands_tell_the_truth_about_a_kept_record(merge, pulsemap, world, cloud, is_first):
    def web(*sinks):
        return app(cloud, [record(cloud, OTHER)] * (not is_first) + [*sinks])

    ids, typo = cloud.launch(4), record(cloud, TYPO)
    merge(web(record(cloud)))
    assert pulsemap("apply", *GIT, "--wait", "--timeout", "20s", web(typo)).code == 1
    drained = pulsemap("maintenance", ids[0], "--wait", "--timeout", "20s")
    assert drained.code == 1
    assert is_first or f"was removed, and still has {ids[0]}" in drained.err

    created = f"pulsemap created {cloud.zone} {NAME} A"
    assert created not in pulsemap("diff", *GIT, web(typo), NODE).words
    assert f"delete - {created}" in pulsemap("diff", *GIT, web()).words
    mended = pulsemap("diff", *GIT, web(record(cloud, "www.corp.internal"))).words
    assert f"once the new record has a value, as {created}" in mended

    pulsemap(*shlex.split(re.search("delete recordset .*?--force", pulsemap("status").words)[0]))
    world.skip(2)
    assert "cannot be let go" not in pulsemap("status").words
    merge(web(record(cloud)))
    assert "exists, and is left alone" in pulsemap("status").words
    assert cloud.values() == cloud.at(*ids)


def test_diff_follows_records_and_workloads_through_renames(merge, pulsemap, world, cloud):
    ids, first = cloud.launch(4), record(cloud, "www.corp.internal")
    merge(app(cloud, [record(cloud)]))
    renamed = pulsemap("diff", *GIT, app(cloud, [first], "shop")).words
    assert sorted(re.findall(r"register (\S+)", renamed)) == sorted(ids)
    merge(app(cloud, [first]))
    merge(app(cloud, [first, record(cloud)]))
    assert "delete - pulsemap created it" in pulsemap("diff", *GIT, app(cloud, [first])).words
    merge(app(cloud, [first, record(cloud, hostedZoneId="Z404")], "shop"))
    cloud.servers[ids[0]].stop()
    world.skip(2)
    mended = pulsemap("diff", *GIT, app(cloud, [first, record(cloud)], "shop")).words
    assert f"take out {ids[0]}" in mended


@pytest.mark.parametrize("then", ["rename and prune", "another name"])
def test_a_record_is_kept_however_soon_after_orphan_it_is_dropped(merge, cloud, then):
    ids = cloud.launch(2)
    merge(app(cloud, [record(cloud)]))
    name = "web" if then == "another name" else "shop"
    merge(app(cloud, [record(cloud, deletionPolicy="Orphan")], name), minutes=0)
    merge(app(cloud, [record(cloud, OTHER)]) if then == "another name" else NODE)
    assert cloud.values() == cloud.at(*ids)


@pytest.mark.parametrize("mode", ["gate", "manage"])
def test_dropping_adopt_never_makes_a_record_ours(merge, pulsemap, world, cloud, mode):
    ids = cloud.launch(4)
    cloud.upsert(*cloud.at(*ids[: 4 if mode == "gate" else 3]))
    pulsemap("apply", *GIT, "--wait", app(cloud, [record(cloud, adopt=True, mode=mode)]))
    if mode == "gate":
        pulsemap("maintenance", ids[0])
        world.skip(1)
    merge(app(cloud, [record(cloud, mode=mode)]), minutes=1)
    assert "pulsemap created it" not in pulsemap("diff", *GIT, NODE).out
    merge(NODE)
    assert cloud.values() == cloud.at(*ids)
