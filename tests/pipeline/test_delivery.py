"""AWS delivers at least once, late, or not at all."""

import json
import random

import pytest

from pulsemap.local.pump import Delivery
from pulsemap.rounds.slots import slots_between
from tests.support.documents import checks, workload

CHECK = "default/web/ready"
TICK = Delivery("dispatch", {"check": CHECK})


def writes(world):
    return [call for call in world.calls if call.writes]


def last(world, function):
    return Delivery(
        function, [each for each in world.delivered if each.function == function][-1].event
    )


def snapshot(world):
    items = world.aws.dynamodb.scan(TableName="pulsemap")["Items"]
    # A workload's first transition is written again as it was, which spares a read.
    items = [each | {"rev": ""} if "expires" in each else each for each in items]
    return sorted(items, key=lambda item: (item["pk"]["S"], item["sk"]["S"])), world.view()


def test_a_repeated_tick_changes_nothing(site):
    site.run(30)
    assert site.deliver(TICK) == {"queued": 6}
    site.calls.clear()
    assert site.deliver(TICK) == {"queued": 0}
    assert [call.partition for call in writes(site)] == ["heartbeat"]  # The same lease again.


def test_a_repeated_round_changes_nothing(site):
    site.servers["web-1"].stop()
    site.run(5)
    before = snapshot(site)
    assert site.table.statuses.get(f"{CHECK}/web-1").failures == 1
    for _ in range(3):
        site.deliver(last(site, "probe"))
    site.settle()
    assert snapshot(site) == before


def test_every_event_delivered_again_changes_nothing(site):
    site.servers["web-1"].stop()
    site.run(11)
    site.servers["web-1"].start()
    site.run(11)
    before, history = snapshot(site), list(site.delivered)
    assert {each.function for each in history} == {"index", "stream", "probe", "sync"}
    site.calls.clear()
    for each in reversed(history):
        site.deliver(Delivery(each.function, each.event))
    site.settle()
    assert snapshot(site) == before
    assert site.sink_writes() == []


@pytest.mark.parametrize("period", [1, 7, 30, 300])
def test_ticks_1_to_119_seconds_apart_leave_no_slot_out(world, period):
    world.lose = lambda delivery: delivery.function == "probe"
    start = world.clock.now
    world.apply(checks(interval=period), workload("web-1", 1))
    due = []

    def collect():
        for call in world.calls:
            for entry in call.params["Entries"] if call.operation == "SendMessageBatch" else ():
                round_ = json.loads(entry["MessageBody"])
                if round_["period"]:
                    assert 0 <= world.clock.now + entry["DelaySeconds"] - round_["slot"] < 1
                    due.append(round_["slot"])
        world.calls.clear()

    collect()
    for gap in [119, 1, 119, 119, 1, 1, *random.Random(period).choices(range(1, 120), k=6)]:
        world.clock.now += gap
        world.deliver(TICK)
        collect()
    assert due == slots_between(CHECK, period, start, due[-1])
    assert due[-1] + period > world.clock.now + 119


def test_ten_steady_rounds_write_no_status_and_call_no_sink(site):
    site.calls.clear()
    site.run(50)
    assert site.metric("Probes")[-10:] == [4] * 10
    round_ = [("GetItem", "roster"), ("UpdateItem", "heartbeat"), ("Query", "status")]
    assert [(call.operation, call.partition) for call in site.calls] == round_ * 10


def test_steady_sweeps_write_nothing_to_a_sink_or_a_status(site):
    site.servers["web-1"].stop()
    site.run(125)
    site.calls.clear()
    site.run(120)
    assert site.sink_writes() == []
    assert {call.partition for call in writes(site)} == {"heartbeat", "horizon", "pulse", None}


def test_a_backlog_of_rounds_is_not_a_streak_of_failures(world):
    world.open_shop(2, checks(failuresBeforeCritical=5))
    world.servers["web-1"].stop()
    world.clock.now += 55
    world.settle()
    assert world.serving() == ["web-1", "web-2"]
    assert len(world.metric("LateRounds")) == 9


def test_the_sweep_makes_up_for_a_dead_stream(world):
    world.lose = lambda delivery: delivery.function == "stream"
    world.open_shop(2)
    assert world.serving() == []
    world.run(121)
    assert world.serving() == ["web-1", "web-2"]


def test_the_sweep_heals_outside_drift(site):
    site.aws.cloudmap.deregister_instance(ServiceId=site.id_of("Service"), InstanceId="web-1")
    site.aws.cloudmap.update_instance_custom_health_status(
        ServiceId=site.id_of("Service"), InstanceId="web-2", Status="UNHEALTHY"
    )
    target = {"Id": "127.0.0.1", "Port": site.servers["web-3"].port}
    site.aws.elbv2.deregister_targets(TargetGroupArn=site.id_of("TargetGroup"), Targets=[target])
    site.run(61)
    assert len(site.serving()) == 4


def test_a_sink_that_refuses_delays_no_other_and_catches_up(site):
    site.servers["web-1"].stop()
    with site.refusing(lambda call: call.operation == "DeregisterTargets"):
        site.run(11)
    assert site.view()["web-1"] == ("UNHEALTHY", "not registered", "healthy")
    synced = site.status("TargetGroup")["conditions"][1]
    assert synced["message"].startswith(
        "Could not take out web-1: ThrottlingException: by the test."
    )
    site.run(51)
    assert site.serving() == ["web-2", "web-3", "web-4"]


@pytest.mark.parametrize("partition", ["spec", "status", "selection", "sink"])
def test_a_failed_read_is_not_an_empty_list(site, partition):
    site.expect_errors = True
    site.calls.clear()
    with site.refusing(lambda call: call.partition == partition and not call.writes):
        site.run(61)
    assert any(record.exc_info for record in site.log.records)
    assert site.sink_writes() == []
