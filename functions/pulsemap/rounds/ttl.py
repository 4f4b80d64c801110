"""Judges a ttl check, whose verdict is the last push until that push is too old."""

from collections.abc import Iterable

from pulsemap.health.snapshot import has_expired
from pulsemap.model.duration import format_duration
from pulsemap.model.health import Health, Reason, Verdict, critical
from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.kinds.status import PushedStatus
from pulsemap.model.records.declared import Declared


def ttl_verdict(
    check: HealthCheck, pushes: Iterable[Declared], waiting_since: float, now: float
) -> Verdict | None:
    """Returns the verdict on an owner's pushes, or None while the first push is not yet due."""
    assert check.ttl
    own = [
        (each.updated_at, each.resource.spec)
        for each in pushes
        if isinstance(each.resource, PushedStatus) and each.resource.spec.type == check.name
    ]
    at, spec = max(own, key=lambda pair: pair[0], default=(waiting_since, None))
    # Pushed maintenance is an operator's decision, so it never expires and gives no verdict.
    if spec and spec.status is Health.MAINTENANCE:
        return None
    if has_expired(at, check.ttl, now):
        last = f"; the last one said {spec.status.word}" if spec else ""
        return critical(Reason.EXPIRED, f"no push in {format_duration(check.ttl)}{last}")
    if spec is None:
        return None
    reason = Reason.OK if spec.status is Health.PASSING else Reason.STATUS
    return Verdict(spec.status, reason, spec.summary)
