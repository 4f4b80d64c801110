"""Decides whether a sink is exclusive, and follows the role in one that may be meant to be.

A required check such as Patroni's `/primary` does not say that it finds a primary. So pulsemap
follows its holder all the same, until two members have passed together. If a server that another
was promoted to replace returns and passes, the sink is exclusive for as long as both do.
"""

from collections.abc import Sequence

from pulsemap.health.requirements import Standing, results_of
from pulsemap.model.endpoint import Listing
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.records.sink_state import Exclusivity, Succession
from pulsemap.reconcile.desired import DesiredMembers
from pulsemap.reconcile.election import Election, elect, is_fit
from pulsemap.reconcile.observed import Member
from pulsemap.reconcile.policy import Policy

_TOGETHER = 60  # Seconds for which two members must both pass, so that it is no switchover.


def follow(
    sink: Sink,
    desired: DesiredMembers,
    members: Sequence[Member],
    stored: Succession | None,
    listing: Listing,
    policy: Policy,
) -> tuple[Succession | None, Election | None]:
    """Returns the state to store, and the election if the sink is to have only one member."""
    is_declared, required = sink.spec.exclusive, sink.spec.requires
    if is_declared is False or not (is_declared or required):
        return None, None
    stored = stored or Succession(exclusivity=Exclusivity.PRESUMED)
    if is_declared is None:
        roles = {e.role for each in desired.assessed.values() for e in results_of(each, required)}
        if "replica" in roles:
            return None, None
        is_declared = "primary" in roles if roles else stored.exclusivity is Exclusivity.DECLARED
    if is_declared:
        election = elect(members, stored.revised(exclusivity=Exclusivity.DECLARED), listing, policy)
        return election.succession, election
    if stored.exclusivity is Exclusivity.DISPROVED:
        return stored, None
    stored = stored.revised(exclusivity=Exclusivity.PRESUMED)
    election = elect(members, stored, listing, policy)
    if election.stale and not (election.holder and is_fit(election.holder)):
        # A guess about the sink is no reason to leave it without a server that works.
        lenient = elect(members, stored.revised(former=()), listing, policy)
        election = lenient if lenient.holder is not election.holder else election
    return _presume(election, stored, policy.now)


def _presume(
    election: Election, stored: Succession, now: float
) -> tuple[Succession, Election | None]:
    holder, succession = election.holder, election.succession
    fresh = [each for each in (holder, *election.rivals) if each and each not in election.stale]
    passing = (each for each in fresh if each.role.standing is Standing.PASSES)
    if len({e.endpoint.server for e in passing if now - e.role.since > _TOGETHER}) > 1:
        return Succession(exclusivity=Exclusivity.DISPROVED), None
    # In a pool too one server follows another. A promotion turns a "no" into a "yes".
    known = {each.identity for each in stored.former}
    is_promotion = known or (holder and holder.role.denied_at and not election.stale)
    former = tuple(e for e in succession.former if is_promotion or e.identity in known)
    if election.stale and former == succession.former:
        return succession, election
    return succession.revised(former=former, rivals=(), contested_since=None), None
