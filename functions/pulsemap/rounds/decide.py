"""Turns a probe's result into a status: by the zones' vote, the thresholds, then flap damping."""

from dataclasses import replace

from pulsemap.model.health import (
    AFTER_LOGIN,
    ANSWERS,
    REFUSED_LOGIN,
    Health,
    Observation,
    Reason,
    prober_error,
)
from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.records.rounds import ProbedStatus
from pulsemap.rounds.damping import damp
from pulsemap.rounds.quorum import Probers, vote, without_settled
from pulsemap.rounds.thresholds import fold

ONE_PROBER = Probers()


def decide(
    before: ProbedStatus, seen: Observation, check: HealthCheck, probers: Probers = ONE_PROBER
) -> ProbedStatus:
    """Returns the status after an observation, or `before` itself if nothing is worth a write.

    The other zones' last results are in `before.zones`.
    """
    seen = _unless_locked_out(before, seen)
    if len(probers.zones) == 1:
        if seen.slot <= before.slot:
            return before
        after = fold(before, seen, check).revised(zones={}, asking=())
    else:
        # Zones may report out of order, so drop only a result from before the status last changed.
        if seen.slot < before.since:
            return before
        after = vote(before, seen, check, probers)
    after = without_settled(damp(before, after, check, seen.slot))
    if seen.required and _denies(after, check) and not (after.denied_at and _denies(before, check)):
        after = after.revised(denied_at=seen.slot)
    if (after is before or after == before) and before.advisory == check.advisory:
        return before
    is_silent = after.status is Health.CRITICAL and after.reason not in ANSWERS
    return after.revised(
        slot=max(seen.slot, before.slot),
        erring_since=(before.erring_since or seen.slot) if after.prober_error else None,
        advisory=check.advisory,
        passed_before=before.last_answer if is_silent else None,
    )


def _unless_locked_out(before: ProbedStatus, seen: Observation) -> Observation:
    """Once its server has refused an account, PgBouncer lets that account log in, and then wait."""
    if seen.verdict.reason is not Reason.TIMEOUT or AFTER_LOGIN not in seen.verdict.output:
        return seen
    errors = (before.prober_error or "", *(each.output for each in before.zones.values()))
    refusal = next((each for each in errors if REFUSED_LOGIN in each), None)
    return replace(seen, verdict=prober_error(refusal)) if refusal else seen


def _denies(status: ProbedStatus, check: HealthCheck) -> bool:
    denials = check.definition.denials if check.definition else ANSWERS
    return status.status is Health.CRITICAL and status.reason in denials
