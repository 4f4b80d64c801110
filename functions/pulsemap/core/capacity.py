"""Which members count towards a sink's floor.

The floor protects capacity. A member counts from when it first serves. It is retired when a
newcomer takes its place, or when it has had no traffic for a day. So a sink never counts more
members than have served at once within that day, and the ones that it drops are the longest dead.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from pulsemap.core.health import Want
from pulsemap.core.members import Member, Presence, revised

MEMORY = 24 * 3600
LIVING = (Want.IN, Want.AS_IS, Want.FAILING)


def take_census(members: Sequence[Member], now: float) -> list[Member]:
    """Returns the members with their entries brought up to date."""
    newcomers = {each.key for each in members if _begins_to_count(each)}
    vacant = sorted(filter(_has_left_its_place, members), key=_deadest_first)
    replaced = {each.key for each in vacant[: len(newcomers)]}
    return [_counted(each, each.key in newcomers, each.key in replaced, now) for each in members]


def _begins_to_count(member: Member) -> bool:
    if member.counts or not member.serving or member.entry is None:
        return False
    # One that was retired must pass again: a freeze may have put it back dead.
    return member.want is Want.IN if member.entry.retired else member.want in LIVING


def _has_left_its_place(member: Member) -> bool:
    if not member.counts or member.barred:
        return False
    if member.want is Want.REAPED or (member.want is Want.FAILING and member.serving):
        return True
    removed_by_others = member.presence is Presence.DRAINING or not (
        member.registered or member.taken_out
    )
    return member.want in LIVING and not member.serving and not removed_by_others


def _deadest_first(member: Member) -> tuple[int, float, float]:
    assert member.entry
    return -member.want.value, member.entry.idle_since or inf, member.since


def _counted(member: Member, is_new: bool, is_replaced: bool, now: float) -> Member:
    if (entry := member.entry) is None:
        return member
    idle_since = None if member.serving else entry.idle_since or now
    long_idle = idle_since is not None and now - idle_since > MEMORY
    gone = member.want.departs and member.want is not Want.REAPED and not member.registered
    served = (entry.served or is_new) and not gone
    entry = revised(
        entry,
        served=served,
        retired=served and not is_new and (entry.retired or is_replaced or long_idle),
        idle_since=idle_since,
        departed=gone and member.want is not Want.UNSELECTED,
    )
    if entry is member.entry and not long_idle:
        return member
    return replace(member, entry=entry, long_idle=long_idle)
