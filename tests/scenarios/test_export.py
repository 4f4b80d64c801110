"""`export`, `diff` and `apply` agree, on seeded random stacks and changes."""

import json
from random import Random

import pytest
import yaml

from tests.simulation.fleet import workload
from tests.simulation.shop import open_shop
from tests.simulation.sinks import KINDS
from tests.support.documents import document

KEY = "hunter2"
TEXTS = ["true", "1.10", "null", "", "a: b", "é\u200b", "010", "# c", "~", "2030-01-01"]


def random_folder(random, sink):
    """Each document is there or not, and has fields at, and off, their defaults."""

    def some(**fields):
        return {k: random.choice(v) for k, v in fields.items() if random.random() < 0.5}

    http = some(header=[{"X-Key": KEY, "Host": "a"}, {"X-Key": {"secretRef": {"name": "a"}}}])
    http["url"] = random.choice(["/", f"/healthz?token={KEY}"])
    tuning = some(interval=["10s", "30s", "1500ms"], failuresBeforeCritical=[1, 3], advisory=[True])
    checks = [
        {"name": "ready", "http": http, **tuning, **some(flapDamping=[{}, {"base": 5}])},
        {"name": "port", "tcp": {}},
        {"name": "alive", "ttl": "1h", **some(interval=["5s", "30s"])},
    ]
    web = {"workloads": {"labels": {"app": "web"}}}
    targets = [{"host": "10.9.0.1", "port": port} for port in random.sample(range(80, 84), 2)]
    updater = {"httpUpdater": {"url": f"http://other.test/?key={KEY}"}, "port": 80}
    find = {"ec2": {"tags": {"Role": "web"}}, "ports": {"http": 80}}
    documents = [
        *(workload(f"web-{n}", n, app="web", note=random.choice(TEXTS)) for n in (1, 2, 3)),
        document("HealthChecks", "web", healthChecks=random.sample(checks, 2), **web),
        sink.manifest(
            called=random.choice(["web", "shop"]), **web, **some(mode=["manage", "observe"])
        ),
        document("LoadBalancer", "edge", targets=targets, **updater),
        document("HealthStatus", "ops", owner="web-1", type="ops", status="warning"),
        document("App", random.choice(["a", "b"]), discovery=find, healthChecks=checks[1:2]),
        document("Node", "host", address="10.9.0.2", **some(zone=TEXTS)),
    ]
    return [each for each in documents[:-1] if random.random() < 0.75] + documents[-1:]


def steps(listed):
    fields = "kind", "namespace", "name", "result"
    return sorted(tuple(map(e.get, fields)) for e in listed if e["result"] != "unchanged")


def stored(shop):
    """What manifests have declared. A Discovery or a sweep may write the rest at any time."""
    table = shop.rig.context.table
    declared = table.specs.snapshot(table.all_declared).in_force
    return [each for each in declared if not (each.member or each.withdrawn)]


def printed(result):
    return json.loads(next(line for line in result.lines if line.startswith(("[", "{"))))


@pytest.mark.parametrize("seed", range(20))
def test_diff_names_what_apply_does_and_an_export_changes_nothing(seed):
    random = Random(seed)
    with open_shop(kind=KINDS[seed % len(KINDS)]) as shop:
        shop.rig.compute.launched |= {11: 0, 12: 0}
        shop.deploy(document("Node", "deployed", address="10.9.0.3"))
        shop.register("registered", 20, app="other")
        for _ in range(4):
            folder = random_folder(random, shop.sink)
            options = {"set_name": "git", "prune": True, "json": True}
            before, diff = stored(shop), shop.diff(*folder, **options)
            assert stored(shop) == before
            done = steps(printed(shop.apply(*folder, **options)))
            assert (steps(printed(diff)["resources"]), diff.code) == (done, int(bool(done)))
            assert shop.diff(*folder, **options).code == 0
            shop.run(random.choice([5, 70]))

            for chosen in {}, {"set_name": "git"}:
                text = shop.command("export", **chosen).lines[-1]
                assert KEY not in text + diff.text
                assert "registered" not in text
                assert "pulsemap/discovery" not in text
                before = stored(shop)
                applied = shop.apply(
                    *yaml.safe_load_all(text), json=True, prune=bool(chosen), **chosen
                )
                assert steps(printed(applied)) == []
                assert stored(shop) == before
