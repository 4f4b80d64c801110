"""What reaping asks of each kind of sink. tests/scenarios has when it happens."""

import pytest

from pulsemap.lifecycle.reap import revive
from pulsemap.model.resource import Ref
from tests.support.documents import checks, sinks, workload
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
