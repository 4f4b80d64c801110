import pytest

from pulsemap.lifecycle.reap import revive
from pulsemap.model.records.override import Override
from pulsemap.model.resource import Ref
from pulsemap.overrides.changes import start_all
from tests.support.documents import checks, document, sinks, workload
from tests.support.world import GONE, OUT, SERVING

MORTAL = checks(
    interval="30s", failuresBeforeCritical=1, successBeforePassing=1, deregisterCriticalAfter="5m"
)


@pytest.fixture
def dying(world):
    """web-1 has been critical for under 30 s."""
    world.open_shop(4, MORTAL)
    world.servers["web-1"].stop()
    world.skip(minutes=0.5)
    return world


def reaped(world):
    return [mark.workload.rpartition("/")[2] for mark in world.table.reaped.values()]


def test_reaped_at_its_time_and_back_after_a_revive(dying):
    dying.skip(minutes=4.5)
    assert (reaped(dying), dying.view()["web-1"]) == ([], OUT)
    dying.skip(minutes=1)
    assert (reaped(dying), dying.view()["web-1"]) == (["web-1"], GONE)
    status = dying.status("Workload", "web-1")
    assert status["checks"][0]["output"].startswith("critical for 5m on ready: GET ")

    dying.servers["web-1"].start()
    dying.skip(minutes=2)
    assert (dying.metric("Probes")[-1], dying.view()["web-1"]) == (3, GONE)
    assert revive(dying.context, Ref("Workload", "default", "web-1"), "the test")
    dying.settle()
    assert dying.view()["web-1"] == SERVING


def test_a_new_registration_brings_it_back(dying):
    dying.skip(minutes=6)
    dying.servers["web-1"].start()
    dying.apply(workload("web-1", dying.servers["web-1"].port))
    assert dying.view()["web-1"] == SERVING
    dying.skip(minutes=1)
    assert reaped(dying) == []


def test_a_recovery_starts_the_count_again(dying):
    dying.skip(minutes=4)
    dying.servers["web-1"].start()
    dying.skip(minutes=0.5)
    dying.servers["web-1"].stop()
    dying.skip(minutes=5)
    assert reaped(dying) == []
    dying.skip(minutes=1.5)
    assert reaped(dying) == ["web-1"]


def in_maintenance(world):
    world.apply(document("HealthStatus", "m", owner="web-1", type="ops", status="maintenance"))


def stale(world):
    world.lose = lambda delivery: delivery.function == "probe"


def only_observed(world):
    world.apply(sinks()[0], sinks(mode="observe")[-1])


def holding_another(world):
    world.servers["web-2"].stop()
    world.servers["web-3"].stop()


def overruled(type_, subject):
    def case(world):
        now = world.clock.now
        start_all(
            world.context,
            [Override(subject=subject, type=type_, by="", since=now, until=now + 999)],
        )

    return case


frozen, pinned = overruled("freeze", "ELB/default/web"), overruled("pin", "Workload/default/web-1")


def never_passed(world):
    world.apply(
        checks(
            interval="30s",
            http={"url": "/", "expect": {"status": [418]}},
            deregisterCriticalAfter="1m",
        )
    )


@pytest.mark.parametrize(
    "case", [in_maintenance, stale, only_observed, holding_another, never_passed, frozen, pinned]
)
def test_reaping_is_withheld(dying, case):
    case(dying)
    dying.skip(minutes=7)
    assert dying.status("Workload", "web-1")["checks"][0]["status"] == "HEALTH_CRITICAL"
    assert reaped(dying) == []


def test_nothing_is_reaped_that_no_sync_has_taken_out(world):
    world.open_shop(2, MORTAL)
    world.lose = lambda delivery: delivery.function == "sync"
    for server in world.servers.values():
        server.stop()
    world.skip(minutes=7)
    world.lose = lambda delivery: False
    world.skip(minutes=1)
    assert (reaped(world), world.serving()) == ([], ["web-1", "web-2"])


def test_the_time_starts_again_after_maintenance(dying):
    overruled("maintenance", "Workload/default/web-1")(dying)
    dying.clock.now += 999
    dying.skip(minutes=4)
    assert reaped(dying) == []
    dying.skip(minutes=2)
    assert reaped(dying) == ["web-1"]


def test_a_gated_sink_keeps_the_registration_and_gets_it_back(dying):
    dying.apply(*sinks(mode="gate"))
    dying.skip(minutes=8)
    assert (reaped(dying), dying.view()["web-1"]) == (["web-1"], OUT)
    dying.servers["web-1"].start()
    revive(dying.context, Ref("Workload", "default", "web-1"), "the test")
    dying.settle()
    assert dying.view()["web-1"] == SERVING


def test_a_registration_that_someone_else_made_is_never_deleted(dying):
    theirs = {"ServiceId": dying.id_of("Service"), "InstanceId": "web-5"}
    dying.aws.cloudmap.register_instance(**theirs, Attributes={"AWS_INSTANCE_IPV4": "127.0.0.1"})
    port = dying.start("web-5")
    dying.servers["web-5"].stop()
    dying.apply(workload("web-5", port))
    dying.skip(minutes=8)
    assert reaped(dying) == ["web-1", "web-5"]
    assert dying.view()["web-5"] == OUT
