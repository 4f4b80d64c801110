"""Finds the workloads or nodes that an operator has chosen."""

from collections.abc import Iterable, Mapping

from pulsemap.model.fleet import Fleet
from pulsemap.model.kinds.node import Node
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.records.override import Choice
from pulsemap.model.resource import Ref
from pulsemap.store.table import Table


class Chooser:
    """Answers any number of choices from one reading of the nodes, and of each namespace."""

    def __init__(self, table: Table, choices: Iterable[Choice]) -> None:
        namespaces = {each.namespace for each in choices if each.labels or each.zone}
        self._owners: list[tuple[Ref, Mapping[str, str], str | None]] = []
        if namespaces:
            prefixes = ["Node/", *(f"Workload/{each}/" for each in sorted(namespaces) if each)]
            snapshot = table.specs.snapshot(
                lambda: [r for e in prefixes for r in table.specs.each(e)]
            )
            fleet = Fleet([each.resource for each in snapshot.in_force])
            owners: list[Node | Workload] = [*fleet.nodes.values(), *fleet.workloads]
            self._owners = [(each.ref, each.metadata.labels, each.spec.zone) for each in owners]

    def chosen(self, choice: Choice) -> list[Ref]:
        """Names alone are taken as they are. Labels and a zone narrow them, or choose among all."""
        if not (choice.labels or choice.zone):
            return choice.refs
        names, others = set(choice.names), choice.revised(names=())
        named = (each for each in self._owners if not names or each[0].name in names)
        return [ref for ref, labels, zone in named if others.covers(ref, labels, zone)]


def chosen(table: Table, choice: Choice) -> list[Ref]:
    return Chooser(table, [choice]).chosen(choice)
