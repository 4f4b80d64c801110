"""Decides which member holds an exclusive sink, by the table in docs/databases.md.

A member **claims** the role if it passes what the sink requires. pulsemap cannot tell which of two
claims is right, so it prefers the server that has been taking the writes.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from pulsemap.health.assessment import Desired
from pulsemap.health.requirements import Standing
from pulsemap.model.endpoint import Listing
from pulsemap.model.records.sink_state import MEMORY, FormerHolder, Holder, Succession
from pulsemap.reconcile.guard import SELECTED
from pulsemap.reconcile.observed import Member
from pulsemap.reconcile.policy import Policy

_FIRST_RESULTS = 60  # Seconds for which a claim waits for the first results of its peers.
_MOST_FORMER = 200  # The oldest are dropped, so that the sink's item stays small.


@dataclass(frozen=True)
class Election:
    succession: Succession  # The state to store, before any call is made.
    holder: Member | None
    staying: Set[str]  # The keys of other members that must not be removed.
    rivals: Sequence[Member]  # They claim the role, and do not hold the sink.
    stale: Sequence[Member]  # The rivals that are former holders.
    strangers: Sequence[str]  # The keys in the sink that no workload stands for.
    is_contested: bool  # Whether a person has to choose.


def elect(
    members: Sequence[Member], stored: Succession, listing: Listing, policy: Policy
) -> Election:
    former = [*_still_former(stored.former, members, policy.now)]
    inside = [each for each in members if each.registered or each.may_have_been_added]
    # Without a stored holder, as after an upgrade, whoever is in the sink has been taking writes.
    incumbents = _find(stored.holder, members) if stored.holder else inside
    before = incumbents[0] if len(incumbents) == 1 else None
    claimants = [each for each in members if _claims(each)]
    barred = {each.identity for each in former}
    eligible = [each for each in claimants if barred.isdisjoint(identities(each))]
    sitting = [each for each in incumbents if _is_fit(each) or is_protected(each, policy)]

    pinned = _newly_pinned(claimants, stored.pins, policy)
    holder = pinned or _successor(members, incumbents, sitting, eligible, policy) or before
    record, pins = stored.holder, stored.pins
    if holder and holder is not before:
        former += _deposed(stored.holder, inside)
    if pinned or holder is not before:
        pins = tuple(sorted({each.pinned_at for each in members if each.pinned_at}))
    if holder:
        record = _record(holder, stored.holder if holder is before else None)
        former = [each for each in former if each.identity not in identities(holder)]

    rivals = [e for e in claimants if not (holder and e.endpoint.server == holder.endpoint.server)]
    barred = {each.identity for each in former}
    stale = [each for each in rivals if not barred.isdisjoint(identities(each))]
    seated = (each for each in ([holder] if holder else sitting) if not each.role.is_new)
    contenders = {each.endpoint.server for each in (*rivals, *filter(_is_fit, seated))}
    known = {each.key for each in members}
    strangers = [k for k, e in listing.listed.items() if e.observed.registered and k not in known]
    is_contested = bool(stale or strangers or (rivals and len(contenders) > 1))
    since = min(stored.contested_since or policy.now, policy.now)
    succession = Succession(
        holder=record,
        former=tuple({each.identity: each for each in former}.values())[-_MOST_FORMER:],
        pins=pins,
        rivals=tuple(each.key for each in rivals),
        contested_since=since if is_contested else None,
    )
    frozen = (each for each in inside if policy.is_frozen and is_protected(each, policy))
    is_by_pin = holder and holder.pinned and _claims(holder)
    staying = {each.key for each in (() if is_by_pin else frozen if holder else sitting)}
    return Election(succession, holder, staying, rivals, stale, sorted(strangers), is_contested)


def identities(of: Member | Holder) -> tuple[str, str]:
    """A server that returns may have kept only its name, or only its address."""
    server = of.server if isinstance(of, Holder) else of.endpoint.server
    return f"name {of.workload}", f"address {' '.join(server)}"


def is_released(member: Member) -> bool:
    """Returns whether AWS or a command has named the member, so that it leaves even if alone."""
    if member.pinned:
        return False
    if member.desired.departs:
        return member.barred or (member.desired is Desired.DELETED and not member.expired)
    return Desired.MAINTENANCE in (member.desired, member.verdict)


def is_protected(member: Member, policy: Policy) -> bool:
    """Returns whether a pin or a freeze keeps the member. Neither keeps one that answered no."""
    is_named = is_released(member) or member.desired in (Desired.DELETED, Desired.MOVED)
    is_overridden = bool(member.pinned) or policy.is_frozen
    return is_overridden and not is_named and member.role.standing is not Standing.FAILS


def _claims(member: Member) -> bool:
    is_there = member.desired in SELECTED or bool(member.pinned)
    return is_there and member.role.standing is Standing.PASSES and not is_released(member)


def _is_fit(member: Member) -> bool:
    """Returns whether no verdict is against the member. A prober's error or a listing is none."""
    is_there = member.desired in SELECTED or (member.unlisted and not member.barred)
    is_well = is_there and member.verdict in (Desired.IN, Desired.AS_IS)
    return is_well and member.role.standing <= Standing.UNKNOWN


def _can_enter(member: Member, policy: Policy) -> bool:
    return member.registered or policy.may_add(member)


def _find(holder: Holder | None, members: Sequence[Member]) -> list[Member]:
    """Finds the holder by its address, so that a renamed workload goes on holding the sink."""
    found = [each for each in members if holder and each.endpoint.server == holder.server]
    found.sort(key=lambda each: (each.desired.value, not each.registered))
    # In Cloud Map a workload that moves stays one member.
    moved = [e for e in members if holder and e.key == holder.workload and e.registered]
    return (found or moved)[:1]


def _newly_pinned(
    claimants: Sequence[Member], spent: Sequence[float], policy: Policy
) -> Member | None:
    pinned = (each for each in claimants if each.pinned and each.pinned_at not in spent)
    able = (each for each in pinned if _can_enter(each, policy))
    return max(able, key=lambda each: each.pinned_at, default=None)


def _successor(
    members: Sequence[Member],
    incumbents: Sequence[Member],
    sitting: Sequence[Member],
    eligible: Sequence[Member],
    policy: Policy,
) -> Member | None:
    """Returns the one member that passes, if no incumbent stands in its way."""
    passing = [each for each in eligible if each.passes_checks]
    is_vacant = all(is_released(e) or e.role.standing is Standing.FAILS for e in incumbents)
    if not passing and is_vacant and policy.peak is not None:
        passing = [*eligible]  # A primary that fails another check is better than none.
    if len({each.endpoint.server for each in (*passing, *sitting)}) != 1 or not passing:
        return None
    heir = passing[0]
    is_early = abs(policy.now - heir.role.since) < _FIRST_RESULTS
    if is_early and any(each.role.is_new and each.desired in SELECTED for each in members):
        return None  # Of two new primaries, the first to be probed has no better claim.
    return heir if _can_enter(heir, policy) else None


def _record(member: Member, stored: Holder | None) -> Holder:
    """Returns the record of a holder. Any denial after the one in it shows that it was demoted."""
    if stored and member.role.standing is not Standing.PASSES:
        denied_at = stored.denied_at
    else:
        denied_at = 0 if member.role.standing is Standing.FAILS else member.role.denied_at
    return Holder(workload=member.workload, server=member.endpoint.server, denied_at=denied_at)


def _deposed(stored: Holder | None, inside: Sequence[Member]) -> Iterator[FormerHolder]:
    for holder in [stored] if stored else [_record(each, None) for each in inside]:
        for identity in identities(holder):
            yield FormerHolder(identity=identity, denied_at=holder.denied_at)


def _still_former(
    stored: Sequence[FormerHolder], members: Sequence[Member], now: float
) -> Iterator[FormerHolder]:
    """Drops those that have been seen as replicas, and addresses that have long been unused."""
    by_identity = {
        key: e
        for e in members
        if not e.desired.has_left or e.role.denied_at
        for key in identities(e)
    }
    for former in stored:
        if member := by_identity.get(former.identity):
            denied_at, denies = member.role.denied_at, member.role.standing is Standing.FAILS
            # A clock that was set back makes a later denial look like an earlier one.
            if denied_at > former.denied_at or (denies and denied_at not in (0, former.denied_at)):
                continue
            yield former.revised(missing_since=None)
        elif former.identity.startswith("name ") or now - (former.missing_since or now) < MEMORY:
            yield former.revised(missing_since=former.missing_since or now)
