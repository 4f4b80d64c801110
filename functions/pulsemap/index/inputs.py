"""Reads the specs of some workloads and nodes, and whatever else their index depends on."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from pulsemap.index.build import Index, build_index
from pulsemap.index.merge import Scope
from pulsemap.model.base import digest
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.records.declared import Declared, Kept, Reaped
from pulsemap.model.resource import Ref
from pulsemap.store.partition import Conflict, Row
from pulsemap.store.table import Snapshot, Table

SHARE = 5000  # The most workloads and nodes that are indexed at a time.


@dataclass(frozen=True)
class Inputs:
    """The index of a scope, and what it was built from."""

    scope: Scope
    index: Index
    snapshot: Snapshot
    reaped: dict[str, Reaped]
    kept: dict[str, Row[Kept]]

    @property
    def stamp(self) -> str:
        """A digest of all that can change a workload's index while its own spec stays."""
        specs = self.index.declared.items()
        rules = sorted((key, each.version) for key, each in specs if not _is_owner(key))
        unreadable = sorted(key for key in map(str, self.index.unreadable) if not _is_owner(key))
        return digest(self.snapshot.applies.ended, rules, unreadable)

    def outdated(self, table: Table, owners: Collection[str], rules: Collection[str]) -> set[str]:
        """Returns the `owners` that have changed since. Raises Conflict if anything else has."""
        keys = {*owners, *rules}
        specs, marks = table.in_force(keys), table.reaped.among(owners)
        pairs = ((key, specs.get(key), self.index.declared.get(key)) for key in keys)
        changed = {
            k for k, new, old in pairs if (new and new.as_indexed) != (old and old.as_indexed)
        }
        if changed.difference(owners) or table.read_applies().ended != self.snapshot.applies.ended:
            raise Conflict("the manifests changed while they were being indexed")
        reaped = {key: row.value for key, row in marks.items()}
        kept = table.kept.among(owners)
        changed |= {key for key in owners if reaped.get(key) != self.reaped.get(key)}
        return changed | {key for key in owners if kept.get(key) != self.kept.get(key)}

    def with_marks(self, table: Table, marks: Iterable[Row[Kept]]) -> "Inputs":
        kept = self.kept | {row.value.key: row for row in marks}
        return _inputs(table, self.scope, self.snapshot, self.reaped, kept)


def index_with(
    table: Table, specs: Iterable[Declared], reaped: Iterable[Reaped], kept: Iterable[Kept] = ()
) -> Index:
    """Returns the index of specs read from a tolerant `table`, allowing for unreadable specs."""
    unreadable = {Ref.parse(key): str(error) for key, error in table.specs.unreadable.items()}
    prefixes = {"HealthChecks": "{}/{}/", "Plant": "{}/plant+{}/"}
    theirs = (prefixes[ref.kind].format(*ref[1:]) for ref in unreadable if ref.kind in prefixes)
    shards = [shard for prefix in theirs for shard in table.shards.values(prefix)]
    return build_index(specs, reaped, unreadable, shards, kept)


def read_share(table: Table, after: str) -> Inputs:
    """Reads the next SHARE of the nodes and workloads, and every check and sink."""
    until = ""

    def read() -> list[Row[Declared]]:
        nonlocal until
        items = table.specs.items_after(after, SHARE + 1, "Node/")
        if len(items) <= SHARE:
            items += table.specs.items_after(after, SHARE + 1 - len(items), "Workload/")
        until = items[SHARE - 1]["sk"]["S"] if len(items) > SHARE else ""
        owners = [*filter(None, map(table.specs.open, items[:SHARE]))]
        nodes = {str(Ref.node(name)) for name in _nodes_of(row.value for row in owners)}
        elsewhere = {key for key in nodes if key not in Scope(after=after, until=until)}
        return [*owners, *table.specs.among(elsewhere).values(), *table.rules()]

    snapshot = table.snapshot(read)
    ends = after or "Node/", until or "X"
    reaped, kept = _values(table.reaped.between(*ends)), table.kept.between(*ends)
    if after:  # The workloads' nodes may be in an earlier share.
        kept |= table.kept.rows("Node/")
    return _inputs(table, Scope(after=after, until=until), snapshot, reaped, kept)


def read_named(
    table: Table,
    keys: Collection[str],
    earlier: Sequence[Declared] = (),
    also: Collection[str] = (),
) -> Inputs:
    """Reads these workloads or nodes, what selects them or their `earlier` versions, and `also`."""
    kept: dict[str, Row[Kept]] = {}

    def read() -> list[Row[Declared]]:
        owners = [*table.specs.among(keys).values()]
        specs = with_staged([*(row.value for row in owners), *earlier])
        metadata = [each.resource.metadata for each in specs]
        hosts = {*_nodes_of(specs), *(Ref.parse(key).name for key in keys if key[:5] == "Node/")}
        kept.update(table.kept.among({*keys, *(str(Ref.node(name)) for name in hosts)}))
        keeping = {key for row in kept.values() for key in row.value.checks}
        rules = table.specs.among({*also, *keeping})
        return [*owners, *table.around(metadata, hosts), *rules.values()]

    snapshot = table.snapshot(read)
    return _inputs(table, Scope(frozenset(keys)), snapshot, _values(table.reaped.among(keys)), kept)


def workloads_on(table: Table, subjects: Iterable[str]) -> set[str]:
    """Returns the keys of the workloads that are on the nodes among `subjects`, and in a sink."""
    nodes = {each for each in subjects if each.startswith("Node/")}
    sinks = table.sinks_of(nodes)
    rows = filter(None, map(table.memberships.open, table.memberships.items_among(sinks)))
    members = (each for row in rows for each in row.value.workloads)
    return {str(each.workload.ref) for each in members if str(each.owners[-1]) in nodes}


def with_staged(specs: Iterable[Declared]) -> list[Declared]:
    """Adds the versions that stand in for those of the specs that an apply wrote."""
    return [version for each in specs for version in (each, each.before) if version]


def _inputs(
    table: Table,
    scope: Scope,
    snapshot: Snapshot,
    reaped: dict[str, Reaped],
    kept: dict[str, Row[Kept]],
) -> Inputs:
    marks = (row.value for row in kept.values())
    index = index_with(table, snapshot.in_force, reaped.values(), marks)
    return Inputs(scope, index, snapshot, reaped, kept)


def _values(rows: Mapping[str, Row[Reaped]]) -> dict[str, Reaped]:
    return {key: row.value for key, row in rows.items()}


def _nodes_of(specs: Iterable[Declared]) -> set[str]:
    workloads = (each.resource for each in with_staged(specs))
    return {each.spec.node for each in workloads if isinstance(each, Workload) and each.spec.node}


def _is_owner(key: str) -> bool:
    return key.startswith(("Node/", "Workload/"))
