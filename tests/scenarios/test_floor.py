"""However members leave, the floor holds."""

import pytest

from tests.simulation.fleet import checks, workload
from tests.simulation.sinks import CloudMap, RecordSet, TargetGroup
from tests.support.documents import document


def discovery(name="web", role="web", **labels):
    found = document("Discovery", name, ec2={"tags": {"Role": role}}, ports={"http": 80})
    found["spec"]["labels"] = labels or {"app": "web"}
    return found


def sink_of(shop, **spec):
    workloads = {"labels": {"app": "web"}}
    return shop.sink.manifest(
        shop.sink.kind != "RecordSet", mode="manage", workloads=workloads, **spec
    )


def launch(shop, hosts):
    shop.rig.compute.launched |= dict.fromkeys(hosts, shop.rig.time.now)


def discovered(shop, size):
    launch(shop, range(1, size + 1))
    shop.deploy(discovery(), checks(), sink_of(shop))
    shop.run(130)
    assert len(shop.serving()) == size


def fleet(hosts, colour="blue"):
    return [workload(f"web-{host}", host, app="web", colour=colour) for host in hosts]


@pytest.mark.parametrize("kind", [TargetGroup, CloudMap, RecordSet])
def test_a_refresh_whose_servers_never_pass_leaves_them_in_traffic(shop):
    discovered(shop, 4)
    shop.rig.unreachable = {5, 6, 7, 8}
    for old in range(1, 5):
        launch(shop, [old + 4])
        shop.run(70)
        shop.rig.stopped.add(old)
        shop.run(70)
    assert shop.serving() == {5, 6, 7, 8}


def test_a_sink_that_has_never_served_waits_for_its_first_pass(shop):
    shop.rig.down = {1, 2}
    shop.open(2)
    shop.run(300)
    assert shop.serving() == set()


@pytest.mark.parametrize(("green", "floor"), [(10, 5), (4, 2)])
def test_from_blue_to_green_the_floor_is_a_share_of_green(shop, green, floor):
    shop.deploy(checks(), shop.manifest({"colour": "blue"}))
    shop.apply(*fleet(range(1, 11)))
    shop.run(130)
    shop.rig.unreachable = set(range(12, 21))
    shop.apply(*fleet(range(11, 11 + green), "green"), shop.manifest({"colour": "green"}))
    shop.run(300)
    assert (len(shop.serving()), 11 in shop.serving()) == (floor, True)


def test_a_held_member_that_dies_gives_way(shop):
    shop.deploy(checks(), shop.manifest({"colour": "blue"}))
    shop.apply(*fleet(range(1, 5)))
    shop.run(130)
    shop.rig.down = {6, 7, 8}
    shop.apply(*fleet(range(5, 9), "green"), shop.manifest({"colour": "green"}))
    shop.run(130)
    (held,) = shop.serving() - {5}
    shop.rig.down.add(held)
    shop.run(130)
    assert len(shop.serving() - shop.rig.down) == len(shop.serving()) == 2


def test_a_deploy_that_replaces_all_workloads_leaves_no_gap(shop):
    shop.deploy(*shop.rules(), *fleet(range(1, 5)))
    shop.run(130)
    shop.sink.warm_up, began = 30, shop.rig.time.now
    shop.deploy(*shop.rules(), *fleet(range(5, 9)))
    shop.run(200)
    assert (shop.fewest_serving_since(began), shop.serving()) == (4, {5, 6, 7, 8})
    assert sum(key.startswith("Workload/") for key in shop.items("spec")) == 4
    assert not shop.items("kept")


def test_withdrawn_members_do_not_fail_for_want_of_their_nodes(shop):
    def on_nodes(hosts):
        for host, each in zip(hosts, fleet(hosts), strict=True):
            yield document("Node", f"node-{host}", address=f"10.0.1.{host}")
            yield each | {"spec": each["spec"] | {"node": f"node-{host}"}}

    shop.deploy(checks(), sink_of(shop), *on_nodes([1, 2, 3, 4]))
    shop.run(130)
    shop.rig.down = {5, 6, 7, 8}
    shop.deploy(checks(), sink_of(shop), *on_nodes([5, 6, 7, 8]))
    shop.run(300)
    assert shop.serving() == {1, 2, 3, 4}


def test_an_empty_listing_does_not_confirm_failing_checks(shop):
    discovered(shop, 6)
    shop.rig.compute.fault, shop.rig.unreachable = "finds nothing", set(range(1, 7))
    shop.run(600)
    assert len(shop.serving()) == 6


@pytest.mark.parametrize("delay", [0, 600])
@pytest.mark.parametrize(("first", "serving"), [(7, 3), (2, 1), (1, 3)])
def test_a_failure_confirms_an_absence_only_while_a_peer_passes(shop, delay, first, serving):
    discovered(shop, 6)
    shop.rig.compute.hidden = {2, 3, 4, 5, 6}
    shop.run(delay)
    shop.rig.unreachable = set(range(first, 7))
    shop.run(600)
    assert len(shop.serving()) == serving


def test_a_short_fault_does_not_become_a_long_overload(shop):
    shop.open(10)
    shop.sink.warm_up, overloaded = 90, []
    for second in range(0, 1200, 5):
        shop.rig.down = {1, 2, 3, 4} if second < 120 else set()
        if len(serving := shop.serving()) < 7:
            shop.rig.down |= serving
            overloaded.append(second)
        shop.run(5)
    assert overloaded[-1] < 400


@pytest.mark.parametrize("kind", [CloudMap, RecordSet])
@pytest.mark.parametrize("threshold", [1, 2])
def test_two_halves_that_swap_in_one_round_do_not_take_turns_for_ever(shop, threshold):
    thresholds = {"failuresBeforeCritical": threshold, "successBeforePassing": threshold}
    shop.deploy(checks(**thresholds), sink_of(shop), *fleet(range(1, 7)))
    shop.run(130)
    shop.rig.down, has_halved = {1, 2, 3}, False
    for _ in range(300):
        shop.run(1)
        is_overloaded = len(serving := shop.serving()) < 4
        if has_halved := has_halved or is_overloaded:
            shop.rig.down = serving if is_overloaded else set()
    assert (has_halved, len(shop.serving())) == (True, 6)


def test_a_full_target_group_takes_back_as_many_as_fit(shop):
    shop.open(4)
    shop.sink.quota = 4
    for host in (5, 6):
        shop.register(f"web-{host}", host)
    for down in ({1}, {2}, set()):
        shop.rig.down = down
        shop.run(130)
    assert len(shop.serving()) == 4
    assert "quota" in shop.command("status").text


def test_a_server_that_drained_and_ended_does_not_block_its_address(shop):
    shop.open(3)
    shop.request("PUT", "web-1/statuses/drain", {"status": "maintenance"})
    shop.run(70)
    shop.register("web-4", 1)
    shop.run(70)
    assert shop.serving() == {1, 2, 3}
    shop.rig.unreachable = {1, 2, 3}  # Its probes fail too now, which must not give it a say.
    shop.run(130)
    assert shop.serving() == {1, 2, 3}


def test_a_registration_cannot_take_out_the_endpoint_of_another_that_passes(shop):
    shop.open(3)
    shop.register("intruder", 1)
    shop.request("PUT", "intruder/statuses/drain", {"status": "maintenance"})
    shop.run(130)
    assert shop.serving() == {1, 2, 3}


def test_a_server_that_drains_after_its_successor_came_leaves_it_the_address(shop):
    shop.open(2)
    shop.register("new-1", 1)
    shop.run(30)
    shop.request("PUT", "web-1/statuses/drain", {"status": "maintenance"})
    shop.run(70)
    assert shop.serving() == {1, 2}


def test_a_rolling_restart_while_the_probes_fail_empties_nothing(shop):
    shop.open(4)
    shop.rig.unreachable, began = {1, 2, 3, 4}, shop.rig.time.now
    for host in range(1, 5):
        for status in ("maintenance", "passing"):
            shop.request("PUT", f"web-{host}/statuses/drain", {"status": status})
            shop.run(20)
    assert (shop.fewest_serving_since(began), shop.serving()) == (3, {1, 2, 3, 4})


@pytest.mark.parametrize("kind", [TargetGroup, CloudMap])
def test_former_addresses_do_not_keep_a_sink_from_failing_open(shop):
    shop.open(2)
    shop.rig.unreachable = {11, 12}
    for host in (1, 2):
        shop.register(f"web-{host}", host + 10)
    shop.run(130)
    assert shop.serving() >= {11, 12}


def test_a_mistyped_check_keeps_no_newcomer_out_and_puts_nobody_back(shop):
    shop.open(3)
    shop.rig.down = {1}
    shop.run(70)
    shop.apply(checks(url="/typo"))
    shop.register("web-4", 4)
    shop.run(130)
    assert shop.serving() == {2, 3, 4}


def test_deleting_a_held_workload_acts_at_once(shop):
    shop.deploy(checks(), shop.manifest({"colour": "blue"}))
    shop.apply(*fleet([1]))
    shop.run(70)
    shop.rig.unreachable, shop.rig.sweeps = {2}, False
    shop.apply(*fleet([2], "green"), shop.manifest({"colour": "green"}))
    shop.run(70)
    assert shop.serving() == {1}
    shop.command("delete", "workload", "web-1")
    shop.run(3)
    assert shop.serving() == {2}
