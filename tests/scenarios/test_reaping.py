"""When a workload that stays critical is reaped, and when it is not."""

import pytest

from tests.simulation.fleet import checks
from tests.simulation.sinks import CloudMap
from tests.support.documents import document

pytestmark = pytest.mark.parametrize("kind", [CloudMap])

MORTAL = {
    "interval": "30s",
    "failuresBeforeCritical": 1,
    "successBeforePassing": 1,
    "deregisterCriticalAfter": "5m",
}


@pytest.fixture
def dying(shop):
    """web-1 has been critical for under 30 s."""
    shop.open(4, MORTAL)
    shop.rig.down = {1}
    shop.run(30)
    return shop


def reaped(shop):
    return [key.rpartition("/")[2] for key in shop.items("reaped")]


def test_a_new_registration_brings_it_back(dying):
    dying.run(360)
    assert reaped(dying) == ["web-1"]
    dying.rig.down = set()
    dying.register("web-1", 1)
    dying.run(3)
    assert 1 in dying.serving()
    dying.run(60)
    assert reaped(dying) == []


def test_a_recovery_starts_the_count_again(dying):
    dying.run(240)
    dying.rig.down = set()
    dying.run(30)
    dying.rig.down = {1}
    dying.run(300)
    assert reaped(dying) == []
    dying.run(90)
    assert reaped(dying) == ["web-1"]


def in_maintenance(shop):
    shop.apply(document("HealthStatus", "m", owner="web-1", type="ops", status="maintenance"))


def stale(shop):
    shop.rig.start_round = lambda body, zone: None


def only_observed(shop):
    shop.apply(shop.manifest(mode="observe"))


def holding_another(shop):
    shop.rig.down |= {2, 3}


def never_passed(shop):
    shop.apply(checks(url="/typo", **MORTAL | {"deregisterCriticalAfter": "1m"}))


def frozen(shop):
    shop.command("freeze", "web")


def pinned(shop):
    shop.command("pin", "web-1")


@pytest.mark.parametrize(
    "case", [in_maintenance, stale, only_observed, holding_another, never_passed, frozen, pinned]
)
def test_reaping_is_withheld(dying, case):
    case(dying)
    dying.run(420)
    assert dying.rig.context.table.statuses.get("default/web/ready/web-1").status.word == "critical"
    assert (reaped(dying), dying.rig.errors) == ([], [])


def test_nothing_is_reaped_that_no_sync_has_taken_out(shop):
    shop.open(2, MORTAL)
    shop.rig.halted, shop.rig.down = {"sync"}, {1, 2}
    shop.run(420)
    shop.rig.halted = set()
    shop.run(60)
    assert (reaped(shop), shop.serving()) == ([], {1, 2})


def test_the_time_starts_again_after_maintenance(dying):
    dying.command("maintenance", "web-1", lasting="999s")
    dying.run(999 + 240)
    assert reaped(dying) == []
    dying.run(125)
    assert reaped(dying) == ["web-1"]
