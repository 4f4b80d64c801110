"""Gives a held member time to pass when the floor no longer needs it.

It may have failed only because it carried the load of the members that were out. If it left as soon
as those returned, they would be overloaded in their turn.
"""

from collections.abc import Sequence, Set
from dataclasses import replace

from pulsemap.health.assessment import Desired
from pulsemap.model.records.sink_state import LastApplied, Relapses
from pulsemap.reconcile.guard import Holds, is_trusted
from pulsemap.reconcile.observed import Member
from pulsemap.reconcile.policy import Policy

WHY = "other members have returned, and it has a moment to pass without their load"

_SHORTEST, _LONGEST_FIRST, _LONGEST = 20, 300, 1800  # Seconds.
_RELAPSE = 400  # A hold that begins within this many seconds of a release was caused by it.


def has_grace(member: Member, policy: Policy) -> bool:
    applied, now = member.last_applied, policy.now
    if not (applied and applied.held and member.registered and member.desired is Desired.FAILING):
        return False
    if not member.qualifies and (policy.peak or 0) <= 2:
        return False  # A dead primary must not stay beside its successor. A pool may be overloaded.
    until = applied.grace_until
    return until is None or 0 < until - now <= _LONGEST or bool(until and member.recovering)


def as_held(member: Member, for_floor: Set[str]) -> Member:
    """Marks a failing member as held if the floor needed it earlier in this sync, so it gets grace.

    Otherwise two halves of an overloaded fleet would keep replacing each other.
    """
    applied = member.last_applied
    if applied and member.key in for_floor and member.desired is Desired.FAILING:
        return replace(member, last_applied=applied.revised(held=True, grace_until=None))
    return member


def with_holds(member: Member, holds: Holds, policy: Policy) -> LastApplied | None:
    """Returns the member's record, with whether it is held and when its grace ends."""
    applied, why = member.last_applied, holds.reasons.get(member.key)
    if applied is None or why is None or not (member.registered or member.in_doubt):
        return applied
    if member.is_leaving and is_trusted(member):
        return applied  # It has not failed, so a new workload at its address is in by right too.
    if member.key in holds.for_floor:
        return applied.revised(held=True, grace_until=None)
    if why is not WHY:
        return applied.revised(held=True, grace_until=0)
    # The grace lasts two intervals, and three times as long after each relapse.
    first = min(max(2 * member.period, _SHORTEST), _LONGEST_FIRST)
    length = min(first * 3 ** min(policy.relapses.count, 5), _LONGEST)
    return applied.revised(held=True, grace_until=applied.grace_until or policy.now + length)


def relapses_after(members: Sequence[Member], holds: Holds, policy: Policy) -> Relapses | None:
    """Counts the returns to the floor that follow a release. `members` precede the removals."""
    last, now = policy.relapses, policy.now
    failing = [each for each in members if each.desired is Desired.FAILING and each.held]
    is_recent = bool(last.released_at) and 0 <= now - last.released_at < _RELAPSE
    if any(each.desired is Desired.FAILING and each.key in holds.for_floor for each in members):
        if is_recent:
            return Relapses(count=last.count + 1)
        return Relapses(count=last.count) if last.count and not last.released_at else None
    had_grace = (each for each in failing if each.last_applied and each.last_applied.grace_until)
    if any(each.key not in holds.reasons for each in had_grace):
        return last.revised(released_at=now)
    return last if is_recent or (failing and last.count) else None
