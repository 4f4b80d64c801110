"""Finds the workloads and nodes that a name, an address or an instance id may stand for."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from ipaddress import ip_address

from pulsemap.model.resource import HOST_KINDS, Ref
from pulsemap.store.items import text_of
from pulsemap.store.partition import LAST
from pulsemap.store.table import Table


def named(table: Table, name: str, namespace: str | None) -> list[Ref]:
    """Returns the workloads and the node that may have this name or short name."""
    pairs = [(each, name) for each in ([namespace] if namespace else _namespaces(table))]
    first, _, rest = name.partition("/")
    return [
        *(Ref("Workload", *each) for each in ([(first, rest)] if rest else pairs)),
        Ref.node(name),
    ]


def mentioning(table: Table, text: str) -> list[Ref]:
    """Returns at least those at an address or an instance. It looks at each, but opens none."""
    hosts = {text, text.rpartition(":")[0].strip("[]")} - {""}
    for host in [*hosts]:
        with suppress(ValueError):
            hosts.add(ip_address(host).compressed)
    nodes = [*_containing(table, "Node/", [f'"{each}"' for each in hosts])]
    needles = [*(f'"{each}"' for each in hosts), *(f'"node":"{each.name}"' for each in nodes)]
    return [*nodes, *_containing(table, "Workload/", needles)]


def every_owner(table: Table) -> list[Ref]:
    """Returns every workload and node that is stored, to suggest one for a mistyped name."""
    kinds = ("Workload", *HOST_KINDS)
    return [
        Ref.parse(key).health_owner for kind in kinds for key in table.specs.list_keys(f"{kind}/")
    ]


def _namespaces(table: Table) -> Iterator[str]:
    after = ""
    while items := table.specs.first_items("Workload/", 1, after):
        yield (namespace := Ref.parse(items[0]["sk"]["S"]).namespace)
        after = f"Workload/{namespace}/{LAST}"


def _containing(table: Table, prefix: str, needles: Collection[str]) -> Iterator[Ref]:
    for item in table.specs.items(prefix):
        body = text_of(item).lower()
        if any(each.lower() in body for each in needles):
            yield Ref.parse(item["sk"]["S"])
