"""Keeps history short by merging repeats of an event, and all events after MOST in an hour."""

from collections.abc import Iterable
from operator import attrgetter

from pulsemap.model.records.history import Event, EventType

WINDOW = 3600
MOST = 10  # Items in a window, for one subject and source.


def condense(recent: Iterable[Event], event: Event) -> Event | None:
    """Returns the item to write, or None for a duplicate. `recent` is the subject's last WINDOW."""
    alike = (each for each in recent if (each.type, each.source) == (event.type, event.source))
    earlier = sorted(alike, key=lambda each: each.at)
    if not earlier:
        return event
    last = earlier[-1]
    if any(each.at <= event.at <= each.latest and _absorbs(each, event) for each in earlier):
        return None
    if event.at <= last.latest:  # A late or simultaneous event must not overwrite another.
        taken = {each.id for each in earlier}
        while event.id in taken:
            event = event.revised(at=round(event.at + 0.001, 3))
        return event
    if _absorbs(last, event):
        first = {"at": last.at, "previous": last.previous, "flapping": last.flapping}
        return event.revised(**first, count=last.count + 1, last_at=event.at)
    floods = len(earlier) >= MOST and event.type is not EventType.ACTION
    return event.revised(flapping=floods)


def _absorbs(known: Event, event: Event) -> bool:
    content = attrgetter("what", "detail", "error", "by")
    return known.flapping or content(known) == content(event)
