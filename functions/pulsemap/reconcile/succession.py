"""Decides whether a sink is exclusive, and follows the role in one that may be meant to be.

A required check such as Patroni's `/primary` does not say that it finds a primary. So pulsemap
follows its holder all the same, until two members have passed together. If a server that another
was promoted to replace returns and passes, the sink is exclusive for as long as it does.
"""

from collections.abc import Sequence

from pulsemap.health.requirements import Standing, results_of
from pulsemap.model.endpoint import Listing
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.records.sink_state import Exclusivity, Succession
from pulsemap.reconcile.desired import DesiredMembers
from pulsemap.reconcile.election import Election, elect, is_released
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
    is_declared = sink.spec.exclusive
    if is_declared is False or not (is_declared or sink.spec.requires):
        return None, None
    stored = stored or Succession(exclusivity=Exclusivity.PRESUMED)
    if is_declared is None:
        found = [
            e for each in desired.assessed.values() for e in results_of(each, sink.spec.requires)
        ]
        was_declared = stored.exclusivity is Exclusivity.DECLARED
        is_declared = any(each.asks_for_primary for each in found) if found else was_declared
    if is_declared:
        election = elect(members, stored, listing, policy)
        return election.succession, election
    if stored.exclusivity is Exclusivity.DISPROVED:
        return stored, None
    election = elect(members, stored, listing, policy)
    holder = election.holder
    if election.stale and (
        not holder or is_released(holder) or holder.role.standing is Standing.FAILS
    ):
        # A guess about the sink is no reason to leave it without a server.
        stored = stored.revised(former=())
        election = elect(members, stored, listing, policy)
    return _presume(election, stored, policy.now)


def _presume(
    election: Election, stored: Succession, now: float
) -> tuple[Succession, Election | None]:
    holder, succession = (
        election.holder,
        election.succession.revised(exclusivity=Exclusivity.PRESUMED),
    )
    passing = [each for each in election.rivals if each not in election.stale]
    passing += [holder] if holder and holder.role.standing is Standing.PASSES else []
    if len({e.endpoint.server for e in passing if now - e.role.since > _TOGETHER}) > 1:
        return Succession(exclusivity=Exclusivity.DISPROVED), None
    # In a pool too one server follows another. A promotion turns a "no" into a "yes".
    known = {each.identity for each in stored.former}
    is_promotion = holder and holder.role.denied_at and (known or not election.stale)
    former = tuple(e for e in succession.former if is_promotion or e.identity in known)
    if election.stale and former == succession.former:
        return succession, election
    return succession.revised(former=former, rivals=(), contested_since=None), None
