"""Changes of the index that overlap or fail halfway, in a fleet that is seldom rebuilt."""

from itertools import pairwise

import pytest

from pulsemap.model.health import Reason, critical
from tests.simulation.aws import error
from tests.simulation.fleet import checks, registration, workload
from tests.simulation.prober import Prober
from tests.simulation.shop import open_shop
from tests.simulation.sinks import CloudMap, host_of

LARGE = {"large_above": 5}


def throttled():
    raise error("ThrottlingException")


def lease(shop, host):
    shop.request("PUT", f"web-{host}", registration(host, app="web") | {"expiresAfter": "2m"})


def probes_of(shop):
    seen = {}
    shop.rig.observer.on_probe = lambda _, host, __: seen.setdefault(host, []).append(
        shop.rig.time.now
    )
    return seen


def seconds_until(shop, holds, most=1200):
    began = shop.rig.time.now
    while not holds() and shop.rig.time.now - began < most:
        shop.run(5)
    return round(shop.rig.time.now - began)


@pytest.mark.integration
def test_another_teams_applies_do_not_keep_dead_servers_in():
    with open_shop(LARGE, kind=CloudMap) as shop:
        shop.open(0)
        for host in range(1, 18):
            lease(shop, host)
        shop.run(60)
        shop.rig.down = set(range(5, 18))  # It scales in from 17 to 4.
        for minute in range(30):
            for host in range(1, 5):
                lease(shop, host)
            if minute % 3 == 0:
                shop.apply(checks("zoo", timeout=f"{1000 + minute}ms"))
            shop.run(60)
        assert shop.serving() == {1, 2, 3, 4}


def three_checks_in_a_group(shop):
    """Their 20 targets just fill it, and the fleet is rebuilt every ten minutes."""
    shop.deploy(*shop.rules(), checks("a"), checks("b"))
    shop.apply(
        *(workload(f"a-{n}", 100 + n, app="a") for n in range(5)),
        *(workload(f"b-{n}", 120 + n, app="b") for n in range(5)),
        *(workload(f"web-{n}", n, app="web") for n in range(1, 11)),
    )
    shop.run(70)
    assert len(shop.items("group")) == 1


def test_one_failed_call_while_a_group_is_split_stops_no_probes():
    with open_shop({"large_above": 2, "page_size": 20}, kind=CloudMap) as shop:
        three_checks_in_a_group(shop)
        shop.once_before("put_item", "roster", throttled, key="default/web/ready/0")
        for n in range(5, 12):
            shop.register(f"a-{n}", 200 + n, app="a")
            shop.run(1)
        shop.run(20)
        shop.rig.down = {1}
        assert seconds_until(shop, lambda: 1 not in shop.serving()) <= 120


def test_one_failed_call_while_a_check_outgrows_its_page_stops_no_probes():
    with open_shop({"page_size": 8}, seed=1) as shop:
        shop.open(6)
        shop.deploy(*shop.rules(), checks("a"), workload("a-1", 100, app="a"))
        shop.run(143)
        for host in (7, 8):
            shop.register(f"web-{host}", host)
            shop.run(1)
        seen = probes_of(shop)
        shop.run(20)
        shop.once_before(
            "put_item", "roster", lambda: shop.once_before("send_message_batch", "", throttled)
        )
        shop.register("web-9", 9)
        shop.run(300)
        assert max(b - a for a, b in pairwise(seen[1])) < 30


def test_a_server_that_changes_its_application_joins_the_new_sink(monkeypatch):
    verdict, moved = Prober._verdict, set()

    def answer(self, check, target):
        is_gone = check.http.url == "/zoo" and host_of(target.address) in moved
        return critical(Reason.STATUS, "404") if is_gone else verdict(self, check, target)

    monkeypatch.setattr(Prober, "_verdict", answer)
    with open_shop({"large_above": 2}, second_kind=CloudMap) as shop:
        shop.open(16)
        zoo = shop.rig.sinks[1].manifest(
            called="zoo", mode="manage", workloads={"labels": {"app": "zoo"}}
        )
        shop.deploy(*shop.rules(), checks("zoo", url="/zoo"), zoo)
        for host in range(51, 55):
            shop.register(f"box-{host}", host, app="zoo")
        shop.run(70)
        moved.add(51)
        shop.register("box-51", 51, app="web")
        shop.run(60)
        assert seconds_until(shop, lambda: 51 in shop.serving(), 1800) <= 180


def test_a_server_that_is_promoted_and_deleted_during_a_rebuild_leaves():
    with open_shop({"large_above": 2}) as shop:
        shop.open(19)
        shop.register("web-50", 50, app="standby")
        shop.run(5)

        def promote():
            shop.register("web-50", 50)
            shop.once_before("put_item", "summary", delete)

        def delete():
            shop.run(5)
            assert 50 in shop.sink.registered
            shop.request("DELETE", "web-50")

        shop.once_before("query", "routes", promote)
        shop.apply(checks("zoo"))
        shop.run(15)
        assert "Workload/default/web-50" not in shop.items("spec")
        assert seconds_until(shop, lambda: 50 not in shop.sink.registered) <= 60


def test_a_check_that_shrinks_to_one_page_is_probed_once_an_interval():
    with open_shop({"large_above": 1, "page_size": 8}) as shop:
        shop.open(6)
        shop.deploy(*shop.rules(), checks("a"), workload("a-1", 100, app="a"))
        shop.run(5)
        for host in (7, 8, 9):
            shop.register(f"web-{host}", host)
            shop.run(1)
        for host in range(4, 10):
            shop.request("DELETE", f"web-{host}")
            shop.run(1)
        seen = probes_of(shop)
        shop.run(100)
        assert len(seen[1]) <= 11


def test_a_tick_and_a_sweep_finish_a_rename_that_index_died_in():
    with open_shop(LARGE, kind=CloudMap) as shop:
        shop.open(12)
        other = checks("a"), workload("a-1", 100, app="a")
        shop.deploy(*shop.rules(), *other)
        shop.rig.down = {1, 2}
        shop.run(70)
        invoke, done = shop.rig.invoke, []

        def dying(function, *rest):
            process = invoke(function, *rest)
            if function == "index" and not done:
                process.calls_to_live = 29
            return process

        shop.rig.invoke = dying
        shop.deploy(checks("web2", {"app": "web"}), shop.manifest(called="web2"), *other)
        shop.run(1)
        done.append(1)
        shop.register("web-20", 20)
        shop.rig.down = {1, 2, 3}
        assert seconds_until(shop, lambda: 3 not in shop.serving()) <= 130
