"""When to sync many sinks, so that an account keeps half of its API rate for its other tools.

Elastic Load Balancing gives an account ten calls a second, in bursts of 40, and a sync makes one.
So a few sinks are synced at once, and many are spread over a cycle. Each sink has a fixed second
in that cycle, which lets SQS merge the requests that overlap. Each account and region has its own
rate, and so its own cycle.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from pulsemap.model.base import digest
from pulsemap.model.location import Place
from pulsemap.model.resource import Ref

AT_ONCE = 20  # The most sinks of one kind and place that are synced without delay.

_RATE = 3.4  # Syncs a second.
_CYCLES = (10, 20, 30, 60)  # Seconds. A sweep must be done before the next one begins.
_STEP = 2  # Seconds between two waves.
RETRIES = len(_CYCLES)  # How often a throttled sync is retried, each time in a longer cycle.

Places = Callable[
    [Collection[str]], Mapping[str, Place]
]  # Looks up where sinks are, by their keys.


def in_vpc(sink: str) -> bool:
    """Returns whether the sink with this key is synced by the function that runs in the VPC."""
    from pulsemap.model.kinds.registry import SINKS  # `dispatch` starts without the sinks' models.

    kind = Ref.parse(sink).kind  # It may also be a Discovery.
    return kind in SINKS and SINKS[kind].IN_VPC


def syncing_function(sink: str) -> str:
    return "updater" if in_vpc(sink) else "sync"


def waves(
    sinks: Iterable[str],
    now: float,
    retries: int = 0,
    merged: bool = False,
    places: Places = lambda keys: {},
) -> dict[int | None, list[str]]:
    """Groups the sinks by the time at which their syncs are due. The key None means now.

    With `merged` even a few wait for their turn, so that a burst of requests becomes one.
    """
    found: dict[int | None, list[str]] = defaultdict(list)
    for group in _sharing_a_rate(sorted(sinks), places):
        if in_vpc(group[0]) or (len(group) <= AT_ONCE and not retries and not merged):
            found[None] += group
            continue
        cycles = _CYCLES[max(retries - 1, 0) :]
        cycle = next((each for each in cycles if len(group) <= each * _RATE), cycles[-1])
        for sink in group:
            found[_next_turn(sink, cycle, now)].append(sink)
    return found


def _sharing_a_rate(sinks: Iterable[str], places: Places) -> Iterator[list[str]]:
    by_kind = defaultdict(list)
    for sink in sinks:
        by_kind[Ref.parse(sink).kind].append(sink)
    for kind, keys in by_kind.items():
        known = places(keys) if len(keys) > AT_ONCE else {}  # A few are not worth a look-up.
        by_place = defaultdict(list)
        for key in keys:
            account, region = known.get(key, Place())
            by_place[account, "" if kind == "RecordSet" else region].append(key)  # DNS is global.
        yield from by_place.values()


def turns(sink: str, now: float) -> range:
    """Returns the sink's turns in the shortest cycle, for the next minute."""
    first = _next_turn(sink, _CYCLES[0], now)
    return range(first, first + 60, _CYCLES[0])


def _next_turn(sink: str, cycle: int, now: float) -> int:
    """Returns a time at least a second ahead, so that the sync reads what was just written."""
    second = int(digest(sink), 16) % 30 * _STEP
    return second + cycle * math.ceil((now + 1 - second) / cycle)
