"""The floor is about capacity, and an address belongs to the living."""

import pytest

from tests.simulation.fleet import checks, workload
from tests.simulation.scheduler import Died
from tests.simulation.sinks import CloudMap, TargetGroup

DAY = 24 * 3600
MORTAL = {"deregisterCriticalAfter": "2m"}
DRAIN = "web-1/statuses/drain", {"status": "maintenance"}
both = pytest.mark.parametrize("kind", [TargetGroup, CloudMap])


def roll_out(shop, times):
    """Six tasks are replaced one by one, and never deregister. Returns the living hosts."""
    for host in range(7, 7 + 6 * times):
        shop.register(f"web-{host}", host)
        shop.run(10)
        shop.rig.down.add(host - 6)
        shop.run(30)
    shop.run(70)
    return set(range(1 + 6 * times, 7 + 6 * times))


@pytest.mark.integration
@both
def test_dead_predecessors_are_not_put_back_and_are_reaped(shop):
    shop.open(6, {"deregisterCriticalAfter": "20m"})
    living = roll_out(shop, 3)
    assert shop.serving() == living
    shop.run(1300)
    assert (shop.serving(), len(shop.items("reaped"))) == (living, 18)


def test_dead_predecessors_do_not_raise_the_floor_or_forbid_maintenance(shop):
    shop.open(6)
    roll_out(shop, 2)
    assert shop.command("maintenance", "web-13").code == 0
    for host in (14, 15):
        shop.request("DELETE", f"web-{host}")
    shop.run(70)
    assert shop.serving() == {16, 17, 18}


def test_failing_open_ends_as_soon_as_the_living_pass(shop):
    shop.open(6)
    living = roll_out(shop, 2)
    shop.rig.unreachable = living
    shop.run(130)
    assert shop.serving() == set(range(1, 19))
    shop.rig.unreachable = set()
    shop.run(130)
    assert shop.serving() == living


def test_reaping_does_not_ratchet_the_floor_down(shop):
    shop.open(12, MORTAL)
    began = shop.rig.time.now
    for zone in (0, 1):
        shop.rig.unreachable = {host for host in range(1, 13) if host % 3 == zone}
        shop.run(400)
    shop.rig.unreachable = set()
    shop.run(70)
    assert (len(shop.items("reaped")), shop.fewest_serving_since(began)) == (4, 6)
    assert len(shop.serving()) == 8


@pytest.mark.parametrize("order", [("PUT", "DELETE"), ("DELETE", "PUT")])
def test_a_rollout_during_a_partial_outage_does_not_lower_the_floor(shop, order):
    shop.open(10)
    shop.rig.unreachable = {1, 2, 3, 4, 5}
    shop.run(60)
    for host in (6, 7, 8, 9, 10):
        for method in order:
            if method == "PUT":
                shop.register(f"web-{host + 10}", host + 10)
            else:
                shop.request("DELETE", f"web-{host}")
            shop.run(20)
    shop.rig.unreachable |= {16, 17, 18}
    shop.run(70)
    assert shop.serving() == {16, 17, 18, 19, 20}


def test_the_floor_forgets_after_a_day_but_not_what_has_failed_open(shop):
    shop.open(8)
    shop.rig.down = set(range(3, 9))
    shop.run(130)
    assert len(shop.serving()) == 4
    shop.rig.clock_error += DAY
    shop.run(190)
    assert shop.serving() == {1, 2}

    shop.rig.unreachable = {1, 2}
    shop.run(130)
    held = shop.serving()
    shop.rig.clock_error += DAY
    shop.run(190)
    assert shop.serving() == held >= {1, 2}


@pytest.mark.parametrize("mode", ["manage", "gate"])
@pytest.mark.parametrize("fate", ["reaped", "deleted"])
def test_a_newcomer_gets_the_address_of_one_that_is_gone(shop, mode, fate):
    shop.open(4, MORTAL, mode=mode)
    shop.rig.down = {1}
    shop.run(300 if fate == "reaped" else 60)
    if fate == "deleted":
        shop.request("DELETE", "web-1")
        shop.run(70)
    assert (1 in shop.serving(), len(shop.items("reaped"))) == (False, fate == "reaped")
    shop.rig.down = set()
    shop.register("new-1", 1)
    shop.run(10)
    assert shop.serving() == {1, 2, 3, 4}


@both
@pytest.mark.parametrize("mode", ["manage", "gate"])
def test_a_drained_workload_that_deletes_itself_stays_out(shop, mode):
    shop.open(4, mode=mode)
    shop.request("PUT", *DRAIN)
    shop.run(50)
    began = shop.rig.time.now
    shop.once_before("put_item", "selection", lambda: shop.run(5))  # A sync runs meanwhile.
    shop.request("DELETE", "web-1")
    shop.run(190)
    assert not any(adds for _, adds in shop.calls_since(began))
    assert shop.serving() == {2, 3, 4}


@pytest.mark.parametrize("how", ["api", "apply"])
def test_registering_again_starts_the_time_to_reaping_again(shop, how):
    shop.open(4, {"deregisterCriticalAfter": "5m"})
    if how == "apply":
        shop.apply(workload("web-1", 1, app="web"))
    shop.rig.down = {1}
    shop.run(280)
    shop.register("web-1", 1) if how == "api" else shop.apply(workload("web-1", 1, app="web"))
    shop.run(280)
    assert not shop.items("reaped")
    shop.run(90)
    assert len(shop.items("reaped")) == 1


def test_reviving_starts_it_again_even_if_the_old_status_is_still_there(shop):
    shop.open(4, MORTAL)
    shop.rig.down, shop.rig.streams = {1}, False
    shop.run(180)
    assert "web-1 revived" in shop.command("revive", "web-1").text
    shop.run(100)
    assert not shop.items("reaped")


def test_one_whose_last_probe_passed_is_not_reaped(shop):
    shop.open(4, {**MORTAL, "successBeforePassing": 20})
    shop.rig.down = {1}
    shop.run(100)
    shop.rig.down = set()
    shop.run(220)
    assert (shop.items("reaped"), shop.serving()) == ({}, {1, 2, 3, 4})


def test_a_push_that_crosses_a_delete_does_not_keep_a_successor_out(shop):
    shop.open(4)
    shop.once_before("put_item", "pushed", lambda: shop.request("DELETE", "web-1"))
    shop.request("PUT", *DRAIN)
    assert shop.register("web-1", 1) == 201
    shop.run(10)
    assert shop.serving() == {1, 2, 3, 4}


def test_a_delete_that_a_push_crosses_succeeds_and_is_recorded(shop):
    shop.open(4)
    shop.request("PUT", *DRAIN)
    shop.once_before("delete_item", "spec", lambda: shop.request("PUT", *DRAIN))
    assert shop.request("DELETE", "web-1") == 200
    assert "deleted" in [each.what for each in shop.history("web-1")]
    shop.run(65)
    assert shop.items("pushed") == {}


@pytest.mark.parametrize("kind", [CloudMap])
def test_a_registration_whose_answer_was_lost_does_not_outlive_its_workload(shop):
    shop.open(1)
    register, shop.rig.lags = shop.sink.register_instance, True

    def lose_the_answer(**request):
        shop.sink.register_instance = register
        register(**request)
        raise Died

    shop.sink.register_instance = lose_the_answer
    shop.rig.random.uniform = lambda least, most: most
    shop.register("web-2", 2)
    shop.run(8)
    shop.request("DELETE", "web-2")
    shop.run(200)
    assert ("web-2", True) in shop.calls_since(0)
    assert shop.serving() == {1}


@pytest.mark.parametrize("kind", [CloudMap])
def test_a_slow_registration_of_a_workload_that_was_deleted_meanwhile_is_undone(shop):
    shop.open(2)
    after, held = shop.rig.time.after, []

    def holding_back(delay, action):
        held.append(action) if action.__name__ == "finish" else after(delay, action)

    shop.rig.time.after = holding_back
    shop.register("web-3", 3)
    shop.run(30)
    shop.request("DELETE", "web-3")
    shop.run(700)
    shop.rig.time.after = after
    (finish,) = held
    finish()
    shop.run(130)
    assert shop.serving() == {1, 2}


def test_a_discovered_member_is_not_taken_out_once_its_workload_is_gone(shop):
    for host in (1, 2, 3, 4):
        shop.sink.register_by_others("", host)
    found = {"pulsemap/sink": "web"}
    shop.deploy(checks(select=found), shop.manifest(found, mode="gate", discover=True))
    shop.run(130)
    shop.rig.sweeps = shop.rig.streams = False  # The index keeps the workload, and it is probed.
    shop.sink.remove_by_others(3)
    shop.rig.down = {3}
    for then in (lambda: shop.sink.register_by_others("", 3), shop.rig.down.clear):
        shop.run(60)
        shop.rig.context.queues.enqueue_sync(["TargetGroup/default/web"], shop.rig.time.now)
        shop.run(5)
        then()
    shop.rig.sweeps = shop.rig.streams = True
    shop.run(300)
    assert shop.serving() == {1, 2, 3, 4}


def test_a_server_that_registers_again_is_not_reaped_before_it_is_probed(shop):
    shop.open(4, {"deregisterCriticalAfter": "1m"})
    shop.rig.sweeps, shop.rig.down = False, {1}
    shop.run(100)
    shop.rig.bad_zones = {"": "silent"}
    shop.register("web-1", 1)
    shop.run(70)
    shop.rig.time.join(shop.rig.invoke("sweep", {}))
    assert not shop.items("reaped")
