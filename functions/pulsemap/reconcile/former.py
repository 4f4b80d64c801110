"""Remembers the former holders of an exclusive sink, until each has been seen as a replica."""

from collections.abc import Iterable, Iterator, Sequence

from pulsemap.health.requirements import Standing
from pulsemap.model.records.sink_state import MEMORY, FormerHolder, Holder, Succession
from pulsemap.reconcile.observed import Member

_MOST = 200  # The oldest are dropped, so that the sink's item stays small.
_NAME, _ADDRESS = "name ", "address "


def identities(of: Member | Holder) -> tuple[str, str]:
    """A server that returns may have kept only its name, or only its address."""
    server = of.server if isinstance(of, Holder) else of.endpoint.server
    return _NAME + of.workload, _ADDRESS + " ".join(server)


def among(members: Iterable[Member], succession: Succession) -> list[Member]:
    """Returns the members that are former holders."""
    former = {each.identity for each in succession.former}
    return [each for each in members if not former.isdisjoint(identities(each))]


def record_of(member: Member, stored: Holder | None = None) -> Holder:
    """Returns the record of a holder. Any denial after the one in it shows that it was demoted."""
    if stored and member.role.standing is not Standing.PASSES:
        denied_at = stored.denied_at
    else:
        denied_at = 0 if member.role.standing is Standing.FAILS else member.role.denied_at
    return Holder(workload=member.workload, server=member.endpoint.server, denied_at=denied_at)


def still_former(
    stored: Iterable[FormerHolder], members: Sequence[Member], now: float
) -> Iterator[FormerHolder]:
    """Drops those that have been seen as replicas, and addresses that have long been unused."""
    present = (each for each in members if each.role.denied_at or not each.desired.has_left)
    by_identity = {key: each for each in present for key in identities(each)}
    for former in stored:
        if member := by_identity.get(former.identity):
            denied_at, denies = member.role.denied_at, member.role.standing is Standing.FAILS
            # A clock that was set back makes a later denial look like an earlier one.
            if denied_at > former.denied_at or (denies and denied_at not in (0, former.denied_at)):
                continue
            yield former.revised(missing_since=None)
        elif former.identity.startswith(_NAME) or now - (former.missing_since or now) < MEMORY:
            yield former.revised(missing_since=former.missing_since or now)


def after_election(
    former: Iterable[FormerHolder], deposed: Iterable[Holder], holder: Member | None
) -> tuple[FormerHolder, ...]:
    found = {each.identity: each for each in former}
    for each in deposed:
        found |= {
            key: FormerHolder(identity=key, denied_at=each.denied_at) for key in identities(each)
        }
    own = identities(holder) if holder else ()
    return tuple(each for key, each in found.items() if key not in own)[-_MOST:]
