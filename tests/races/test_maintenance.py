"""Maintenance is admitted one at a time, and only a verdict from after it ends it."""

import pytest

from tests.simulation.fleet import workload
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
