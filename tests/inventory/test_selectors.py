import pytest

from pulsemap.index import build
from pulsemap.index.groups import grouped
from pulsemap.model.fleet import Fleet
from tests.support.documents import checks, document, parsed, workload

FLEET = {
    "web-1": {"app": "web", "tier": "a"},
    "web-2": {"app": "web", "tier": "b and c"},
    "db-1": {"app": "db"},
}
ELSEWHERE = {"name": "web-1", "namespace": "other", "labels": {"app": "web"}}


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({"names": ["db-1"], "prefixes": ["web-2"]}, ["web-2", "db-1"]),
        ({"prefixes": [""]}, ["web-1", "web-2", "db-1"]),
        ({"labels": {"app": "web"}}, ["web-1", "web-2"]),
        ({"names": ["db-1", "web-1"], "labels": {"app": "web"}}, ["web-1"]),
        ({"prefixes": [""], "filter": 'metadata.tier != "a"'}, ["web-2", "db-1"]),
        (
            {"prefixes": [""], "filter": 'metadata.app == web and metadata["tier"] == `a`'},
            ["web-1"],
        ),
        ({"prefixes": [""], "filter": 'metadata.tier == "b and c"'}, ["web-2"]),
    ],
)
def test_selection(selector, expected):
    fleet = Fleet(
        parsed(
            document(
                "HealthChecks", "c", workloads=selector, healthChecks=[{"name": "c", "ttl": 9}]
            ),
            *(document("Workload", name, labels, address="a") for name, labels in FLEET.items()),
            document("Workload", "x", address="a") | {"metadata": ELSEWHERE},
        )
    )
    assert [each.name for each in fleet.checked_by(fleet.checks[0])] == sorted(expected)


def index_of(*documents):
    return build.index_of(parsed(*documents))


def test_a_selector_stays_in_its_namespace():
    stranger = workload("web-2", 80)
    stranger["metadata"]["namespace"] = "other"
    (shard,) = index_of(checks(), workload("web-1", 80), stranger).checks
    assert [target.name for target in shard.targets] == ["web-1"]


def test_a_large_check_is_sharded_and_covers_each_workload_once():
    names = [f"web-{n}" for n in range(1001)]
    shards, _ = grouped(index_of(checks(), *(workload(name, 80) for name in names)).checks)
    assert [len(shard.targets) for shard in shards] == [333, 334, 334]
    assert [target.name for shard in shards for target in shard.targets] == sorted(names)
