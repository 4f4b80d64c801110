import pytest

DAMPED = {"interval": "1s", "flapDamping": {}}


def flap(shop, host, seconds, down=10):
    for _ in range(seconds // 20):
        shop.rig.down.add(host)
        shop.run(down)
        shop.rig.down.discard(host)
        shop.run(20 - down)


@pytest.mark.integration
@pytest.mark.parametrize("zones", [(), ("a", "b", "c")])
@pytest.mark.parametrize(("check", "removals"), [(DAMPED, 2), ({"interval": "1s"}, 30)])
def test_a_server_that_fails_every_20_seconds_for_ten_minutes(shop, zones, check, removals):
    shop.open(4, check)
    began = shop.rig.time.now
    flap(shop, 1, 600)
    assert [adds for _, adds in shop.calls_since(began)].count(False) == removals
    shop.run(55)
    assert shop.serving() == {1, 2, 3, 4}


@pytest.mark.parametrize("zones", [("a", "b", "c")])
def test_a_failure_that_only_one_turn_sees_starts_the_wait_again(shop, zones):
    shop.open(4, {"failuresBeforeCritical": 1, "flapDamping": {}})
    slot = shop.rig.context.table.heartbeats.values()[0].slot
    shop.run((slot - shop.rig.time.now - 3) % 10)
    began = shop.rig.time.now
    for _ in range(15):
        flap(shop, 1, 20, down=8)
        shop.run(20)
    assert [adds for _, adds in shop.calls_since(began)].count(False) == 2


def test_a_damped_member_goes_back_before_a_dead_one_is_held(shop):
    shop.open(4, DAMPED | {"flapDamping": {"base": "2m"}})
    flap(shop, 1, 40)
    shop.rig.down.add(2)
    shop.run(10)
    assert shop.serving() == {3, 4}
    shop.rig.down.add(3)
    shop.run(75)
    assert shop.serving() == {1, 4}


def test_a_sink_does_not_fail_open_while_a_damped_member_passes(shop):
    shop.open(3, DAMPED | {"flapDamping": {"base": "2m"}})
    flap(shop, 1, 40)
    shop.rig.down |= {2, 3}
    shop.run(90)  # The last one has a moment to pass, and leaves at the next sweep.
    assert shop.serving() == {1}
    began = shop.rig.time.now
    flap(shop, 1, 20, down=1)
    assert shop.calls_since(began) == []


def test_a_damped_member_is_not_reaped(shop):
    shop.open(4, DAMPED | {"flapDamping": {"base": "2m"}, "deregisterCriticalAfter": "1m"})
    flap(shop, 1, 40)
    shop.run(220)
    assert (shop.serving(), shop.items("reaped")) == ({2, 3, 4}, {})
    shop.run(20)
    assert shop.serving() == {1, 2, 3, 4}
