"""A Route 53 record set as a sink, which others may write to as well."""

import pytest
from botocore.exceptions import ClientError, ReadTimeoutError

from pulsemap.model.resource import Ref
from pulsemap.sinks import record_set
from tests.support.cloud import NAME, web_checks
from tests.support.documents import document

THEIRS = "127.0.9.9"


def trouble(world):
    conditions = world.status("RecordSet")["conditions"]
    return next(((e["reason"], e["message"]) for e in conditions if e["status"] != "True"), None)


def changes(world):
    return [call for call in world.calls if call.operation == "ChangeResourceRecordSets"]


@pytest.fixture
def ids(world, cloud):
    launched = cloud.launch(4)
    world.apply(cloud.discovery(), web_checks())
    return launched


def test_it_follows_health_down_to_the_floor_and_keeps_the_values_of_others(world, cloud, ids):
    world.apply(cloud.record_set(ttl=5))
    assert (cloud.values(), cloud.record()["TTL"], len(changes(world))) == (cloud.at(*ids), 5, 1)
    cloud.upsert(*cloud.values(), THEIRS, TTL=300)
    for each in ids[1:]:
        cloud.servers[each].stop()
        world.skip(minutes=1)
    assert (cloud.values(), cloud.record()["TTL"]) == ([*cloud.at(ids[0], ids[3]), THEIRS], 5)
    world.calls.clear()
    world.skip(minutes=2)
    assert changes(world) == []

    world.delete("RecordSet", "web")
    assert cloud.values() == [THEIRS]


def test_a_set_that_it_created_goes_with_its_manifest(world, cloud, ids):
    world.apply(cloud.record_set())
    world.delete("RecordSet", "web")
    assert (cloud.record(), world.table.sinks.values()) == (None, [])


def test_no_set_is_created_beside_a_cname(world, cloud, ids):
    cloud.upsert("old.corp.internal", Type="CNAME")
    world.apply(cloud.record_set())
    reason, message = trouble(world)
    assert (reason, "A name with a CNAME can have no other record" in message) == ("Refused", True)


def test_no_cname_is_created_beside_a_set(world, cloud, ids):
    world.apply(cloud.record_set())
    with pytest.raises(ClientError, match="conflicts with other records"):
        cloud.upsert("old.corp.internal", Type="CNAME")


def test_it_is_never_emptied(world, cloud, ids):
    world.apply(cloud.record_set())
    cloud.ec2.terminate_instances(InstanceIds=ids)
    world.skip(minutes=1)
    assert set(cloud.values()) & set(cloud.at(*ids))
    assert "a record set is never emptied" in trouble(world)[1]
    (new,) = cloud.launch()
    world.skip(minutes=1)
    assert (cloud.values(), trouble(world)) == (cloud.at(new), None)


def test_a_change_by_another_writer_between_read_and_write_survives(world, cloud, ids):
    world.apply(cloud.record_set())
    intrusions = [lambda: cloud.upsert(*cloud.values(), THEIRS)]
    world.aws.route53.meta.events.register(
        "before-call.*.ChangeResourceRecordSets",
        lambda **_: intrusions.pop()() if intrusions else None,
    )
    cloud.servers[ids[0]].stop()
    while intrusions:
        world.run(1)
    assert "someone else changed the record set" in trouble(world)[1]
    world.run(12)
    assert (cloud.values(), trouble(world)) == ([*cloud.at(*ids[1:]), THEIRS], None)


def test_a_creation_whose_answer_is_lost_is_not_taken_for_anothers(world, cloud, ids):
    def lose(**_):
        raise ReadTimeoutError(endpoint_url="route53")

    event = "after-call.*.ChangeResourceRecordSets"
    world.aws.route53.meta.events.register(event, lose)
    world.apply(cloud.record_set())
    world.aws.route53.meta.events.unregister(event, lose)
    assert trouble(world)
    cloud.servers[ids[0]].stop()
    world.skip(minutes=2)
    assert (cloud.values(), trouble(world)) == (cloud.at(*ids[1:]), None)


ALIAS = {"HostedZoneId": "Z1", "DNSName": "other.corp.internal", "EvaluateTargetHealth": False}


@pytest.mark.parametrize(
    ("values", "fields", "spec", "words"),
    [
        (["127.0.1.4"], {}, {}, f"{NAME} A exists, and is left alone. Set adopt: true"),
        ([], {"AliasTarget": ALIAS}, {"adopt": True}, "is an alias"),
        ([THEIRS], {"SetIdentifier": "a", "Weight": 1}, {"adopt": True}, "is a weighted set"),
        ([THEIRS], {"SetIdentifier": "a", "MultiValueAnswer": True}, {}, "is a multivalue set"),
        ([THEIRS], {"name": f"x{NAME}"}, {"adopt": True}, f"no record set {NAME} A"),
        ([THEIRS], {}, {"hostedZoneId": "ZTYPO"}, "NoSuchHostedZone"),
        ([THEIRS], {}, {"name": "web.example"}, "is not permitted in zone corp.internal"),
    ],
)
def test_what_it_cannot_steer_is_left_alone(world, cloud, ids, values, fields, spec, words):
    cloud.upsert(*values, **fields)
    before = cloud.record()
    world.apply(cloud.record_set(mode="manage", **spec))
    world.skip(minutes=1)
    assert words in trouble(world)[1]
    world.delete("RecordSet", "web")
    assert (cloud.record(), world.table.sinks.values()) == (before, [])


def test_an_adopted_set_is_observed_then_gated_then_let_go(world, cloud, ids):
    cloud.upsert(*cloud.at(*ids[:3]), THEIRS, TTL=77)
    before = cloud.record()
    world.apply(cloud.record_set(adopt=True))
    cloud.servers[ids[0]].stop()
    world.skip(minutes=1)
    assert [each["action"] for each in world.status("RecordSet")["would"]] == ["take out"]
    assert changes(world) == []
    world.apply(cloud.record_set(adopt=True, mode="gate"))
    assert cloud.values() == [*cloud.at(*ids[1:3]), THEIRS]
    world.delete("RecordSet", "web")
    assert cloud.record() == before


def test_it_discovers_the_values_of_an_adopted_set(world, cloud):
    ids, checks = cloud.launch(3), web_checks(tcp={"address": f":{cloud.port}"})
    cloud.upsert(*cloud.at(*ids))
    checks["spec"]["workloads"] = {"labels": {"pulsemap/sink": "web"}}
    world.apply(checks, cloud.record_set(adopt=True, discover=True, mode="gate", workloads=None))
    cloud.servers[ids[0]].stop()
    world.skip(minutes=1)
    assert cloud.values() == cloud.at(*ids[1:])
    cloud.servers[ids[0]].start()
    world.skip(minutes=1)
    assert cloud.values() == cloud.at(*ids)


def test_an_ipv6_value_is_known_however_it_is_spelt(world, cloud):
    cloud.upsert("0:0:0:0:0:0:0:1", Type="AAAA")
    six = document("Workload", "six", {"app": "web"}, address="::1")
    world.apply(six, cloud.record_set(type="aaaa", adopt=True, mode="manage"))
    assert (changes(world), world.status("RecordSet")["values"]) == ([], ["::1"])
    assert Ref("RecordSet", "default", "web") in world.ids


def test_a_full_set_still_takes_those_that_fit(world, cloud, ids):
    others = [f"127.9.{n // 200}.{n % 200}" for n in range(record_set._MOST_VALUES - 3)]
    cloud.upsert(*others)
    world.apply(cloud.record_set(adopt=True, mode="manage"))
    assert len(set(cloud.values()) - set(others)) == 3
    assert "limit of 400 values" in trouble(world)[1]
