"""Compares each member's desired and observed state, and plans the calls that the sink needs."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace

from pulsemap.health.assessment import Desired
from pulsemap.health.requirements import Standing
from pulsemap.model.endpoint import Listing, Observed
from pulsemap.model.records.sink_state import Action, Capacity, Change, LastApplied
from pulsemap.reconcile import grace
from pulsemap.reconcile.capacity import peak_of, take_census
from pulsemap.reconcile.guard import SELECTED, Holds, guard
from pulsemap.reconcile.observed import Member
from pulsemap.reconcile.policy import Policy

OBSERVED = "the sink is only observed"

_GONE = Desired.DELETED, Desired.WITHDRAWN, Desired.MOVED
_JUDGED = Desired.IN, Desired.FAILING
_BLIND = "its checks have stopped, so the balancer's own check decides"


@dataclass(frozen=True)
class Plan:
    additions: tuple[Change, ...]
    removals: tuple[Change, ...]
    holds: Holds

    @property
    def changes(self) -> tuple[Change, ...]:
        return self.additions + self.removals


def plan(members: Sequence[Member], policy: Policy, refused: Set[str] = frozenset()) -> Plan:
    """Returns the calls to make now. The floor does not rely on endpoints the sink `refused`."""
    holds = guard(members, policy, refused)
    overridden = {m.key: why for m in members if (why := _kept_by_an_operator(m, policy))}
    others = {m.key: why for m in members if (why := _kept_without_a_pass(m, policy))}
    holds = replace(holds, reasons=others | holds.reasons | overridden)
    selects_none = not any(each.desired in SELECTED for each in members)
    changes = []
    for member in members:
        held = holds.reasons.get(member.key)
        if held or member.desired is Desired.IN:
            addable = policy.may_add(member) and member.key not in refused
            action = to_serve(member, policy) if addable else None
        elif member.desired in (Desired.FAILING, Desired.MAINTENANCE):
            action = to_take_out(member)
        elif member.desired.departs:
            action = to_depart(member, policy) if member.key not in refused else None
            if action is Action.PUT_BACK and selects_none and member.verdict is Desired.FAILING:
                action = None  # The selector probably has a typo.
        else:
            action = None
        if action:
            changes.append(change_of(action, member, held or member.why))
    additions = tuple(change for change in changes if change.action.adds)
    removals = tuple(change for change in changes if not change.action.adds)
    return Plan(additions, removals, holds)


def _kept_without_a_pass(member: Member, policy: Policy) -> str | None:
    """Returns why a member that the floor does not need gets traffic all the same, or None."""
    if grace.has_grace(member, policy):
        return grace.WHY
    is_healthy = member.verdict is not Desired.FAILING and not member.barred
    awaits_discovery = member.may_be_found and member.desired is Desired.WITHDRAWN
    if awaits_discovery and member.registered and is_healthy:
        return "a new Discovery may be about to find its server"
    is_in_doubt = member.role.standing is Standing.DOUBTFUL  # A balancer's check knows no role.
    is_ours_to_return = member.held or not (member.registered or is_in_doubt)
    return _BLIND if member.blind and policy.runs_checks and is_ours_to_return else None


def _kept_by_an_operator(member: Member, policy: Policy) -> str | None:
    """Returns why a pin or a freeze keeps the member in the sink, or None.

    Such a member may well be failing, so the guard does not rely on it for the floor.
    """
    if member.pinned and member.desired is not Desired.IN:
        return member.pinned
    if not policy.is_frozen or member.is_ending:
        return None
    # A freeze does not block a deletion, a move or maintenance, which someone asked for by name.
    # Nor does it keep a server that answers that it has the wrong role.
    is_narrowed = member.desired in (Desired.UNSELECTED, Desired.WITHDRAWN) and policy.manages(
        member
    )
    leaving = member.desired in (Desired.FAILING, Desired.REAPED) or (
        is_narrowed and not member.barred
    )
    stays = leaving and (member.registered or (member.in_doubt and member.taken_out))
    may_return = member.taken_out and member.desired in (Desired.FAILING, Desired.AS_IS)
    returns = policy.freeze and policy.freeze.put_back and may_return
    return policy.why_frozen if stays or returns else None


def foresee(members: Sequence[Member], policy: Policy) -> Plan:
    """Returns the calls of this sync and later ones, assuming that every added member serves."""
    first = plan(members, policy)
    added = {change.endpoint.key for change in first.additions}

    def joined(member: Member) -> Member:
        if member.key not in added and member.observed is not Observed.JOINING:
            return member
        blank = LastApplied(workload=member.workload, endpoint=member.endpoint)
        return replace(member, observed=Observed.SERVING, last_applied=member.last_applied or blank)

    so_far = Capacity(serving=policy.peak) if policy.peak else None
    later, capacity = take_census([*map(joined, members)], so_far, policy.now)
    last = plan(later, replace(policy, peak=peak_of(capacity, policy.now)))
    removals = (
        each
        if each.endpoint.key not in first.holds.reasons
        else each.revised(why=f"{each.why}, once others serve in its place")
        for each in last.removals
    )
    return Plan(first.additions, tuple(removals), last.holds)


def finalizing(members: Iterable[Member], why: str, listing: Listing) -> tuple[Change, ...]:
    """Returns the calls that put back every member that pulsemap took out.

    A load balancer does not get back the address of a workload that was deleted or has moved.
    """
    return tuple(
        change_of(Action.PUT_BACK, each, why)
        for each in members
        if each.may_be_left_out and (listing.can_mark_unhealthy or each.desired not in _GONE)
    )


def change_of(action: Action, member: Member, why: str) -> Change:
    return Change(action=action, endpoint=member.endpoint, workload=member.workload, why=why)


def to_serve(member: Member, policy: Policy) -> Action | None:
    if member.observed is Observed.ABSENT:
        return Action.REGISTER
    if policy.manages(member) and member.outdated and member.desired in _JUDGED:
        return Action.REGISTER
    return None if member.registered else Action.PUT_BACK


def to_take_out(member: Member) -> Action | None:
    return Action.TAKE_OUT if member.registered or member.in_doubt else None


def to_depart(member: Member, policy: Policy) -> Action | None:
    """Returns the call for a member that the sink no longer wants, if any."""
    if member.being_registered:
        return None  # The sink would answer that it has no such member, and then add it.
    # Reaping deletes no registration that someone else made.
    may_delete = policy.manages(member) and (not policy.can_mark_unhealthy or member.ours)
    if member.desired is Desired.REAPED and not may_delete:
        return to_take_out(member)
    if policy.manages(member):
        marked_unhealthy = member.observed is Observed.OUT and policy.can_mark_unhealthy
        listed = member.registered or marked_unhealthy
        return Action.DEREGISTER if listed or member.in_doubt else None
    if member.desired is Desired.UNQUALIFIED or member.is_ending:
        return to_take_out(member)
    # A server that was deleted is probably gone, and its address may be someone else's by now.
    stays_out = member.desired is not Desired.UNSELECTED and (
        not policy.can_mark_unhealthy or not member.foreign
    )
    return Action.PUT_BACK if member.taken_out and not stays_out else None


def needs_record(member: Member, policy: Policy, holds: Holds) -> bool:
    """Returns whether a member's last-applied record is still needed once the calls are made."""
    if not member.desired.departs or member.being_registered or member.key in holds.needed:
        return True
    if policy.exclusive and (member.registered or member.in_doubt):
        return True  # Even a gated sink takes it out to make way for a successor.
    counts = member.has_served and not member.long_idle
    if member.desired is Desired.REAPED and (counts or not policy.manages(member)):
        return True
    if member.desired is Desired.UNQUALIFIED and member.taken_out and not policy.manages(member):
        return True  # It is put back once it qualifies, however long that takes.
    # A gated sink must put back a successor that passes on the same endpoint.
    is_disposable = member.foreign or (not policy.can_mark_unhealthy and member.long_idle)
    if member.taken_out and not is_disposable:
        return not policy.registers or policy.can_mark_unhealthy
    # A deregistration stays on record until the listing confirms it, as it may yet fail.
    confirming = member.last_action is Action.DEREGISTER
    joining = bool(member.last_applied and member.last_applied.joining_since)
    awaited = joining and not member.registered
    return confirming or awaited or to_depart(member, policy) is not None


def record_of_call(
    before: LastApplied | None, change: Change, at: float | None, operation: str | None = None
) -> LastApplied:
    """Returns the record of a call that was accepted `at` a time, or is yet to be made if None."""
    applied = before or LastApplied(workload=change.workload, endpoint=change.endpoint)
    return applied.revised(
        workload=change.workload,
        # Only registering changes an endpoint's attributes.
        endpoint=change.endpoint if change.action is Action.REGISTER else applied.endpoint,
        action=change.action,
        accepted_at=at,
        operation=operation,
        confirmed=False,
        lingers=applied.lingers and not change.action.adds,
        joining_since=None,
        task=applied.task if applied.workload == change.workload else None,
    )
