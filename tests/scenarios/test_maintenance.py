"""Maintenance is admitted one at a time, and only a verdict from after it ends it."""

import pytest

from tests.simulation.fleet import checks, workload
from tests.simulation.sinks import KINDS
from tests.support.documents import document

SLOW = {"interval": "30s"}
PUSHED = "web-1/statuses/drain"


def status(word):
    return document("HealthStatus", "drain", owner="web-1", type="drain", status=word)


@pytest.mark.parametrize("size", [2, 6])
def test_of_commands_at_the_same_moment_only_as_many_succeed_as_the_floor_allows(shop, size):
    shop.open(size)
    began = shop.rig.time.now
    commands = [shop.start_command("maintenance", f"web-{n}") for n in range(1, size + 1)]
    codes = [shop.rig.time.join(each).code for each in commands]
    shop.run(70)
    assert (sum(codes), shop.fewest_serving_since(began)) == (size // 2, size // 2)


def hold_back_syncs(shop):
    shop.rig.streams = shop.rig.sweeps = False
    shop.rig.before_call = lambda *_: (
        shop.rig.time.current.name.startswith(("sync", "updater")) and shop.rig.time.sleep(20)
    )


def codes_of_maintenance(shop, *names):
    return [shop.command("maintenance", name).code for name in names]


@pytest.mark.parametrize("kind", KINDS)
def test_the_floor_holds_for_workloads_that_were_renamed_since_the_last_sync(shop):
    def deploy(name):
        workloads = (workload(f"{name}-{host}", host, app="web") for host in range(1, 5))
        assert shop.deploy(checks(), shop.manifest(), *workloads)

    shop.sink.register_by_others("stranger", 249)
    deploy("old")
    shop.run(65)
    hold_back_syncs(shop)
    deploy("new")
    assert codes_of_maintenance(shop, "new-1", "new-2", "new-3", "new-4") == [0, 0, 1, 1]


@pytest.mark.parametrize("name", ["alias", "web-4"], ids=["new", "moved"])
def test_the_floor_holds_for_a_workload_that_has_just_come_to_a_members_address(shop, name):
    shop.open(4)
    assert codes_of_maintenance(shop, "web-3", "web-4") == [0, 0]
    shop.run(5)
    shop.rig.down = {4}
    shop.command("maintenance", "web-4", end=True)
    hold_back_syncs(shop)
    shop.register(name, 1)
    assert "would have 1 healthy of 4, under 2" in shop.command("maintenance", name).text


def test_a_new_workload_on_another_port_of_a_members_host_may_start_in_maintenance(shop):
    shop.open(1)
    hold_back_syncs(shop)
    beside = workload("web-2", 1, app="web")
    beside["spec"]["ports"] = {"http": 81}
    shop.apply(beside)
    assert codes_of_maintenance(shop, "web-2", "web-1") == [0, 1]


@pytest.mark.parametrize("synced", [False, True])
def test_an_adopted_sink_is_not_emptied_before_a_sync_has_found_its_members(shop, synced):
    shop.sink.register_by_others("web-1", 1)
    if synced:
        shop.open(0, mode="gate")
    hold_back_syncs(shop)
    assert shop.deploy(checks(), shop.manifest(mode="gate"), workload("web-1", 1, app="web"))
    result = shop.command("maintenance", "web-1")
    assert (result.code, "--force" in result.text) == (1, True)


WAYS = {
    "command": (
        lambda shop: shop.command("maintenance", "web-1"),
        lambda shop: shop.command("maintenance", "web-1", end=True),
    ),
    "node": (
        lambda shop: shop.command("maintenance", "host", node=True),
        lambda shop: shop.command("maintenance", "host", node=True, end=True),
    ),
    "expiry": (lambda shop: shop.command("maintenance", "web-1", lasting="21s"), lambda shop: None),
    "push": (
        lambda shop: shop.request("PUT", PUSHED, {"status": "maintenance"}),
        lambda shop: shop.request("PUT", PUSHED, {"status": "passing"}),
    ),
    "withdrawal": (
        lambda shop: shop.request("PUT", PUSHED, {"status": "maintenance"}),
        lambda shop: shop.request("DELETE", PUSHED),
    ),
    "manifest": (
        lambda shop: shop.apply(status("maintenance")),
        lambda shop: shop.apply(status("passing")),
    ),
}


@pytest.fixture(params=WAYS)
def end(request, shop):
    """web-1 is in maintenance, and its check is passing."""
    shop.open(4, {**SLOW, "failuresBeforeCritical": 5})
    hosted = workload("web-1", 1, app="web")
    hosted["spec"]["node"] = "host"
    shop.apply(document("Node", "host", address="10.0.0.1"), hosted)
    start, end = WAYS[request.param]
    start(shop)
    shop.run(20)
    assert shop.serving() == {2, 3, 4}
    return lambda: end(shop)


def test_a_server_that_broke_during_maintenance_does_not_return(shop, end):
    began, shop.rig.down = shop.rig.time.now, {1}
    end()
    shop.run(200)
    assert shop.calls_since(began) == []
    shop.rig.down = set()
    shop.run(65)
    assert shop.serving() == {1, 2, 3, 4}


@pytest.mark.parametrize("end", [each for each in WAYS if each != "expiry"], indirect=True)
def test_ending_it_asks_for_a_round_at_once(shop, end):
    end()
    shop.run(2)
    assert shop.serving() == {1, 2, 3, 4}
    shop.run(65)
    assert shop.items("recheck") == {}


def test_waiting_does_not_say_that_a_broken_server_serves(shop):
    shop.open(2, SLOW)
    shop.command("maintenance", "web-1", wait=True)
    shop.rig.down = {1}
    result = shop.command("maintenance", "web-1", end=True, wait=True, timeout="20s")
    assert (result.code, shop.serving()) == (1, {2})
    assert "no probe has passed since its maintenance ended" in result.text


def test_the_sweep_asks_again_if_the_request_for_a_round_is_lost(shop):
    shop.open(2, SLOW)
    shop.command("maintenance", "web-1", wait=True)
    shop.rig.streams = False
    shop.command("maintenance", "web-1", end=True)
    shop.run(130)
    assert shop.serving() == {1, 2}
