"""What would pass one of a stack's limits is refused by name, and changes nothing."""

import copy

import pytest

from pulsemap.inventory import limits
from pulsemap.manifests.problems import BadManifests
from tests.simulation.fleet import checks, workload
from tests.support.documents import document, parsed


@pytest.fixture
def sizes():
    return {"large_above": 3, "page_size": 2}


@pytest.fixture
def shop(shop, monkeypatch):
    shop.open(5)
    shop.run(130)
    monkeypatch.setattr(
        limits, "MOST", limits.MOST | {"workloads": 7, "nodes": 1, "checks": 2, "sinks": 1}
    )
    monkeypatch.setattr(limits, "MOST_MEMBERS", 6)
    return shop


def others(number):
    return [workload(f"zoo-{n}", 100 + n, app="zoo") for n in range(number)]


def nodes(number):
    return [document("Node", f"host-{n}", address="10.0.0.1") for n in range(number)]


EXCESSES = [
    (others(3), "the stack would have 8 workloads, and the limit is 7"),
    (nodes(2), "the stack would have 2 nodes, and the limit is 1"),
    ([checks("a"), checks("b")], "the stack would have 3 checks, and the limit is 2"),
    ([workload(f"web-{n}", n, app="web") for n in (6, 7)], "7 members, and the limit is 6"),
    ([workload("zoo-1", 9, **{f"l{n}": "" for n in range(65)})], "The limit is 64 labels"),
    ([workload("zoo-1", 9, long="x" * 20_000)], "64 labels of 16,384 bytes"),
    ([checks("a", url="/" + "x" * 140_000)], "and the limit is 131,072"),
]


@pytest.mark.parametrize(("documents", "words"), EXCESSES)
def test_an_apply_or_a_deploy_past_a_limit(shop, monkeypatch, documents, words):
    before = copy.deepcopy((shop.items("spec"), shop.items("apply")))
    assert shop.apply(*documents) is None
    assert words in " ".join(map(str, shop.rig.errors[-1].problems))
    monkeypatch.setattr("tests.simulation.commands.parsed", lambda *_: parsed(*shop.rules()))
    assert shop.deploy(*shop.rules(), *documents) is False
    assert words in str(shop.rig.errors[-1])
    assert (shop.items("spec"), shop.items("apply")) == before


def test_what_a_rebuild_must_hold_has_a_limit(shop, monkeypatch):
    monkeypatch.setitem(limits.MOST, "kilobytes to index", 46)  # The stack has 38.
    assert shop.apply(workload("zoo-1", 9, long="x" * 2500)) is None
    assert "48 kilobytes to index, and the limit is 46" in str(shop.rig.errors[-1].problems[0])
    assert shop.apply(checks("more") | {"spec": checks()["spec"]}) is None  # It has five targets.
    assert "47 kilobytes to index" in str(shop.rig.errors[-1].problems[0])
    sizes = (2500, 100)
    assert [shop.register("zoo-1", 9, app="zoo", long="x" * size) for size in sizes] == [400, 201]


def test_too_many_sinks(shop):
    twin = document("TargetGroup", "twin", workloads={"prefixes": ["web"]})
    with pytest.raises(BadManifests, match="2 sinks, and the limit is 1"):
        parsed(shop.manifest(), twin)


def test_the_api_refuses_only_what_would_add_to_a_full_sink_or_stack(shop):
    def register(name, host, **labels):
        code = shop.register(name, host, **labels)
        shop.run(2)
        return code

    assert [register("web-6", 6), register("web-7", 7), register("web-6", 66)] == [201, 400, 200]
    assert [register("zoo-1", 8, app="zoo"), register("zoo-2", 9, app="zoo")] == [201, 400]
    assert register("zoo-1", 8, app="web") == 400
    shop.request("DELETE", "web-1")
    shop.run(2)
    assert register("web-7", 7) == 201


def test_a_stack_that_is_past_a_limit_already_can_be_changed_and_shrunk(shop, monkeypatch):
    monkeypatch.setitem(limits.MOST, "workloads", 2)
    assert shop.apply(checks(timeout="2s")).code == 0
    assert shop.deploy(*shop.rules()) is True
    assert shop.request("DELETE", "web-1") == 200
