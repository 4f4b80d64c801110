"""Finds the checks and sinks that select some workloads, without reading them all each time."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pulsemap.context import Context
from pulsemap.model.fleet import Fleet
from pulsemap.model.records.declared import Declared
from pulsemap.model.resource import Ref, Resource
from pulsemap.store.partition import Row
from pulsemap.store.specs import versions_of
from pulsemap.store.table import Table

_KEPT_FOR = 60  # Seconds. Only the repair of a damaged spec changes a rule without an apply.


class _Rules(NamedTuple):
    applies: int = -1  # How many had ended before these were read.
    read_at: float = -math.inf
    resources: Sequence[Resource] = ()
    unreadable: Collection[str] = ()


class _Cache:
    _rules = _Rules()

    def read(self, context: Context) -> _Rules:
        table, now, rules = context.table.tolerant(), context.clock(), self._rules
        applies = table.applies.read().ended
        if rules.applies != applies or not 0 <= now - rules.read_at < _KEPT_FOR:
            specs = versions_of(row.value for row in table.specs.rules())
            resources = [spec.resource for spec in specs]
            rules = self._rules = _Rules(applies, now, resources, table.specs.unreadable)
        return rules


def around(
    context: Context, table: Table, owners: Sequence[Resource], nodes: Collection[str]
) -> list[Row[Declared]]:
    """Reads these nodes from `table`, and all that may check or route to them or to `owners`."""
    rules = context.cache(_Cache).read(context)
    fleet = Fleet([*rules.resources, *owners])
    found: list[Resource] = [sink for sink in fleet.sinks if fleet.members_of(sink)]
    found += (checks for checks in fleet.checks if fleet.checked_by(checks))
    if nodes:
        found += (*fleet.plants, *(checks for checks in fleet.checks if checks.spec.nodes))
    keys = {*(str(rule.ref) for rule in found), *rules.unreadable}
    hosts = table.specs.among({str(Ref.node(name)) for name in nodes})
    return [*hosts.values(), *table.specs.among(keys).values()]
