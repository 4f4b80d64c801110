"""Deletes the `Kept` marks of deselected and expired workloads, once no sink needs them."""

from contextlib import suppress
from functools import cache
from heapq import nlargest
from operator import attrgetter

from pulsemap.context import Context
from pulsemap.health.read import overrides_of
from pulsemap.index.inputs import Inputs, read_named
from pulsemap.index.update import index_workloads
from pulsemap.lifecycle.policies import SYNC_TIME
from pulsemap.lifecycle.sinks import Places
from pulsemap.model.records.declared import Kept
from pulsemap.model.records.sink_state import MEMORY
from pulsemap.model.resource import Ref
from pulsemap.store.partition import Conflict
from pulsemap.store.table import Table

_PROMPTLY = 500  # So many workloads a minute lose their old checks without waiting for a rebuild.


def release_marks(context: Context, inputs: Inputs) -> None:
    table, now = context.table.tolerant(), context.clock()
    if not inputs.scope.is_whole:
        keeping = (mark for mark in table.kept.values("Workload/") if mark.sinks or mark.checks)
        if newest := {mark.owner for mark in nlargest(_PROMPTLY, keeping, attrgetter("at"))}:
            every_sink = [each.sink for each in inputs.index.memberships]
            inputs = read_named(context, table, newest, also=every_sink)
    rows = [row for row in inputs.kept.values() if abs(now - row.value.at) >= SYNC_TIME]
    if not rows:
        return
    index, released = inputs.index, list[Kept]()
    sinks = Places(context, index, overrides_of(context))
    has_a_typo = cache(lambda checks: selects_nothing(table, Ref.parse(checks)))

    def still_needed(mark: Kept) -> Kept | None:
        owner = Ref.parse(mark.owner)
        if owner in index.unreadable:
            return mark
        if mark.owner not in index.kept:
            counts = mark.expired and mark.owner not in index.declared and now - mark.at < MEMORY
            return mark if counts else None
        places = sinks.of(owner) if owner.kind == "Workload" else ()
        holding = tuple(e.sink for e in places if e.in_use and not (e.selects or e.observes))
        checks = tuple(each for each in mark.checks if holding or has_a_typo(each))
        mark = mark.revised(sinks=holding, checks=checks, expired=False)
        return mark if holding or checks else None

    for row in rows:
        with suppress(Conflict):
            if (mark := still_needed(row.value)) is None:
                table.kept.delete(row)
            elif mark != row.value:
                table.kept.put(mark, over=row)
            if row.value.checks != (mark.checks if mark else ()):
                released.append(row.value)
    if marks := [mark for mark in released if mark.owner.startswith("Workload/")][:_PROMPTLY]:
        left = {key for mark in marks for key in mark.checks}
        index_workloads(context, [mark.owner for mark in marks], left=left)


def selects_nothing(table: Table, checks: Ref) -> bool:
    """Returns whether a HealthChecks has targets, and only ones that it no longer selects."""
    stored = table.checks.values(f"{checks.namespace}/{checks.name}/")
    kept = [target.kept for check in stored for target in check.targets]
    return bool(kept) and all(kept)
