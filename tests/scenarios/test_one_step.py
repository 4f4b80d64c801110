"""A change of manifests is one step."""

import json
from functools import partial

import pytest

from tests.simulation.fleet import checks, workload
from tests.simulation.scheduler import Died
from tests.simulation.sinks import CloudMap, TargetGroup

WELL = set(range(1, 10))


def manifests(shop, app, check="web"):
    fleet = [workload(f"web-{host}", host, app=app) for host in range(1, 11)]
    return [checks(check, {"app": app}), *fleet, shop.manifest({"app": app})]


@pytest.fixture
def shop(shop):
    """Nine of ten serve."""
    shop.deploy(*manifests(shop, "web"))
    shop.run(5)
    shop.rig.down = {10}
    shop.run(60)
    assert shop.serving() == WELL
    return shop


def cut_off_relabelling(shop, at="web-5"):
    def die():
        raise Died

    shop.once_before("put_item", "spec", die, at)
    assert shop.apply(*manifests(shop, "shop")) is None


@pytest.mark.parametrize("kind", [TargetGroup, CloudMap])
@pytest.mark.parametrize("how", ["apply", "deploy"])
def test_renaming_a_label_moves_no_traffic_while_the_stream_keeps_up(shop, how):
    began = shop.rig.time.now
    shop.rig.before_call = lambda *call: call[:2] == ("put_item", "spec") and shop.run(20)
    assert getattr(shop, how)(*manifests(shop, "shop", "web" if how == "apply" else "renamed"))
    shop.run(130)
    assert (shop.fewest_serving_since(began), shop.serving()) == (9, WELL)
    assert not {10, "web-10"} & {key for key, _ in shop.calls_since(began)}


@pytest.mark.parametrize(("kind", "fewest"), [(TargetGroup, 9), (CloudMap, 4)])
def test_a_deploy_that_renames_the_workloads_keeps_their_servers_in(shop, fewest):
    """Cloud Map knows a member by its name, so there the old ones are held down to the floor."""
    shop.rig.lags, began = True, shop.rig.time.now
    for name in ("a", "b", "c", "d"):
        renamed = [workload(f"{name}-{host}", host, app="web") for host in range(1, 11)]
        assert shop.deploy(checks(), *renamed, shop.manifest())
        shop.run(130)
    assert shop.fewest_serving_since(began) >= fewest
    assert shop.serving() == WELL


def test_after_an_apply_is_cut_off_failures_and_deletions_still_act(shop):
    cut_off_relabelling(shop)
    shop.rig.down.add(1)
    shop.command("delete", "workload", "web-2")
    shop.command("maintenance", "web-3")
    shop.run(130)
    assert shop.serving() == WELL - {1, 2, 3}
    assert "was abandoned" in shop.command("status").text


@pytest.mark.parametrize("app", ["shop", "web"])
def test_repeating_or_reverting_an_abandoned_apply_ends_it(shop, app):
    began = shop.rig.time.now
    cut_off_relabelling(shop)
    assert shop.apply(*manifests(shop, app)).code == 0
    shop.run(70)
    assert "An apply by" not in shop.command("status").text
    assert f'"app": "{app}"' in shop.command("get", "workload", "web-1", json=True).text
    assert shop.calls_since(began) == []


def test_an_unrelated_apply_does_not_put_half_of_another_in_force(shop):
    began = shop.rig.time.now
    cut_off_relabelling(shop)
    shop.apply(checks("other"), workload("other-1", 99, app="other"))
    shop.run(70)
    assert shop.calls_since(began) == []
    assert "was abandoned" in shop.command("status").text


def test_an_apply_that_another_has_written_over_does_not_end(shop):
    began, tuned = shop.rig.time.now, checks(timeout="2s")
    shop.once_before("put_item", "spec", lambda: shop.apply(tuned), "web-5")
    assert shop.apply(*manifests(shop, "shop")) is None
    assert "another apply has changed" in str(shop.rig.errors[0])
    shop.run(70)
    assert shop.calls_since(began) == []


def test_a_deploy_that_ends_while_the_sweep_is_reading_is_seen_whole(shop):
    began, sink = shop.rig.time.now, shop.manifest()
    fleet = [workload(f"web-{host}", host, app="web", tier="new") for host in range(1, 11)]
    # The sweep has read the sinks and the workloads, and is about to read the checks.
    deploy = partial(shop.deploy, checks("renamed", {"tier": "new"}), *fleet, sink)
    shop.once_before("query", "spec", deploy, "HealthChecks/")
    shop.rig.sweeps = shop.rig.streams = False
    shop.rig.invoke("sweep", {})
    shop.run(30)
    assert shop.calls_since(began) == []


def test_a_dry_run_shows_the_moves_that_the_apply_makes(shop):
    assert "No traffic would move" in shop.apply(*manifests(shop, "shop"), dry_run=True).text
    green = [workload(f"green-{host}", host, app="green") for host in (11, 12)]
    change = [checks("green"), *green, shop.manifest({"app": "green"})]
    foreseen = json.loads(shop.apply(*change, dry_run=True, json=True).text)["traffic"]
    shop.apply(*change)
    shop.run(70)
    events = shop.rig.context.table.history.read(shop.rig.clock() - 72)
    made = {(e.what, e.subject.rpartition("/")[2]) for e in events if e.type == "call"}
    assert {(each["action"], each["workload"]) for each in foreseen} == made - {
        ("take out", "web-10")
    }
    assert shop.serving() == {11, 12}


def test_what_an_apply_replaces_leaves_the_table_and_fails_no_other_writer(shop):
    secret = checks()
    secret["spec"]["healthChecks"][0]["http"]["header"] = {"Authorization": "hunter2"}
    shop.apply(secret)
    shop.run(3)
    shop.rig.sweeps = False
    shop.apply(checks())
    shop.run(3)
    assert "hunter2" in str(shop.rig.table.parts)

    def sweep():
        shop.rig.time.join(shop.rig.invoke("sweep", {}))
        assert "hunter2" not in str(shop.rig.table.parts)

    shop.once_before("put_item", "spec", sweep)
    assert shop.apply(checks(timeout="2s")).code == 0
