"""Looks at the stack again, to repair what a lost event or a change from outside left wrong."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from pulsemap.context import Context
from pulsemap.history.news import Message
from pulsemap.index.build import Index
from pulsemap.index.cleanup import forget_orphans, forget_ownerless, forget_stray_pages
from pulsemap.index.inputs import Inputs, read_named, read_share, workloads_on
from pulsemap.index.update import index_share
from pulsemap.inventory import applies
from pulsemap.inventory.overrides import forget_expired
from pulsemap.lifecycle.expire import delete_leavers, expire
from pulsemap.lifecycle.marks import release_marks
from pulsemap.lifecycle.reap import reap
from pulsemap.maintenance.plans import start_due
from pulsemap.model.clock import is_stale
from pulsemap.model.health import Health
from pulsemap.model.kinds.plant import PlantCheck
from pulsemap.model.records.declared import Reaped
from pulsemap.model.records.index import IndexedWorkload
from pulsemap.model.records.rounds import CheckShard, Heartbeat, status_key
from pulsemap.model.resource import Ref
from pulsemap.reconcile.triggers import recorded_sinks
from pulsemap.rounds.recheck import review_rechecks
from pulsemap.rounds.slots import last_runs
from pulsemap.sources.triggers import enqueue_every_listing
from pulsemap.sweep.checks import announce_troubles
from pulsemap.sweep.outbox import send_events_again, send_news
from pulsemap.uptime.recorder import begin, keep_last_stops, keep_stops

T = TypeVar("T")


@dataclass(frozen=True)
class Survey:
    checks: int
    workloads: int
    sinks: int
    stale_checks: list[str]
    silence: float  # By how many seconds even the most punctual check is overdue.
    plants: Counter[Health]
    unreadable: list[str]


@dataclass(frozen=True)
class SweepReport:
    survey: Survey | None
    reaped: list[Reaped]
    notified: Message | None
    failures: dict[str, Exception]  # By the step's name.


def sweep(context: Context) -> SweepReport:
    """Runs every step, even if an earlier step fails."""
    failures: dict[str, Exception] = {}

    def step(name: str, run: Callable[[], T]) -> T | None:
        try:
            return run()
        except Exception as error:
            failures[name] = error
            return None

    table = context.table
    share = step("index", lambda: index_share(context))
    share = share or step(
        "read the specs", lambda: read_share(table.tolerant(), table.read_lap().after)
    )
    step("request syncs", lambda: _enqueue_every_sync(context, share.index if share else None))
    step("request listings", lambda: enqueue_every_listing(context, share.index if share else None))
    step("end overrides", lambda: forget_expired(context))
    heartbeats = step("read the heartbeats", table.tolerant().heartbeats.of_all)
    if share and heartbeats:
        step("keep stops", lambda: keep_last_stops(context, heartbeats, share.index.checks))
    checks = step("delete orphans", lambda: forget_orphans(table))
    step("delete pushes", lambda: forget_ownerless(table))
    step("delete pages", lambda: forget_stray_pages(table))
    notified = step("notify", lambda: send_news(context))
    step("begin uptime", lambda: begin(context))
    if share is None:
        return SweepReport(None, [], notified, failures)
    step("keep the schedules", lambda: context.schedules.keep(sorted(share.index.checks)))
    step("recheck", lambda: review_rechecks(context, partial(_look_up, context, share)))
    reaped = step("reap", lambda: reap(context, share.index))
    survey = None
    if heartbeats is not None:
        survey = step("survey", lambda: _survey(context, share, checks or [], heartbeats))
    step("expire", lambda: expire(context, share.index))
    step("delete leavers", lambda: delete_leavers(context, share.index))
    step("release marks", lambda: release_marks(context, share))
    step("publish events", lambda: send_events_again(context))
    step("repair the applies", lambda: applies.repair(context))
    step("start maintenance", lambda: start_due(context))
    return SweepReport(survey, reaped or [], notified, failures)


def _enqueue_every_sync(context: Context, index: Index | None) -> None:
    """Requests a sync of every sink, including removed sinks that are still to be finalized."""
    declared = {each.sink for each in index.memberships} if index else set()
    context.queues.enqueue_sync(declared | recorded_sinks(context), context.clock())


def _look_up(
    context: Context, share: Inputs, subjects: Collection[str]
) -> tuple[list[IndexedWorkload], Collection[Ref]]:
    table = context.table.tolerant()
    if not share.scope.is_whole:
        share = read_named(table, {*subjects, *workloads_on(table, subjects)})
    return share.index.workloads, share.index.unreadable


def _survey(
    context: Context, share: Inputs, stored: list[CheckShard], heartbeats: list[Heartbeat]
) -> Survey:
    table, now, index = context.table.tolerant(), context.clock(), share.index
    plant_shards = (each for each in index.shards if isinstance(each.spec, PlantCheck))
    plants = [status_key(each.check, each.targets[0].name) for each in plant_shards]
    table.read_applies()  # Only to find out whether the item is readable.
    # A check that could not be stored counts too, as it is the most likely not to run.
    checks = {each.check: each for each in (*index.shards, *stored) if each.has_targets}
    runs = last_runs(checks.values(), heartbeats, now)
    keep_stops(context, runs)
    announce_troubles(context, checks.values(), heartbeats)
    return Survey(
        checks=len(index.checks),
        workloads=len(index.workloads) if share.scope.is_whole else table.read_lap().workloads,
        sinks=len(index.memberships),
        stale_checks=sorted(
            {s.check for s, at in runs if is_stale(at, s.spec.period, now) and not s.spec.advisory}
        ),
        silence=max(0, min((now - last - s.spec.period for s, last in runs), default=0)),
        plants=Counter(row.value.status for row in table.statuses.among(plants).values()),
        unreadable=[*index.unreadable.values(), *map(str, table.applies.unreadable.values())],
    )
