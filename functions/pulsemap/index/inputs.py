"""Reads the specs of some or all workloads and nodes, and whatever else their index depends on."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from pulsemap.context import Context
from pulsemap.index.build import Index, build_index
from pulsemap.index.merge import Scope
from pulsemap.inventory.rules import around
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.records.declared import Declared, Kept, Reaped
from pulsemap.model.resource import Ref
from pulsemap.store.partition import Conflict, Row
from pulsemap.store.specs import Snapshot, versions_of
from pulsemap.store.table import Table


@dataclass(frozen=True)
class Inputs:
    """The index of a scope, and what it was built from."""

    scope: Scope
    index: Index
    snapshot: Snapshot
    reaped: dict[str, Row[Reaped]]
    kept: dict[str, Row[Kept]]

    def outdated(self, table: Table, owners: Collection[str], rule: Ref | None) -> set[str]:
        """Returns the `owners` that have changed since. Raises Conflict if anything else has."""
        keys = {*owners, str(rule)} if rule else owners
        specs = table.specs.in_force(keys)
        pairs = ((key, specs.get(key), self.index.declared.get(key)) for key in keys)
        changed = {
            k for k, new, old in pairs if (new and new.as_indexed) != (old and old.as_indexed)
        }
        if changed.difference(owners) or table.applies.read().ended != self.snapshot.applies.ended:
            raise Conflict("the manifests changed while they were being indexed")
        reaped, kept = table.reaped.among(owners), table.kept.among(owners)
        changed |= {key for key in owners if reaped.get(key) != self.reaped.get(key)}
        return changed | {key for key in owners if kept.get(key) != self.kept.get(key)}


def index_with(
    table: Table, specs: Iterable[Declared], reaped: Iterable[Reaped], kept: Iterable[Kept] = ()
) -> Index:
    """Returns the index of specs read from a tolerant `table`, allowing for unreadable specs."""
    unreadable = {Ref.parse(key): str(error) for key, error in table.specs.unreadable.items()}
    prefixes = {"HealthChecks": "{}/{}/", "Plant": "{}/plant+{}/"}
    theirs = (prefixes[ref.kind].format(*ref[1:]) for ref in unreadable if ref.kind in prefixes)
    checks = [check for prefix in theirs for check in table.checks.values(prefix)]
    return build_index(specs, reaped, unreadable, checks, kept)


def read_all(table: Table) -> Inputs:
    snapshot = table.specs.snapshot(table.specs.everything)
    return _inputs(table, Scope(), snapshot, table.reaped.rows(), table.kept.rows())


def read_rules(table: Table) -> Inputs:
    """Reads every check and sink, and no workload or node."""
    return _inputs(table, Scope(frozenset()), table.specs.snapshot(table.specs.rules), {}, {})


def read_named(
    context: Context,
    table: Table,
    keys: Collection[str],
    earlier: Sequence[Declared] = (),
    also: Collection[str] = (),
    may_span_an_apply: bool = False,
) -> Inputs:
    """Reads these workloads or nodes, what selects them or their `earlier` versions, and `also`."""
    kept: dict[str, Row[Kept]] = {}

    def read() -> list[Row[Declared]]:
        owners = [*table.specs.among(keys).values()]
        versions = versions_of([*(row.value for row in owners), *earlier])
        workloads = [each.resource for each in versions if isinstance(each.resource, Workload)]
        hosts = {each.spec.node for each in workloads if each.spec.node}
        hosts |= {Ref.parse(key).name for key in keys if key.startswith("Node/")}
        kept.update(table.kept.among({*keys, *(str(Ref.node(name)) for name in hosts)}))
        keeping = {key for row in kept.values() for key in row.value.checks}
        rules = table.specs.among({*also, *keeping})
        return [*owners, *around(context, table, workloads, hosts), *rules.values()]

    snapshot = (
        Snapshot(read(), table.applies.read()) if may_span_an_apply else table.specs.snapshot(read)
    )
    return _inputs(table, Scope(frozenset(keys)), snapshot, table.reaped.among(keys), kept)


def workloads_on(table: Table, subjects: Iterable[str]) -> set[str]:
    """Returns the keys of the workloads that are on the nodes among `subjects`, and in a sink."""
    nodes = {each for each in subjects if each.startswith("Node/")}
    sinks = table.sinks_of(nodes)
    rows = filter(None, map(table.memberships.open, table.memberships.items_among(sinks)))
    members = (each for row in rows for each in row.value.workloads)
    return {str(each.workload.ref) for each in members if str(each.owners[-1]) in nodes}


def _inputs(
    table: Table,
    scope: Scope,
    snapshot: Snapshot,
    reaped: dict[str, Row[Reaped]],
    kept: dict[str, Row[Kept]],
) -> Inputs:
    marks = [row.value for row in reaped.values()], [row.value for row in kept.values()]
    index = index_with(table, snapshot.in_force, *marks)
    return Inputs(scope, index, snapshot, reaped, kept)
