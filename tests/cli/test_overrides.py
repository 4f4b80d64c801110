import re

import pytest

from pulsemap.model.records.override import EVERY_SINK, Override
from pulsemap.overrides.changes import start_all
from tests.support.cloudformation import deploy_manifests
from tests.support.documents import checks, document, sinks, workload

ALL = ["web-1", "web-2", "web-3", "web-4"]
QUICK = checks(interval="30s", failuresBeforeCritical=1, successBeforePassing=1)


@pytest.fixture
def shop(world):
    world.open_shop(4, QUICK)
    return world


def without(*names):
    return [each for each in ALL if each not in names]


def test_maintenance_expires_and_survives_a_deploy(pulsemap, shop):
    result = pulsemap("maintenance", "web-1", "--for", "3m", "--reason", "new disk")
    assert result.out == "Workload web-1 is in maintenance until 2027-01-15T08:03:00Z\n"
    shop.settle()
    assert shop.serving() == without("web-1")
    words = pulsemap("why", "web-1").words
    assert "by user/moto until 2027-01-15T08:03:00Z: new disk" in words
    assert "pulsemap maintenance web-1 --end" in words

    fleet = [workload(name, server.port, {"v": "2"}) for name, server in shop.servers.items()]
    deploy_manifests(shop, QUICK, *fleet, *sinks())
    shop.skip(minutes=2.5)
    assert shop.serving() == without("web-1")
    shop.skip(minutes=1.5)
    assert shop.serving() == ALL
    actions = [(e.what, e.by) for e in shop.history("web-1") if e.source == "maintenance"]
    assert actions == [("maintenance started", "user/moto"), ("maintenance expired", "pulsemap")]


def test_maintenance_asks_before_breaking_the_floor(pulsemap, shop):
    for name in ("web-1", "web-2"):  # With no sync in between.
        assert pulsemap("maintenance", name).code == 0
    refused = pulsemap("maintenance", "web-3")
    assert refused.code == 1
    assert "Service web would have 1 healthy of 4, under 2" in refused.err
    shop.settle()
    assert shop.serving() == ["web-3", "web-4"]
    assert pulsemap("maintenance", "web-1", "--for", "2h").code == 0
    assert pulsemap("maintenance", "web-3", "--force").code == 0
    shop.settle()
    assert shop.serving() == ["web-4"]
    assert pulsemap("maintenance", "web-3", "--end", "--wait").code == 0
    assert shop.serving() == ["web-3", "web-4"]
    assert pulsemap("maintenance", "web-3", "--end").out.endswith("was not in maintenance\n")


def test_waiting_outlasts_draining_and_dns_caches(pulsemap, shop, monkeypatch):
    monkeypatch.setattr("pulsemap.local.balancer_patches.DRAINING", 7)
    dns = {"dnsRecords": [{"type": "A", "ttl": 15}]}
    shop.apply(
        document("CloudMapNamespace", "dns", type="PrivateDNS"),
        document(
            "Service", "dns", namespaceRef={"name": "dns"}, dnsConfig=dns, workloads={"names": ALL}
        ),
    )
    started = shop.clock.now
    result = pulsemap("maintenance", "web-1", "--wait")
    assert (result.code, shop.serving()) == (0, without("web-1"))
    assert "waiting: TargetGroup web is draining" in result.err
    assert 7 + 15 <= shop.clock.now - started <= 7 + 15 + 4
    shop.lose = lambda delivery: delivery.function == "sync"
    late = pulsemap("maintenance", "web-2", "--wait", "--timeout", "3s")
    assert (late.code, "after 3s, ELB web has not taken it out" in late.err) == (1, True)


def test_workloads_that_share_an_instance(pulsemap, world):
    same = {"instanceId": "i-00000000000000001"}
    fleet = [workload(name, world.start(name), **same) for name in ALL[:2]]
    world.apply(QUICK, *fleet, *sinks())
    assert "ELB web would have 0 healthy of 1" in pulsemap("maintenance", "web-1").err
    world.apply(workload("web-3", world.start("web-3")))
    world.servers["web-2"].stop()
    world.skip(minutes=0.5)
    assert world.view()["web-1"][1] == "not registered"
    pulsemap("pin", "web-1")
    world.settle()
    assert world.view()["web-1"][1] == "InService"


def test_maintenance_of_a_node(pulsemap, shop):
    hosted = [workload(name, shop.servers[name].port, node="host") for name in ALL[:2]]
    shop.apply(document("Node", "host", address="127.0.0.1"), *hosted)
    assert pulsemap("maintenance", "--node", "host").code == 0
    shop.settle()
    assert shop.serving() == ALL[2:]
    assert "host maintenance node maintenance: by user/moto" in pulsemap("status").words


def test_a_pin_brings_it_back_and_holds_it_until_it_ends(pulsemap, shop):
    shop.servers["web-1"].stop()
    shop.skip(minutes=0.5)
    assert pulsemap("pin", "web-1", "--for", "2m", "--reason", "the check is wrong").code == 0
    shop.settle()
    assert (shop.serving(), shop.metric("Held")[-1]) == (ALL, 0)
    assert "Pinned: it gets traffic" in pulsemap("why", "web-1").words
    assert "pinned by user/moto" in pulsemap("status").words
    shop.skip(minutes=3)
    assert shop.serving() == without("web-1")
    pulsemap("pin", "web-1")
    assert "this replaces the pin" in pulsemap("maintenance", "web-1").err


@pytest.mark.parametrize("command", [["freeze"], ["freeze", "web"], ["pin", "web-1"]])
def test_it_applies_to_a_removal_that_is_queued_already(pulsemap, shop, command):
    shop.servers["web-1"].stop()
    shop.clock.now += 30
    queued = []
    while deliveries := shop.local.pump.poll():
        for each in deliveries:
            queued.append(each) if each.function == "sync" else shop.deliver(each)
    assert queued
    assert pulsemap(*command).code == 0
    for each in queued:
        shop.deliver(each)
    shop.skip(minutes=1)
    assert shop.serving() == ALL
    assert pulsemap(*command, "--end").code == 0
    shop.settle()
    assert shop.serving() == without("web-1")


def test_a_freeze_stops_a_sync_that_is_under_way(shop):
    now, calls = shop.clock.now, []

    def freeze_after_the_first(call):
        if call.operation == "UpdateInstanceCustomHealthStatus" and not calls:
            calls.append(call)
            shop.clock.now += 2
            start_all(
                shop.context,
                [Override(subject=EVERY_SINK, type="freeze", by="", since=now, until=now + 999)],
            )

    shop.servers["web-1"].stop()
    shop.servers["web-2"].stop()
    with shop.refusing(freeze_after_the_first):
        shop.skip(minutes=1)
    assert [states[0] for states in shop.view().values()].count("UNHEALTHY") == 1


def test_a_freeze_of_one_sink_that_puts_back(pulsemap, shop):
    shop.servers["web-1"].stop()
    shop.skip(minutes=0.5)
    pulsemap("freeze")
    shop.settle()
    assert shop.serving() == without("web-1")
    assert pulsemap("freeze", "elb/web", "--put-back").out.startswith("ELB web is frozen until")
    shop.run(2)
    assert shop.view()["web-1"] == ("UNHEALTHY", "InService", "not registered")
    assert "1 held; frozen by user/moto" in pulsemap("status").words
    assert "ELB web is still frozen" in pulsemap("freeze", "--end").err


def test_a_freeze_stops_a_narrower_selector_but_not_the_operator(pulsemap, shop):
    pulsemap("freeze")
    shop.apply(*sinks(workloads={"names": ALL[:3]}))
    pulsemap("maintenance", "web-1")
    shop.delete("Workload", "web-2")
    shop.run(2)
    assert shop.serving() == ["web-3", "web-4"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["maintenance", "web-11"], 1, "Did you mean 'web-1'?"),
        (["pin", "web-11", "--end"], 1, "Did you mean 'web-1'?"),
        (["why", "web-11"], 1, "Did you mean 'web-1'?"),
        (["history", "web-11"], 1, "Did you mean 'web-1'?"),
        (["freeze", "wbe"], 1, "Did you mean 'web'?"),
        (["freeze", "--for", "soon"], 2, "--for: 'soon' is not a duration"),
        (["pin", "web-1", "--for", "31d"], 2, "the most is 30d"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_mistakes(pulsemap, world, arguments, code, words):
    world.apply(workload("web-1", 80), *sinks()[:2])
    result = pulsemap(*arguments)
    assert (result.code, result.out, world.table.overrides.values()) == (code, "", [])
    assert words in result.err


def test_on_balancers_that_warm_up_a_returning_member_is_joining_first(pulsemap, shop):
    shop.local.pace.warm_up = 8
    pulsemap("maintenance", "web-1", "--wait")
    pulsemap("maintenance", "web-1", "--end")
    shop.run(7)
    assert shop.view()["web-1"] == ("HEALTHY", "OutOfService", "initial")
    assert "web-1 passing 0s 2 joining, 1 in" in re.sub(r"\d+s ", "0s ", pulsemap("status").words)
    assert "TargetGroup web: joining" in pulsemap("why", "web-1").words
    assert pulsemap("maintenance", "web-1", "--end", "--wait").code == 0
    assert shop.serving() == ALL


def test_a_start_of_maintenance_loses_to_one_that_was_written_meanwhile(shop):
    def order(name):
        subject, now = f"Workload/default/{name}", shop.clock.now
        return Override(subject=subject, type="maintenance", by="", since=now, until=now + 60)

    def admit():
        seen.append(len(shop.table.overrides.values()))
        if len(seen) == 1:
            start_all(shop.context, [order("web-2")], admit=lambda: None)

    seen = []
    start_all(shop.context, [order("web-1")], admit)
    shop.settle()
    assert (seen, shop.serving()) == ([0, 1], ALL[2:])
