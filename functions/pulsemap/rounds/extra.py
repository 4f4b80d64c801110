"""Queues extra rounds, for the targets that should not wait for their next slot."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from pulsemap.aws import batched
from pulsemap.context import Context
from pulsemap.model.records.rounds import ProbedStatus, Round

_MOST_NAMES = 200  # In one message, so that ten messages fit a batch whatever the names.

Asked = tuple[str, str, str]  # A check, a target's name and a zone.


def extra_rounds(
    check: str, names: Iterable[str], now: float, rechecks: Mapping[str, tuple[float, ...]] = {}
) -> Iterator[Round]:
    for batch in batched(sorted(names), _MOST_NAMES):
        owed = {name: rechecks[name] for name in batch if name in rechecks}
        yield Round(check=check, shard=0, slot=now, targets=tuple(batch), rechecks=owed)


def newly_asked(before: ProbedStatus | None, after: ProbedStatus | None) -> set[Asked]:
    """Returns the zones that this write of a status asks for a vote, and that it had not asked."""
    if after is None:
        return set()
    zones = set(after.asking).difference(before.asking if before else ())
    return {(after.check, after.owner, zone) for zone in zones}


def ask_zones(context: Context, asked: Iterable[Asked]) -> None:
    now, names = context.clock(), defaultdict(list)
    for check, name, zone in asked:
        names[check, zone].append(name)
    rounds = (
        each.revised(zone=zone)
        for check, zone in sorted(names)
        if zone in context.settings.zone_names
        for each in extra_rounds(check, names[check, zone], now)
    )
    context.queues.send_rounds(rounds, now)
