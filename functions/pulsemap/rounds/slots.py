"""Works out when rounds are due and which zone runs each, from a check's key and the time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pulsemap.model.base import digest
from pulsemap.model.clock import is_future, latest
from pulsemap.model.records.rounds import DispatchCursor, Heartbeat, IndexedCheck

# Scheduler fires anywhere within each minute, so ticks come up to 119 s apart. The rest covers
# a cold start.
LOOKAHEAD = 130


def slots_between(check: str, period: float, after: float, until: float) -> list[float]:
    """Returns the slots in (after, until]. Each check has its own phase, to spread the load."""
    step = round(period * 1000)  # In whole milliseconds, so that no slot depends on rounding.
    phase = int(digest(check), 16) % step
    start = round(after * 1000) + 1
    first = start + (phase - start) % step
    return [slot / 1000 for slot in range(first, round(until * 1000) + 1, step)]


class Due(NamedTuple):
    slot: float
    period: float
    shard: int
    zone: str


def rounds_due(cursor: DispatchCursor, after: float) -> Iterator[Due]:
    """Yields the rounds that the cursor covers. The zones take turns.

    A silent zone is still sent its rounds, so that it can return, but another zone runs them too.
    """
    zones, live = cursor.zones, [zone for zone in cursor.zones if zone not in cursor.silent]
    for slot in slots_between(cursor.check, cursor.period, after, cursor.queued_until):
        slot_number = round(slot * 1000) // round(cursor.period * 1000)
        for shard in range(cursor.shards):
            cycle, turn = divmod(slot_number + shard, len(zones))
            yield Due(slot, cursor.period, shard, zones[turn])
            if zones[turn] not in live:
                yield Due(slot, cursor.period, shard, live[cycle % len(live)])


def is_wanted(slot: float, period: float, now: float) -> bool:
    """Returns whether a round should still run. A late round is dropped in favour of the next."""
    return now - slot <= max(period, 10) and not is_future(slot, now)


def last_runs(
    checks: Iterable[IndexedCheck], beats: Iterable[Heartbeat], now: float
) -> list[tuple[IndexedCheck, float]]:
    """Returns each check that has targets, with the last slot of its most delayed shard.

    For a check that has never run, it is the time when the check got its first target.
    """
    slots = defaultdict(list)
    for beat in (each for each in beats if each.slot):
        slots[beat.check].append(latest([beat.slot], now))
    return [
        (check, latest([min(slots[check.check], default=0), check.since], now))
        for check in checks
        if check.has_targets
    ]
