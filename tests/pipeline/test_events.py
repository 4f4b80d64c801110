"""Every file in events/ runs through its handler."""

import json
from pathlib import Path

import pytest

from pulsemap.handlers import deploy
from pulsemap.local.pump import Delivery
from tests.support.documents import checks, document
from tests.support.servers import reply

EVENTS = Path(__file__).parents[2] / "events"
NO_FAILURES = {"batchItemFailures": []}
ANSWERS = {
    "dispatch": {"queued": 1},
    "probe-round": NO_FAILURES,
    "sync": NO_FAILURES,
    "updater": NO_FAILURES,
    "discover": {"prompted": ["Discovery/default/web"]},
    "sweep": {"checks": 1, "staleChecks": 0, "sinks": 3, "rebuilt": True},
    "stream": {"nudged": ["ELB/default/web", "Service/default/web", "TargetGroup/default/web"]},
    "index": {"rebuilt": False, "workloads": 1},
}


def event(name):
    return json.loads((EVENTS / f"{name}.json").read_text())


def test_no_event_is_left_out():
    others = {"probe", "deploy", "api", "page", "env"}
    assert {file.stem for file in EVENTS.iterdir()} == {*ANSWERS, *others}


@pytest.mark.parametrize("name", ANSWERS)
def test_event(world, name):
    world.clock.now = 1798200000 - 10
    world.open_shop(2, checks(interval="10s"))
    world.apply(document("Discovery", "web", ec2={"tags": {"Role": "web"}}))
    world.clock.now += 10
    world.calls.clear()
    assert world.deliver(Delivery(name.partition("-")[0], event(name))) == ANSWERS[name]
    assert len(world.calls) >= 2


def test_the_inline_probe_needs_no_table(world, servers):
    request = event("probe")
    for target, port in zip(
        request["targets"], (servers.http(reply()), servers.closed_port()), strict=True
    ):
        target["ports"]["http"] = port
    verdicts = world.deliver(Delivery("probe", request))["verdicts"]
    assert [each["reason"] for each in verdicts] == ["ok", "refused"]
    assert (world.calls, world.metrics) == ([], [])


def test_the_deploy_event_changes_nothing(world):
    with world.acting_as("deploy"):
        answer = deploy.handle(event("deploy"), world.local.runtime, lambda: 900)
    assert (answer["Status"], answer["PhysicalResourceId"]) == ("SUCCESS", "srv-example")
    assert world.calls == []


def test_the_api_event_reads_a_workload(site):
    answer = site.deliver(Delivery("api", event("api")))
    assert json.loads(answer["body"])["status"]["health"] == "HEALTH_PASSING"


def test_the_page_event_renders_the_widget(site):
    assert "All 4 workloads are healthy" in site.deliver(Delivery("page", event("page")))
