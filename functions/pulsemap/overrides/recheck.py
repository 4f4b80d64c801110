"""Has workloads probed when their maintenance ends, as they return only after a new pass."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from pulsemap.context import Context
from pulsemap.health.assessment import Assessment
from pulsemap.health.read import overrides_of, read_health
from pulsemap.health.snapshot import rechecks_owed
from pulsemap.index.inputs import Inputs, read_named, workloads_on
from pulsemap.model.health import Health
from pulsemap.model.records.index import IndexedWorkload
from pulsemap.model.records.override import Recheck
from pulsemap.rounds.extra import extra_rounds
from pulsemap.store.partition import Conflict


def recheck_members(context: Context, sinks: Collection[str]) -> None:
    table = context.table.tolerant()
    ended = {each.subject: each.at for each in table.rechecks.values()}
    memberships = filter(None, map(table.memberships.open, table.memberships.items_among(sinks)))
    _send_rechecks(context, (each for row in memberships for each in row.value.workloads), ended)


def review_rechecks(context: Context, inputs: Inputs) -> None:
    """Requests the unanswered rechecks again, in case they were lost, and deletes the others."""
    rechecks = context.table.tolerant().rechecks
    rows = rechecks.rows()
    for subject in rechecks.unreadable:
        rechecks.set(Recheck(subject=subject, at=context.clock()))
    if not rows:
        return
    if not inputs.scope.is_whole:
        table = context.table.tolerant()
        inputs = read_named(context, table, {*rows, *workloads_on(table, rows)})
    workloads = [
        each for each in inputs.index.workloads if any(str(owner) in rows for owner in each.owners)
    ]
    health = read_health(context, workloads, overrides_of(context))
    assessed = [(each, health.assess(each)) for each in workloads]
    waiting = [each for each, assessment in assessed if assessment.awaited]
    _send_rechecks(context, waiting, {key: row.value.at for key, row in rows.items()})
    # Reaping and expiry count from a recheck, so it stays for as long as an older failure does.
    unwell = [each for each, assessment in assessed if _has_an_older_failure(assessment)]
    kept = {str(owner) for each in (*waiting, *unwell) for owner in each.owners}
    kept |= {str(each.health_owner) for each in inputs.index.unreadable}
    for key in sorted(rows.keys() - kept):
        with suppress(Conflict):
            rechecks.delete(rows[key])


def _has_an_older_failure(assessment: Assessment) -> bool:
    failing = (each for each in assessment.results if each.status is Health.CRITICAL)
    return any((each.since or 0) < assessment.restarted_at for each in failing)


def _send_rechecks(
    context: Context, workloads: Iterable[IndexedWorkload], ended: Mapping[str, float]
) -> None:
    checks: dict[str, dict[str, tuple[float, ...]]] = defaultdict(dict)
    for indexed in workloads:
        for expected in indexed.expected:
            owed = rechecks_owed(indexed, expected.of_node, ended)
            if owed and not (expected.ttl or expected.advisory):
                checks[expected.check][expected.owner] = tuple(sorted(owed))
    now = context.clock()
    rounds = (each for key, owed in checks.items() for each in extra_rounds(key, owed, now, owed))
    context.queues.send_extra_rounds(rounds, now)
