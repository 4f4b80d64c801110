"""Works out when a server that AWS is ending gets its last request from a sink."""

from collections.abc import Sequence

from pulsemap.model.records.declared import ENDING
from pulsemap.model.records.sink_state import MemberStatus
from pulsemap.reconcile.apply import Applier
from pulsemap.reconcile.desired import DesiredMembers
from pulsemap.reconcile.observed import Member


def with_drains(
    statuses: Sequence[MemberStatus],
    desired: DesiredMembers,
    members: Sequence[Member],
    applier: Applier,
) -> tuple[MemberStatus, ...]:
    """Sets `unused_at` once the sink's own listing shows that such a server is out."""
    ending = {name for name, each in desired.assessed.items() if each.stage in ENDING}
    if not ending:
        return tuple(statuses)
    before = {(each.workload, each.endpoint): each.unused_at for each in applier.state.members}
    unsettled = {each.key for each in members if _may_be_in(each, applier.read_at)}
    cached_for = applier.adapter.cached_for

    def timed(status: MemberStatus) -> MemberStatus:
        key = status.endpoint
        if key in unsettled or applier.listing.still_uses({key}, bool(cached_for)):
            return status
        unused_at = before.get((status.workload, key)) or applier.read_at + cached_for
        return status.revised(unused_at=unused_at)

    return tuple(timed(each) if each.workload in ending else each for each in statuses)


def _may_be_in(member: Member, read_at: float) -> bool:
    """Returns whether it is in the sink, or has had a call that the listing cannot show."""
    applied = member.last_applied
    is_newer = bool(applied and (applied.accepted_at or 0) > read_at)
    return member.registered or member.in_doubt or is_newer
