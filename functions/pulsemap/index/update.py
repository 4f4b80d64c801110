"""The indexer. It either rebuilds the whole index, or changes the entries of some workloads."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import groupby, zip_longest
from operator import attrgetter

from pulsemap.context import Context
from pulsemap.index.build import build_index
from pulsemap.index.cleanup import delete_statuses
from pulsemap.index.inputs import Inputs, read_all, read_named
from pulsemap.index.merge import NeedsRebuild
from pulsemap.index.regroup import is_overfull, regroup
from pulsemap.index.write import CheckChange, IndexRun, StoredIndex, write
from pulsemap.inventory.limits import index_size
from pulsemap.model.records.declared import Declared
from pulsemap.model.records.index import IndexSummary, SinksByOwner
from pulsemap.model.records.rounds import IndexedCheck, Round, source_of
from pulsemap.rounds import dispatch
from pulsemap.rounds.extra import extra_rounds
from pulsemap.store.items import Item
from pulsemap.store.partition import Conflict, retrying
from pulsemap.store.specs import versions_of

_ATTEMPTS = 5  # One may end by marking workloads, and the others by losing a race.


def rebuild(context: Context) -> Inputs:
    """Builds the index from all the specs, and writes the records that differ."""
    return retrying(partial(_rebuild, context), _ATTEMPTS)


def index_workloads(
    context: Context,
    keys: Collection[str],
    earlier: Sequence[Declared] = (),
    left: Set[str] = frozenset(),
) -> None:
    """Indexes these workloads, and reads no others.

    `earlier` has their previous specs, and `left` the HealthChecks that no mark keeps them in now.
    """
    try:
        retrying(partial(_index_workloads, context, {*keys}, earlier, left), _ATTEMPTS)
    except NeedsRebuild:
        rebuild(context)


def _rebuild(context: Context) -> Inputs:
    table = context.table.tolerant()
    partitions = table.checks, table.memberships, table.sinks_by_owner
    stored = StoredIndex(*(_by_key(partition.items()) for partition in partitions))
    run = IndexRun(table, read_all(table))
    _store(context, run, stored)
    snapshot, index = run.inputs.snapshot, run.inputs.index
    targets = sum(len(check.targets) for check in index.checks)
    summary = IndexSummary(
        applies=snapshot.applies.ended,
        workloads=len(index.workloads),
        kilobytes=index_size(spec.resource for spec in snapshot.in_force) + targets,
    )
    table.summaries.update(summary.key, lambda old: summary.revised(swept_at=old and old.swept_at))
    return run.inputs


def _index_workloads(
    context: Context, keys: set[str], earlier: Sequence[Declared], left: Set[str]
) -> None:
    table = context.table.tolerant()
    inputs = read_named(context, table, keys, earlier, also=left)
    if table.read_summary().applies != inputs.snapshot.applies.ended:
        raise NeedsRebuild
    # A workload may also have to leave the checks and sinks that it had before a change or a reap.
    specs, kept = inputs.snapshot.in_force, [row.value for row in inputs.kept.values()]
    pasts = (), *_generations(earlier)
    indexes = [inputs.index, *(build_index([*specs, *e], kept=kept) for e in pasts)]
    checks = {s.key for index in indexes for s in index.checks if s.targets and not s.of_nodes}
    checks |= {each.key for each in inputs.index.checks if str(source_of(each.check)) in left}
    sinks = {each.sink for index in indexes for each in index.memberships if each.workloads}
    buckets = {*map(SinksByOwner.bucket_of, keys), *(e.key for e in inputs.index.sinks_by_owner)}
    stored = StoredIndex(
        dict.fromkeys(checks) | _by_key(table.checks.items_among(checks)),
        dict.fromkeys(sinks) | _by_key(table.memberships.items_among(sinks)),
        dict.fromkeys(buckets) | _by_key(table.sinks_by_owner.items_among(buckets)),
    )
    # The records had to be read after the specs, so check that the specs have not changed since.
    if inputs.outdated(table, keys, None):
        raise Conflict("a workload changed while it was being indexed")
    # A sink that only holds one of them has no membership that would change, so it is synced too.
    run = IndexRun(table, inputs, sinks={sink for mark in kept for sink in mark.sinks})
    try:
        _store(context, run, stored)
    finally:
        if gain := run.gain:  # A repeated event changes no bucket, so it is not counted.
            table.summaries.update("all", lambda s: s and s.revised(workloads=s.workloads + gain))


def _generations(specs: Iterable[Declared]) -> Iterator[Iterable[Declared]]:
    """Splits all versions of these specs into sets that have one version of a spec at most."""
    by_key = groupby(sorted(versions_of(specs), key=attrgetter("key")), attrgetter("key"))
    return (filter(None, each) for each in zip_longest(*([*versions] for _, versions in by_key)))


def _by_key(items: Iterable[Item]) -> dict[str, Item | None]:
    return {item["sk"]["S"]: item for item in items}


def _store(context: Context, run: IndexRun, stored: StoredIndex) -> None:
    """Writes the index, and starts the syncs and the rounds that its changes call for."""
    write(run, stored, context.clock())
    # A retry would find the index written and start nothing, so one failure stops no other step.
    with run.noting_failure():
        context.queues.enqueue_sync(run.sinks, context.clock())
    with run.noting_failure():
        _update_groups(run)
    changes = [change for _, change in sorted(run.checks.items())]
    with run.noting_failure():
        _probe_newcomers(context, changes)
    dispatch.start(context, [(change.old, change.new) for change in changes if change.new])
    departed = [key for change in changes for key in change.departed]
    delete_statuses(run.table, departed, run.inputs.index)
    if run.failures:  # A lost race comes first, since it is worth another try.
        raise max(run.failures, key=lambda error: isinstance(error, Conflict))


def _update_groups(run: IndexRun) -> None:
    def moved(old: IndexedCheck, new: IndexedCheck) -> None:
        change = run.checks.get(old.key) or CheckChange(old.outline, None)
        run.checks[old.key] = replace(change, new=new.outline)

    grown = {c.new.group for c in run.checks.values() if c.newcomers and c.new and c.new.group}
    if run.inputs.scope.is_whole or any(is_overfull(run.table, name) for name in sorted(grown)):
        regroup(run.table, moved)


def _probe_newcomers(context: Context, changes: Sequence[CheckChange]) -> None:
    """Queues extra rounds, so that new targets wait for neither a tick nor their first slot."""
    checks = [(each.new, each.newcomers) for each in changes if each.new and each.newcomers]
    # Where many checks of a group have changed, one round serves them all.
    sharing, now = Counter(check.group for check, _ in checks), context.clock()
    together = {group for group, number in sharing.items() if group and number > 1}
    rounds = [Round(check=group, shard=0, slot=now) for group in sorted(together)]
    for check, names in checks:
        rounds += () if check.group in together else extra_rounds(check.check, names, now)
    context.queues.send_extra_rounds(rounds, now)
