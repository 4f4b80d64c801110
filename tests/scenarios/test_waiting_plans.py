"""What plans cost a sweep."""

import pytest

from pulsemap.overrides import plans
from pulsemap.reports.overview import Overview


@pytest.fixture
def readings(shop, monkeypatch):
    """Ten plans are due, for one server each, and the floor has room for five."""
    shop.open(10)
    shop.rig.sweeps = False
    for host in range(1, 11):
        assert shop.command("maintenance", f"web-{host}", at="1m", lasting="8h").code == 0
    shop.run(61)
    about, seen = Overview.about, []
    monkeypatch.setattr(Overview, "about", lambda *a, **k: seen.append(a) or about(*a, **k))
    return seen


def test_plans_that_wait_share_one_reading(shop, readings):
    plans.start_due(shop.rig.context)
    assert (len(shop.items("override")), len(shop.items("plan"))) == (5, 5)
    assert len(readings) == 8, "one for each start, one for the first refusal, and two to share"
    readings.clear()
    plans.start_due(shop.rig.context)
    assert (len(readings), len(shop.items("plan"))) == (1, 5)


def test_starts_for_which_there_is_no_time_are_left_to_the_next_sweep(shop, readings, monkeypatch):
    monkeypatch.setattr(plans, "_TIME_FOR_STARTS", 0)
    for started in (1, 2):
        plans.start_due(shop.rig.context)
        assert len(shop.items("override")) == started
