"""Rounds that wait, and clocks that are wrong."""

import pytest

from pulsemap.model.records.rounds import Round


@pytest.mark.parametrize("together", [True, False])
def test_a_backlog_of_rounds_counts_one_bad_moment_once(shop, together):
    shop.open(4, {"interval": "1s"})
    start_round, waiting = shop.rig.start_round, []
    shop.rig.start_round = lambda body, zone: waiting.append(body)
    shop.run(6)
    shop.rig.down = {1}
    for body in waiting:
        start_round(body)
        shop.run(0 if together else 0.05)
    shop.run(0.1)
    shop.rig.down, shop.rig.start_round = set(), start_round
    assert len({Round.model_validate_json(each).slot for each in waiting}) >= 5
    assert shop.rig.context.table.statuses.get("default/web/ready/web-1").failures == 1


@pytest.mark.parametrize("step", [3600, 400])
def test_probing_goes_on_after_the_clock_was_wrong_for_a_while(shop, step):
    shop.open(4)
    shop.rig.clock_error, shop.rig.down = step, {2}
    shop.run(150)
    shop.rig.clock_error = 0
    shop.run(140)  # The rounds that the wrong clock queued have all arrived.
    shop.rig.down = {1}
    shop.run(40)
    assert shop.serving() == {2, 3, 4}
    assert shop.metric("StaleChecks")[-1] == 0


def test_a_heartbeat_from_the_future_does_not_hide_that_probes_have_stopped(shop):
    shop.open(4)
    shop.rig.clock_error = 3600
    shop.run(150)
    shop.rig.clock_error, shop.rig.start_round = 0, lambda body, zone: None
    shop.run(250)
    assert shop.metric("StaleChecks")[-1] == 1


def test_a_listing_that_lags_too_long_strands_no_member(shop):
    shop.open(4, mode="gate")
    as_it_was = shop.sink.listed()
    shop.sink.listed, shop.rig.down = lambda: as_it_was, {1}
    shop.run(35)
    shop.rig.down = set()
    shop.run(70)
    del shop.sink.listed
    shop.run(70)
    assert (1, False) in shop.calls_since(0)
    assert shop.serving() == {1, 2, 3, 4}


def test_a_registration_that_is_listed_late_does_not_outlive_its_workload(shop):
    shop.open(2)
    as_it_was = shop.sink.listed()
    shop.sink.listed = lambda: as_it_was
    shop.register("web-3", 3)
    shop.run(15)
    shop.request("DELETE", "web-3")
    shop.run(70)
    del shop.sink.listed
    shop.run(70)
    assert (3, True) in shop.calls_since(0)
    assert shop.serving() == {1, 2}
