"""Adds up spans into the time that something was up, down, in maintenance, or had no verdict."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from pulsemap.history.uptime.spans import ERRS
from pulsemap.model.health import Health, worst
from pulsemap.model.records.uptime import Span

Period = tuple[float, float]


@dataclass
class Uptime:
    """In seconds. An outage lasts until the subject is up again, whatever comes between."""

    up: float = 0
    down: float = 0
    maintenance: float = 0
    no_data: float = 0
    outages: int = 0
    longest: float = 0

    @property
    def percent(self) -> float | None:
        """The time up, of the time up or down. It is rounded down, so any outage shows."""
        known = self.up + self.down
        return math.floor(round(self.up / known * 10**6, 6)) / 10**4 if known else None

    @property
    def description(self) -> str:
        if self.percent is None:
            return "no data"
        return f"{math.floor(round(self.percent * 1000, 3)) / 1000:g}%"


def tally(
    spans: Iterable[Span], stops: Mapping[str, Sequence[Span]], start: float, end: float
) -> Uptime:
    """At each moment the worst span decides. `stops` has the times when each source did not run."""
    changes: dict[float, Counter[Health]] = defaultdict(Counter, {start: Counter(), end: Counter()})
    for status, first, last in _stretches(spans, stops):
        if (first := max(first, start)) < (last := min(last, end)):
            changes[first][status] += 1
            changes[last][status] -= 1
    found, running, outage = Uptime(), Counter[Health](), 0.0
    for moment, following in pairwise(sorted(changes)):
        running += changes[moment]  # This also drops the statuses whose count reaches zero.
        health, seconds = worst(running or [Health.PENDING]), following - moment
        if health.serves:
            found.up, outage = found.up + seconds, 0
        elif health is Health.CRITICAL:
            if not outage:
                found.outages += 1
            found.down, outage = found.down + seconds, outage + seconds
            found.longest = max(found.longest, outage)
        elif health is Health.MAINTENANCE:
            found.maintenance += seconds
        else:
            found.no_data += seconds
    return found


def _stretches(
    spans: Iterable[Span], stops: Mapping[str, Sequence[Span]]
) -> Iterator[tuple[Health, float, float]]:
    by_source: dict[tuple[str, str], list[Span]] = defaultdict(list)
    for span in sorted(spans, key=lambda each: (each.start, each.end)):
        # A span may be both stored and still held, if the record was read just before it changed.
        own = by_source[span.subject, span.source]
        if not (own and own[-1].start == span.start):
            own.append(span)
    for (subject, source), own in by_source.items():
        # While a check cannot run, its last verdict stands, but that time counts as no data.
        unseen = _merged([*stops.get(source, ()), *by_source.get((subject, source + ERRS), ())])
        for span, following in zip(own, [*(each.start for each in own[1:]), math.inf], strict=True):
            yield from _seen(span.status, span.start, min(span.end, following), unseen)
            if not span.is_last and following < math.inf:
                yield Health.PENDING, span.end, following


def _merged(spans: Iterable[Span]) -> list[Period]:
    periods: list[Period] = []
    for start, end in sorted((each.start, each.end) for each in spans):
        if periods and start <= periods[-1][1]:
            periods[-1] = periods[-1][0], max(periods[-1][1], end)
        else:
            periods.append((start, end))
    return periods


def _seen(
    status: Health, start: float, end: float, unseen: Sequence[Period]
) -> Iterator[tuple[Health, float, float]]:
    """Yields the time from `start` to `end` in parts, of which the unseen ones are pending."""
    position = bisect_right(unseen, start, key=lambda each: each[1])
    while position < len(unseen) and unseen[position][0] < end:
        first, last = unseen[position]
        yield status, start, first
        yield Health.PENDING, max(start, first), min(last, end)
        start, position = last, position + 1
    yield status, start, end
