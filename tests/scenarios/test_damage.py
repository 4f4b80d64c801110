"""An item that cannot be read or written stops only what depends on it."""

from random import Random

import pytest

from pulsemap.wiring import Part
from tests.simulation.aws import error
from tests.simulation.fleet import checks, workload
from tests.simulation.scheduler import Died
from tests.simulation.sinks import CloudMap, TargetGroup
from tests.support.documents import document

pytestmark = pytest.mark.integration

LATER, DAMAGED = {"v": {"N": "99"}}, {"body": {"S": "{"}}
OTHER = [
    checks("other"),
    workload("other-1", 99, app="other"),
    document(
        "LoadBalancer",
        "other",
        httpUpdater={"url": "http://other.test/"},
        port=80,
        workloads={"labels": {"app": "other"}},
    ),
]


def spoil(shop, part, key, how=LATER):
    item = shop.items(part)[key]
    shop.rig.table.set(item, item | how)
    return lambda: shop.rig.table.set(item, item)


@pytest.mark.parametrize(
    ("part", "key", "freeze_fails"),
    [
        ("override", "Workload/default/other-1", False),
        ("pushed", "Workload/default/other-1/other-1.ops", False),
        ("sink", "LoadBalancer/default/other", True),
        ("spec", "LoadBalancer/default/other", True),
        ("spec", "Workload/default/other-1", False),
        ("spec", "HealthChecks/default/other", False),
        ("roster", "default/other/ready/0", False),
        ("selection", "LoadBalancer/default/other", False),
        ("status", "default/other/ready/other-1", False),
        ("apply", "all", False),
    ],
)
def test_another_applications_item_stops_nothing_here(shop, part, key, freeze_fails):
    shop.open(6)
    shop.deploy(checks(), shop.manifest(), *OTHER)
    shop.command("pin", "other-1")
    shop.request("PUT", "other-1/statuses/ops", {"status": "passing"})
    shop.run(10)
    spoil(shop, part, key)

    shop.rig.down = {1}
    shop.sink.remove_by_others(2)
    shop.run(130)
    assert shop.serving() == {2, 3, 4, 5, 6}
    assert shop.register("web-7", 7) == 201
    assert shop.apply(checks(timeout="2s")).code == 0
    assert shop.command("pin", "web-2").code == 0
    assert shop.command("maintenance", "web-3").code == 0
    assert shop.command("freeze", put_back=True).code == freeze_fails
    shop.run(10)
    assert shop.serving() == {1, 2, 4, 5, 6, 7}


@pytest.mark.parametrize("how", [LATER, DAMAGED])
@pytest.mark.parametrize(
    ("part", "key"),
    [
        ("spec", "Workload/default/web-1"),
        ("spec", "HealthChecks/default/web"),
        ("spec", "TargetGroup/default/web"),
        ("override", "Workload/default/web-3"),
        ("pushed", "Workload/default/web-4/web-4.drain"),
        ("sink", "TargetGroup/default/web"),
    ],
)
def test_what_depends_on_it_stands_still_and_is_alarmed(shop, part, key, how):
    shop.open(8)
    shop.rig.down = {2}
    shop.command("maintenance", "web-3")
    shop.request("PUT", "web-4/statuses/drain", {"status": "maintenance"})
    shop.run(60)
    began, restore = shop.rig.time.now, spoil(shop, part, key, how)
    shop.run(130)
    assert (shop.calls_since(began), shop.metric("OutOfSync")[-1]) == ([], 1)
    status = shop.command("status")
    assert (status.code, f"sk={key!r}" in status.text) == (1, True)
    assert part == "sink" or shop.conditions() == {"Unreadable"}
    restore()
    shop.run(130)
    assert (shop.calls_since(began), shop.conditions()) == ([], set())


def test_a_sync_that_runs_just_after_a_spec_is_restored_keeps_the_member(shop):
    shop.open(4)
    began, restore = shop.rig.time.now, spoil(shop, "spec", "Workload/default/web-1")
    shop.run(70)
    shop.rig.streams = False
    restore()
    shop.rig.context.queues.enqueue_sync(["TargetGroup/default/web"], shop.rig.clock())
    shop.run(70)
    assert (shop.calls_since(began), shop.conditions()) == ([], set())


def test_a_member_that_cannot_be_read_does_not_lower_the_floor(shop):
    shop.open(4)
    shop.rig.down = {1, 2}
    shop.run(40)
    spoil(shop, "spec", "Workload/default/web-1")
    shop.rig.down = {1, 2, 3}
    shop.run(70)
    assert shop.serving() == {3, 4}


def test_a_freeze_that_cannot_be_read_still_holds_and_can_be_ended(shop):
    shop.open(4)
    shop.command("freeze")
    spoil(shop, "override", "Stack//all")
    shop.rig.down = {1}
    shop.run(70)
    assert (shop.serving(), shop.conditions()) == ({1, 2, 3, 4}, {"Unreadable"})
    shop.command("freeze", end=True)
    shop.run(5)
    assert shop.serving() == {2, 3, 4}


def test_applying_replaces_a_damaged_spec_but_not_a_later_one(shop):
    shop.open(2)
    spoil(shop, "spec", "HealthChecks/default/web", LATER)
    assert shop.command("get", "healthchecks").code == 1
    assert shop.apply(checks()) is None
    assert "Upgrade this one" in str(shop.rig.errors[-1])
    spoil(shop, "spec", "HealthChecks/default/web", DAMAGED | {"v": {"N": "1"}})
    assert shop.apply(checks()).code == 0
    shop.run(70)
    assert shop.command("status").code == 0


def test_replacing_a_damaged_workload_keeps_its_pushes(shop):
    shop.open(4)
    shop.request("PUT", "web-1/statuses/drain", {"status": "maintenance"})
    spoil(shop, "spec", "Workload/default/web-1", DAMAGED)
    assert shop.apply(workload("web-1", 1, app="web")).code == 0
    shop.run(70)
    assert shop.serving() == {2, 3, 4}


def test_a_successor_does_not_inherit_an_unreadable_push(shop):
    shop.open(2)
    shop.request("PUT", "web-1/statuses/drain", {"status": "maintenance"})
    spoil(shop, "pushed", "Workload/default/web-1/web-1.drain")
    assert (shop.request("DELETE", "web-1"), shop.register("web-1", 1)) == (200, 201)
    shop.run(10)
    assert (shop.serving(), shop.items("pushed")) == ({1, 2}, {})


def test_a_deploy_replaces_a_damaged_status_of_its_own(shop):
    status = document("HealthStatus", "ops", owner="web-1", type="ops", status="warning")
    shop.deploy(workload("web-1", 1), status)
    spoil(shop, "pushed", "Workload/default/web-1/ops", DAMAGED)
    assert shop.deploy(workload("web-1", 1), status) is True
    assert shop.command("status").code == 0


def test_a_damaged_list_of_applies_is_alarmed_and_restored(shop):
    shop.open(2)
    spoil(shop, "apply", "all", DAMAGED)
    assert shop.command("status").code == 1
    shop.run(60)
    assert (shop.metric("Failures"), shop.command("status").code) == ([1], 0)


@pytest.mark.parametrize("parts", [["apply"], ["apply", Part.APPLY_COPY]])
def test_a_damaged_list_of_applies_puts_no_half_of_an_apply_in_force(shop, parts):
    shop.open(0)
    shop.apply(*(workload(f"web-{host}", host, app="web") for host in range(1, 5)))
    shop.run(60)

    def die():
        raise Died

    shop.once_before("put_item", "spec", die, key="web-4")
    moved = (workload(f"web-{host}", host, app="shop") for host in range(1, 5))
    assert shop.apply(*moved) is None
    for part in parts:
        spoil(shop, part, "all", DAMAGED)
    shop.run(300)
    assert shop.serving() == {1, 2, 3, 4}


def test_a_step_of_the_sweep_that_fails_stops_no_other(shop):
    def refuse(**_):
        raise error("AccessDeniedException")

    shop.open(4, {"deregisterCriticalAfter": "1m"})
    shop.rig.schedules.list_schedules, shop.rig.down = refuse, {1}
    shop.rig.metrics.clear()
    shop.run(190)
    assert (len(shop.items("reaped")), len(shop.metric("StaleChecks"))) == (1, 3)
    assert "reconcile the schedules: " in str(shop.rig.errors[-1])


@pytest.fixture
def small_items(monkeypatch):
    """Returns a source of text that does not compress."""
    monkeypatch.setattr("pulsemap.store.items._LARGEST", 8000)
    monkeypatch.setattr("pulsemap.store.layout.PAGE_BYTES", 6000)
    return lambda length, noise=Random(0): noise.randbytes(length // 2).hex()  # noqa: B008


def bulky(shop, hosts, noise):
    for host in hosts:
        shop.register(f"web-{host}", host, **{f"l{n}": noise(128) for n in range(15)})


@pytest.mark.parametrize("kind", [CloudMap, TargetGroup])
def test_a_sink_outgrows_its_item_and_shrinks_again(shop, small_items):
    shop.open(4)
    bulky(shop, range(5, 15), small_items)
    shop.request("DELETE", "web-1")
    shop.rig.down = {2}
    shop.run(70)
    assert (shop.serving(), shop.conditions()) == (set(range(3, 15)), set())
    assert shop.items("selection-page")
    for host in range(5, 15):
        shop.request("DELETE", f"web-{host}")
    shop.run(130)
    assert (shop.serving(), shop.rig.errors) == ({3, 4}, [])
    assert shop.items("selection-page") == shop.items("sink-page") == {}


@pytest.mark.parametrize("kind", [CloudMap])
def test_an_outage_with_long_outputs_is_recorded(shop, small_items):
    shop.open(40)
    for host in range(1, 19):
        critical = {"status": "critical", "output": small_items(4096)}
        shop.request("PUT", f"web-{host}/statuses/disk", critical)
    shop.run(130)
    assert (shop.serving(), shop.conditions()) == (set(range(19, 41)), set())
    assert all("take out" in [e.what for e in shop.history(f"web-{n}")] for n in range(1, 19))
    assert ("22 of 40" in shop.command("status").text, shop.rig.errors) == (True, [])


@pytest.mark.parametrize("kind", [CloudMap])
def test_calls_are_in_the_history_even_if_the_sinks_record_is_not_saved(shop):
    def refuse():
        raise error("ThrottlingException")

    shop.open(4)
    shop.once_before(
        "update_instance_custom_health_status",
        "",
        lambda: shop.once_before("put_item", "sink", refuse),
    )
    shop.rig.down = {1}
    shop.run(35)
    assert (len(shop.rig.errors), shop.history("web-1")[-1].what) == (1, "take out")
