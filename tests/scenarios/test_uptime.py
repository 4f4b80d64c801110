"""Uptime against what really happened, on the simulation's AWS."""

import json
from collections import Counter
from random import Random

import pytest

from pulsemap.model.health import prober_error
from tests.simulation.aws import error
from tests.simulation.fleet import checks

DAY, STEP = 86400, 600
AT_ONCE = {"failuresBeforeCritical": 1, "successBeforePassing": 1}


def uptime(shop, name=None, **options):
    found = json.loads(shop.command("uptime", name, json=True, **options).lines[0])
    return {row["kind"] + row["name"][3:]: row for row in found["workloads"] + found["sinks"]}


def repeat_every_stream_batch(rig):
    invoke = rig.invoke

    def twice(function, event, name=None):
        if function == "stream":
            rig.time.after(rig.random.choice([1, 900]), lambda: invoke(function, event))
        return invoke(function, event, name)

    rig.invoke = twice


@pytest.mark.integration
def test_a_month_of_flapping_repeated_batches_and_maintenance(shop, monkeypatch):
    monkeypatch.setattr(
        "pulsemap.history.uptime.spans._LONGEST_PAUSE", DAY
    )  # Sweeps are rare here.
    rig, random, truth = shop.rig, Random(1), Counter()
    shop.open(2, {"interval": STEP, **AT_ONCE})
    repeat_every_stream_batch(rig)
    rig.sweeps = False  # One in each step does, and saves most of the time.
    shop.run(2 * STEP)
    slot = rig.context.table.heartbeats.of(["default/web/ready"])[0].slot
    shop.run((slot - rig.time.now - 1) % STEP)  # Servers change a second before they are probed.
    start, resting, mood = rig.time.now, False, 0
    for step in range(30 * DAY // STEP):
        mood = random.choice([0, 0, 0, 0.05, 1]) if step % 24 == 0 else mood
        rig.down ^= {host for host in (1, 2) if random.random() < mood}
        rig.down -= set() if mood else {1, 2}
        if step % 500 in (100, 117):
            resting = not resting
            shop.start_command("maintenance", "web-1", lasting="1d", force=True, end=not resting)
        states = {1: "rest" if resting else 1 in rig.down, 2: 2 in rig.down}
        states["sink"] = False not in states.values()
        truth.update(states.items())
        rig.time.after(30, lambda: step % 6 or rig.invoke("sweep", {}))  # noqa: B023
        shop.run(STEP)

    found = uptime(shop, since=f"{rig.time.now - start:.0f}s")
    for key, row in ("Workload-1", 1), ("Workload-2", 2), ("TargetGroup", "sink"):
        up, down = truth[row, False], truth[row, True]
        assert 50 < down < up
        assert found[key]["uptimePercent"] == pytest.approx(100 * up / (up + down), abs=0.001)
    assert found["Workload-1"]["maintenanceSeconds"] == pytest.approx(
        truth[1, "rest"] * STEP, abs=20
    )


def test_flapping_that_the_history_merges_is_counted_exactly(shop):
    shop.open(2, AT_ONCE)
    for seconds in [20] * 29 + [100]:
        shop.rig.down = {1}
        shop.run(seconds)
        shop.rig.down = set()
        shop.run(30)
    assert any(each.flapping for each in shop.history("web-1"))
    (row,) = uptime(shop, "web-1").values()
    assert (row["outages"], row["downSeconds"], row["longestOutageSeconds"]) == (30, 680, 100)
    assert uptime(shop, "web")["TargetGroup"]["uptimePercent"] == 100


def test_the_time_before_the_upgrade_has_no_data(shop):
    shop.open(2)
    shop.run(600)
    shop.items("epoch").clear()  # As the first release leaves the table.
    assert {row["uptimePercent"] for row in uptime(shop, "web-1").values()} == {None}
    shop.run(360)
    before = shop.command("uptime", "web-1", since="15m", until="7m").text
    assert ("no data" in before, "100" in before.partition("WORKLOAD")[2][:70]) == (True, False)
    (row,) = uptime(shop, "web-1", since="15m").values()
    assert 300 <= row["upSeconds"] <= 360
    assert row["noDataSeconds"] == pytest.approx(900 - row["upSeconds"], abs=0.2)


@pytest.mark.parametrize("cause", ["a prober error", "a disabled schedule", "a lost record"])
def test_time_without_a_verdict_is_not_counted_as_up(shop, cause):
    rig = shop.rig
    shop.open(2, AT_ONCE)
    if cause == "a lost record":
        for down, streams in ({1}, True), (set(), False):
            rig.down, rig.streams = down, streams
            shop.run(1000 if down else 20)
    else:
        rig.cut_off = prober_error("no route") if "error" in cause else None
        rig.schedules.disabled = set() if "error" in cause else {*rig.schedules.inputs}
        shop.run(1000)
        rig.cut_off, rig.schedules.disabled = None, set()
    shop.run(100)
    (row,) = uptime(shop, "web-1", since="1150s").values()
    assert (750 < row["noDataSeconds"] < 1020, row["downSeconds"]) == (True, 0)


def test_pushes_and_a_deleted_workload_count_and_a_steady_fleet_writes_nothing(shop):
    shop.open(2)
    for status in ["passing"] * 3 + ["critical"] * 5 + ["passing"]:
        shop.request("PUT", "web-1/statuses/disk", {"status": status})
        shop.run(59.75)
    assert sum(key.startswith("Workload") for key in shop.items("uptime")) == 2
    shop.request("DELETE", "web-1")
    shop.run(130)
    (row,) = uptime(shop, "web-1").values()
    assert (row["outages"], row["downSeconds"]) == (1, pytest.approx(300, abs=1))
    written = []
    shop.rig.before_call = lambda operation, *_: written.append(operation)
    shop.run(300)
    assert {*written}.isdisjoint({"batch_write_item", "publish"})


def extend_a_maintenance(shop):
    for options in ({}, {"lasting": "2h"}, {"end": True}):
        shop.command("maintenance", "web-1", **options)
        shop.run(60)


def rename_the_check(shop):
    fail_for(shop, 30)
    renamed = checks(**AT_ONCE)
    renamed["spec"]["healthChecks"][0]["name"] = "alive"
    shop.deploy(renamed, shop.manifest())


def withdraw_a_push_at_once(shop):
    shop.request("PUT", "web-1/statuses/disk", {"status": "critical"})
    shop.run(30.2)
    shop.request("PUT", "web-1/statuses/disk", {"status": "passing"})
    shop.request("DELETE", "web-1/statuses/disk")


def fail_for(shop, seconds):
    shop.rig.down = {1}
    shop.run(seconds)
    shop.rig.down = set()
    shop.run(60)


@pytest.mark.parametrize("end", [extend_a_maintenance, rename_the_check, withdraw_a_push_at_once])
def test_a_source_that_has_ended_has_no_part_in_later_time(shop, end):
    shop.open(3, AT_ONCE)
    end(shop)
    shop.run(700)
    fail_for(shop, 30)
    shop.request("PUT", "web-1/statuses/disk", {"status": "passing"})
    assert uptime(shop, "web-1", since="10m")["Workload-1"]["uptimePercent"] == 95
    assert uptime(shop, "web-1", since="1h")["Workload-1"]["upSeconds"] > 750


def test_a_sink_that_cannot_be_read_has_no_data(shop):
    def refuse(operation, *_):
        if operation.startswith("describe_target"):
            raise error("AccessDenied")

    shop.open(3)
    shop.rig.before_call = refuse
    shop.run(900)
    assert uptime(shop, "web", since="10m")["TargetGroup"]["uptimePercent"] is None
    shop.rig.before_call = lambda *_: None
    shop.run(300)
    assert 230 < uptime(shop, "web", since="15m")["TargetGroup"]["upSeconds"] <= 300


def test_a_check_that_has_stopped_has_no_data_even_with_no_sweep(shop):
    shop.open(2)
    shop.rig.sweeps, shop.rig.schedules.disabled = False, {*shop.rig.schedules.inputs}
    shop.run(1200)
    assert uptime(shop, "web-1", since="10m")["Workload-1"]["uptimePercent"] is None


def test_members_that_are_held_for_a_failing_green_count_as_up(shop):
    shop.deploy(checks(), shop.manifest({"colour": "blue"}))
    shop.register("web-1", 1, colour="blue")
    shop.run(200)
    shop.rig.down = {2}
    shop.register("web-2", 2, colour="green")
    shop.apply(shop.manifest({"colour": "green"}))
    shop.run(600)
    assert shop.serving() == {1}
    assert uptime(shop)["TargetGroup"]["uptimePercent"] == 100


@pytest.mark.parametrize("down", [set(), {1}])
def test_time_in_which_everything_had_stopped_is_no_data(shop, down):
    shop.open(1)
    shop.rig.down = down
    shop.run(300)
    shop.rig.sweeps, shop.rig.bad_zones[""] = False, "silent"
    shop.run(3600)
    shop.rig.bad_zones.clear()  # The probes resume before the sweep can see that they had stopped.
    shop.run(35)
    shop.rig.sweeps = True
    shop.run(100)
    for row in uptime(shop).values():
        assert 200 < row["upSeconds"] + row["downSeconds"] < 600


def test_time_without_syncs_is_no_data_for_the_sink_alone(shop):
    shop.open(1)
    shop.rig.halted = {"sync"}
    shop.run(1800)
    shop.rig.halted = set()
    shop.run(100)
    found = uptime(shop)
    assert found["TargetGroup"]["upSeconds"] < 300 < 1800 < found["Workload-1"]["upSeconds"]


def test_an_outage_begins_when_the_last_working_member_leaves(shop):
    shop.open(2, AT_ONCE, guard={"minHealthyPercent": 100})
    shop.rig.down = {1}
    shop.run(100)
    shop.command("delete", "workload", "web-2")
    shop.run(30)
    assert 20 < uptime(shop)[shop.sink.kind]["downSeconds"] < 40
