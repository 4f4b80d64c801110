"""Nodes, pushes, ttl checks, staleness and prober errors, through the whole pipeline."""

import pytest

from pulsemap.inventory.push import push
from pulsemap.local.web import WebServer
from pulsemap.model.kinds.status import HealthStatusSpec
from pulsemap.model.resource import Ref
from tests.support.documents import checks, document, workload
from tests.support.ports import free_port

ALL = ["web-1", "web-2", "web-3", "web-4"]
TTL = document(
    "HealthChecks",
    "beat",
    workloads={"prefixes": ["web-"]},
    healthChecks=[{"name": "alive", "ttl": "20s"}],
)


def report(world, name, type_, status):
    owner = Ref.node(name) if name.startswith("host") else Ref("Workload", "default", name)
    push(world.context, owner, HealthStatusSpec(owner=name, type=type_, status=status), "the test")
    world.settle()


def health(world, name, kind="Workload"):
    return world.status(kind, name)["health"].removeprefix("HEALTH_").lower()


@pytest.fixture
def hosted(site, servers):
    """web-1 and web-2 run on host-a."""
    site.host = WebServer(port=free_port())
    servers.callback(site.host.stop)
    check = {
        "name": "ssh",
        "tcp": {"address": f":{site.host.port}"},
        "interval": 5,
        "failuresBeforeCritical": 1,
    }
    site.apply(
        document("Node", "host-a", address="127.0.0.1"),
        document("HealthChecks", "hosts", nodes={"prefixes": ["host-"]}, healthChecks=[check]),
        *(workload(name, site.servers[name].port, node="host-a") for name in ALL[:2]),
    )
    return site


def test_a_nodes_health_reaches_its_workloads(hosted):
    hosted.host.stop()
    hosted.run(6)
    assert hosted.serving() == ALL[2:]
    assert (health(hosted, "host-a", "Node"), health(hosted, "web-1")) == ("critical", "critical")
    assert hosted.status("Service")["members"][0]["why"].startswith("node ssh: TCP 127.0.0.1:")
    assert hosted.status("NodeHealthStatus", "host-a.hosts.ssh")["reason"] == "refused"
    hosted.host.start()
    hosted.run(10)
    assert hosted.serving() == ALL


def test_a_node_in_maintenance_takes_its_workloads_along(hosted):
    hosted.apply(
        document("NodeHealthStatus", "m", owner="host-a", type="ops", status="HEALTH_MAINTENANCE")
    )
    assert hosted.serving() == ALL[2:]
    report(hosted, "host-a", "ops", "passing")
    assert hosted.serving() == ALL


def test_a_missing_node_is_critical(hosted):
    hosted.delete("Node", "host-a")
    assert hosted.serving() == ALL[2:]


def test_a_workload_takes_its_nodes_instance(site):
    node = document("Node", "host-b", address="127.0.0.1", instanceId=f"i-{5:017x}")
    site.apply(node, workload("web-5", site.start("web-5"), node="host-b", instanceId=None))
    assert "web-5" in site.serving()


def test_a_pushed_status_of_any_type_counts_until_the_next(site):
    report(site, "web-1", "kubernetes-readiness", "critical")
    site.run(61)
    assert site.serving() == ALL[1:]
    report(site, "web-1", "kubernetes-readiness", "warning")
    assert (site.serving(), health(site, "web-1")) == (ALL, "warning")


def test_maintenance_is_not_bound_by_the_floor(site):
    for name in ALL[:3]:
        report(site, name, "ops", "maintenance")
    assert site.serving() == ["web-4"]


def test_a_ttl_runs_out_within_seconds_of_its_time(site):
    site.apply(TTL)
    assert (health(site, "web-1"), site.serving()) == ("any", ALL)
    for name in ALL:
        report(site, name, "alive", "passing")
    site.run(15)
    site.calls.clear()
    for name in ALL[1:]:
        report(site, name, "alive", "passing")
    assert not any(call.function == "sync" for call in site.calls), "a repeated push syncs nothing"
    site.run(5)
    assert site.serving() == ALL
    site.run(5)
    assert site.serving() == ALL[1:]
    assert site.status("HealthStatus", "web-1.beat.alive")["reason"] == "expired"

    report(site, "web-1", "alive", "passing")
    site.run(5)
    assert site.serving() == ALL
    report(site, "web-2", "alive", "critical")
    assert "web-2" not in site.serving(), "a pushed failure does not wait for a round"


def test_a_ttl_that_is_never_pushed_expires_too(site):
    site.apply(TTL)
    site.run(10)
    for name in ALL[1:]:
        report(site, name, "alive", "passing")
    site.run(15)
    assert site.serving() == ALL[1:]


def test_a_push_that_came_too_late_for_its_owner_is_deleted(site):
    report(site, "web-9", "ops", "critical")
    report(site, "web-1", "ops", "passing")
    site.clock.now += 901
    site.settle()
    assert [each.resource.name for each in site.table.pushed.values()] == ["web-1.ops"]


def test_a_stale_check_is_shown_and_alarmed_and_removes_nothing(site):
    site.servers["web-1"].stop()
    with site.refusing(
        lambda call: call.service != "dynamodb" and call.function == "sync" and call.writes
    ):
        site.run(11)
        site.lose = lambda delivery: delivery.function == "probe"
        site.run(140)
    site.run(61)
    assert site.serving() == ALL
    assert site.status("Workload", "web-1")["checks"][0]["stale"]
    assert site.status("HealthChecks")["conditions"][0]["reason"] == "Stale"
    assert site.metric("StaleChecks")[-1] == 1
    assert site.metric("ProbeSilence")[-1] >= 150


def test_an_edited_definition_is_pending_and_moves_nothing(site):
    site.servers["web-1"].stop()
    site.run(11)
    site.lose = lambda delivery: delivery.function == "probe"
    site.apply(checks(http={"url": "/other"}))
    assert [health(site, name) for name in ALL] == ["any"] * 4
    assert site.serving() == ALL[1:]
