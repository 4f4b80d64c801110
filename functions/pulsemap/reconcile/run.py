"""Brings a sink into line with its members' health: read, plan, apply."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pulsemap.context import Context
from pulsemap.health.assessment import Desired
from pulsemap.history.recorder import announce
from pulsemap.history.uptime.spans import availability
from pulsemap.model.endpoint import Observed
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.records.index import SinkMembership
from pulsemap.model.records.sink_state import Change, Condition, LastApplied, SinkState
from pulsemap.reconcile import conditions, exclusive, grace, plan
from pulsemap.reconcile.apply import Applier
from pulsemap.reconcile.capacity import peak_of
from pulsemap.reconcile.desired import DesiredMembers
from pulsemap.reconcile.election import Election
from pulsemap.reconcile.guard import Holds, measure
from pulsemap.reconcile.observed import Member
from pulsemap.reconcile.policy import Policy, policy_of
from pulsemap.reconcile.read import deleted_meanwhile, read_desired, watch_overrides
from pulsemap.reconcile.status import member_statuses
from pulsemap.reconcile.succession import follow
from pulsemap.sources.owned import delete_all
from pulsemap.sources.sink_members import SinkMemberSource


def reconcile(
    context: Context, sink: Sink, membership: SinkMembership, applier: Applier
) -> SinkState:
    """Runs one sync of a declared sink, and returns the state that it stored."""
    # Read. The applier already has the sink's listing.
    workloads, listing, stored = membership.workloads, applier.listing, applier.state.last_applied
    source = SinkMemberSource(context, sink, workloads)
    desired = read_desired(context, sink, workloads, applier.adapter, listing, stored)
    desired = _without_departed(source, desired, applier) if sink.spec.discovers else desired
    members = applier.update_records(desired.candidates)
    policy = policy_of(sink, applier.state, listing, desired.overrides, applier.read_at)
    succession, election = follow(sink, desired, members, applier.state.succession, listing, policy)
    applier.state = applier.state.revised(succession=succession)
    policy = replace(policy, exclusive=election is not None)

    # Plan and apply. An observed sink only gets back what pulsemap took out in an earlier mode.
    if sink.spec.observes:
        members = [each for each in members if exclusive.may_return(each, succession)]
        applier.put_back(plan.finalizing(members, plan.OBSERVED, listing), members)
        members, holds = applier.members(desired.candidates), Holds()
        final = (
            exclusive.plan(members, election, listing, policy)
            if election
            else plan.foresee(members, policy)
        )
    else:
        unchanged = watch_overrides(context, sink, workloads, desired.overrides)
        if election:
            final, members = _replace_holder(
                context, membership, desired, election, policy, applier, unchanged
            )
        else:
            final, members = _add_until_stable(context, membership, desired, policy, applier)
        holds = final.holds
        applier.state = applier.state.revised(relapses=grace.relapses_after(members, holds, policy))
        if removals := _still_ours(context, sink, membership, desired, final.removals):
            applier.record_tasks(removals, members)
        applier.remove(removals, unchanged)

    # Record.
    def record_of(member: Member) -> LastApplied | None:
        is_needed = plan.needs_record(member, policy, holds)
        return grace.with_holds(member, holds, policy) if is_needed else None

    members = applier.update_records(desired.candidates, record_of)
    if sink.spec.discovers:
        _discover(source, members, applier)
    elif applier.state.discovers:
        delete_all(context, sink.ref)
    if sink.spec.observes:
        holds = (final if election else plan.plan(members, policy)).holds
    unreadable = [*desired.unreadable, policy.unreadable_freeze]
    synced = conditions.incomplete(unreadable) or conditions.synced(
        applier.errors, applier.put_off, desired.left_alone, members
    )
    is_pending = applier.adapter.is_pending
    conflict = conditions.two_primaries(sink, election) if election else None
    ready = conflict or conditions.ready(
        sink, listing, is_pending, synced, members, applier.read_at
    )
    alert = _judge_floor(sink, members, policy, applier)
    told = applier.state.announced
    is_news = election and conditions.is_lasting(election, told, applier.read_at)
    statuses = member_statuses(desired, members, holds)
    return applier.save(
        announced=announce(context, applier.state.sink, told, conflict if is_news else alert),
        members=statuses,
        availability=availability(applier.state, statuses, desired.assessed, context.clock()),
        failed_open=holds.failed_open,
        discovers=sink.spec.discovers,
        would=final.changes if sink.spec.observes else (),
        conditions=(alert, ready, synced) if alert else (ready, synced),
    )


def _judge_floor(
    sink: Sink, members: Sequence[Member], policy: Policy, applier: Applier
) -> Condition | None:
    """Records the sink's size and floor. Returns a false `Serving` if too few get traffic."""
    state, listing, now = applier.state, applier.listing, applier.read_at
    policy = replace(policy, peak=peak_of(state.capacity, now))
    size, floor = measure(members, policy)
    acts = not sink.spec.observes
    is_under = acts and conditions.is_under_floor(members, floor, listing, policy.peak)
    since = min(state.under_floor_since or now, now) if is_under else None
    applier.state = state.revised(size=size, floor=floor, under_floor_since=since)
    return conditions.serving(sink, applier.state, members, now) if acts else None


def _add_until_stable(
    context: Context,
    membership: SinkMembership,
    desired: DesiredMembers,
    policy: Policy,
    applier: Applier,
) -> tuple[plan.Plan, list[Member]]:
    """Adds members and plans again until none is left to add, so the floor counts no refusal."""
    refused: set[str] = set()
    for_floor: set[str] = set()
    policy = replace(policy, sends_whole_list=applier.adapter.sends_whole_list)
    while True:
        members = [grace.as_held(each, for_floor) for each in applier.members(desired.candidates)]
        planned = plan.plan(members, replace(policy, is_full=applier.adapter.is_full), refused)
        if not planned.additions:
            return planned, members
        for_floor |= planned.holds.for_floor
        if policy.sends_whole_list:
            _withdraw_unconfirmed(planned, members, applier)
        keys = {each.endpoint.key for each in planned.additions}
        newcomers = [each for each in desired.candidates if each.endpoint.key in keys]
        refused |= deleted_meanwhile(context, membership.workloads, newcomers)
        additions = [each for each in planned.additions if each.endpoint.key not in refused]
        refused |= applier.add(additions, members)
        if any(member.registered and member.desired is not Desired.IN for member in members):
            refused |= applier.follow_up()


def _replace_holder(
    context: Context,
    membership: SinkMembership,
    desired: DesiredMembers,
    election: Election,
    policy: Policy,
    applier: Applier,
    still_wanted: Callable[[], bool],
) -> tuple[plan.Plan, list[Member]]:
    """Adds an exclusive sink's holder, with or after the removal of whoever else is in it."""
    tried: set[str] = set()
    while True:
        members = applier.members(desired.candidates)
        planned = exclusive.plan(members, election, applier.listing, policy, tried)
        removals = [each for each in planned.removals if each.endpoint.key not in tried]
        if not (removals or planned.additions):
            pending = (m.key for m in members if m.last_applied and m.last_applied.operation)
            holder = election.holder
            applier.report.waits = bool(
                holder and not holder.registered and {*pending} - {holder.key}
            )
            return planned, members
        keys = {each.endpoint.key for each in planned.additions}
        newcomers = [each for each in desired.candidates if each.endpoint.key in keys]
        if gone := deleted_meanwhile(context, membership.workloads, newcomers):
            tried |= gone
        elif removals:
            changes = [*removals, *(planned.additions if applier.adapter.swaps else ())]
            applier.record_tasks(removals, members)
            applier.swap(changes, still_wanted)
            tried |= {each.endpoint.key for each in changes}
            applier.follow_up()
        else:
            applier.add(planned.additions, members)
            tried |= keys


def _still_ours(
    context: Context,
    sink: Sink,
    membership: SinkMembership,
    desired: DesiredMembers,
    removals: Sequence[Change],
) -> Sequence[Change]:
    """Spares a discovered member whose workload is gone, as nothing would ever put it back."""
    if not (sink.spec.discovers and removals):
        return removals
    keys = {each.endpoint.key for each in removals}
    leaving = [each for each in desired.candidates if each.foreign and each.endpoint.key in keys]
    gone = deleted_meanwhile(context, membership.workloads, leaving)
    return [each for each in removals if each.endpoint.key not in gone]


def _withdraw_unconfirmed(planned: plan.Plan, members: Sequence[Member], applier: Applier) -> None:
    """Cancels in-doubt additions that must not serve, which an updater's next list would repeat."""
    unwanted = Desired.MAINTENANCE, Desired.UNQUALIFIED
    keys = {m.key for m in members if m.may_have_been_added and m.desired in unwanted}
    if removals := [each for each in planned.removals if each.endpoint.key in keys]:
        applier.remove(removals, lambda: True)


def _without_departed(
    source: SinkMemberSource, desired: DesiredMembers, applier: Applier
) -> DesiredMembers:
    applier.state = applier.state.revised(discovers=True)  # Tells finalizing to delete workloads.
    members, departed = applier.members(desired.candidates), set[str]()
    unlisted = {m.key for m in members if m.observed in (Observed.ABSENT, Observed.DRAINING)}
    taken_out = {m.key for m in members if m.taken_out}
    deregistered = set() if applier.listing.can_mark_unhealthy else taken_out
    with applier.catching("look up instances"):
        departed = source.departed(unlisted, deregistered)
        departed |= applier.ended_tasks([each for each in members if each.foreign])
    source.delete(departed)
    staying = [each for each in desired.candidates if each.endpoint.key not in departed]
    return replace(desired, candidates=staying)


def _discover(source: SinkMemberSource, members: Sequence[Member], applier: Applier) -> None:
    applier.save()
    taken = {m.key for m in members if m.registered or m.desired is not Desired.DELETED}
    with applier.catching("discover members"):
        source.record(applier.adapter, applier.listing, taken, applier.has_time)
