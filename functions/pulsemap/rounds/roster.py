"""Reads what a round is to probe, and what is known of it, in as few calls as it can."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from pulsemap.context import Context
from pulsemap.model.records.rounds import (
    CheckGroup,
    Heartbeat,
    IndexedCheck,
    ProbedStatus,
    Round,
    is_group,
    shard_key,
)
from pulsemap.store.pages import Pages, naming, nothing
from pulsemap.store.partition import Partition, Row


@dataclass(frozen=True)
class Roster:
    """The shards of one round: a single one, or those of a group."""

    shards: tuple[IndexedCheck, ...]
    breaks: tuple[str, ...] = ()
    span: tuple[str, str] = ("", "")  # The names that a single shard stands for, as in a Heartbeat.
    is_named: bool = False  # It has only the targets that an extra round names.

    @property
    def period(self) -> float:
        return self.shards[0].spec.period

    @property
    def is_pushed(self) -> bool:
        return bool(self.shards[0].spec.ttl)

    def heartbeats(self, partition: Partition[Heartbeat]) -> dict[str, Heartbeat]:
        ranges = _ranges((shard.key for shard in self.shards), self.breaks)
        return {k: row.value for ends in ranges for k, row in partition.between(*ends).items()}

    def statuses(
        self, partition: Partition[ProbedStatus], shards: Iterable[IndexedCheck]
    ) -> dict[str, Row[ProbedStatus]]:
        if self.is_named:
            return partition.among([each.status_of(t) for each in shards for t in each.targets])
        by_key = {shard.key: shard for shard in shards if shard.targets}
        rows: dict[str, Row[ProbedStatus]] = {}
        for first, last in (map(by_key.__getitem__, ends) for ends in _ranges(by_key, self.breaks)):
            start, end = first.status_of(first.targets[0]), last.status_of(last.targets[-1])
            rows |= partition.between(start, end)
        return rows


def _ranges(keys: Iterable[str], breaks: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields the first and the last key of each run of checks that one query can cover."""
    for _, run in groupby(sorted(keys), lambda key: bisect_right(breaks, key)):
        in_order = list(run)
        yield in_order[0], in_order[-1]


def read_roster(context: Context, round_: Round) -> Roster | None:
    if is_group(round_.check):
        group = context.table.groups.get(round_.check)
        checks = read_members(context.table.tolerant().checks, group) if group else ()
        return Roster(checks, group.breaks) if group and checks else None
    if round_.targets:
        return _named(context.table.checks, round_)
    page = context.table.checks.page(shard_key(round_.check, 0), round_.shard)
    return Roster((page[0].revised(number=round_.shard),), span=page[1]) if page else None


def read_members(checks: Pages[IndexedCheck], group: CheckGroup) -> tuple[IndexedCheck, ...]:
    """Reads a group's checks, except those that have left it, or that no longer fit it."""
    keys, series = set(group.check_keys), group.name.rpartition(".")[0]
    items = (item for ends in _ranges(keys, group.breaks) for item in checks.items_between(*ends))
    rows = (checks.part_of(item, nothing) for item in items if item["sk"]["S"] in keys)
    found = (row.value for row in rows if row)
    return tuple(each for each in found if (each.group, each.series) == (group.name, series))


def _named(shards: Pages[IndexedCheck], round_: Round) -> Roster | None:
    names = set(round_.targets)
    if (row := shards.part(shard_key(round_.check, 0), naming(names))) is None:
        return None
    targets = tuple(each for each in row.value.targets if each.name in names)
    return Roster((row.value.revised(targets=targets),), is_named=True)
