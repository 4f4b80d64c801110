"""Finds the HealthChecks that run, and cannot be doing what their owners meant."""

from collections import defaultdict
from collections.abc import Iterable

from pulsemap.model.base import count
from pulsemap.model.records.rounds import Heartbeat, IndexedCheck, source_of
from pulsemap.model.records.sink_state import Condition
from pulsemap.model.resource import Ref

_PATIENCE = 600  # Seconds for which a check may have targets without a pass.


def troubles(
    shards: Iterable[IndexedCheck], heartbeats: Iterable[Heartbeat], now: float
) -> dict[Ref, Condition]:
    """Returns a false `Ready` for each such HealthChecks."""
    proven = {(each.check, each.proven) for each in heartbeats}
    checks = defaultdict(list)
    for shard in (each for each in shards if each.has_targets):
        checks[source_of(shard.check)].append(shard)
    found = {}
    for ref, own in (each for each in checks.items() if each[0].kind == "HealthChecks"):
        targets = {target.name: target.kept for shard in own for target in shard.targets}
        waiting = (e for e in own if not e.spec.advisory and now - e.since > _PATIENCE)
        unproven = [e.spec.name for e in waiting if (e.check, e.spec.fingerprint) not in proven]
        if targets and all(targets.values()):
            message = (
                f"The selector matches nothing any more, so it goes on checking its last "
                f"{count(len(targets), 'target')}. Mend the selector, or delete the HealthChecks."
            )
            found[ref] = Condition.of("Ready", False, "SelectsNothing", message)
        elif unproven:
            message = (
                f"The check {unproven[0]} has had targets for over ten minutes, and has never "
                "passed. Try it with `pulsemap probe -f`."
            )
            found[ref] = Condition.of("Ready", False, "NeverPassed", message)
    return found
