"""Ends the workloads whose registration was not repeated, or that their sinks have let go."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from pulsemap.context import Context
from pulsemap.health.read import overrides_of, read_health
from pulsemap.history import events
from pulsemap.history.recorder import record_done
from pulsemap.index.build import Index
from pulsemap.lifecycle.policies import SYNC_TIME, Expiry, expiry, may_delete
from pulsemap.lifecycle.sinks import Places
from pulsemap.model.records.declared import Declared, Kept
from pulsemap.model.records.index import IndexedWorkload
from pulsemap.store.partition import Conflict, Row

_MOST = 500  # In one sweep, which has other work too.
_WITNESSES = 5  # How many of each check's latest registrants are compared with a late one.


def expire(context: Context, index: Index) -> None:
    table, gone = context.table.tolerant(), []
    verdicts = dict(islice(_expiring(context, index), _MOST))
    for key, row in _unchanged(context, index, [*verdicts]).items():
        now, stored = context.clock(), index.declared[key]
        with suppress(Conflict):  # It has just registered again.
            if verdicts[key] is Expiry.UNCONFIRMED:
                left = index.kept[key].sinks if key in index.kept else ()
                table.kept.set(Kept(owner=key, uid=stored.uid, at=now, sinks=left, expired=True))
            if verdicts[key] is Expiry.CONFIRMED:
                table.specs.put(stored.withdraw(now), over=row)
            else:
                table.specs.delete(row)
            why = "its registration was not repeated within expiresAfter"
            gone.append(events.action(key, "deleted", now, "pulsemap", why))
    record_done(context, gone)


def delete_leavers(context: Context, index: Index) -> None:
    """Deletes the withdrawn and unmatched workloads that no sink has any use for."""
    now, gone = context.clock(), []
    stored = (each for each in index.declared.values() if each.withdrawn or each.unmatched)
    leavers = [each for each in stored if abs(now - each.updated_at) >= SYNC_TIME]
    if not leavers:
        return
    sinks = Places(context, index, overrides_of(context))
    done = (each.key for each in leavers if may_delete(sinks.of(each.resource.ref)))
    for key, row in _unchanged(context, index, [*islice(done, _MOST)]).items():
        with suppress(Conflict):
            context.table.specs.delete(row)
            if not row.value.withdrawn:  # The history has that as a deletion already.
                gone.append(events.action(key, "deleted", now, "pulsemap", "it is no longer found"))
    record_done(context, gone)


def _unchanged(context: Context, index: Index, keys: Sequence[str]) -> Mapping[str, Row[Declared]]:
    rows = context.table.tolerant().specs.editable(keys)
    return {key: row for key, row in rows.items() if row.value == index.declared[key]}


def _expiring(context: Context, index: Index) -> Iterator[tuple[str, Expiry]]:
    def stored(indexed: IndexedWorkload) -> Declared:
        return index.declared[str(indexed.workload.ref)]

    now = context.clock()
    expiring = [e for e in index.workloads if stored(e).expires_at and not e.withdrawn]
    if not (late := [each for each in expiring if (stored(each).expires_at or 0) < now]):
        return
    # Workloads that registered lately, and pass, show that the API and the checks still work.
    latest: dict[str, list[IndexedWorkload]] = defaultdict(list)
    for indexed in sorted(expiring, key=lambda each: -(stored(each).repeated_at or 0)):
        for check in (e.check for e in indexed.expected if len(latest[e.check]) < _WITNESSES):
            latest[check].append(indexed)
    overrides = overrides_of(context)
    witnesses = [peer for each in latest.values() for peer in each]
    health = read_health(context, [*late, *witnesses], overrides)
    sinks = Places(context, index, overrides)
    for indexed in late:
        # A workload does not expire while an operator has it pinned or in maintenance.
        if any(str(owner) in overrides.in_force for owner in indexed.owners):
            continue
        ref, deadline = indexed.workload.ref, stored(indexed).expires_at or 0
        near = (peer for expected in indexed.expected for peer in latest[expected.check])
        peers = (health.assess(peer) for peer in near if (stored(peer).repeated_at or 0) > deadline)
        if verdict := expiry(health.assess(indexed), sinks.of(ref), deadline, peers, now):
            yield str(ref), verdict
