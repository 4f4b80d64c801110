"""Sinks that require a check, and are not declared exclusive."""

import pytest

from tests.scenarios.databases import PATRONI, ROLE, fail_over, manifests, start
from tests.simulation import sinks
from tests.simulation.shop import open_shop


@pytest.fixture
def empty():
    with open_shop(kind=sinks.RecordSet) as shop:
        yield shop


def test_a_silent_member_leaves_for_one_that_passes_and_is_not_put_back(empty):
    db = start(empty, PATRONI)
    db.rig.mute = {1}
    db.run(100)
    assert db.serving() == {1}
    db.rig.replicas = {3}
    db.run(15)
    assert db.serving() == {2}
    db.rig.unreachable = {2}
    db.command("freeze", put_back=True)
    db.run(200)
    assert db.serving() == {2}


def test_a_stale_primary_is_kept_out_even_without_exclusive(empty):
    fail_over(db := start(empty, PATRONI))
    db.rig.down = set()
    db.run(200)
    assert (db.serving(), db.conditions()) == ({2}, {"TwoPrimaries"})
    db.apply(*manifests(db, PATRONI, exclusive=False))
    db.run(5)
    assert (db.serving(), db.conditions()) == ({1, 2}, set())


@pytest.mark.parametrize("trouble", ["replicas", "down"])
def test_without_exclusive_a_stale_primary_is_better_than_none(empty, trouble):
    fail_over(db := start(empty, PATRONI))
    db.rig.down = set()
    db.run(30)
    getattr(db.rig, trouble).add(2)
    db.run(100)
    assert (db.serving(), db.conditions()) == ({1}, set())
    db.rig.down = set()
    db.run(100)
    assert db.serving() == {1}


@pytest.mark.parametrize("pool", ["two have passed together", "no promotion"])
def test_in_a_pool_a_member_that_returns_is_put_back(empty, pool):
    db = start(empty, PATRONI, replicas=[3] if pool == "two have passed together" else [2, 3])
    db.run(70)
    db.rig.down = {1, 2}
    db.run(100)
    db.rig.replicas = set() if pool == "two have passed together" else {2, 3}
    db.register("db-4", 4)
    db.run(100)
    db.rig.down = {2}
    db.run(40)
    assert ({1, 4} <= db.serving(), db.conditions()) == (True, set())


def test_a_sink_of_replicas_is_never_taken_for_a_primarys(empty):
    # In the simulation, the check passes on the hosts that are not in `replicas`.
    fail_over(db := start(empty, ROLE | {"redis": {"role": "replica"}}))
    db.rig.down = set()
    db.run(40)
    assert (db.serving(), db.conditions()) == ({1, 2}, set())


def test_the_floor_puts_back_a_member_whose_required_check_cannot_log_in(empty):
    db = start(empty, replicas=[], exclusive=False)
    db.rig.locked, db.rig.sick = {1, 2, 3}, {1}
    db.run(100)
    assert db.serving() == {2, 3}
    db.rig.sick = {2, 3}
    db.run(200)
    assert 1 in db.serving()


def test_no_freeze_keeps_a_replica_beside_a_primary(empty):
    db = start(empty, PATRONI)
    db.command("freeze")
    db.rig.replicas = {1, 3}
    db.run(15)
    assert db.serving() == {2}


def test_one_zone_does_not_admit_a_dead_server():
    with open_shop(kind=sinks.RecordSet, zones=("a", "b", "c")) as shop:
        start(shop, PATRONI | {"advisory": False})
        began, shop.rig.bad_zones, shop.rig.down = shop.rig.time.now, {"a": "credulous"}, {4}
        shop.register("db-4", 4)
        shop.run(200)
        assert shop.calls_since(began) == []
