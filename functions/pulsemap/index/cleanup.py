"""Deletes the statuses and the bookkeeping whose check or workload is gone."""

from collections import defaultdict
from collections.abc import Collection, Container, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from pulsemap.aws import side_by_side
from pulsemap.index import inputs
from pulsemap.model.base import Keyed
from pulsemap.model.records.declared import APPLY, DEPLOY
from pulsemap.model.records.index import Bookmark
from pulsemap.model.records.rounds import CheckShard, ProbedStatus, shard_key
from pulsemap.model.resource import Ref
from pulsemap.store.items import Item, Unreadable
from pulsemap.store.pages import naming
from pulsemap.store.partition import Conflict, Partition, Row
from pulsemap.store.table import Table

K = TypeVar("K", bound=Keyed)

_PAGES = 20  # How many pages of each kind a sweep looks at.


def forget_statuses(table: Table, keys: Collection[str]) -> None:
    """Deletes the statuses of targets that have just left their checks, unless they are back."""
    _forget_unexpected(table, table.statuses.among(keys))


def forget_orphans(table: Table) -> list[CheckShard]:
    """Deletes the heartbeats, the cursors and a share of the statuses that no check expects.

    It returns the outline of every check.
    """
    table = table.tolerant()
    statuses = _next_rows(table, table.statuses, inputs.SHARE)
    heartbeats = table.heartbeats.rows()
    cursors = table.cursors.rows()
    # The checks are read last, so that a new check's first status is never taken for an orphan.
    checks = [row.value.outline for row in table.shards.heads()]
    if table.read_lap().hurries:
        return checks  # A check may lack targets that it is about to get back.
    unknown = tuple(key.rpartition("/")[0] for key in table.shards.unreadable)

    _forget_unexpected(table, statuses)
    groups = {check.group for check in checks if check.group}
    # A check that has changed groups counts as run with its old group, until the new one runs.
    known = groups | {row.value.group for row in heartbeats.values() if row.value.group}
    beating = {shard_key(each.check, number) for each in checks for number in range(each.count)}
    beating |= {shard_key(group, 0) for group in known}
    _keep_only(table.heartbeats, heartbeats, beating, unknown)
    _keep_only(table.cursors, cursors, {each.check for each in checks} | groups, unknown)
    for partition in (table.statuses, table.heartbeats, table.cursors):
        _forget_unreadable(partition)  # The next round or tick writes it again.
    return checks


def forget_stray_pages(table: Table) -> None:
    table = table.tolerant()
    for partition in (table.shards, table.memberships, table.sinks):
        partition.forget_strays(_next_items(table, partition.pages, _PAGES))


def forget_ownerless(table: Table) -> None:
    """Deletes a share of the pushes and reap marks whose owner is gone, or has changed since."""
    table = table.tolerant()
    marks = _next_rows(table, table.reaped, inputs.SHARE)
    pushes = _next_rows(table, table.pushed, inputs.SHARE)
    owners = {key.rpartition("/")[0] for key in pushes} | marks.keys()
    versions = {key: each.version for key, each in table.in_force(owners).items()}
    versions |= {f"Node//{each.resource.name}": "" for each in table.specs.values("Plant/")}
    unknown = tuple(str(Ref.parse(key).health_owner) for key in table.specs.unreadable)

    current = {key for key, row in marks.items() if versions.get(key) == row.value.version}
    _keep_only(table.reaped, marks, current, unknown)
    _forget_unreadable(table.reaped)  # The workload is probed again, and reaped again if need be.
    # A manifest may declare a status for an owner that is yet to come.
    kept = {
        key
        for key, row in pushes.items()
        if key.rpartition("/")[0] in versions or row.value.declared_by in (APPLY, DEPLOY)
    }
    _keep_only(table.pushed, pushes, kept, unknown)


def _next_items(table: Table, partition: Partition[Any], limit: int) -> list[Item]:
    """Returns the items after those that the last sweep looked at, or all if they are few."""
    bookmarks = table.tolerant().bookmarks
    row = bookmarks.row(partition.name)
    items = partition.items_after(row.value.after if row else "", limit + 1)
    with suppress(Conflict):
        over = row or bookmarks.unreadable.get(partition.name)
        if len(items) > limit:
            bookmarks.put(
                Bookmark(partition=partition.name, after=items[limit - 1]["sk"]["S"]), over
            )
        elif over:
            bookmarks.delete(over)
    return items[:limit]


def _next_rows(table: Table, partition: Partition[K], limit: int) -> dict[str, Row[K]]:
    rows = map(partition.open, _next_items(table, partition, limit))
    return {row.value.key: row for row in rows if row}


def _forget_unexpected(table: Table, statuses: Mapping[str, Row[ProbedStatus]]) -> None:
    names = defaultdict(set)
    for status in (each.value for each in statuses.values()):
        names[shard_key(status.check, 0)].add(status.owner)
    expected, unknown = set[str](), list[str]()
    for item in table.shards.items_among(names):
        key = item["sk"]["S"]
        with suppress(Conflict):
            unknown.append(key[:-1])
            row = table.shards.part_of(item, naming(names[key]))
            # In format 1 the other shards are items of their own.
            if row and row.value.count == max(len(row.pages), 1):
                expected.update(map(row.value.status_of, row.value.targets))
                unknown.pop()
    _keep_only(table.statuses, statuses, expected, tuple(unknown))


def _keep_only(
    partition: Partition[K],
    rows: Mapping[str, Row[K]],
    keys: Container[str],
    unknown: tuple[str, ...],
) -> None:
    """Deletes the rows that are not in `keys`, except under the unreadable owners in `unknown`."""
    doomed = [row for key, row in rows.items() if key not in keys and not key.startswith(unknown)]
    list(side_by_side(partial(_forget, partition), doomed))


def _forget_unreadable(partition: Partition[Any]) -> None:
    for item in partition.unreadable.values():
        _forget(partition, item)


def _forget(partition: Partition[K], row: Row[K] | Unreadable) -> None:
    with suppress(Conflict):
        partition.delete(row)
