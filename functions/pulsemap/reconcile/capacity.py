"""Records how many members of a sink have served at once, which limits the sink's size.

The floor protects real capacity. Without this limit it would grow with every dead server that a
rollout leaves selected, and put them back.
"""

from collections.abc import Sequence
from dataclasses import replace

from pulsemap.health.assessment import Desired
from pulsemap.model.records.sink_state import MEMORY, Capacity
from pulsemap.reconcile.observed import Member

_STEP = 3600  # At most one peak is stored for each such number of seconds.


def peak_of(capacity: Capacity | None, now: float) -> int | None:
    """Returns the most members that have served at once within a day, or None if none ever has."""
    if capacity is None or not (capacity.serving or capacity.peaks):
        return None
    recent = (number for number, end in capacity.peaks if now - end < MEMORY)
    return max([capacity.serving, *recent])


def take_census(
    members: Sequence[Member], last: Capacity | None, now: float
) -> tuple[list[Member], Capacity | None]:
    """Returns the members with their records up to date, and the capacity to store."""
    if last is None and (served := sum(each.has_served for each in members)):
        last = Capacity(serving=served)  # The stored state has no capacity yet.
    members = [_updated(each, now) for each in members]
    serving = [each for each in members if each.serving and each.desired is not Desired.DELETED]
    # Held and leaving members may be dead, so they keep the peak up but never raise it.
    by_right = sum(not (each.held or each.is_leaving) for each in serving)
    number = max(by_right, min(len(serving), peak_of(last, now) or 0))
    return members, _capacity_after(last, number, now)


def _capacity_after(last: Capacity | None, serving: int, now: float) -> Capacity | None:
    if last is None:
        return Capacity(serving=serving) if serving else None
    if serving == last.serving:
        return last
    peaks = [(n, min(end, now)) for n, end in last.peaks if n > serving and now - end < MEMORY]
    if serving < last.serving and not (peaks and now - peaks[-1][1] < _STEP):
        peaks.append((last.serving, now))
    return Capacity(serving=serving, peaks=tuple(peaks))


def _updated(member: Member, now: float) -> Member:
    if (applied := member.last_applied) is None:
        return member
    is_gone = member.desired in (Desired.DELETED, Desired.MOVED) and not member.registered
    just_left = is_gone and not (applied.departed or member.expired)  # Its day begins again.
    idle_since = None if member.serving else now if just_left else applied.idle_since or now
    long_idle = idle_since is not None and now - idle_since > MEMORY
    is_out = not (member.registered or member.in_doubt)
    held = applied.held and member.desired is not Desired.IN and not is_out
    applied = applied.revised(
        served=applied.served or member.serving,
        idle_since=idle_since,
        departed=is_gone,
        deselected=member.desired is Desired.UNSELECTED
        or (applied.deselected and member.desired.has_left),
        held=held,
        failed=held and (member.verdict is Desired.FAILING or member.had_failed),
        grace_until=applied.grace_until if held else None,
    )
    if applied is member.last_applied and not long_idle:
        return member
    return replace(member, last_applied=applied, long_idle=long_idle)
