"""What the dashboard's function answers."""

import json

from tests.support.outage import open_fleet, widget_of


def test_the_reply_is_small_at_10000_workloads(shop):
    shop.rig.output, shop.rig.down = lambda: '"' * 4000, set(range(0, 10_000, 10))
    open_fleet(shop, {f"app-{n}": 250 for n in range(40)})
    reply = widget_of(shop)
    assert "of 10000 workloads are failing" in reply
    assert len(json.dumps(reply)) < 500_000


def test_it_only_reads(shop):
    shop.open(3)
    shop.rig.down = {1}
    shop.run(60)
    calls = set()

    def widget():
        mine = shop.rig.time.current
        shop.rig.before_call = lambda name, *_: shop.rig.time.current is mine and calls.add(name)
        return widget_of(shop)

    assert "1 of 3 workloads is failing" in shop.rig.time.join(shop.rig.start("page", widget))
    assert {"query"} <= calls <= {"query", "get_item", "batch_get_item"}


def test_a_small_failure_is_listed_beside_a_large_one(shop):
    open_fleet(shop, {"a": 40, "z": 3})
    shop.rig.down = set(range(36))
    shop.command("maintenance", "z-1", reason="patching")
    shop.run(120)
    sinks, _, workloads = widget_of(shop).partition("Workloads, worst first")
    assert ("z-1 maintenance" in sinks, "patching" in workloads) == (True, True)


def test_it_shows_one_namespace_and_describes_itself(shop):
    shop.open(3)
    assert "web-1" in widget_of(shop, namespace="default")
    assert "web-1" not in widget_of(shop, namespace="other")
    assert "**namespace**" in widget_of(shop, describe=True)
