"""This release takes over from each earlier one, in the middle of an incident.

Each format-N-incident.json.xz was recorded by running that release on its own embedded AWS. It has
the table, the schedules, the queued rounds and a gated target group's targets. The workload web-N
is on host N of the simulation. These tests look only at what a user can see, so they hold however
the present release stores it.
"""

import base64
import json
import lzma
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.shop import open_shop
from tests.simulation.sinks import RecordSet, host_of

HERE = Path(__file__).parent
HOSTS = range(1, 521)  # More than one round probes, and more than one page holds.
TAKEN_OUT, PINNED, IN_MAINTENANCE = {7, 500, 501, 515}, 510, 100
SERVING = {*HOSTS} - TAKEN_OUT - {IN_MAINTENANCE}


def name_of(host):
    return f"web-{host:03}"


HEALTH = {
    **{name_of(host): "HEALTH_PASSING" for host in HOSTS},
    **{name_of(host): "HEALTH_CRITICAL" for host in {*TAKEN_OUT, PINNED}},
    name_of(IN_MAINTENANCE): "HEALTH_MAINTENANCE",
}
# Format 2 also has two checks that share their rounds, and a registration that pushed a status.
OTHERS = {1: {}, 2: {"api-1": "HEALTH_PASSING", "api-2": "HEALTH_WARNING"}}


def restore(rig, left):
    for item in left["items"]:
        if "B" in item.get("body", ()):
            item["body"] = {"B": base64.b64decode(item["body"]["B"])}
        rig.table.parts.setdefault(item["pk"]["S"], {})[item["sk"]["S"]] = item
    rig.schedules.inputs |= left["schedules"]


@pytest.fixture(params=OTHERS)
def format_(request):
    return request.param


@pytest.fixture
def shop(format_):
    """All is as the earlier release left it, and no function of this release has run yet."""
    left = json.loads(lzma.decompress((HERE / f"format-{format_}-incident.json.xz").read_bytes()))
    with open_shop() as shop:
        rig = shop.rig
        assert rig.time.now == left["now"]
        restore(rig, left)
        for each in left["rounds"]:
            rig.time.after(each["due"] - left["now"], lambda e=each: rig.start_round(e["body"]))
        for host in map(host_of, left["targets"]):
            shop.sink.register_by_others(name_of(host), host)
        rig.down = {*TAKEN_OUT, PINNED}
        assert shop.serving() == SERVING
        yield shop


def answer(shop, *command, **options):
    result = shop.command(*command, json=True, **options)
    assert result.code == 0, result.text
    return json.loads(result.lines[-1])


def statuses(shop):
    return {each["metadata"]["name"]: each["status"] for each in answer(shop, "get", "workloads")}


def calls(shop):
    return sorted(shop.calls_since(0))


@pytest.mark.integration
def test_an_upgrade_moves_no_traffic_and_later_ends_the_incident(shop, format_):
    probes = Counter()
    shop.rig.observer.on_probe = lambda name, host, passed: probes.update([host])
    before, history = statuses(shop), answer(shop, "history")
    assert {name: each["health"] for name, each in before.items()} == HEALTH | OTHERS[format_]

    # The rounds that the earlier release queued last for 90 s. Each status has the time since which
    # it holds, and each transition goes into the history, so a loss between two looks would show.
    for seconds in (2, 3, 85, 120):
        shop.run(seconds)
        assert statuses(shop) == before
    assert answer(shop, "history") == history
    assert calls(shop) == []
    assert [host for host in HOSTS if probes[host] < 6] == []

    shop.rig.down = {PINNED}
    shop.run(65)
    assert calls(shop) == [(host, True) for host in sorted(TAKEN_OUT)]

    shop.command("maintenance", name_of(IN_MAINTENANCE), end=True)
    shop.command("pin", name_of(PINNED), end=True)
    shop.run(5)
    assert shop.serving() == {*HOSTS} - {PINNED}
    assert shop.rig.errors == []


@pytest.mark.parametrize("rebuilder", ["index", "sweep"])
@pytest.mark.integration
def test_verdicts_that_change_during_the_upgrade_are_acted_on(shop, rebuilder):
    """The new `index` function begins with the stream's last day, which may have no record."""
    shop.rig.sweeps, shop.rig.down = rebuilder == "sweep", {PINNED, 1, 520}
    if rebuilder == "index":
        keys = {"pk": {"S": "apply"}, "sk": {"S": "all"}}
        shop.rig.invoke("index", {"Records": [{"dynamodb": {"Keys": keys}}]})
    shop.run(45)
    assert shop.serving() == {*HOSTS} - {IN_MAINTENANCE, 1, 520}

    shop.rig.sweeps = True
    shop.run(70)
    assert calls(shop) == [(1, False), *((host, True) for host in sorted(TAKEN_OUT)), (520, False)]
    assert shop.rig.errors == []


def test_an_upgrade_keeps_the_floor():
    """Hosts 1 to 8 are the dead of two rollouts, still declared. Of 9 to 12, the last is out."""
    left = json.loads((HERE / "format-2.json").read_text())
    with open_shop() as shop:
        shop.rig.clock_error = left["now"] - shop.rig.time.now
        restore(shop.rig, left)
        for host in (9, 10, 11):
            shop.sink.register_by_others("", host)
        shop.rig.down = {*range(1, 9), 12}
        shop.run(300)
        assert (shop.sink.calls, shop.rig.errors) == ([], [])
        (sink,) = json.loads(shop.command("status", json=True).lines[0])["sinks"]
        assert (sink["status"]["size"], sink["status"]["floor"]) == (5, 2)  # Five served at once.
        shop.rig.down.remove(12)
        shop.run(70)
        assert shop.serving() == {9, 10, 11, 12}


def test_two_primaries_and_a_mistaken_assertion_are_reported_and_left_as_they_are():
    """The last release left db-1 and db-2 in a record set that requires `role: primary`.

    It ran on the simulation's AWS. Its other check expects `healthy != false`.
    """
    left = json.loads(lzma.decompress((HERE / "format-2-primaries.json.xz").read_bytes()))
    with open_shop(kind=RecordSet) as shop:
        restore(shop.rig, left)
        shop.rig.replicas = {3}
        shop.sink.become({1, 2})
        shop.sink.calls.clear()
        shop.run(200)
        assert (shop.sink.calls, shop.conditions()) == ([], {"TwoPrimaries"})
        status = shop.command("status").text
        assert ("`exclusive: false`" in status, "in backticks" in status) == (True, True)

        shop.rig.replicas = {1, 3}
        shop.run(30)
        assert (shop.serving(), shop.conditions()) == ({2}, set())
        shop.rig.replicas = set()
        shop.run(100)
        assert shop.serving() == {2}
