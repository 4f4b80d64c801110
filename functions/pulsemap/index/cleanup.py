"""Deletes the statuses and the bookkeeping whose check or workload is gone."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from pulsemap.aws import side_by_side
from pulsemap.index.build import Index
from pulsemap.model.base import Keyed
from pulsemap.model.records.declared import APPLY, DEPLOY
from pulsemap.model.records.rounds import IndexedCheck, shard_key
from pulsemap.model.resource import Ref
from pulsemap.store.items import Unreadable
from pulsemap.store.pages import naming
from pulsemap.store.partition import Conflict, Partition, Row
from pulsemap.store.table import Table

K = TypeVar("K", bound=Keyed)


def delete_statuses(table: Table, keys: Iterable[str], index: Index) -> None:
    """Deletes those of these statuses that neither `index` nor the stored checks expect."""
    unwanted = [key for key in keys if key not in index.status_keys]
    table, names = table.tolerant(), defaultdict(set)
    statuses = table.statuses.among(unwanted)
    for status in (row.value for row in statuses.values()):
        names[shard_key(status.check, 0)].add(status.owner)
    # The checks are read last, so that a new target's first status is never taken for an orphan.
    checks = (table.checks.part(key, naming(owners)) for key, owners in sorted(names.items()))
    expected = {row.value.status_of(t) for row in checks if row for t in row.value.targets}
    _delete_all_but(table.statuses, statuses, expected, _unreadable_checks(table))
    _delete_unreadable(table.statuses)


def delete_bookkeeping(table: Table) -> list[IndexedCheck]:
    """Deletes the heartbeats and the cursors of deleted checks. Returns every check's outline."""
    table = table.tolerant()
    heartbeats, cursors = table.heartbeats.rows(), table.cursors.rows()
    checks = [row.value.outline for row in table.checks.heads()]
    unknown = _unreadable_checks(table)
    groups = {check.group for check in checks if check.group}
    # A check that has changed groups counts as run with its old group, until the new one runs.
    known = groups | {row.value.group for row in heartbeats.values() if row.value.group}
    beating = {shard_key(each.check, number) for each in checks for number in range(each.count)}
    beating |= {shard_key(group, 0) for group in known}
    _delete_all_but(table.heartbeats, heartbeats, beating, unknown)
    _delete_all_but(table.cursors, cursors, {each.check for each in checks} | groups, unknown)
    for partition in (table.heartbeats, table.cursors):
        _delete_unreadable(partition)  # The next round or tick writes it again.
    return checks


def delete_orphans(table: Table, index: Index) -> None:
    """Deletes the statuses, pushes, reap marks and pages that the whole `index` has no use for."""
    table = table.tolerant()
    delete_statuses(table, table.statuses.list_keys(), index)
    for partition in (table.checks, table.memberships, table.sinks):
        partition.delete_stray_pages()
    marks = table.reaped.rows()
    pushed = (key for key in table.pushed.list_keys() if _owner(key) not in index.declared)
    pushes = table.pushed.among([*pushed])
    # Their owners are read again, because one may have been declared since the index was built.
    owners = table.specs.in_force({*map(_owner, pushes), *marks})
    versions = {key: spec.version for key, spec in owners.items()}
    versions |= {f"Node//{spec.resource.name}": "" for spec in table.specs.values("Plant/")}
    unknown = tuple(str(Ref.parse(key).health_owner) for key in table.specs.unreadable)

    current = {key for key, row in marks.items() if versions.get(key) == row.value.version}
    _delete_all_but(table.reaped, marks, current, unknown)
    _delete_unreadable(table.reaped)  # The workload is probed again, and reaped again if need be.
    # A manifest may declare a status for an owner that is yet to come.
    declared = {key for key, row in pushes.items() if row.value.declared_by in (APPLY, DEPLOY)}
    owned = {key for key in pushes if _owner(key) in versions}
    _delete_all_but(table.pushed, pushes, declared | owned, unknown)


def _owner(push: str) -> str:
    return push.rpartition("/")[0]


def _unreadable_checks(table: Table) -> tuple[str, ...]:
    return tuple(key.rpartition("/")[0] for key in table.checks.unreadable)


def _delete_all_but(
    partition: Partition[K],
    rows: Mapping[str, Row[K]],
    keys: Container[str],
    unknown: tuple[str, ...],
) -> None:
    """Deletes the rows that are not in `keys`, except under the unreadable owners in `unknown`."""
    doomed = [row for key, row in rows.items() if key not in keys and not key.startswith(unknown)]
    list(side_by_side(partial(_delete, partition), doomed))


def _delete_unreadable(partition: Partition[Any]) -> None:
    for item in partition.unreadable.values():
        _delete(partition, item)


def _delete(partition: Partition[K], row: Row[K] | Unreadable) -> None:
    with suppress(Conflict):
        partition.delete(row)
