"""Reaps the workloads that have been critical for too long, and revives them."""

from contextlib import suppress

from pulsemap.context import Context
from pulsemap.health.read import overrides_of, read_health
from pulsemap.history import events
from pulsemap.history.recorder import record_done
from pulsemap.index.build import Index
from pulsemap.lifecycle.policies import why_reap
from pulsemap.lifecycle.sinks import Places
from pulsemap.model.kinds.discovery import Discovery
from pulsemap.model.records.declared import Reaped
from pulsemap.model.records.index import IndexedWorkload
from pulsemap.model.records.override import Recheck
from pulsemap.model.resource import Ref
from pulsemap.store.partition import Conflict


def reap(context: Context, index: Index) -> list[Reaped]:
    reapable = [each for each in index.workloads if any(e.reap_after for e in each.expected)]
    reapable = [each for each in reapable if not _is_replaced_instead(each, index)]
    if not reapable:
        return []
    table, now, overrides = context.table.tolerant(), context.clock(), overrides_of(context)
    health = read_health(context, reapable, overrides)
    # The sinks' states are large, so read them only for workloads that have failed for long enough.
    dying = {each.workload.ref: each for each in reapable if why_reap(health.assess(each), (), now)}
    if not dying:
        return []
    marks, sinks = table.reaped.among([*map(str, dying)]), Places(context, index, overrides)
    places = {ref: sinks.of(ref) for ref in dying}
    # The health is read again, so that it is no older than the states.
    reaped, health = [], read_health(context, [*dying.values()], overrides_of(context))
    for ref, indexed in dying.items():
        declared = index.declared[str(ref)]
        if why := why_reap(health.assess(indexed), places[ref], now, declared.updated_at):
            mark = Reaped(workload=str(ref), version=declared.version, at=now, why=why)
            with suppress(Conflict):
                reaped.append(table.reaped.put(mark, over=marks.get(mark.key)).value)
    return reaped


def _is_replaced_instead(workload: IndexedWorkload, index: Index) -> bool:
    """Reaping would stop the probes on which `replaceAfter` depends."""
    owner = index.declared.get(workload.found_in or "")
    spec = owner.resource.spec if owner and isinstance(owner.resource, Discovery) else None
    return bool(spec and spec.auto_scaling and spec.auto_scaling.replace_after)


def revive(context: Context, workload: Ref, by: str) -> bool:
    """Makes a reaped workload pending again. Returns False if it was not reaped."""
    row = context.table.reaped.row(str(workload))
    if row:
        # Its node may have been critical all along, and that time must not count again.
        owed = context.table.tolerant().rechecks.get(str(workload))
        restart = Recheck(
            subject=str(workload), at=context.clock(), revived=not owed or owed.revived
        )
        context.table.rechecks.set(restart)
        context.table.reaped.delete(row)
        record_done(context, [events.action(workload, "revived", context.clock(), by)])
    return row is not None
