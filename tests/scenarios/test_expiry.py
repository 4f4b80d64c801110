"""Registrations with `expiresAfter`."""

import pytest

from tests.simulation.fleet import checks, registration


def lease(shop, host, **body):
    body = registration(host, app="web") | {"expiresAfter": "2m"} | body
    return shop.request("PUT", f"web-{host}", body)


def names(shop):
    return {int(key[-1]) for key in shop.items("spec") if key.startswith("Workload/")}


def test_a_registration_expires_only_if_it_is_neither_repeated_nor_passing(shop):
    shop.open(0)
    assert lease(shop, 1, expiresAfter="10s") == 400
    assert [lease(shop, host) for host in range(1, 7)] == [201] * 6
    assert shop.register("web-4", 4) == 200  # Without expiresAfter, it no longer expires.
    shop.run(30)
    shop.command("maintenance", "web-5", force=True)
    shop.rig.down = {2, 3, 4, 5}
    for _ in range(5):
        assert [lease(shop, 3), lease(shop, 6)] == [200, 200]
        shop.run(60)
    assert names(shop) == {1, 3, 4, 5, 6}
    assert "not repeated within expiresAfter" in str(shop.history("web-2"))
    assert [each.what for each in shop.history("web-3")].count("configured") == 0


def test_a_registration_that_is_repeated_at_the_last_moment_stays(shop):
    shop.open(2)
    lease(shop, 1)
    shop.rig.down = {1}
    shop.once_before("delete_item", "spec", lambda: lease(shop, 1, expiresAfter="1h"))
    shop.run(400)
    assert names(shop) == {1, 2}


def test_repeating_a_registration_indexes_nothing(shop):
    shop.open(2)
    lease(shop, 1)
    shop.run(3)
    shop.rig.sweeps, read = False, []
    shop.rig.before_call = lambda _, part, key: read.append((shop.rig.time.current.name[:6], part))
    lease(shop, 1)
    shop.run(3)
    assert [each for each in read if each[0].startswith(("stream", "index"))] == []


def leased(shop, size):
    shop.open(0)
    for host in range(1, size + 1):
        lease(shop, host)
    shop.run(60)


def test_the_floor_does_not_keep_servers_that_stop_repeating_and_passing_together(shop):
    leased(shop, 6)
    shop.rig.down = {1, 2, 3, 4, 5}
    for _ in range(5):
        lease(shop, 6)  # It shows that the API and the check both work.
        shop.run(60)
    assert names(shop) == shop.serving() == {6}


def test_two_signals_confirm_nothing_unless_a_peer_has_both(shop):
    leased(shop, 6)
    shop.rig.unreachable = {1, 2, 3, 4, 5}
    shop.run(900)
    assert len(shop.serving()) == 3


def test_a_ttl_check_does_not_confirm_an_expiry(shop):
    ttl = checks(http=None, ttl="1m")
    del ttl["spec"]["healthChecks"][0]["http"]
    shop.deploy(ttl, shop.manifest())
    for hosts in [range(1, 7)] * 3 + [[6]] * 12:  # Then five lose their way to the API.
        for host in hosts:
            lease(shop, host)
            shop.request("PUT", f"web-{host}/statuses/ready", {"status": "passing"})
        shop.run(45)
    assert len(shop.serving()) == 3


def test_a_server_that_drained_and_ended_expires_after_an_hour(shop):
    leased(shop, 2)
    shop.request("PUT", "web-1/statuses/drain", {"status": "maintenance"})
    shop.rig.down = {1}
    shop.run(3500)
    assert names(shop) == {1, 2}
    shop.run(300)
    assert names(shop) == {2}


def test_a_blind_prober_deletes_none_that_had_stopped_repeating_long_before(shop):
    leased(shop, 4)
    shop.run(300)
    shop.rig.unreachable = {1, 2, 3, 4}
    shop.run(300)
    assert names(shop) == shop.serving() == {1, 2, 3, 4}
    shop.rig.unreachable = {4}
    shop.run(300)
    assert names(shop) == {1, 2, 3}


@pytest.mark.parametrize("returns", [True, False])
def test_a_server_has_time_to_start_after_its_maintenance(shop, returns):
    leased(shop, 3)
    shop.command("maintenance", "web-1", lasting="5m")
    shop.request("PUT", "web-2/statuses/patch", {"status": "maintenance"})
    shop.rig.down = {1}
    shop.run(600)
    assert names(shop) == {1, 2, 3}
    shop.rig.down = set() if returns else {1}
    shop.request("DELETE", "web-2/statuses/patch")
    shop.run(900)
    assert names(shop) == ({1, 2, 3} if returns else {2, 3})


def test_a_registration_during_which_it_expires_is_made_again(shop):
    leased(shop, 3)
    shop.rig.sweeps, shop.rig.down = False, {1}
    shop.run(300)

    def expire_meanwhile():  # The request has read the spec, and has yet to set its deadline.
        shop.rig.time.join(shop.rig.invoke("sweep", {}))

    shop.once_before("query", "pushed", expire_meanwhile)
    assert (lease(shop, 1), names(shop)) == (201, {1, 2, 3})
