"""An exclusive sink, row by row as docs/databases.md has it, in every kind of sink."""

import json
from unittest.mock import patch

import pytest

from tests.scenarios.databases import PATRONI, fail_over, manifests, start
from tests.simulation import sinks
from tests.simulation.observer import Observer
from tests.simulation.shop import open_shop


class Most(Observer):
    """Notes the most members that the sink has had at the end of a call."""

    def __init__(self, rig):
        self.rig, self.members = rig, 0

    def on_change(self, sink, key):
        self.rig.time.after(0, self._count)

    def _count(self):
        self.members = max(self.members, len(self.rig.sink.registered))


@pytest.fixture(params=sinks.KINDS, ids=lambda each: each.kind)
def any_db(request):
    with open_shop(kind=request.param) as shop:
        shop.rig.observer = most = Most(shop.rig)
        yield start(shop)
        assert most.members == 1


@pytest.fixture
def empty():
    with open_shop(kind=sinks.RecordSet) as shop:
        yield shop


@pytest.fixture
def db(empty):
    return start(empty)


def test_a_rival_is_kept_out_and_everyone_is_told(any_db):
    db = any_db
    db.rig.replicas = {3}
    db.run(190)
    assert (db.serving(), db.conditions()) == ({1}, {"TwoPrimaries"})
    words = "TwoPrimaries: db-1 holds the sink, and db-2 claims to be the primary"
    status = db.command("status")
    assert (status.code, words in status.text) == (1, True)
    assert words in db.command("why", "db-2").text
    assert "pulsemap pin db-2" in db.command("why", "db-2").text
    (message,) = (each for each in db.rig.notified if "two primaries" in each["Subject"])
    assert words in message["Message"]
    assert db.metric("TwoPrimaries")
    assert not any(db.metric("OutOfSync"))

    db.rig.replicas = {2, 3}
    db.run(15)
    assert (db.serving(), db.command("status").code) == ({1}, 0)


@pytest.mark.parametrize("trouble", ["down", "mute", "sick", "starting", "replicas"])
def test_the_one_that_passes_replaces_a_holder_that_does_not(any_db, trouble):
    any_db.rig.replicas = {3}
    getattr(any_db.rig, trouble).add(1)
    any_db.run(45)
    assert any_db.serving() == {2}
    any_db.run(130)
    # A server that only fails another check still claims the role.
    expected = {"TwoPrimaries"} if trouble == "sick" else set()
    assert (any_db.serving(), any_db.conditions()) == ({2}, expected)


def test_a_record_set_swaps_in_one_batch(db):
    began = db.rig.time.now
    fail_over(db)
    (first, *_), (second, *_) = (each for each in db.sink.calls if each[0] > began)
    assert first == second


def test_a_failing_holder_stays_alone_while_nobody_else_passes(db):
    fail_over(db)
    db.rig.unreachable = {2, 3}
    db.run(300)
    assert db.serving() == {2}


@pytest.mark.parametrize("order", [("freeze",), ("pin", "db-1")])
def test_a_freeze_or_a_pin_keeps_a_silent_holder_and_no_replica(db, order):
    db.command(*order)
    db.rig.down, db.rig.replicas = {1}, {3}
    db.run(200)
    assert db.serving() == {1}
    db.rig.down, db.rig.replicas = set(), {1, 3}
    db.run(15)
    assert db.serving() == {2}


def test_a_stale_primary_returns_only_as_a_replica_or_by_a_pin(any_db):
    db = any_db
    fail_over(db)
    db.rig.down, db.rig.starting = set(), {1}
    db.run(30)
    db.rig.down, db.rig.starting = {2}, set()
    db.run(200)
    assert (db.serving(), db.conditions()) == ({2}, {"TwoPrimaries"})
    assert "db-1 held it before, and may have missed writes" in db.command("status").text

    db.command("pin", "db-1", lasting="1m")
    db.run(5)
    assert db.serving() == {1}
    db.rig.down = set()
    db.run(200)
    assert (db.serving(), db.conditions()) == ({1}, {"TwoPrimaries"})

    db.rig.replicas = {2, 3}
    db.run(15)
    db.rig.replicas = {1, 3}
    db.run(15)
    assert db.serving() == {2}


def test_a_demotion_that_no_sync_saw_counts(db):
    fail_over(db)
    db.rig.halted, db.rig.down, db.rig.replicas = {"sync"}, set(), {1, 3}
    db.run(30)
    db.rig.replicas = {2, 3}
    db.run(30)
    db.rig.halted = set()
    db.run(70)
    assert db.serving() == {1}


@pytest.mark.parametrize(("name", "host"), [("db-1", 9), ("renamed", 1)])
def test_a_former_holder_is_known_by_its_name_or_its_address(db, name, host):
    fail_over(db)
    db.request("DELETE", "db-1")
    db.rig.down = {2}
    db.run(100)
    db.register(name, host)
    db.run(200)
    assert (db.serving(), db.conditions()) == ({2}, {"TwoPrimaries"})


def test_a_pin_from_before_the_failover_does_not_take_the_sink_back(db):
    db.command("pin", "db-1")
    db.rig.starting, db.rig.replicas = {1}, {3}
    db.run(25)
    db.rig.starting = set()
    db.run(100)
    assert db.serving() == {2}


def test_of_several_that_claim_a_new_sink_none_gets_it(empty):
    db = start(empty, replicas=[3])
    assert (db.serving(), "TwoPrimaries" in db.conditions()) == (set(), True)
    assert "set `exclusive: false`" in db.command("status").text
    assert db.apply(*manifests(db, exclusive=False)).code == 0
    db.run(5)
    assert (db.serving(), db.conditions()) == ({1, 2}, set())


def test_several_that_are_inside_already_stay_until_one_is_chosen(empty):
    db = start(empty, replicas=[3], exclusive=False)
    db.apply(*manifests(db))
    db.run(130)
    assert (db.serving(), db.conditions()) == ({1, 2}, {"TwoPrimaries"})
    db.command("pin", "db-2")
    db.run(5)
    assert db.serving() == {2}


@pytest.mark.parametrize("trouble", ["one missed probe", "a prober error"])
def test_a_doubt_about_the_holder_does_not_let_a_rival_in(db, trouble):
    db.rig.replicas = {3}
    db.run(100)
    if trouble == "a prober error":
        db.rig.locked = {1}
        db.run(300)
    else:
        db.rig.mute = {1}
        db.run(10)
        db.rig.mute = set()
        db.run(70)
    assert db.serving() == {1}


@pytest.mark.parametrize("trouble", ["a typo in another check", "it fails another check"])
def test_a_dead_holder_gives_way_to_the_only_primary_whatever_else_it_has(db, trouble):
    if trouble == "a typo in another check":
        own, sink = manifests(db)
        own["spec"]["healthChecks"][0]["http"]["url"] = "/typo"
        db.apply(own, sink)
        db.run(70)
    else:
        db.rig.sick = {2}
        db.run(40)
    fail_over(db)


def test_a_typo_in_the_check_of_the_role_does_not_forgive_a_stale_primary(empty):
    fail_over(db := start(empty, PATRONI, exclusive=True))
    db.rig.down = set()
    for url in ("/typo", "/primary"):
        db.apply(*manifests(db, PATRONI | {"http": {"url": url}}, exclusive=True))
        db.run(30)
    db.rig.down = {2}
    db.run(200)
    assert (db.serving(), db.conditions()) == ({2}, {"TwoPrimaries"})


def test_a_holder_cannot_be_moved_onto_a_stale_primarys_address(any_db):
    fail_over(any_db)
    any_db.request("DELETE", "db-1")
    any_db.rig.down = set()
    any_db.register("db-2", 1)
    any_db.run(200)
    assert (any_db.serving(), any_db.conditions()) == ({2}, {"TwoPrimaries"})


def test_after_a_blackout_a_rival_that_is_heard_first_does_not_win(db):
    db.rig.replicas = {3}
    db.run(100)
    for unreachable, seconds in ({1, 2, 3}, 120), ({1}, 25), (set(), 100):
        db.rig.unreachable = unreachable
        db.run(seconds)
    assert db.serving() == {1}


def test_a_rival_that_can_no_longer_be_probed_is_no_all_clear(db):
    db.rig.replicas = {3}
    db.run(100)
    db.rig.locked = {2}
    db.run(200)
    assert db.conditions() == {"TwoPrimaries"}


def test_a_switchover_during_a_registration_does_not_wait_for_the_sweep():
    with open_shop(kind=sinks.CloudMap) as shop:
        start(shop)
        shop.rig.sweeps, shop.rig.lags, shop.rig.replicas = False, True, {1, 3}
        with patch.object(shop.rig.random, "uniform", lambda least, most: most):
            while "db-2" not in shop.sink.busy:
                shop.run(1)
            shop.rig.replicas = {1, 2}
            shop.run(90)
        assert shop.serving() == {3}


def test_beside_a_stranger_a_replacement_survives_a_refused_call():
    with open_shop(kind=sinks.TargetGroup) as shop:
        start(shop).sink.register_by_others("stranger", 200)
        shop.rig.stopped, shop.rig.replicas = {2}, {1, 3}
        shop.run(30)
        shop.rig.stopped = set()
        shop.run(70)
        assert shop.serving() == {2, 200}


def test_a_switchover_raises_no_alarm(db):
    for replicas in ({1, 3}, {1, 2}, {2, 3}):
        db.rig.replicas = replicas
        db.run(70)
        assert db.serving() == {1, 2, 3} - replicas
    assert db.metric("TwoPrimaries") == []


def test_a_renamed_sink_remembers_its_former_holder(db):
    fail_over(db)
    db.deploy(*manifests(db, called="renamed"))
    db.rig.down = {2}
    db.run(200)
    assert db.serving() == {2}


def test_nobody_is_added_beside_a_stranger(empty):
    empty.sink.register_by_others("stranger", 200)
    db = start(empty, adopted=True)
    assert db.serving() == {200}
    assert "no workload stands for 10.0.0.200" in db.command("status").text


def test_letting_go_of_a_gated_sink_puts_back_no_second_primary():
    with open_shop(kind=sinks.TargetGroup) as shop:
        for host in (1, 2, 3):
            shop.sink.register_by_others(f"db-{host}", host)
        fail_over(start(shop, adopted=True, mode="gate"))
        shop.rig.down = set()
        shop.run(30)
        shop.deploy()
        assert shop.serving() == {2, 3}


def test_a_dry_run_shows_the_swap_that_exclusive_would_make(empty):
    db = start(empty, PATRONI)
    db.rig.replicas = {3}
    db.run(200)
    db.command("pin", "db-2")
    planned = db.apply(*manifests(db, PATRONI, exclusive=True), dry_run=True).text
    assert "deregister db-1 it is a former holder" in planned
    assert db.serving() == {1, 2}


def test_the_status_names_the_holder(db):
    (sink,) = json.loads(db.command("status", json=True).text)["sinks"]
    assert (sink["status"]["exclusive"], sink["status"]["holder"]) == (True, "db-1")
