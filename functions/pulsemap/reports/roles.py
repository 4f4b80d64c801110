"""Finds the sinks that look as if they were meant for one primary, and are not exclusive."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from pulsemap.context import Context
from pulsemap.health.assessment import CheckResult
from pulsemap.health.requirements import results_of
from pulsemap.model.health import Health
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.records.history import KEPT, Event, EventType
from pulsemap.model.resource import Ref
from pulsemap.reports.overview import Overview

_MOST_MEMBERS = 20  # Each costs a read of its history, and no cluster of databases has more.
_OVERLAP = 4  # Rounds for which the old primary may still pass after a switchover.


def one_at_a_time(context: Context, overview: Overview) -> Iterator[tuple[Sink, str]]:
    """Yields each such sink, with the required check that never passed on two members at once."""
    has_a_role = {
        e.check for e in overview.index.checks if getattr(e.spec.definition, "role", None)
    }
    for membership in overview.index.memberships:
        sink, refs = (
            overview.sinks[Ref.parse(membership.sink)],
            [e.workload.ref for e in membership.workloads],
        )
        if sink.spec.exclusive is not None or not 1 < len(refs) <= _MOST_MEMBERS:
            continue
        for name in sink.spec.requires:
            results = {
                ref: each for ref in refs for each in results_of(overview.health[ref], [name])
            }
            denied = [each for each in results.values() if each.last_answer is False]
            if not denied or any(each.check in has_a_role for each in denied):
                continue
            spans = sorted(
                span
                for ref, result in results.items()
                for span in _passing(
                    context.table.history.read(overview.now - KEPT, str(ref)), result, overview.now
                )
            )
            allowed = _OVERLAP * denied[0].period
            is_alone = sum(each.status.serves for each in results.values()) == 1
            if is_alone and all(min(a[1], b[1]) - b[0] <= allowed for a, b in pairwise(spans)):
                yield sink, name


def _passing(
    history: Sequence[Event], result: CheckResult, now: float
) -> Iterator[tuple[float, float]]:
    """Yields the start and the end of each time in which the check passed on one workload."""
    changes = (e for e in history if e.type is EventType.TRANSITION and e.source == result.name)
    start = None
    for event in sorted(changes, key=lambda each: each.at):
        if event.what != Health.CRITICAL.word:
            start = start or event.at
        elif start:
            yield start, event.latest
            start = None
    if result.status.serves:
        yield start or result.since or now, now
