"""Works out when a server that AWS is ending gets its last request from a sink."""

from collections.abc import Sequence

from pulsemap.model.records.declared import ENDING
from pulsemap.model.records.sink_state import LastApplied, MemberStatus
from pulsemap.reconcile.apply import Applier
from pulsemap.reconcile.desired import DesiredMembers
from pulsemap.reconcile.observed import Member


def with_drains(
    statuses: Sequence[MemberStatus],
    desired: DesiredMembers,
    members: Sequence[Member],
    stored: Sequence[LastApplied],
    applier: Applier,
) -> tuple[MemberStatus, ...]:
    """Sets `unused_at` once the sink's own listing shows that such a server is out.

    `stored` has the records as they were before this sync.
    """
    ending = {name for name, each in desired.assessed.items() if each.stage in ENDING}
    if not ending:
        return tuple(statuses)
    before = {(each.workload, each.endpoint): each.unused_at for each in applier.state.members}
    unsettled = {each.key for each in members if _may_be_in(each, applier.read_at)}
    listing, cached_for, now = applier.listing, applier.state.cached_for, applier.read_at
    # A member with no record has not been in the sink for as long as caches last.
    left_at = {e.endpoint.key: min((e.idle_since or now) + listing.lag, now) for e in stored}

    def timed(status: MemberStatus) -> MemberStatus:
        key = status.endpoint
        if key in unsettled or listing.still_uses({key}, bool(cached_for)):
            return status
        unused_at = left_at[key] + cached_for if key in left_at else now
        return status.revised(unused_at=before.get((status.workload, key)) or unused_at)

    return tuple(timed(each) if each.workload in ending else each for each in statuses)


def _may_be_in(member: Member, read_at: float) -> bool:
    """Returns whether it is in the sink, or has had a call that the listing cannot show."""
    applied = member.last_applied
    is_newer = bool(applied and (applied.accepted_at or 0) > read_at)
    return member.registered or member.in_doubt or is_newer
