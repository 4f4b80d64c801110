"""Turns a probe of a cluster into Gardener's two conditions, which change without thresholds."""

from pulsemap.model.health import Reason, Verdict
from pulsemap.model.records.cluster import ClusterInfo, ClusterStatus, PlantCondition

API_SERVER, NODES = "APIServerAvailable", "EveryNodeReady"
_NODE_REASONS = {True: "EveryNodeReady", False: "NodesUnhealthy", None: "ConditionCheckError"}

# A condition's status, reason and message.
Claim = tuple[bool | None, str, str]


def initial(now: float) -> ClusterStatus:
    claim = None, "ConditionInitialized", "The cluster has not been checked yet."
    conditions = tuple(_condition(None, type_, claim, now) for type_ in (API_SERVER, NODES))
    return ClusterStatus(conditions=conditions, info=ClusterInfo(), observed_generation=0)


def observe(
    before: ClusterStatus | None, verdict: Verdict, generation: int, now: float
) -> ClusterStatus:
    """Returns the cluster's status after a probe. It equals `before` while nothing changes."""
    before = before or initial(now)
    claims, seen = _claims(verdict), verdict.cluster
    return ClusterStatus(
        conditions=tuple(
            _condition(old, old.type, claims[old.type], now) for old in before.conditions
        ),
        # A field that this probe could not read keeps its last value.
        info=before.info.revised(**seen.info.model_dump(exclude_none=True) if seen else {}),
        observed_generation=generation,
    )


def _claims(verdict: Verdict) -> dict[str, Claim]:
    if seen := verdict.cluster:
        return {
            API_SERVER: (True, "HealthzRequestSucceeded", "/healthz answered 200."),
            NODES: (seen.every_node_ready, _NODE_REASONS[seen.every_node_ready], seen.message),
        }
    if verdict.reason is Reason.PROBER_ERROR:
        return dict.fromkeys((API_SERVER, NODES), (None, "ConditionCheckError", verdict.output))
    return {
        API_SERVER: (False, "HealthzRequestFailed", verdict.output),
        NODES: (None, "ConditionCheckError", "The API server is not available."),
    }


def _condition(old: PlantCondition | None, type_: str, claim: Claim, now: float) -> PlantCondition:
    holds, reason, message = claim
    status = "Unknown" if holds is None else str(holds)
    same_words = old and (old.reason, old.message) == (reason, message)
    return PlantCondition(
        type=type_,
        status=status,
        reason=reason,
        message=message,
        last_transition_time=old.last_transition_time if old and old.status == status else now,
        last_update_time=old.last_update_time if old and same_words else now,
    )
