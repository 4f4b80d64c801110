"""Small checks share their rounds, and each still has a schedule of its own."""

import json

import pytest

from pulsemap.model.records.rounds import Round
from pulsemap.reports.overview import Overview
from tests.simulation.fleet import checks, workload

WEB, ZOO = "default/web/ready", "default/zoo/ready"


def others(*names):
    pairs = ((checks(n), workload(f"{n}-1", 200 + i, app=n)) for i, n in enumerate(names))
    return [each for pair in pairs for each in pair]


@pytest.fixture
def shop(shop):
    shop.open(4)
    shop.deploy(checks(), shop.manifest(), *others("api", "zoo"))
    shop.run(140)  # The rounds that `web` had to itself are over.
    return shop


def reports(shop, seconds):
    """Returns the report of each round in the coming seconds."""
    found = []
    shop.rig.observer.on_finish = lambda p: found.extend([p.result] * (p.name == "probe"))
    shop.run(seconds)
    return found


def probed(shop, seconds):
    keys = (key for each in reports(shop, seconds) for key in each.verdicts)
    return {key.split("/")[1] for key in keys}


def test_three_checks_have_one_round_for_each_slot_and_none_goes_stale(shop):
    rounds = reports(shop, 600)
    assert [len(each.verdicts) for each in rounds] == [6] * 60
    assert set(shop.metric("StaleChecks")) == {0}
    shop.rig.down.add(1)
    shop.run(31)
    assert shop.serving() == {2, 3, 4}


def test_a_disabled_schedule_stops_its_check_alone_within_three_minutes(shop):
    schedules = shop.rig.schedules
    (name,) = (name for name in schedules.inputs if ".web." in name)
    schedules.disabled.add(name)
    shop.run(60)  # The last tick may have been on its way.
    shop.register("web-5", 5)
    shop.run(175)
    assert probed(shop, 180) == {"api", "zoo"}
    assert shop.metric("StaleChecks")[-1] == 1
    schedules.disabled.clear()
    assert probed(shop, 130) == {"api", "web", "zoo"}


def test_a_disabled_check_stays_stopped_when_it_leaves_a_group_or_joins_one(shop):
    shop.rig.schedules.disabled |= {name for name in shop.rig.schedules.inputs if ".web." in name}
    shop.run(240)
    for names in ((), ("api",)):
        shop.deploy(checks(), shop.manifest(), *others(*names))
        assert probed(shop, 70) == {*names}


def test_a_service_that_scales_a_little_moves_no_check_to_another_group(shop, monkeypatch):
    monkeypatch.setattr("pulsemap.store.layout.PAGE_SIZE", 10)
    groups = dict(shop.items("roster"))
    for number in range(5):
        shop.register(f"api-{number + 2}", 220 + number, app="api")
    shop.run(130)
    assert shop.items("roster")[f"{ZOO}/0"] == groups[f"{ZOO}/0"]
    shop.register("api-9", 229, app="api")
    shop.run(62)
    assert shop.rig.context.table.checks.get(f"{ZOO}/0").group == "+10s.1"
    assert probed(shop, 12) == {"api", "web", "zoo"}


def test_checks_go_stale_when_their_groups_rounds_stop(shop):
    shop.rig.start_round = lambda body, zone: None
    shop.run(240)
    assert shop.metric("StaleChecks")[-1] == 3


@pytest.mark.integration
def test_a_check_that_changes_groups_never_looks_stale(shop, monkeypatch):
    monkeypatch.setattr("pulsemap.store.layout.PAGE_SIZE", 6)
    for names in (("aa", "ab", "api", "zoo"), ("api", "zoo"), (), ("api",)):
        shop.deploy(checks(), shop.manifest(), *others(*names))
        for _ in range(100):
            shop.run(2)
            health = Overview(shop.rig.context).health.values()
            assert not any(result.stale for each in health for result in each.results)
        assert probed(shop, 10) == {"web", *names}
    assert sorted(shop.items("group")) == ["+10s.0"]


def test_ticks_that_come_together_queue_each_round_once(shop):
    shop.rig.schedules.disabled |= shop.rig.schedules.inputs.keys()
    shop.run(130)
    for tick in shop.rig.schedules.inputs.values():
        shop.rig.invoke("dispatch", json.loads(tick))
    rounds = reports(shop, 160)
    assert [each.dropped for each in rounds] == [None] * 16


def test_a_tick_that_dies_before_it_sends_costs_no_round(shop):
    ticks = []

    def die_after_this_call():
        ticks.append(shop.rig.time.current)
        ticks[0].calls_to_live = 1

    shop.once_before("put_item", "horizon", die_after_this_call)
    assert len(reports(shop, 400)) == 40
    assert ticks[0].faults == 1


def test_a_round_that_an_earlier_release_queued_still_runs(shop):
    old = json.dumps({"check": WEB, "shard": 0, "slot": shop.rig.time.now, "period": 10})
    assert len(shop.rig.time.join(shop.rig.start_round(old)).verdicts) == 4
    assert json.loads(Round.model_validate_json(old).model_dump_json()) == json.loads(old)


def test_a_registration_reaches_the_group_at_once(shop):
    shop.register("web-5", 5)
    shop.run(2)
    assert shop.serving() == {1, 2, 3, 4, 5}
    assert {len(each.verdicts) for each in reports(shop, 20)} == {7}
