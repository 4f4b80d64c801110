"""The indexer. The stream calls it for the workloads that change, and the sweep for a share."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from pulsemap.aws import AWS_ERRORS, side_by_side
from pulsemap.context import Context
from pulsemap.index import laps
from pulsemap.index.build import build_index
from pulsemap.index.cleanup import forget_statuses
from pulsemap.index.inputs import Inputs, read_named, read_share
from pulsemap.index.regroup import refresh, regroup
from pulsemap.index.selectors import file_selectors
from pulsemap.index.write import CheckChange, Job, Stored, write
from pulsemap.model.records.declared import Declared
from pulsemap.model.records.index import Selectors, SinksByOwner
from pulsemap.model.records.rounds import CheckShard, Round
from pulsemap.rounds import dispatch
from pulsemap.rounds.extra import extra_rounds
from pulsemap.store.items import Item, TooLarge, has_room
from pulsemap.store.partition import Conflict, Row, retrying
from pulsemap.store.table import Table


def index_share(context: Context) -> Inputs:
    """Indexes the next share of the fleet, which in most stacks is all of it."""
    return retrying(partial(_index_share, context))


def index_workloads(context: Context, keys: Collection[str], earlier: Sequence[Declared]) -> None:
    """Indexes these workloads, and reads no others. `earlier` has their previous specs."""
    if context.table.current_selectors() is None and index_share(context).scope.is_whole:
        return  # An apply that has just ended comes first.
    retrying(partial(_index_workloads, context, {*keys}, earlier))


def _index_share(context: Context) -> Inputs:
    table = context.table.tolerant()
    was = table.read_lap()
    selectors = table.selectors.rows()
    partitions = (table.shards, table.memberships, table.sinks_by_owner)
    checks, memberships, buckets = (_by_key(each.items()) for each in partitions)
    inputs = read_share(table, was.after)
    index, scope = inputs.index, inputs.scope
    hurry = cache(partial(laps.hurry, table, None if was.after else was, inputs.stamp))
    if not scope.is_whole and inputs.stamp != was.stamp:
        hurry()
    lap = was if scope.is_whole else table.read_lap()
    stored = Stored(
        dict.fromkeys(each.key for each in index.shards) | checks,
        dict.fromkeys(each.key for each in index.memberships) | memberships,
        dict.fromkeys(each.key for each in index.sinks_by_owner) | buckets,
    )
    job = Job(table, inputs, lap, hurry)
    try:
        _store(context, job, stored)
    finally:
        if index.checks != {key.rpartition("/")[0] for key in checks}:
            context.schedules.keep(sorted(index.checks))
    _keep_selectors(table, inputs, selectors)
    laps.move_on(table, was, inputs)
    if lap.hurries and not scope.until and not scope.is_whole:  # Sinks may have waited for this.
        context.queues.enqueue_sync((each.sink for each in index.memberships), context.clock())
    return job.inputs


def _index_workloads(context: Context, keys: set[str], earlier: Sequence[Declared]) -> None:
    table = context.table.tolerant()
    inputs = read_named(table, keys, earlier)
    # A workload may also have to leave the checks and sinks that it had before a change or a reap.
    specs, staged = inputs.snapshot.in_force, [each.before for each in earlier if each.before]
    kept = [row.value for row in inputs.kept.values()]
    before = (build_index([*specs, *each], kept=kept) for each in (earlier, staged))
    indexes = [inputs.index, *before]
    checks = {s.key for index in indexes for s in index.shards if s.targets and not s.of_nodes}
    sinks = {each.sink for index in indexes for each in index.memberships if each.workloads}
    buckets = {*map(SinksByOwner.bucket_of, keys), *(e.key for e in inputs.index.sinks_by_owner)}
    stored = Stored(
        dict.fromkeys(checks) | _by_key(table.shards.items_among(checks)),
        dict.fromkeys(sinks) | _by_key(table.memberships.items_among(sinks)),
        dict.fromkeys(buckets) | _by_key(table.sinks_by_owner.items_among(buckets)),
    )
    lap = table.read_lap()
    # The records had to be read after the specs, so check that the specs have not changed since.
    if inputs.outdated(table, keys, ()):
        raise Conflict("a workload changed while it was being indexed")
    hurry = cache(partial(laps.hurry, table, None))
    holding = {
        sink for mark in kept for sink in mark.sinks
    }  # No membership tells them of a change.
    _store(context, Job(table, inputs, lap, hurry, sinks=holding), stored)


def _keep_selectors(table: Table, share: Inputs, stored: Mapping[str, Row[Selectors]]) -> None:
    resources = (each.resource for each in share.index.declared.values())
    wanted = file_selectors(resources, share.index.unreadable, share.snapshot.applies.ended)
    wanted = wanted if has_room(wanted) else wanted.revised(specs=None)
    if (row := stored.get(wanted.key)) is None or row.value != wanted:
        table.selectors.put(wanted, row or table.selectors.unreadable.get(wanted.key))


def _by_key(items: Iterable[Item]) -> dict[str, Item | None]:
    return {item["sk"]["S"]: item for item in items}


def _store(context: Context, job: Job, stored: Stored) -> None:
    """Writes the index, and starts the syncs and the rounds that its changes call for."""
    write(job, stored, context.clock())
    context.queues.enqueue_sync(job.sinks, context.clock())
    changes = job.checks
    try:
        _keep_groups(job)
    except (Conflict, TooLarge, *AWS_ERRORS) as error:
        job.failures.append(error)
    _probe_newcomers(context, [each for each in changes.values() if each.new])
    dispatch.start(context, [(each.old, each.new) for each in changes.values() if each.new])
    forget_statuses(job.table, [key for each in changes.values() for key in each.departed])
    if job.failures:  # A lost race comes first, since it is worth another try.
        raise max(job.failures, key=lambda each: isinstance(each, Conflict))


def _keep_groups(job: Job) -> None:
    def moved(old: CheckShard, new: CheckShard) -> None:
        change = job.checks.get(old.key) or CheckChange(old.outline, None)
        job.checks[old.key] = replace(change, new=new.outline)

    groups, scope = defaultdict(list), job.inputs.scope
    for key, change in job.checks.items():
        if change.old and change.old.group:
            groups[change.old.group].append(key)
    if scope.named is not None:
        must_pack = not all(
            [*side_by_side(lambda name: refresh(job.table, name, groups[name]), [*groups])]
        )
    else:  # Packing reads every check, so new checks wait for the last share of a lap that hurries.
        must_pack = bool(groups) or not (job.lap.hurries and scope.until)
    if must_pack:
        regroup(job.table, moved)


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
