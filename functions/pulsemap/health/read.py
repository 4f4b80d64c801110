"""Reads the statuses that decide the health of the given workloads, and few others."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pulsemap.context import Context
from pulsemap.health.overrides import Overrides
from pulsemap.health.snapshot import HealthSnapshot
from pulsemap.model.records.declared import Declared
from pulsemap.model.records.index import ExpectedStatus, IndexedWorkload
from pulsemap.model.records.rounds import Heartbeat, ProbedStatus, status_key
from pulsemap.store.table import Table


def overrides_of(context: Context) -> Overrides:
    overrides = context.table.tolerant().overrides
    stored = overrides.values()
    return Overrides(stored, context.clock(), {k: str(e) for k, e in overrides.unreadable.items()})


def read_health(
    context: Context,
    workloads: Sequence[IndexedWorkload],
    overrides: Overrides,
    pushed: Iterable[Declared] | None = None,
) -> HealthSnapshot:
    """Returns a snapshot for these workloads. `pushed` replaces the stored pushed statuses."""
    table = context.table.tolerant()
    expected = [status for each in workloads for status in each.expected]
    statuses, heartbeats = read_statuses(table, expected)
    have_run = {each.check for each in heartbeats if each.slot}
    heartbeats += _assumed_heartbeats(table, {each.check for each in expected} - have_run)
    if pushed is None:
        pushed = [*table.pushes_of(ref for indexed in workloads for ref in indexed.owners)]
    # Rechecks are read last, because a recheck is written before its maintenance ends.
    rechecks = table.rechecks.values()
    unreadable, now = unreadable_statuses(table), context.clock()
    return HealthSnapshot(statuses, heartbeats, pushed, overrides, rechecks, unreadable, now)


def read_statuses(
    table: Table, expected: Iterable[ExpectedStatus]
) -> tuple[list[ProbedStatus], list[Heartbeat]]:
    keys: dict[str, set[str]] = defaultdict(set)
    for status in expected:
        keys[status.check].add(status_key(status.check, status.owner))
    # A round writes its heartbeat before its statuses. They are read in the opposite order, so
    # that a passing status is never seen without the heartbeat that proves its check.
    statuses = [row.value for each in keys.values() for row in table.statuses.among(each).values()]
    return statuses, table.heartbeats.of(keys)


def _assumed_heartbeats(table: Table, checks: Iterable[str]) -> list[Heartbeat]:
    """Gives a check that has never run a heartbeat at its start, so that it too can go stale."""
    stored = (each for check in sorted(checks) for each in table.checks.values(f"{check}/"))
    return [Heartbeat(check=each.check, shard=each.number, slot=each.since) for each in stored]


def unreadable_statuses(table: Table) -> dict[str, str]:
    pushed = {key.rpartition("/")[0]: each for key, each in table.pushed.unreadable.items()}
    found = pushed | table.statuses.unreadable | table.rechecks.unreadable
    return {key: str(error) for key, error in found.items()}
