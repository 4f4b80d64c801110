"""A manifest's name is not an identity."""

import json

import pytest

from pulsemap.manifests.problems import BadManifests
from tests.scenarios.test_floor import discovered, discovery, fleet, launch, sink_of
from tests.simulation.fleet import checks
from tests.simulation.sinks import ARN, CloudMap, RecordSet, TargetGroup, Updater
from tests.support.documents import document, parsed


@pytest.mark.parametrize("name", ["aweb", "zweb"])
@pytest.mark.parametrize("kind", [RecordSet, TargetGroup, Updater])
def test_renaming_a_sink_moves_no_traffic(shop, name):
    shop.deploy(checks(), sink := sink_of(shop), *fleet(range(1, 5)))
    shop.rig.down = {1}
    shop.run(130)
    began = shop.rig.time.now
    assert shop.deploy(checks(), sink | {"metadata": {"name": name}}, *fleet(range(1, 5)))
    shop.run(130)
    assert (shop.calls_since(began), shop.serving()) == ([], {2, 3, 4})
    assert [*shop.items("sink")] == [f"{shop.sink.kind}/default/{name}"]


@pytest.mark.parametrize("at_once", [True, False])
def test_renamed_checks_probe_the_members_that_a_deploy_has_withdrawn(shop, at_once):
    shop.deploy(checks(), sink_of(shop), *fleet([1, 2]))
    shop.run(130)
    shop.rig.unreachable = {3, 4}
    for name in ("shop" if at_once else "web", "shop"):
        shop.deploy(checks(name, {"app": "web"}), sink_of(shop), *fleet([3, 4]))
        shop.run(130)
    assert shop.serving() <= {1, 2}
    shop.rig.down = {1, 2}
    shop.run(200)
    assert shop.serving() == {3, 4}


@pytest.mark.parametrize("kind", [CloudMap])
def test_a_renamed_workload_does_not_count_twice_for_the_floor(shop):
    shop.deploy(*shop.rules(), *(old := fleet(range(1, 5))))
    shop.run(130)
    shop.rig.unreachable = {2, 3, 4}
    renamed = [e | {"metadata": e["metadata"] | {"name": "a" + e["metadata"]["name"]}} for e in old]
    shop.deploy(*shop.rules(), *renamed)
    shop.run(300)
    assert len(shop.serving()) == 2


@pytest.mark.parametrize("kind", [CloudMap])
def test_a_server_that_is_leaving_under_two_names_counts_once(shop):
    shop.deploy(*shop.rules(), *(old := fleet(range(1, 5))))
    shop.run(130)
    renamed = [e | {"metadata": e["metadata"] | {"name": e["metadata"]["name"] + "r"}} for e in old]
    shop.deploy(*shop.rules(), *renamed)
    shop.run(5)
    shop.rig.unreachable = {5, 6, 7, 8}
    shop.deploy(*shop.rules(), *fleet(range(5, 9)))
    shop.rig.unreachable |= {2, 3, 4}
    shop.run(400)
    assert len(shop.serving()) == 2


@pytest.mark.parametrize(("hidden", "serving"), [({1, 2, 3, 4, 5, 6}, 6), ({2, 3, 4, 5, 6}, 3)])
def test_a_renamed_discovery_trusts_no_bad_listing(shop, hidden, serving):
    discovered(shop, 6)
    shop.rig.compute.hidden = hidden
    shop.deploy(discovery("pool"), checks(), sink_of(shop))
    shop.run(600)
    assert len(shop.serving()) == serving


def test_a_server_that_any_discovery_finds_is_found(shop):
    discovered(shop, 6)
    describe = shop.rig.compute.describe_instances

    def by_role(**request):
        is_first = ["web"] in [each["Values"] for each in request["Filters"]]
        shop.rig.compute.hidden = {1, 2, 3, 4} if is_first else set()
        return describe(**request)

    shop.deploy(discovery(), discovery("other", "all"), checks(), sink_of(shop))
    shop.run(130)
    shop.rig.compute.describe_instances = by_role
    shop.run(600)
    assert len(shop.serving()) == 6


def test_a_deleted_discovery_does_not_wait_for_one_that_cannot_be_listed(shop):
    discovered(shop, 4)
    shop.rig.compute.fault = "fails"
    shop.deploy(discovery("other", "db", app="db"), checks(), sink_of(shop))
    shop.run(300)
    assert shop.serving() == set()
    assert not any(key.startswith("Workload/") for key in shop.items("spec"))


def test_applying_what_get_prints_leaves_workloads_to_their_discovery(shop):
    discovered(shop, 3)
    printed = json.loads(shop.command("get", "workloads", json=True).lines[0])
    assert shop.apply(*printed).text.count("unchanged") == 3
    shop.rig.stopped.add(1)
    shop.run(130)
    assert shop.serving() == {2, 3}
    shop.rig.observer.on_error = lambda _: None
    assert shop.apply(*printed) is None
    assert "Discovery web keeps this workload" in str(shop.rig.errors.pop())


def test_a_created_and_an_adopted_target_group_cannot_be_one():
    created = document("TargetGroup", "web", workloads={"prefixes": ["web"]})
    adopted = document("TargetGroup", "other", arn=ARN.format("web"), discover=True)
    with pytest.raises(BadManifests, match="names the same AWS resource"):
        parsed(created, adopted)


@pytest.mark.parametrize("kind", [RecordSet])
def test_the_ttl_of_a_created_record_set_is_restored(shop):
    discovered(shop, 2)
    shop.sink.ttl = 3600
    shop.run(70)
    assert shop.sink.ttl == 10


# With some seeds a sync runs when the new workloads are stored, and only some are indexed.
@pytest.mark.parametrize(
    ("moved", "seed"), [(["sink"], 0), *((["sink", "checks", "source"], n) for n in (0, 1, 7))]
)
@pytest.mark.parametrize("kind", [TargetGroup, CloudMap])
def test_moving_a_sink_to_another_namespace_moves_no_traffic(shop, moved):
    discovered(shop, 4)
    documents, began = (
        {"sink": sink_of(shop), "checks": checks(), "source": discovery()},
        shop.rig.time.now,
    )
    for each in moved:
        documents[each]["metadata"]["namespace"] = "prod"
    assert shop.deploy(*documents.values())
    shop.run(300)
    assert shop.fewest_serving_since(began) == len(shop.serving()) == 4


def test_a_discovery_takes_over_from_declared_workloads_without_a_call(shop):
    launch(shop, range(1, 11))
    shop.deploy(*shop.rules(), *fleet(range(1, 11)))
    shop.run(130)
    shop.rig.lags, began = True, shop.rig.time.now
    shop.deploy(*shop.rules(), discovery())
    shop.run(300)
    assert (shop.calls_since(began), len(shop.serving())) == ([], 10)
