"""Finds the workloads or nodes that an operator has chosen."""

from collections.abc import Sequence

from pulsemap.model.fleet import Fleet
from pulsemap.model.kinds.node import Node
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.records.override import Choice
from pulsemap.model.resource import Ref
from pulsemap.store.table import Table


def chosen(table: Table, choices: Sequence[Choice]) -> list[list[Ref]]:
    """Returns the subjects of each choice. It reads the nodes and each namespace at most once."""
    owners: list[Node | Workload] = []
    if namespaces := {choice.namespace for choice in choices if choice.labels or choice.zone}:
        prefixes = ["Node/", *(f"Workload/{each}/" for each in sorted(namespaces) if each)]
        snapshot = table.specs.snapshot(lambda: [r for p in prefixes for r in table.specs.each(p)])
        fleet = Fleet([each.resource for each in snapshot.in_force])
        owners = [*fleet.nodes.values(), *fleet.workloads]
    traits = [(owner.ref, owner.metadata.labels, owner.spec.zone) for owner in owners]

    def matching(choice: Choice) -> list[Ref]:
        names, rest = set(choice.names), choice.revised(names=())
        named = (each for each in traits if not names or each[0].name in names)
        return [ref for ref, labels, zone in named if rest.covers(ref, labels, zone)]

    # Names alone are taken as they are. Labels and a zone narrow them, or choose among all.
    return [matching(each) if each.labels or each.zone else each.refs for each in choices]
