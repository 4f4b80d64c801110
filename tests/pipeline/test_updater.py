"""LoadBalancer, against a real HTTP server."""

import json
import threading

import pytest

from tests.support.documents import checks, document, parsed, sinks, workload
from tests.support.servers import reply
from tests.support.waiting import eventually
from tests.support.world import SERVING


class Receiver:
    def __init__(self, servers):
        self.answer, self._requests = lambda: reply(200), servers.requests
        self.url = f"http://127.0.0.1:{servers.http(lambda request: self.answer())}/api/v1/lb?k=v"

    def manifest(self, **spec):
        return document("LoadBalancer", "edge", httpUpdater={"url": self.url}, port=8100, **spec)

    @property
    def received(self):
        split = (request.split(b"\r\n\r\n") for request in self._requests)
        return [(head.split(b" HTTP")[0].decode(), json.loads(body)) for head, body in split]

    @property
    def ports(self):
        return sorted(each["port"] for each in self.received[-1][1]["upstreamServers"])


@pytest.fixture
def receiver(servers):
    return Receiver(servers)


def phase(world):
    status = world.status("LoadBalancer", "edge")
    return status["phase"], status["targetCount"]


def test_the_wire_protocol(world, receiver):
    world.apply(receiver.manifest(protocol="udp", targets=[{"host": "10.0.0.1", "port": 30001}]))
    assert phase(world) == ("READY", 1)
    world.delete("LoadBalancer", "edge")
    body = {
        "backendName": "default_edge",
        "lbPort": 8100,
        "lbProtocol": "UDP",
        "upstreamServers": [{"host": "10.0.0.1", "port": 30001}],
        "proxyTimeoutSeconds": 0,
        "proxyConnectTimeoutSeconds": 0,
    }
    assert receiver.received == [
        ("POST /api/v1/lb?k=v", body),
        ("DELETE /api/v1/lb?k=v", {"backendName": "default_edge"}),
    ]
    assert [*world.table.all_declared()] == []


def test_static_and_selected_targets_are_checked(world, receiver):
    static, selected = world.start("static"), world.start("web-1")
    balancer = receiver.manifest(
        targets=[{"host": "127.0.0.1", "port": static}],
        workloads={"names": ["web-1"]},
        targetPort="http",
    )
    world.apply(checks(select=""), workload("web-1", selected), balancer)
    assert receiver.ports == sorted([static, selected])
    world.servers["static"].stop()
    world.run(11)
    assert (receiver.ports, phase(world)) == ([selected], ("READY", 1))

    world.apply(receiver.manifest(workloads={"names": ["web-1"]}))
    world.skip(minutes=2)
    assert [each.resource.name for each in world.table.specs.values("Workload/")] == ["web-1"]


def test_printed_manifests_load_as_the_same_resources(receiver):
    resources = parsed(receiver.manifest(targets=[{"host": "fd12::1", "port": 80}]))
    assert [each.name for each in resources] == ["edge", "edge-fd12::1-80"]
    assert parsed(*(each.document() for each in resources)) == resources


def test_each_sweep_repairs_a_receiver_that_lost_its_state(world, receiver):
    world.apply(receiver.manifest(targets=[{"host": "10.0.0.1", "port": 80}]))
    world.run(125)
    assert receiver.received == [receiver.received[0]] * 3


def test_an_empty_list_is_never_sent(world, receiver):
    world.apply(receiver.manifest(workloads={"prefixes": [""]}))
    assert (receiver.received, phase(world)) == ([], ("PENDING", 0))
    world.apply(workload("web-1", 80))
    world.delete("Workload", "web-1")
    assert len(receiver.received) == 1
    assert (
        "never sent an empty list"
        in world.status("LoadBalancer", "edge")["conditions"][1]["message"]
    )


def test_an_updater_that_answers_500_is_not_ready_until_it_recovers(world, receiver):
    receiver.answer = lambda: reply(500, b'{"err": "nginx is down"}')
    world.apply(receiver.manifest(targets=[{"host": "10.0.0.1", "port": 80}]))
    assert phase(world) == ("PENDING", 0)
    assert "nginx is down" in world.status("LoadBalancer", "edge")["conditions"][0]["message"]
    receiver.answer = lambda: reply(204)
    world.run(61)
    assert phase(world) == ("READY", 1)


def behind(servers, receiver, status):
    """The receiver's manifest, with the URL of a server that redirects to it."""
    port = servers.http(reply(status, b"", f"Location: {receiver.url}"))
    receiver.url = f"http://127.0.0.1:{port}/old"
    return receiver.manifest(targets=[{"host": "10.0.0.1", "port": 80}])


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_that_keeps_the_body_is_followed(world, receiver, servers, status):
    world.apply(behind(servers, receiver, status))
    assert (phase(world), receiver.ports) == (("READY", 1), [80])
    world.delete("LoadBalancer", "edge")
    assert [line for line, _ in receiver.received] == [
        f"{method} {path}" for method in ("POST", "DELETE") for path in ("/old", "/api/v1/lb?k=v")
    ]


@pytest.mark.parametrize("status", [300, 301, 302, 303, 304])
def test_no_other_3xx_is_a_delivery(world, receiver, servers, status):
    world.apply(behind(servers, receiver, status))
    assert phase(world) == ("PENDING", 0)
    assert {line for line, _ in receiver.received} == {"POST /old"}
    message = world.status("LoadBalancer", "edge")["conditions"][0]["message"]
    assert f"{status} Whatever, expected 200-299" in message
    assert ("Give httpUpdater.url the final URL" in message) == (status in (301, 302, 303))


def test_an_updater_that_hangs_delays_no_other_sink(world, receiver, servers):
    """The others are synced while its request is still open."""
    asked, released = threading.Event(), threading.Event()
    receiver.answer = lambda: (asked.set(), released.wait(30), b"")[-1]
    world.start("web-1")
    other = Receiver(servers)
    second = other.manifest(workloads={"prefixes": [""]})
    second["metadata"]["name"] = "other"
    with world.local.running():
        world.local.apply(parsed(receiver.manifest(targets=[{"host": "10.0.0.1", "port": 80}])))
        assert asked.wait(30)
        world.ids = world.local.apply(
            parsed(workload("web-1", world.servers["web-1"].port), *sinks(), second)
        )

        def others():
            return world.view()["web-1"], world.status("LoadBalancer", "other")["phase"]

        eventually(others, (SERVING, "READY"), 30)
        assert phase(world) == ("PENDING", 0)
        released.set()


def test_an_idle_updater_is_invoked_twice_a_day_and_does_nothing(world):
    world.clock.now += 12 * 3600 - world.clock.now % (12 * 3600) - 120
    world.skip(minutes=4)
    assert sum(each.function == "updater" for each in world.delivered) == 1
    assert [each for each in world.calls if each.function == "updater"] == []
