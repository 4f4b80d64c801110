"""Plans the calls that leave an exclusive sink with its holder alone. No floor applies."""

from collections.abc import Sequence, Set
from dataclasses import replace

from pulsemap.health.assessment import Desired
from pulsemap.health.requirements import Standing
from pulsemap.model.endpoint import Listing, Observed
from pulsemap.model.records.sink_state import Action, Change, Succession
from pulsemap.reconcile import former
from pulsemap.reconcile.election import Election, can_enter, is_protected, is_released
from pulsemap.reconcile.guard import Holds
from pulsemap.reconcile.observed import Member
from pulsemap.reconcile.plan import Plan, change_of, to_depart, to_serve, to_take_out
from pulsemap.reconcile.policy import Policy

_NO_SUCCESSOR = "no other member can take its place yet"


def plan(
    members: Sequence[Member],
    election: Election,
    listing: Listing,
    policy: Policy,
    tried: Set[str] = frozenset(),
) -> Plan:
    """Returns the calls to make now, of which the removals must succeed first.

    `tried` has the keys for which this sync has already made a call.
    """
    holder = next((m for m in members if election.holder and m.key == election.holder.key), None)
    others = [each for each in members if each is not holder]
    server = holder.endpoint.server if holder else None
    in_the_way = {
        each.key
        for each in others
        if each.endpoint.server != server and _may_be_in(each, listing, policy.now)
    }
    failed = in_the_way & tried

    def may_leave(member: Member) -> bool:
        if member.endpoint.server == server and not (holder and holder.serving):
            return False  # In Cloud Map, the holder under its old name.
        return member.key not in election.staying and member.key not in failed

    leaving = {m.key: a for m in others if may_leave(m) and (a := _to_leave(m, listing, policy))}
    addition = _to_enter(holder, policy) if holder and holder.key not in tried else None
    # Beside a stranger the holder is replaced, but none is added.
    record = election.succession.holder
    has_a_place = (
        in_the_way or (holder and holder.registered) or (record and record.is_owed_a_place)
    )
    is_taken = election.strangers and not has_a_place
    if is_taken or in_the_way - leaving.keys():
        addition = None

    # Without a holder, those that claim the role stay, and then the others can go.
    stay = [m for m in others if m.key in election.staying and m.role.standing is Standing.PASSES]
    is_served = (holder and (addition or holder.registered)) or any(m.serving for m in stay)
    removals, holds = [], {}
    for member in members:
        if member is not holder and is_served and member.key in leaving:
            removals.append(
                change_of(leaving[member.key], member, _why_out(member, election, policy))
            )
        elif is_released(member):
            action = _to_release(member, listing, policy)
            if action and member.key not in failed:
                removals.append(change_of(action, member, member.why))
        elif member.desired not in (Desired.IN, Desired.AS_IS):
            holds[member.key] = _why_held(member, policy)
    additions: tuple[Change, ...] = ()
    if holder and addition:
        additions = (change_of(addition, holder, holder.pinned or holder.why),)
    kept_out = {each.key: _why_out(each, election, policy) for each in election.rivals}
    return Plan(additions, tuple(removals), Holds(holds, kept_out=kept_out))


def returning(members: Sequence[Member], succession: Succession | None) -> Sequence[Member]:
    """Returns the members that letting go of a sink may put back. A second primary stays out."""
    if succession is None:
        return members
    out = {*succession.rivals, *(each.key for each in former.among(members, succession))}
    return [each for each in members if each.key not in out]


def _may_be_in(member: Member, listing: Listing, now: float) -> bool:
    if member.registered or member.in_doubt:
        return True
    applied = member.last_applied
    if applied and applied.operation:  # A deregistration in Cloud Map may yet fail.
        return member.observed is Observed.ABSENT and listing.cannot_gate is not None
    # A registration whose answer was lost may yet appear.
    return bool(applied and applied.joining_since and now - applied.joining_since < listing.lag)


def _to_enter(holder: Member, policy: Policy) -> Action | None:
    claims = holder.role.standing is Standing.PASSES and not is_released(holder)
    is_wanted = claims and (bool(holder.pinned) or not holder.desired.departs)
    return to_serve(holder, policy) if is_wanted and policy.may_add(holder) else None


def _to_leave(member: Member, listing: Listing, policy: Policy) -> Action | None:
    listed = listing.listed.get(member.key)
    is_beyond_us = (listed and listed.left_alone) or (
        listing.cannot_gate and not policy.manages(member)
    )
    if is_beyond_us or member.being_registered:
        return None
    # Cloud Map deregisters in the background and may fail, so the instance is marked first.
    is_unmarked = member.registered or (
        member.in_doubt and member.last_action is not Action.DEREGISTER
    )
    if is_unmarked and policy.can_mark_unhealthy and not listing.cannot_gate:
        return Action.TAKE_OUT
    is_reaped = member.desired is Desired.REAPED
    return to_depart(member if is_reaped else replace(member, desired=Desired.UNQUALIFIED), policy)


def _to_release(member: Member, listing: Listing, policy: Policy) -> Action | None:
    if not member.desired.departs:
        return to_take_out(member) if member.desired is Desired.MAINTENANCE else None
    is_ours = policy.manages(member) or member.desired is Desired.UNQUALIFIED or member.is_ending
    return _to_leave(member, listing, policy) if is_ours else None


def _why_held(member: Member, policy: Policy) -> str:
    if is_protected(member, policy):
        return member.pinned or policy.why_frozen
    return _NO_SUCCESSOR


def _why_out(member: Member, election: Election, policy: Policy) -> str:
    is_stale = any(each.key == member.key for each in election.stale)
    has_own_cause = member.desired not in (Desired.IN, Desired.AS_IS)
    if is_stale and not (has_own_cause and member.role.standing > Standing.DOUBTFUL):
        return "it is a former holder of this sink, and has not been seen as a replica since"
    if has_own_cause:
        return member.why
    if member.desired is Desired.IN and not (policy.manages(member) or can_enter(member, policy)):
        return "it is not registered, and in gate mode pulsemap adds only what it took out"
    if election.holder:
        return f"the sink is exclusive, and {election.holder.workload} holds it"
    return "the sink is exclusive, and no holder has been chosen"
