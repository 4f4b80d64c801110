"""The memory of a rebuild, in the two fleets that come nearest to the limit on the index's size.

Each fleet is applied, and then applied again with every workload relabelled, so that the table also
holds the replaced specs. Only `index` and `sweep` run, each as a process of its own.
"""

import secrets

from benchmarks.apart import ApartRig
from benchmarks.fleet import manifest

FLEETS = {  # Workloads, labels for each, characters in a label, checks for each, and nodes.
    "110,000 workloads with 10 labels and 3 checks, on 110,000 nodes": (110_000, 10, 20, 3, True),
    "30,000 workloads with 16 KB of labels": (30_000, 64, 240, 1, False),
}
_APPLY = {"pk": {"S": "apply"}, "sk": {"S": "all"}}


def documents(half, size, labels, length, checks, has_nodes):
    yield manifest("CloudMapNamespace", "all", {"type": "HTTP"})
    entries = [{"name": f"check{n}", "http": {"url": "/"}} for n in range(checks)]
    for app in (f"app{number:04}" for number in range(half, size // 100, 2)):
        chosen = {"workloads": {"labels": {"app": app}}}
        yield manifest("HealthChecks", app, chosen | {"healthChecks": entries})
        yield manifest("Service", app, chosen | {"namespaceRef": {"name": "all"}})
        for name in (f"{app}-{number:02}" for number in range(100)):
            random = {f"label{n}": secrets.token_hex(length // 2) for n in range(labels - 1)}
            spec = {"address": "127.0.0.1", "ports": {"http": 80}}
            if has_nodes:
                spec["node"] = name
                yield manifest("Node", name, {"address": "127.0.0.1"})
            yield manifest("Workload", name, spec, labels={"app": app, **random})


def main():
    for title, shape in FLEETS.items():
        with ApartRig() as rig:
            rig.apart, rig.settle = lambda function, event: True, lambda: None
            for _ in range(2):
                for half in (0, 1):  # One command takes 120,000 documents.
                    rig.apply([*documents(half, *shape)])
                rig.invoke("index", {"Records": [{"dynamodb": {"Keys": _APPLY}}]})
                while rig.cloud.table.stream_records("index"):
                    pass  # They would all find the index up to date.
            rig.cloud.now += 3600
            rig.invoke("sweep", {})
            print(f"{title}: {rig.runtime.context.table.read_summary().kilobytes:,} KB to index")
            for function in ("index", "sweep"):
                print(f"  {function}: {rig.describe(function)}")
            rig.print_errors()
