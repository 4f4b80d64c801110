"""`dev --fleet` as a newcomer runs it: in a process of its own, on the real clock."""

import socket
import threading
import time

import pytest

from tests.support.cloud import SETTINGS
from tests.support.dev import running_dev
from tests.support.documents import document, parsed
from tests.support.ports import free_port
from tests.support.rollout import (
    RECORD,
    SHOP,
    SINKS,
    Group,
    clients,
    discovery,
    shop_checks,
)
from tests.support.waiting import eventually

ARN = "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/theirs/0123456789abcdef"


@pytest.mark.e2e
def test_a_scale_out_a_scale_in_and_a_refresh_lose_no_request(tmp_path):
    port, stop = free_port(), threading.Event()
    documents = [discovery(port=port, **SETTINGS), shop_checks("5s"), *SINKS]
    with running_dev(tmp_path, documents, "--fleet", "2") as dev:
        group, callers = Group(dev.aws), clients(dev.aws, time.time, lambda each: (each, port))
        assert dev.run("wait", "-l", "app=shop", "--serving", "2").returncode == 0

        def send():
            while not stop.wait(0.4):
                for each in callers.values():
                    each.send()

        (sender := threading.Thread(target=send)).start()
        try:
            group.scale(3)
            assert dev.run("wait", "-l", "app=shop", "--serving", "3").returncode == 0
            group.scale(2)
            eventually(group.tally, ["InService"] * 2, 240)
            old = {*group.states()}
            group.call("start_instance_refresh")
            eventually(group.has_refreshed, True, 400)
            time.sleep(11)
            assert sender.is_alive()
        finally:
            stop.set()
            sender.join()
        assert old.isdisjoint(group.states())
    assert {kind: (each.sent > 100, each.lost) for kind, each in callers.items()} == dict.fromkeys(
        ("RecordSet", "Service", "TargetGroup"), (True, 0)
    )


def test_it_creates_whatever_the_manifests_name(world):
    gated = {"mode": "gate", "workloads": SHOP}
    tagged = {"tags": {"Role": "*"}, "vpcId": "vpc-0abc"}
    documents = [
        discovery(),
        document("Discovery", "tagged", ec2=tagged, ports={"http": 8080}),
        document("Discovery", "tasks", ecs={"cluster": "prod", "service": "orders"}),
        shop_checks(),
        RECORD | {"spec": RECORD["spec"] | {"adopt": True}},
        document("TargetGroup", "attached", arn=ARN, **gated),
        document("ELB", "attached", adopt=True, **gated),
        document("Service", "found", id="srv-0123456789abcdef", discover=True),
        document("Service", "new", namespaceId="ns-0123456789abcdef", workloads=SHOP),
    ]
    world.local.start_fleet(parsed(*documents), 2, is_hidden=True)
    world.apply(*documents)
    world.skip(minutes=1)
    for kind, name in ((each["kind"], each["metadata"]["name"]) for each in documents):
        status = world.status(kind, name)
        assert [each for each in status["conditions"] if each["status"] != "True"] == []
        if kind != "HealthChecks":
            traffic = [each["traffic"] for each in status.get("members", ())]
            assert status.get("workloads") == 2 or traffic == ["in", "in"], (kind, name)


@pytest.mark.integration
def test_a_port_in_use_is_a_clear_error(pulsemap, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with socket.create_server(("127.77.200.2", 0)) as taken:
        monkeypatch.setattr("pulsemap.local.fleet._NETWORKS", ["127.77.200.0/24"])
        port = taken.getsockname()[1]
        done = pulsemap("dev", "--port", "0", "--fleet", "1", discovery(port=port))
    assert (done.code, f"servers cannot listen on port {port}" in done.err) == (1, True)
