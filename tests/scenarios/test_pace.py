"""A large outage in Cloud Map, which takes one call for each instance."""

import itertools
from dataclasses import replace

import pytest

from pulsemap import wiring
from tests.simulation import aws
from tests.simulation.sinks import CloudMap

pytestmark = pytest.mark.parametrize("kind", [CloudMap])


def fail_twelve(shop, before_each_update):
    shop.open(24, {"failuresBeforeCritical": 1})
    shop.rig.sweeps = False
    shop.run(60)
    update = "update_instance_custom_health_status"
    shop.rig.before_call = lambda call, *_: call == update and before_each_update()
    shop.rig.down |= set(range(1, 13))


def test_what_a_sync_has_no_time_for_does_not_wait_for_the_sweep(shop):
    fail_twelve(shop, lambda: shop.rig.time.sleep(10))
    shop.run(10 + 12 * 10 + 5)
    assert len(shop.serving()) == 12


def test_a_function_that_lacks_a_queue_fails_loudly(shop, monkeypatch):
    without = replace(wiring.FUNCTIONS["sync"], sends=(wiring.Queue.WAVES,))
    monkeypatch.setitem(wiring.FUNCTIONS, "sync", without)
    fail_twelve(shop, lambda: shop.rig.time.sleep(10))
    shop.run(70)
    assert "PULSEMAP_SYNC_QUEUE is not set" in str(shop.rig.errors[0])
    assert shop.metric("Failures") == [1]


def test_a_throttled_call_between_others_stops_nothing(shop):
    calls = itertools.count()

    def throttle_every_third():
        if next(calls) % 3 == 2:
            raise aws.error("ThrottlingException")

    fail_twelve(shop, throttle_every_third)
    began = shop.rig.time.now
    shop.run(50)
    times = [at for at, *_ in shop.sink.calls if at > began]
    assert len(times) == 12
    assert times[7] - times[0] < 0.03  # The first sync made eight of the twelve calls.
